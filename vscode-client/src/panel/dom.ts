/** Building elements. Strings become text nodes, never markup. */

type Child = Node | string | false;

export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const made = document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children.filter((child) => child !== false));
  return made;
}

export function button(
  label: string,
  onClick: () => void,
  kind: "primary" | "secondary" | "link" = "secondary",
): HTMLButtonElement {
  const made = element("button", { type: "button", class: kind }, label);
  made.addEventListener("click", onClick);
  return made;
}

/** Return one of Proofmend's own messages, with what stands between backticks as code. */
export function withCode(message: string): Child[] {
  const pieces = message.split(/`([^`]+)`/);
  return pieces.map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
}

export function buttons(...children: Child[]): HTMLElement {
  return element("div", { class: "buttons" }, ...children);
}
