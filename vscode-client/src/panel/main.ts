/** The chat panel's page. */

import { type Event, labelOf, unexpectedIn } from "../protocol";
import { Composer } from "./composer";
import { button, buttons, element } from "./dom";
import type { FromPanel, ToPanel } from "./messages";
import { Transcript } from "./transcript";

declare function acquireVsCodeApi(): {
  postMessage(message: FromPanel): void;
  getState(): { draft: string } | undefined;
  setState(state: { draft: string }): void;
};

const NEAR_THE_END = 40;
const host = acquireVsCodeApi();
const post = (message: FromPanel) => host.postMessage(message);
const remedies = new Map<string, string[]>();
const composer = new Composer(post, host.getState()?.draft ?? "", (draft) => host.setState({ draft }));
let transcript = new Transcript(post, remedies);
let step = "Working"; // a replay has no steps

const noModel = element(
  "p",
  { class: "without-model" },
  "Everyday slips are fixed without a model. For anything else, ",
  button("set an API key", () => post({ kind: "action", name: "setKey" }), "link"),
  ".",
);
const welcome = element(
  "div",
  { class: "welcome" },
  element(
    "p",
    {},
    "Every change is tested in a sandboxed copy of your project first. Your files change only when you accept.",
  ),
  buttons(
    button("Fix failing tests", () => post({ kind: "action", name: "fixAll" }), "primary"),
    button("Check my changes", () => post({ kind: "action", name: "checkChanges" })),
    button("Past conversations", () => post({ kind: "action", name: "history" })),
  ),
  noModel,
);
const progress = element("p", { class: "progress", hidden: "" });
const content = element("div", {}, transcript.node, welcome, progress);
const scroller = element("main", { tabindex: "0", "aria-label": "Conversation" }, content);
const [terms, cost] = [element("span"), element("span", { class: "cost" })];
/** The region for a screen reader, which is told of whole things, and not of each streamed piece. */
const announcer = element("div", { class: "unseen", role: "status" });
document.body.append(scroller, composer.node, element("footer", {}, terms, cost), announcer);

let followsTheEnd = true;
let lastTop = 0;
scroller.addEventListener("scroll", () => {
  const isAtTheEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
  [followsTheEnd, lastTop] = [isAtTheEnd || (followsTheEnd && scroller.scrollTop >= lastTop), scroller.scrollTop];
});
const follower = new ResizeObserver(() => followsTheEnd && scroller.scrollTo(0, scroller.scrollHeight));
[content, scroller].forEach((each) => follower.observe(each));

function showProgress(text: string, isBusy = true): void {
  [progress.textContent, progress.hidden, composer.busy] = [text, !text, isBusy];
}

function show(event: Event): void {
  transcript.show(event);
  switch (event.type) {
    case "Started":
      [composer.mode, followsTheEnd] = [event.mode, true];
      return showProgress("Starting");
    case "Step":
      return showProgress((step = event.text));
    case "Progress":
      return showProgress(`${step}: ${event.done.toLocaleString("en")} of ${event.total.toLocaleString("en")}`);
    case "ToolCalled":
      return showProgress("Working");
    case "Asked":
      followsTheEnd = true;
      return showProgress("");
    case "UsageRecorded":
      cost.textContent = event.total;
      return;
    case "Stopped":
    case "TurnEnded":
      return showProgress("", false);
  }
}

function announcement(event: Event): string | undefined {
  switch (event.type) {
    case "Replied":
      return event.text;
    case "Asked":
      return `Question: ${event.text}`;
    case "Proposed":
    case "ProposalVerdictUpdated":
    case "PartialAcceptVerified": {
      const subject = event.type === "Proposed" && event.is_users_own ? "Your changes" : "Proposal";
      const others = unexpectedIn(event.verdict).map(({ call, change }) => `. Also changes: ${call} ${change}`);
      return `${subject} ${labelOf(event.verdict)}: ${event.verdict.counts}${others.join("")}`;
    }
  }
}

function redraw(events: Event[], state: string): void {
  const earlier = transcript.node;
  [transcript, cost.textContent, followsTheEnd] = [new Transcript(post, remedies), "", true];
  events.forEach(show);
  showProgress(state === "running" && events.at(-1)?.type !== "Asked" ? "Working" : "", state === "running");
  if (state === "unfinished" && !transcript.offersToContinue) {
    transcript.offerToContinue("This work was cut off.");
  }
  earlier.replaceWith(transcript.node);
}

window.addEventListener("message", ({ data: message }: MessageEvent<ToPanel>) => {
  switch (message.kind) {
    case "conversation":
      return redraw(message.events, message.state);
    case "event":
      announcer.textContent = announcement(message.event) || announcer.textContent;
      return show(message.event);
    case "failure":
      return transcript.showFailure(message.failure);
    case "remedies":
      return void remedies.set(message.code, message.labels);
    case "terms":
      terms.textContent = message.text;
      document.body.classList.toggle("no-model", !message.hasModel);
      return;
    case "place":
      return composer.showPlace(message.label);
    case "completions":
      return composer.offerFor(message.typed, message.completions);
    case "compose":
      return composer.begin(message.text, message.traceback ?? false);
  }
});

document.addEventListener("click", (event) => {
  const { path, line } = (event.target as HTMLElement).closest("a")?.dataset ?? {};
  if (path) {
    event.preventDefault();
    post({ kind: "open", path, line: Number(line) });
  }
});

window.addEventListener("focus", () => post({ kind: "focus", hasFocus: true }));
window.addEventListener("blur", () => post({ kind: "focus", hasFocus: false }));
post({ kind: "ready" });
