/** Renders the model's text. It can hold no HTML and no image, and a link does nothing until it is clicked. */

import MarkdownIt from "markdown-it";
import { element } from "./dom";

const parser = new MarkdownIt({ html: false }).disable("image");
const PLACE =
  /(?<![\w./@:-])((?:[\w.-]+\/)*[\w.-]+\.(?:pyi?(?!\w)|[a-z]\w{0,4}(?=:\d)(?<!\.(?:com|org|net|io))))(?::(\d+)(?:-\d+)?)?/g;

export function markdown(text: string, into: HTMLElement = element("div")): HTMLElement {
  into.classList.add("markdown");
  into.innerHTML = parser.render(text);
  for (const link of into.querySelectorAll("a")) {
    const target = link.getAttribute("href") ?? "";
    const [, path, line] = /^([^:#]+)(?:(?::|#L)(\d+).*)?$/.exec(target) ?? [];
    if (/^https?:/.test(target)) {
      link.title = target;
    } else {
      link.replaceWith(path ? fileLink(link.textContent, path, line) : link.textContent);
    }
  }
  return withFileLinks(into);
}

/** Makes a link of each `file:line` in the text. */
export function withFileLinks<E extends HTMLElement>(parent: E): E {
  const walker = document.createTreeWalker(parent, NodeFilter.SHOW_TEXT);
  const texts: Text[] = [];
  while (walker.nextNode()) {
    texts.push(walker.currentNode as Text);
  }
  for (const text of texts.filter((each) => !each.parentElement?.closest("a"))) {
    const parts: (string | Node)[] = [];
    let end = 0;
    for (const found of text.data.matchAll(PLACE)) {
      parts.push(text.data.slice(end, found.index), fileLink(found[0], found[1] ?? "", found[2]));
      end = found.index + found[0].length;
    }
    text.replaceWith(...parts, text.data.slice(end));
  }
  return parent;
}

export function fileLink(label: string, path: string, line = "1"): HTMLElement {
  return element("a", { href: "#", "data-path": path, "data-line": line }, label);
}
