/** What stays in sight above the composer: the draft so far, the queued messages, and a commit's message. */

import type { Event } from "../protocol";
import { button, buttons, element } from "./dom";
import type { Post } from "./messages";

export class Dock {
  private readonly draft = element(
    "p",
    { class: "bar", hidden: "" },
    element("span", { class: "dim" }, "Not proposed yet"),
    button("View draft", () => this.post({ kind: "action", name: "draft" }), "link"),
  );
  private readonly list = element("ul");
  private readonly queue = element(
    "section",
    { class: "queue", "aria-label": "Queued", hidden: "" },
    element(
      "p",
      { class: "bar" },
      element("span", { class: "dim" }, "Queued for the next step"),
      button("Take back", () => this.takeBack(), "link"),
    ),
    this.list,
  );
  private readonly commit = element("div");
  readonly node = element("div", { class: "dock" }, this.draft, this.queue, this.commit);
  private readonly queued = new Map<string, HTMLElement>();

  constructor(private readonly post: Post) {}

  /** Move the queued messages, if there are any, back to the composer. Return whether there were. */
  takeBack(): boolean {
    if (this.queued.size) {
      this.post({ kind: "command", text: "/unqueue" });
    }
    return this.queued.size > 0;
  }

  /** Forget the conversation. A commit's message is the user's typing, and stays. */
  clear(): void {
    this.queued.clear();
    this.list.replaceChildren();
    this.draft.hidden = this.queue.hidden = true;
  }

  show(event: Event): void {
    if (event.type === "MessageQueued") {
      this.queued.set(event.id, this.list.appendChild(element("li", { class: "request" }, event.text)));
    } else if (event.type === "MessageDequeued") {
      this.queued.get(event.id)?.remove();
      this.queued.delete(event.id);
    } else if (event.type === "ToolReturned" && event.diff) {
      this.draft.hidden = false;
    } else if (event.type === "Proposed" || (event.type === "ProposalResolved" && event.status === "rejected")) {
      this.draft.hidden = true;
    }
    this.queue.hidden = !this.queued.size;
  }

  /** Let the user edit a commit's message. The form stays until the commit is made, since a hook may refuse it. */
  editCommit(id: string | undefined, message: string): void {
    const input = element("textarea", { "aria-label": "Text of the commit" });
    const make = button("Commit with this message", () => send(), "primary");
    const send = () => {
      if (!make.disabled) {
        make.disabled = true;
        this.post({ kind: "commit", id, text: input.value });
      }
    };
    input.value = message;
    input.addEventListener("input", () => (make.disabled = !input.value.trim()));
    input.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
        event.preventDefault();
        send();
      }
    });
    const cancel = button("Cancel", () => this.endCommit(true));
    this.commit.replaceChildren(element("section", { class: "card waiting commit" }, input, buttons(make, cancel)));
    input.focus();
    input.setSelectionRange(0, message.split("\n")[0]?.length ?? 0);
    input.scrollTop = 0;
  }

  endCommit(isDone: boolean): void {
    if (isDone) {
      this.commit.replaceChildren();
    }
    this.commit.querySelector("button")?.removeAttribute("disabled");
  }
}
