/** The things in a conversation that wait for the user: questions, proposals and checks of their changes. */

import {
  appearanceOf,
  commandLine,
  type EventOf,
  isAccepted,
  isFinal,
  labelOf,
  type ProposalStatus,
  type Verdict,
} from "../protocol";
import { type Answer, behaviourView } from "./behaviour";
import { button, buttons, element, withCode } from "./dom";
import { fileLink, markdown, withFileLinks } from "./markdown";
import type { Post } from "./messages";

export interface Card {
  readonly node: HTMLElement;
  /** Stop waiting, because no answer will be taken any more. */
  lapse(): void;
  showAnswer?(answer: string): void;
  showStatus?(status: ProposalStatus, reason: string): void;
  showCommit?(text: string): void;
  /** Show a proposal's new verdict. With no verdict, none is going to come. */
  update?(verdict?: Verdict): void;
}

export function verdictView(verdict: Verdict): HTMLElement {
  const { is_provisional, counts, reasons, notes } = verdict;
  const remarks = [
    ...reasons.map((text) => element("li", {}, ...withCode(text))),
    ...notes.map((text) => element("li", { class: "dim" }, ...withCode(text))),
  ];
  return element(
    "div",
    { class: `verdict ${is_provisional ? "provisional" : appearanceOf(verdict)}` },
    element("p", {}, element("strong", {}, labelOf(verdict)), " ", element("span", {}, counts)),
    remarks.length > 0 && withFileLinks(element("ul", {}, ...remarks)),
  );
}

export function questionCard({ id, text, choices, in_words }: EventOf<"Asked">, post: Post): Card {
  const options = choices.map((answer, index) =>
    button(answer, () => post({ kind: "answer", id, answer }), index ? "secondary" : "primary"),
  );
  const label = choices.length ? `Or type ${in_words}` : `Type ${in_words}`;
  const words = element("input", { type: "text", placeholder: label, "aria-label": label });
  words.addEventListener("keydown", ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing && words.value.trim()) {
      post({ kind: "answer", id, words: words.value });
    }
  });
  const controls = element("div", {}, buttons(...options), in_words !== "" && words);
  const node = element(
    "section",
    { class: "card question waiting", "aria-label": "Question" },
    markdown(text),
    controls,
  );
  const showAnswer = (answer: string) => {
    node.classList.remove("waiting");
    controls.replaceChildren(element("p", { class: "dim" }, answer ? `You answered: ${answer}` : "Not answered"));
  };
  return { node, showAnswer, lapse: () => showAnswer("") };
}

/** The verdict on the user's own changes. They are in the files already, so there is nothing to accept or undo. */
export function checkCard({ id, verdict }: EventOf<"Proposed">, post: Post): Card {
  const node = element(
    "section",
    { class: "card check in-files", "aria-label": "Your changes" },
    verdictView(verdict),
    behaviourView(verdict, answerTo(id, post)),
  );
  node.addEventListener("click", ignoreDoubleClick, { capture: true });
  return { node, lapse: () => undefined };
}

/** The command that gives the user's own environment the packages that an accepted proposal needs. */
export function updateCard({ id, command }: EventOf<"UpdateCommandOffered">, post: Post): HTMLElement {
  const node = element(
    "section",
    { class: "card", "aria-label": "Your environment" },
    element("p", {}, "This installs the new packages in your own environment:"),
    element("pre", {}, commandLine(command)),
    buttons(button("Run in terminal", () => post({ kind: "update", id }), "primary")),
  );
  node.addEventListener("click", ignoreDoubleClick, { capture: true });
  return node;
}

function answerTo(id: string, post: Post): Answer {
  return (answer, difference) => post({ kind: "difference", id, answer, difference });
}

function ignoreDoubleClick(event: MouseEvent): void {
  if (event.detail > 1) {
    event.stopPropagation();
  }
}

export function proposalCard({ id, summary, verdict, files, edited }: EventOf<"Proposed">, post: Post): Card {
  const list = element(
    "ul",
    { class: "files" },
    ...files.map((path) =>
      element(
        "li",
        {},
        button(path, () => post({ kind: "review", id, path }), "link"),
        edited.includes(path) && element("span", { class: "dim" }, " with your edits"),
      ),
    ),
  );
  const choices = () => {
    const isVerified = verdict.status === "verified";
    return [
      button(
        isVerified ? "Accept" : verdict.is_provisional ? "Accept now" : "Accept anyway",
        () => post({ kind: "review", id, decision: "accept" }),
        isVerified ? "primary" : "secondary",
      ),
      button("Reject", () => post({ kind: "review", id, decision: "reject" })),
      button("Review", () => post({ kind: "review", id }), isVerified ? "secondary" : "primary"),
    ];
  };
  const controls = buttons(...choices());
  const commit = element("p", { class: "committed dim", hidden: "" });
  const node = element(
    "section",
    { class: "card proposal waiting", "aria-label": "Proposal" },
    verdictView(verdict),
    element("p", { class: "untested note warning" }, "You have edited it, and your edits are not tested yet."),
    markdown(summary),
    list,
    controls,
    commit,
    behaviourView(verdict, answerTo(id, post)), // last, so that its arrival does not move Accept from under the pointer
  );
  node.addEventListener("click", ignoreDoubleClick, { capture: true });
  const showStatus = (status: ProposalStatus, why = "") => {
    node.classList.remove("waiting");
    node.classList.toggle("in-files", status === "accepted");
    node.classList.toggle("outdated", status === "partly accepted");
    node.classList.toggle("withdrawn", status === "withdrawn");
    list.replaceChildren(...files.map((path) => element("li", {}, fileLink(path, path))));
    const next = [
      button("Undo", () => post({ kind: "undo", id }), "link"),
      button("Commit", () => post({ kind: "editCommit", id }), "link"),
    ].slice(0, commit.hidden ? 2 : 1);
    const label = why && !verdict.reasons.some((reason) => why.startsWith(reason)) ? `${status}: ${why}` : status;
    controls.replaceChildren(element("span", { class: "proposal-status" }, label), ...(isAccepted(status) ? next : []));
  };
  return {
    node,
    showStatus,
    showCommit(text) {
      [commit.textContent, commit.hidden] = [text, false];
      controls.querySelectorAll("button")[1]?.remove();
    },
    lapse: () => showStatus("replaced"),
    update(latest) {
      if (latest || !isFinal(verdict)) {
        verdict = latest ?? { ...verdict, is_provisional: false, is_comparing: false };
        node.firstElementChild?.replaceWith(verdictView(verdict));
        node.lastElementChild?.replaceWith(behaviourView(verdict, answerTo(id, post)));
        if (node.classList.contains("waiting")) {
          controls.replaceChildren(...choices());
        }
      }
    },
  };
}
