/** The extension's side of the chat panel: which conversation it shows, and relaying in both directions. */

import { randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";
import { commit, editCommit } from "./commits";
import { withoutIcons } from "./findings";
import { attach, complete } from "./mentions";
import { describeTerms } from "./model-choice";
import type { FromPanel, ToPanel, Typed } from "./panel/messages";
import { chosenFolder, fileEditor, openInProject, placeOf } from "./places";
import type { Event, EventOf, Failure, Place, SendResult } from "./protocol";
import { failureOf, notify, notifyOf, remediesFor, takeRemedy } from "./remedies";
import type { Review } from "./review";
import type { Server } from "./server";
import { offerToRun, runInTerminal } from "./terminal";

const VIEW = "proofmend.chat";
const SHOWN = "conversation";
const NOT_CONVERSATIONS = ["test", "explain"];
/** These commands need no decision on the user's untested edits. */
const KEEPS_THE_PROPOSAL = /^\/(clear|context|cost|diff|help|model|new|quit|resume|unqueue)(\s|$)/;
const MENU_TITLES: Record<string, string> = {
  "/rewind": "Go back to before which message? Your files stay as they are.",
  "/resume": "Continue a conversation",
  "/model": "Choose the model",
};
/** The panel gets these when it is ready. All else comes again with the conversation. */
const KEPT: ToPanel["kind"][] = ["compose", "insert", "commit"];

/** Provides the panel's webview, and passes messages between that and the server. */
export class Chat implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  private isListening = false;
  /** The view has been asked for and is not there yet. It will show the conversation's errors, so no notification must. */
  private isOpening = false;
  private unsent: ToPanel[] = [];
  private root?: string;
  private loads = 0;
  /** The number of the latest load while that is under way, or else 0. An earlier one's answer is dropped. */
  private loading = 0;
  /** The message that has been sent but not yet taken up, which an error gives back. */
  private sent?: { text: string };
  private lastFailure = "";
  /** The current step of each running conversation. A replay has none, and the first comes during its loading. */
  private readonly steps = new Map<string, Event>();
  private readonly updateCommands = new Map<string, EventOf<"UpdateCommandOffered">>();

  constructor(
    private readonly server: Server,
    private readonly review: Review,
    private readonly context: vscode.ExtensionContext,
  ) {
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(VIEW, this, { webviewOptions: { retainContextWhenHidden: true } }),
      server.onEvent(({ conversation, event }) => this.follow(conversation, event)),
      server.onChange((isReady) =>
        isReady ? void this.load(this.shown) : this.relay({ type: "TurnEnded", outcome: {} }),
      ),
      review.edits.onChange(() => this.showEdited()),
      vscode.window.onDidChangeTextEditorSelection(() => this.showPlace()),
      vscode.window.onDidChangeActiveTextEditor(() => this.showPlace()),
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("proofmend") && this.showModel(),
      ),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const { webview } = (this.view = view);
    this.isOpening = false;
    const asset = (name: string) => vscode.Uri.joinPath(this.context.extensionUri, name);
    const nonce = randomUUID();
    webview.options = { enableScripts: true, localResourceRoots: [asset("dist"), asset("media")] };
    webview.html = `<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Proofmend</title>
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'">
      <link rel="stylesheet" href="${webview.asWebviewUri(asset("media/panel.css")).toString()}"></head>
      <body><script nonce="${nonce}" src="${webview.asWebviewUri(asset("dist/panel.js")).toString()}"></script></body></html>`;
    webview.onDidReceiveMessage((message: FromPanel) =>
      this.handleMessage(message).catch((error) => this.fail(failureOf(error))),
    );
    view.onDidDispose(() => ([this.view, this.isListening] = [undefined, false]));
  }

  async compose(traceback = false): Promise<void> {
    await this.present({ kind: "compose", traceback });
  }

  /** Give the panel the focus, and then this message. */
  async present(message: ToPanel): Promise<void> {
    await vscode.commands.executeCommand(`${VIEW}.focus`);
    this.post(message);
  }

  async chooseConversation(): Promise<void> {
    const { conversations } = await this.server.request("project", { uri: (await chosenFolder())?.toString() });
    const items = conversations.map(({ id, title, state, verdict, time }) => ({
      id,
      label: withoutIcons(title),
      description: [state, verdict].filter(Boolean).join(", "),
      detail: new Date(time).toLocaleString(),
    }));
    const placeHolder = items.length ? "Continue a conversation" : "There are no conversations about this project yet";
    const chosen = await vscode.window.showQuickPick(items, { placeHolder, matchOnDescription: true });
    if (chosen) {
      await Promise.all([this.load(chosen.id), this.compose()]);
    }
  }

  /** Send a message or a command, and do what the server says. With no text, work that was cut off goes on. */
  async send({ text, mode, withPlace, traceback }: Typed, isTyped = false): Promise<void> {
    const sent = (this.sent = isTyped && text ? { text } : undefined);
    if (!traceback && !KEEPS_THE_PROPOSAL.test(text ?? "") && !(await this.review.settleEdits(this.shown))) {
      return this.giveBack();
    }
    const editor = withPlace ? fileEditor() : undefined;
    const place = editor
      ? placeOf(editor.document.uri, editor.selection.isEmpty ? undefined : editor.selection)
      : { uri: this.shown && !traceback ? undefined : (await chosenFolder())?.toString() };
    if (traceback) {
      return void (await this.server.execute("fixTraceback", { uri: place.uri, text }));
    }
    const result = await this.server.request("send", { ...place, conversation: this.shown, text, mode });
    if (result.action !== "started" && this.sent === sent) {
      this.sent = undefined;
    }
    await this.carryOut(result, text);
  }

  /** Show this conversation in the panel. With no id, the panel is made ready for a new one. */
  async load(id: string | undefined): Promise<void> {
    const attempt = (this.loading = ++this.loads);
    this.shown = id;
    let replay = { events: [] as Event[], state: "finished" };
    try {
      replay = id ? await this.server.request("replay", { conversation: id }) : replay;
    } catch (error) {
      if (attempt === this.loading && failureOf(error).code === "unknown-conversation") {
        this.shown = undefined; // it has been deleted
      }
    }
    if (attempt === this.loading) {
      [this.loading, this.root] = [0, undefined];
      replay.events.forEach((event) => this.note(event));
      this.post({ kind: "conversation", ...replay });
      this.showEdited();
      const step = id && replay.state === "running" && this.steps.get(id);
      if (step) {
        this.post({ kind: "event", event: step });
      }
      this.showModel();
    }
  }

  get shown(): string | undefined {
    return this.context.workspaceState.get(SHOWN);
  }

  private set shown(id: string | undefined) {
    void this.context.workspaceState.update(SHOWN, id);
  }

  private follow(conversation: string, event: Event): void {
    if (event.type === "Step") {
      this.steps.set(conversation, event);
    } else if (["Asked", "ToolCalled", "TurnEnded"].includes(event.type)) {
      this.steps.delete(conversation);
    }
    const begins = event.type === "Started" && !NOT_CONVERSATIONS.includes(event.task);
    if (begins || event.type === "Asked" || event.type === "Offered") {
      this.sent = begins ? undefined : this.sent;
      this.reveal();
      if (conversation !== this.shown) {
        void this.load(conversation);
      }
    }
    if (conversation === this.shown && !this.loading) {
      this.relay(event);
    } else if (conversation === this.shown && event.type === "Stopped") {
      this.lastFailure = event.message; // the replay has it
    }
    const isSeen = conversation === this.shown && (this.view?.visible ?? this.isOpening);
    if (event.type === "UpdateCommandOffered" && !isSeen) {
      offerToRun(event);
    }
    const error = event.type === "TurnEnded" ? event.outcome.error : undefined;
    if (error && error.code !== "cancelled" && (!isSeen || error.message !== this.lastFailure)) {
      this.fail(error, conversation === this.shown || this.sent !== undefined);
    } else if (event.type === "TurnEnded" && conversation === this.shown) {
      this.sent = undefined;
    }
  }

  private relay(event: Event): void {
    this.note(event);
    this.post({ kind: "event", event });
  }

  private note(event: Event): void {
    if (event.type === "Started") {
      [this.root, this.lastFailure] = [event.root, ""];
    } else if (event.type === "Stopped") {
      this.lastFailure = event.message;
      this.post({ kind: "remedies", code: event.code, labels: remediesFor(event.code).map(({ label }) => label) });
    } else if (event.type === "UpdateCommandOffered") {
      this.updateCommands.set(event.id, event);
    }
  }

  private fail(failure: Failure, inThePanel = true): void {
    if (inThePanel && this.view?.visible) {
      this.note({ type: "Stopped", ...failure });
      this.post({ kind: "failure", failure });
    } else {
      notify(failure);
    }
    if (inThePanel) {
      this.giveBack();
    }
  }

  private giveBack(): void {
    if (this.sent) {
      this.post({ kind: "compose", text: this.sent.text });
      this.sent = undefined;
    }
  }

  private async handleMessage(message: FromPanel): Promise<void> {
    const server = this.server;
    switch (message.kind) {
      case "ready":
        this.isListening = true;
        this.unsent.splice(0).forEach((waiting) => this.post(waiting));
        this.showPlace();
        return server.ready().then(() => this.load(this.shown));
      case "focus":
        this.review.leavesFocus = message.hasFocus;
        return;
      case "send":
        return this.send(message, true);
      case "command":
        return this.send({ text: message.text });
      case "rewind":
        return this.rewind(message.number);
      case "answer":
        return void (await server.request("answer", message));
      case "review": {
        const { id, decision } = message;
        if (decision === "reject") {
          return void (await server.execute("rejectProposal", { id })); // the whole of it, whatever was accepted so far
        }
        return decision
          ? this.review.decide(id, () => ({ decision }))
          : this.review.open(id, message.path).catch(notifyOf);
      }
      case "difference":
        return void (await server.execute(message.answer, { id: message.id, difference: message.difference }));
      case "undo":
        return void (await server.execute("undo", { ...this.project(), id: message.id }));
      case "editCommit":
        return editCommit(server, this, message.id);
      case "commit":
        return commit(server, this, message.id, message.text);
      case "update": {
        const offered = this.updateCommands.get(message.id);
        return offered && runInTerminal(offered);
      }
      case "image":
        return this.post({ kind: "insert", text: (await server.request("attach", { data: message.data })).mention });
      case "files":
        return attach(
          server,
          this,
          message.uris.map((uri) => vscode.Uri.parse(uri)),
        );
      case "open":
        return openInProject(this.root ?? "", message.path, message.line).catch(notifyOf);
      case "complete":
        return this.post({
          kind: "completions",
          typed: message.typed,
          completions: await complete(server, this.project(), message.typed),
        });
      case "remedy":
        return takeRemedy(remediesFor(message.code).find(({ label }) => label === message.label));
      case "action":
        return vscode.commands.executeCommand(
          `proofmend.ui.${message.name}`,
          message.name === "stop" ? this.shown : undefined,
        );
    }
  }

  private async carryOut({ conversation, reply, action, mode, input, choices }: SendResult, typed = ""): Promise<void> {
    if (action === "started") {
      this.shown ??= conversation ?? undefined; // a new conversation has no log to replay before its `Started`
    } else if (action === "redraw" || (conversation ?? undefined) !== this.shown) {
      await this.load(conversation ?? undefined);
    } else {
      this.showModel();
    }
    if (reply) {
      this.post({ kind: "note", text: reply });
    }
    if (input || mode) {
      this.post({ kind: "compose", text: input, mode: mode ?? undefined });
    }
    if (action === "pick") {
      const items = choices.map(({ label, detail, text }) => ({
        text,
        label: withoutIcons(label),
        description: withoutIcons(detail),
      }));
      const chosen = await vscode.window.showQuickPick(items, { title: MENU_TITLES[typed], matchOnDescription: true });
      await (chosen && this.send({ text: chosen.text }));
    } else if (action === "review") {
      const { waiting } = await this.server.request("waiting", this.project());
      const proposal = waiting.find((each) => each.conversation === conversation);
      await (proposal && this.review.open(proposal.id));
    } else if (action === "draft") {
      await vscode.commands.executeCommand("proofmend.ui.draft");
    } else if (action === "commit") {
      await editCommit(this.server, this);
    } else if (action === "close") {
      await vscode.commands.executeCommand(`${VIEW}.removeView`);
    }
  }

  private async rewind(number: number): Promise<void> {
    const detail =
      "This message and all that came after it leave the conversation and its draft. Your files stay as they are.";
    if (await vscode.window.showWarningMessage("Rewind to before this message?", { modal: true, detail }, "Rewind")) {
      await this.send({ text: `/rewind ${number}` });
    }
  }

  /** Return the project of the conversation that is shown, or else the open file. */
  project(): Place {
    return { uri: (this.root ? vscode.Uri.file(this.root) : fileEditor()?.document.uri)?.toString() };
  }

  private showModel(): void {
    if (this.isListening) {
      this.server.request("project", this.project()).then(
        (project) => this.post({ kind: "terms", text: describeTerms(project), hasModel: !!project.model }),
        () => undefined, // what is wrong is said when something is asked for
      );
    }
  }

  private showEdited(): void {
    this.post({ kind: "edited", ids: this.review.edits.ids });
  }

  private showPlace(): void {
    const editor = fileEditor();
    const { first, last } =
      editor && !editor.selection.isEmpty ? placeOf(editor.document.uri, editor.selection) : ({} as Place);
    const lines = first === undefined ? "" : first === last ? `:${first}` : `:${first}-${last}`;
    this.post({ kind: "place", label: editor ? path.basename(editor.document.fileName) + lines : "" });
  }

  private reveal(): void {
    if (this.view) {
      this.view.show(true);
    } else {
      this.isOpening = true;
      void vscode.commands.executeCommand(`${VIEW}.focus`, { preserveFocus: true });
    }
  }

  post(message: ToPanel): void {
    if (this.isListening) {
      void this.view?.webview.postMessage(message);
    } else if (KEPT.includes(message.kind)) {
      this.unsent.push(message);
    }
  }
}
