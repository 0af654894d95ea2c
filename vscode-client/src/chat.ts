/** The extension's side of the chat panel: which conversation it shows, and relaying in both directions. */

import { randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Completion, FromPanel, ToPanel } from "./panel/messages";
import { chosenFolder, fileEditor, openInProject, placeOf } from "./places";
import type { Event, Failure, Place } from "./protocol";
import { failureOf, notify, notifyOf, remediesFor, takeRemedy } from "./remedies";
import type { Review } from "./review";
import type { Server } from "./server";

const VIEW = "proofmend.chat";
const SHOWN = "conversation";
const NOT_CONVERSATIONS = ["test", "explain"];

/** Provides the panel's webview, and passes messages between that and the server. */
export class Chat implements vscode.WebviewViewProvider {
  private readonly waits = new vscode.EventEmitter<void>();
  readonly onWaitingChanged = this.waits.event;
  /** The shown conversation's proposal that has no answer yet. */
  waiting?: string;
  private view?: vscode.WebviewView;
  private isListening = false;
  private unsent: ToPanel[] = [];
  private root?: string;
  private loading = 0;
  /** The message that has been sent but not yet taken up, which an error gives back. */
  private sent?: { text?: string };
  private lastFailure = "";
  /** The current step of each running conversation. A replay has none, and the first comes during its loading. */
  private readonly steps = new Map<string, Event>();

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
      vscode.window.onDidChangeTextEditorSelection(() => this.showPlace()),
      vscode.window.onDidChangeActiveTextEditor(() => this.showPlace()),
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("proofmend") && this.showModel(),
      ),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const { webview } = (this.view = view);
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
    await vscode.commands.executeCommand(`${VIEW}.focus`);
    this.post({ kind: "compose", traceback });
  }

  async chooseConversation(): Promise<void> {
    const { conversations } = await this.server.request("project", { uri: (await chosenFolder())?.toString() });
    const items = conversations.map(({ id, title, state, verdict, time }) => ({
      id,
      label: title.replaceAll("$(", "$ ("), // not an icon
      description: [state, verdict].filter(Boolean).join(", "),
      detail: new Date(time).toLocaleString(),
    }));
    const placeHolder = items.length ? "Take up a conversation" : "There are no conversations about this project yet";
    const chosen = await vscode.window.showQuickPick(items, { placeHolder, matchOnDescription: true });
    if (chosen) {
      await Promise.all([this.load(chosen.id), this.compose()]);
    }
  }

  /** Show this conversation in the panel. With no id, the panel is made ready for a new one. */
  async load(id: string | undefined): Promise<void> {
    const attempt = ++this.loading;
    this.shown = id;
    let replay = { events: [] as Event[], state: "finished" };
    try {
      replay = id ? await this.server.request("replay", { conversation: id }) : replay;
    } catch (error) {
      this.shown = failureOf(error).code === "unknown-conversation" ? undefined : id; // it has been deleted
    }
    if (attempt === this.loading) {
      [this.loading, this.root, this.waiting] = [0, undefined, undefined];
      replay.events.forEach((event) => this.note(event));
      this.waits.fire();
      this.post({ kind: "conversation", ...replay });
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
    const error = event.type === "TurnEnded" ? event.outcome.error : undefined;
    if (conversation === this.shown && !this.loading) {
      this.relay(event);
    }
    if (error && error.code !== "cancelled" && (conversation !== this.shown || error.message !== this.lastFailure)) {
      this.fail(error, conversation === this.shown || this.sent !== undefined);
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
    } else if (event.type === "Proposed" || (event.type === "ProposalResolved" && event.id === this.waiting)) {
      this.waiting = event.type === "Proposed" && !event.is_users_own ? event.id : undefined;
      this.waits.fire();
    }
  }

  private fail(failure: Failure, inThePanel = true): void {
    if (!inThePanel || !this.view?.visible) {
      return notify(failure);
    }
    this.note({ type: "Stopped", ...failure });
    this.post({ kind: "failure", failure });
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
        return this.send(message);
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
      case "commit":
        if (!vscode.workspace.isTrusted) {
          throw new Error("A commit runs the repository's hooks, so it needs a trusted workspace.");
        }
        return void (await server.execute("commitProposal", { ...this.project(), id: message.id }));
      case "open":
        return openInProject(this.root ?? "", message.path, message.line).catch(notifyOf);
      case "complete":
        return this.post({
          kind: "completions",
          typed: message.typed,
          completions: await this.complete(message.typed),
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

  private async send({ text, mode, withPlace, traceback }: Extract<FromPanel, { kind: "send" }>): Promise<void> {
    this.sent = text === undefined ? undefined : { text };
    const editor = withPlace ? fileEditor() : undefined;
    const place = editor
      ? placeOf(editor.document.uri, editor.selection.isEmpty ? undefined : editor.selection)
      : { uri: this.shown && !traceback ? undefined : (await chosenFolder())?.toString() };
    if (traceback) {
      await this.server.execute("fixTraceback", { uri: place.uri, text });
    } else {
      await this.server.request("send", { ...place, conversation: this.shown, text, mode });
    }
  }

  private async complete(typed: string): Promise<Completion[]> {
    const params = { ...this.project(), text: typed.slice(1) };
    if (typed.startsWith("/")) {
      const { commands } = await this.server.request("slashCommands", params);
      return commands.map(({ name, description }) => ({ text: name, label: name, description }));
    }
    const { mentions } = await this.server.request("complete", params);
    return mentions.map((mention) => ({ text: `@${mention}`, label: mention }));
  }

  private project(): Place {
    return { uri: (this.root ? vscode.Uri.file(this.root) : fileEditor()?.document.uri)?.toString() };
  }

  private showModel(): void {
    if (this.isListening) {
      this.server.request("project", this.project()).then(
        ({ model, max_cost }) =>
          this.post({ kind: "terms", text: model ? `${model}, up to $${max_cost}` : "no model", hasModel: !!model }),
        () => undefined, // what is wrong is said when something is asked for
      );
    }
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
      void vscode.commands.executeCommand(`${VIEW}.focus`, { preserveFocus: true });
    }
  }

  private post(message: ToPanel): void {
    if (this.isListening) {
      void this.view?.webview.postMessage(message);
    } else if (message.kind === "compose") {
      this.unsent.push(message); // all else comes again when the panel is ready
    }
  }
}
