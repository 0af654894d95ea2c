/** Where the user writes: the message, its mode and context, and completion of mentions and commands. */

import type { Mode } from "../protocol";
import { button, element } from "./dom";
import type { Completion, Post } from "./messages";

const HINTS: Record<Mode, string> = {
  edit: "Describe a change. Type @ for code, or / for commands.",
  plan: "Describe a change, to get a plan first.",
  ask: "Ask about the project. Nothing is changed.",
};
const WHILE_BUSY = { working: "Type to guide the model. Escape stops it.", asking: "Answer the question." };
const COMPLETABLE = /(?:^|\s)(@\S*)$|^(\/[\w-]*)$/;

export type Activity = "idle" | "working" | "asking";

export class Composer {
  readonly input = element("textarea", {
    rows: "2",
    "aria-label": "Message",
    "aria-autocomplete": "list",
    "aria-controls": "completions",
  });
  private readonly modes = element(
    "select",
    { "aria-label": "Mode" },
    ...Object.keys(HINTS).map((mode) => element("option", { value: mode }, mode)),
  );
  private readonly withPlace = element("input", { type: "checkbox", checked: "" });
  private readonly placeName = element("span");
  private readonly place = element(
    "label",
    { class: "place", title: "Show this to the model", hidden: "" },
    this.withPlace,
    this.placeName,
  );
  private readonly list = element("ul", {
    id: "completions",
    role: "listbox",
    "aria-label": "Completions",
    hidden: "",
  });
  private readonly sendButton = button("Send", () => this.send(), "primary");
  private readonly stopButton = button("Stop", () => this.post({ kind: "action", name: "stop" }));
  readonly node = element(
    "div",
    { class: "composer" },
    this.list,
    this.input,
    element("div", { class: "controls" }, this.modes, this.place, this.stopButton, this.sendButton),
  );
  private doing: Activity = "idle";
  private isTraceback = false;
  private completions: Completion[] = [];
  private chosen = 0;

  constructor(
    private readonly post: Post,
    draft: string,
    keep: (draft: string) => void,
    private readonly takeBack: () => boolean,
  ) {
    this.input.value = draft;
    this.input.addEventListener(
      "keydown",
      (event) => !event.isComposing && this.handle(event) && event.preventDefault(),
    );
    this.input.addEventListener("blur", () => this.offer([]));
    this.input.addEventListener("input", () => {
      keep(this.input.value);
      this.showControls();
      const typed = this.completable();
      return typed === undefined ? this.offer([]) : post({ kind: "complete", typed });
    });
    this.modes.addEventListener("change", () => (this.mode = this.modes.value as Mode));
    this.mode = "edit";
  }

  set mode(mode: Mode) {
    [this.modes.value, this.isTraceback] = [mode, false];
    this.showControls();
  }

  set activity(activity: Activity) {
    const hadFocus = [this.sendButton, this.stopButton].some((each) => each === document.activeElement);
    this.doing = activity;
    this.showControls();
    if (hadFocus) {
      this.input.focus();
    }
  }

  showPlace(label: string): void {
    [this.placeName.textContent, this.place.hidden] = [label, !label];
  }

  /** Take the focus. `text` is a message that comes back, and goes before whatever has been typed since. */
  begin(text: string | undefined, mode: Mode | undefined, isTraceback: boolean): void {
    this.mode = isTraceback ? "edit" : (mode ?? (this.modes.value as Mode));
    this.isTraceback = isTraceback;
    this.write([text, this.input.value].filter(Boolean).join("\n"));
  }

  /** Put a mention at the cursor. */
  mention(text: string): void {
    const { value, selectionStart: start, selectionEnd: end } = this.input;
    this.input.setRangeText(`${/\S$/.test(value.slice(0, start)) ? " " : ""}${text} `, start, end, "end");
    this.input.dispatchEvent(new Event("input"));
    this.input.focus();
  }

  offerFor(typed: string, completions: Completion[]): void {
    if (typed === this.completable()) {
      // Enter sends a command that is typed out, though a longer one may begin the same way.
      const others = completions.filter((completion) => completion.text !== typed);
      this.offer(typed.startsWith("/") && others.length < completions.length ? [] : others);
    }
  }

  private showControls(): void {
    const isIdle = this.doing === "idle";
    const hint = this.isTraceback ? "Paste the traceback, to get a test and its fix." : HINTS[this.modes.value as Mode];
    this.input.placeholder = this.doing === "idle" || this.isTraceback ? hint : WHILE_BUSY[this.doing];
    this.sendButton.textContent = { idle: "Send", working: "Queue", asking: "Answer" }[this.doing];
    [this.sendButton.hidden, this.stopButton.hidden] = [!isIdle && !this.input.value.trim(), isIdle];
  }

  /** Handle a key, and return whether it is used up. */
  private handle({ key, shiftKey }: KeyboardEvent): boolean {
    const step = { ArrowDown: 1, ArrowUp: this.completions.length - 1 }[key];
    if (this.completions.length && step !== undefined) {
      this.offer(this.completions, (this.chosen + step) % this.completions.length);
    } else if (this.completions.length && (key === "Enter" || key === "Tab")) {
      this.insert(this.completions[this.chosen]?.text ?? "");
    } else if (key === "Escape" && this.completions.length) {
      this.offer([]);
    } else if (key === "Escape" && this.doing !== "idle") {
      this.stopButton.click();
    } else if (key === "ArrowUp" && !this.input.value) {
      return this.takeBack();
    } else if (key === "Enter" && !shiftKey) {
      this.send();
    } else {
      return false;
    }
    return true;
  }

  private send(): void {
    const [text, mode] = [this.input.value.trim(), this.modes.value as Mode];
    if (text) {
      this.post({ kind: "send", text, mode, withPlace: this.withPlace.checked, traceback: this.isTraceback });
      this.mode = mode;
      this.write("");
    }
  }

  private write(text: string): void {
    this.input.value = text;
    this.input.dispatchEvent(new Event("input"));
    this.input.focus();
  }

  private completable(): string | undefined {
    const found = COMPLETABLE.exec(this.input.value.slice(0, this.input.selectionStart));
    return found?.[1] ?? found?.[2];
  }

  private insert(text: string): void {
    const end = this.input.selectionStart;
    this.input.setRangeText(`${text} `, end - (this.completable() ?? "").length, end, "end");
    this.input.dispatchEvent(new Event("input"));
  }

  private offer(completions: Completion[], chosen = 0): void {
    [this.completions, this.chosen, this.list.hidden] = [completions, chosen, !completions.length];
    const options = completions.map((completion, index) => {
      const option = element(
        "li",
        { id: `completion-${index}`, role: "option", "aria-selected": String(index === chosen) },
        completion.label,
        !!completion.description && element("span", { class: "about" }, completion.description),
      );
      option.addEventListener("mousedown", (event) => {
        event.preventDefault(); // the message keeps the focus
        this.insert(completion.text);
      });
      return option;
    });
    this.list.replaceChildren(...options);
    this.input.setAttribute("aria-activedescendant", options[chosen]?.id ?? "");
    options[chosen]?.scrollIntoView({ block: "nearest" });
  }
}
