/** The chat panel's page. */

import { type Event, labelOf, unexpectedIn } from "../protocol";
import { takeAttachments } from "./attachments";
import { type Activity, Composer } from "./composer";
import { Dock } from "./dock";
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
const dock = new Dock(post);
const composer = new Composer(
  post,
  host.getState()?.draft ?? "",
  (draft) => host.setState({ draft }),
  () => dock.takeBack(),
);
let transcript = new Transcript(post, remedies);
let step = "Working"; // a replay has no steps

const noModel = element(
  "p",
  { class: "without-model" },
  "Common small mistakes are fixed without a model. For anything else, ",
  button("use a VS Code model", () => post({ kind: "action", name: "useEditorModel" }), "link"),
  ", such as Copilot's, or ",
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
document.body.append(scroller, dock.node, composer.node, element("footer", {}, terms, cost), announcer);
takeAttachments(composer.input, post, (failure) => transcript.showFailure(failure));

let followsTheEnd = true;
let lastTop = 0;
scroller.addEventListener("scroll", () => {
  const isAtTheEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
  [followsTheEnd, lastTop] = [isAtTheEnd || (followsTheEnd && scroller.scrollTop >= lastTop), scroller.scrollTop];
});
const follower = new ResizeObserver(() => {
  if (followsTheEnd) {
    scroller.scrollTo(0, scroller.scrollHeight);
    lastTop = scroller.scrollTop; // it is less when a card has shrunk, and that is not the user scrolling up
  }
});
[content, scroller].forEach((each) => follower.observe(each));

function showProgress(text: string, activity: Activity = "working"): void {
  [progress.textContent, progress.hidden, composer.activity] = [text, !text, activity];
  document.body.classList.toggle("busy", activity !== "idle");
}

function show(event: Event): void {
  transcript.show(event);
  dock.show(event);
  switch (event.type) {
    case "Started":
      [composer.mode, followsTheEnd] = [event.mode, true];
      return showProgress("Starting");
    case "Step":
      return showProgress((step = event.text));
    case "Progress":
      return showProgress(`${step}: ${event.done.toLocaleString("en")} of ${event.total.toLocaleString("en")}`);
    case "Resumed":
    case "QuestionAnswered":
    case "ToolCalled":
      return showProgress("Working");
    case "Asked":
      followsTheEnd = true;
      return showProgress("", "asking");
    case "Proposed":
      followsTheEnd ||= event.edited.length > 0;
      return;
    case "UsageRecorded":
      cost.textContent = event.total;
      return;
    case "Stopped":
    case "TurnEnded":
      return showProgress("", "idle");
  }
}

function announcement(event: Event): string | undefined {
  switch (event.type) {
    case "Replied":
      return event.text;
    case "MessageQueued":
      return `Queued: ${event.text}`;
    case "CommandRan":
      return event.headline;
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
  dock.clear();
  events.forEach(show);
  const activity = state !== "running" ? "idle" : transcript.isAsking ? "asking" : "working";
  showProgress(activity === "working" ? "Working" : "", activity);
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
    case "edited":
      return transcript.markEdited(message.ids);
    case "failure":
      followsTheEnd = true;
      return transcript.showFailure(message.failure);
    case "note":
      followsTheEnd = true;
      return transcript.showNote(message.text);
    case "insert":
      return composer.mention(message.text);
    case "commit":
      return dock.editCommit(message.id, message.message);
    case "committed":
      return dock.endCommit(message.isDone);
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
      return composer.begin(message.text, message.mode, message.traceback ?? false);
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
