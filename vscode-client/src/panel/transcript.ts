/** A conversation, drawn from its events. */

import type { Event, EventOf, Failure } from "../protocol";
import { behaviourView } from "./behaviour";
import { type Card, checkCard, proposalCard, questionCard, updateCard, verdictView } from "./cards";
import { button, buttons, element, withCode } from "./dom";
import { markdown } from "./markdown";
import type { Post } from "./messages";
import { commandView, Step } from "./steps";

/** The reply that is being streamed. */
class Reply {
  text = "";
  private readonly thought = element("div", { class: "thought" });
  private readonly fold = element("details", { hidden: "" }, element("summary", {}, "Thinking"), this.thought);
  private readonly body = element("div");
  readonly node = element("div", { class: "reply" }, this.fold, this.body);
  private frame = 0;

  add(text: string, isThinking: boolean): void {
    if (isThinking) {
      this.fold.hidden = false;
      this.thought.append(text);
    } else {
      this.text += text;
      this.frame ||= requestAnimationFrame(() => this.draw());
    }
  }

  finish({ text, thinking }: EventOf<"Replied">): void {
    [this.text, this.thought.textContent, this.fold.hidden] = [text, thinking, !thinking];
    this.node.hidden = !(text || thinking);
    this.draw();
  }

  private draw(): void {
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    markdown(this.text, this.body);
  }
}

export class Transcript {
  readonly node = element("div", {
    class: "transcript",
    role: "log",
    "aria-live": "off",
    "aria-label": "Conversation",
  });
  private readonly calls = new Map<string, Step>();
  private readonly cards = new Map<string, Card>();
  private reply?: Reply;
  private todos?: HTMLElement;
  private lastReply = "";
  private continueNote?: HTMLElement;
  /** A check of changes cannot be taken up again. It is run afresh. */
  private canContinue = true;

  constructor(
    private readonly post: Post,
    private readonly remedies: Map<string, string[]>,
  ) {}

  get offersToContinue(): boolean {
    return this.continueNote?.parentElement === this.node;
  }

  get isAsking(): boolean {
    return this.node.querySelector(".question.waiting") !== null;
  }

  /** Show a command's answer. It is no part of the conversation, and is gone when that is drawn again. */
  showNote(text: string): void {
    this.add(markdown(text, element("div", { class: "answer", role: "note" })));
  }

  /** Mark the proposals that have untested edits, for which their verdicts do not hold. */
  markEdited(ids: string[]): void {
    this.cards.forEach((card, id) => card.node.classList.toggle("edited", ids.includes(id)));
  }

  /** Show a button that resumes work that was cut off. */
  offerToContinue(why: string, label = "Continue"): void {
    this.continueNote?.remove();
    this.continueNote = this.add(
      element(
        "div",
        { class: "note" },
        why !== "" && element("p", {}, why),
        this.canContinue && buttons(button(label, () => this.post({ kind: "send" }))),
      ),
    );
  }

  showFailure({ code, message }: Failure): void {
    const remedies = (this.remedies.get(code) ?? []).map((label, index) =>
      button(label, () => this.post({ kind: "remedy", code, label }), index ? "secondary" : "primary"),
    );
    this.add(
      element(
        "section",
        { class: "card failure", role: "alert" },
        element("p", {}, ...withCode(message)),
        buttons(...remedies),
      ),
    );
  }

