/** A tool call or a command of the user's, with its result in a few lines. The rest unfolds. */

import type { EventOf } from "../protocol";
import { diffView } from "./diff";
import { element } from "./dom";
import { withFileLinks } from "./markdown";

const LONGEST_RESULT = 6000;
const REASON_LINES = 3;

export class Step {
  private readonly summary: HTMLElement;
  private readonly fold: HTMLElement;
  readonly node: HTMLElement;

  constructor({ name, title, details }: EventOf<"ToolCalled">) {
    this.summary = element(
      "summary",
      { title },
      element(
        "span",
        { class: "subject" },
        name.replaceAll("_", " "),
        " ",
        element("code", {}, title.slice(name.length + 1)),
      ),
    );
    this.fold = element("details", {}, this.summary, details !== "" && element("pre", {}, details));
    this.node = element("div", { class: "call running" }, this.fold);
  }

  finish({ text, failed, headline, diff, output }: EventOf<"ToolReturned">): void {
    const shown =
      text.length > LONGEST_RESULT
        ? `${text.slice(0, LONGEST_RESULT / 2)}\n…\n${text.slice(-LONGEST_RESULT / 2)}`
        : text;
    this.node.classList.replace("running", failed ? "failed" : "done");
    this.summary.append(" ", element("span", { class: "headline" }, headline || (failed ? "failed" : "")));
    this.fold.append(withFileLinks(element("pre", {}, shown)));
    // The result follows the approval that it has waited for.
    while (this.node.nextElementSibling?.matches(".question")) {
      this.node.before(this.node.nextElementSibling);
    }
    const reason = failed && !output && text.split("\n", REASON_LINES).join("\n");
    this.node.append(
      reason ? element("p", { class: "reason dim" }, reason) : "",
      output ? outputView(output) : "",
      diffView(diff, this.summary.title),
    );
  }

  /** Show that no result is going to come. */
  drop(): void {
    this.node.classList.replace("running", "dropped");
  }
}

export function commandView({ command, headline, output }: EventOf<"CommandRan">): HTMLElement {
  return element(
    "div",
    { class: "command" },
    element("div", { class: "request", "aria-label": "You" }, element("code", {}, `!${command}`)),
    output !== "" && outputView(output),
    element("p", { class: "note dim" }, headline),
  );
}

function outputView(output: string): HTMLElement {
  return withFileLinks(element("pre", { class: "output" }, output.trimEnd()));
}