  show(event: Event): void {
    switch (event.type) {
      case "Started":
        this.clearUnfinished(".question.waiting");
        [this.todos, this.canContinue] = [undefined, event.task !== "verify"];
        this.showRequest(event);
        break;
      case "MessageDequeued":
        if (event.was_sent) {
          this.add(element("div", { class: "request", "aria-label": "You" }, event.text));
        }
        break;
      case "CommandRan":
        this.showCommand(event);
        break;
      case "Resumed":
        this.clearUnfinished();
        break;
      case "Streamed":
        this.streaming().add(event.text, event.is_thinking);
        break;
      case "Retrying":
        this.reply?.node.remove();
        this.reply = undefined;
        this.dropOpenCalls();
        this.note(event.reason, "warning");
        break;
      case "Replied":
        this.streaming().finish(event);
        [this.reply, this.lastReply] = [undefined, event.text.trim()];
        break;
      case "ToolCalled":
        this.showCall(event);
        break;
      case "ToolReturned":
        this.calls.get(event.id)?.finish(event);
        this.calls.delete(event.id);
        break;
      case "TodosUpdated":
        this.todos?.remove();
        this.todos = this.add(
          element(
            "ul",
            { class: "todos", "aria-label": "To do" },
            ...event.todos.map(({ text, status }) =>
              element("li", { class: status, "aria-label": `${status}: ${text}` }, text),
            ),
          ),
        );
        break;
      case "Notice":
        this.note(event.text, "dim");
        break;
      case "Compacted":
        this.note("The earlier conversation has been summarised for the model.", "dim");
        break;
      case "Asked":
        this.lastReply = event.text;
        this.showCard(event.id, questionCard(event, this.post));
        break;
      case "Proposed":
        this.lapse(".proposal.waiting");
        this.showCard(event.id, (event.is_users_own ? checkCard : proposalCard)(event, this.post));
        break;
      case "ProposalVerdictUpdated":
        this.cards.get(event.id)?.update?.(event.verdict);
        break;
      case "QuestionAnswered":
        this.cards.get(event.id)?.showAnswer?.(event.answer || event.words);
        break;
      case "ProposalResolved":
        this.cards.get(event.id)?.showStatus?.(event.status, event.reason);
        break;
      case "Committed":
        this.cards.get(event.id)?.showCommit?.(event.text);
        break;
      case "UpdateCommandOffered":
        this.add(updateCard(event, this.post));
        break;
      case "PartialAcceptVerified":
        this.add(
          element(
            "section",
            { class: "card" },
            element("p", { class: "dim" }, "The part that you accepted"),
            verdictView(event.verdict),
            behaviourView(event.verdict),
          ),
        );
        break;
      case "Finished":
        this.showEnd(event);
        break;
      case "Stopped":
        this.showStop(event);
        break;
      case "TurnEnded":
        this.cards.forEach((card) => card.update?.()); // the server may have gone
        break;
    }
  }

  private add<E extends HTMLElement>(node: E): E {
    return this.node.appendChild(node);
  }

  private note(text: string, kind: string): void {
    this.add(element("p", { class: `note ${kind}` }, ...withCode(text)));
  }

  private streaming(): Reply {
    if (!this.reply) {
      this.add((this.reply = new Reply()).node);
    }
    return this.reply;
  }

  private clearUnfinished(lapsed?: string): void {
    this.continueNote?.remove();
    this.reply = undefined;
    this.dropOpenCalls();
    if (lapsed) {
      this.lapse(lapsed);
    }
  }

  private lapse(selector: string): void {
    this.cards.forEach((card) => card.node.matches(selector) && card.lapse());
  }

  private dropOpenCalls(): void {
    this.calls.forEach((call) => call.drop());
    this.calls.clear();
  }

  private showCard(id: string, card: Card): void {
    this.cards.get(id)?.node.remove(); // the same question, put again after a restart
    this.cards.set(id, card);
    this.add(card.node);
  }

  private showCall(call: EventOf<"ToolCalled">): void {
    const step = new Step(call);
    this.calls.set(call.id, step);
    this.add(step.node);
  }

  /** A conversation that begins with a command has it as its request too, which is not shown twice. */
  private showCommand(ran: EventOf<"CommandRan">): void {
    const opening = this.node.querySelector(".turn");
    if (opening?.firstChild?.textContent === `!${ran.command}`) {
      opening.remove();
    }
    this.add(commandView(ran));
  }

  private showRequest({ title, number }: EventOf<"Started">): void {
    const rewind = button("Rewind", () => this.post({ kind: "rewind", number }), "link");
    rewind.title = "Go back to before this message";
    const request = element("div", { class: "request", "aria-label": "You" }, title);
    this.add(element("div", { class: "turn" }, request, number > 0 && rewind));
  }

  private showEnd({ summary, halted, verdict, advice }: EventOf<"Finished">): void {
    if (summary && !summary.endsWith(this.lastReply || "\0")) {
      this.add(markdown(summary));
    }
    if (verdict) {
      const addModel = buttons(
        button("Use a VS Code model", () => this.post({ kind: "action", name: "useEditorModel" })),
        button("Set API key", () => this.post({ kind: "action", name: "setKey" })),
      );
      this.add(
        element(
          "section",
          { class: "card" },
          verdictView(verdict),
          advice !== "" && element("p", {}, advice),
          verdict.status === "failed" && element("div", { class: "without-model" }, addModel),
        ),
      );
    }
    if (halted) {
      this.offerToContinue(`Unfinished: ${halted}.`);
    }
  }

  private showStop(event: EventOf<"Stopped">): void {
    this.clearUnfinished(".question.waiting");
    if (event.code === "cancelled") {
      this.offerToContinue(event.message);
    } else {
      this.showFailure(event);
      this.offerToContinue("", "Try again");
    }
  }
}
