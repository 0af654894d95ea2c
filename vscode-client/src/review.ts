/** A proposal in the diff editor. The server keeps the decisions; this shows what is left of it. */

import * as path from "node:path";
import * as vscode from "vscode";
import { differenceLenses, FindingMarks } from "./findings";
import { openInProject } from "./places";
import {
  appearanceOf,
  type Decision,
  type Event,
  isAccepted,
  isFinal,
  labelOf,
  type ReviewedFile,
  type ReviewState,
} from "./protocol";
import { notifyOf } from "./remedies";
import type { Server } from "./server";

const SCHEME = "proofmend";
const TYPING_PAUSE_MS = 2000;
const ICONS = { verified: "pass", passing: "pass", failed: "error", inconclusive: "question", "needs-review": "eye" };

type Scope = "hunk" | "file";

/** Shows the proposal under review, with lenses on its hunks, and sends the user's decisions to the server. */
export class Review implements vscode.TextDocumentContentProvider, vscode.CodeLensProvider {
  private readonly texts = new vscode.EventEmitter<vscode.Uri>();
  private readonly lenses = new vscode.EventEmitter<void>();
  private readonly marks: FindingMarks;
  readonly onDidChange = this.texts.event;
  readonly onDidChangeCodeLenses = this.lenses.event;
  /** An offer does not take the focus from the chat, where the user may be writing. */
  leavesFocus = false;
  private state?: ReviewState;
  private lensUsed?: ReviewState;
  /** Where the user is taken once the edit is in, so that Undo finds it. */
  private openAccepted?: () => Promise<void>;
  private lastTyped = 0;
  private deciding = Promise.resolve();

  constructor(
    private readonly server: Server,
    context: vscode.ExtensionContext,
  ) {
    this.marks = new FindingMarks(context.extensionUri);
    context.subscriptions.push(
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, this),
      this.marks,
      vscode.window.onDidChangeVisibleTextEditors(() => this.drawMarks()),
      vscode.window.onDidChangeTextEditorSelection(({ kind, textEditor }) => {
        if (kind === vscode.TextEditorSelectionChangeKind.Keyboard && textEditor.document.isDirty) {
          this.lastTyped = Date.now();
        }
      }),
      // Unlike `resourceScheme`, this holds wherever the focus is, and while one diff gives way to the next.
      vscode.window.onDidChangeActiveTextEditor((editor) => {
        const isReviewing = editor ? editor.document.uri.scheme === SCHEME : this.state !== undefined;
        void vscode.commands.executeCommand("setContext", "proofmend.reviewing", isReviewing);
      }),
      server.onEvent(({ conversation, event }) => void this.follow(conversation, event).catch(notifyOf)),
      server.onChange(() => void this.show(undefined)), // the decisions went with the server, as do tabs from before a reload
    );
  }

  async open(id: string, file?: string, preserveFocus = false): Promise<void> {
    await this.show(await this.server.request("review", { id }), file, 1, preserveFocus);
  }

  /** Decide for a lens, unless something has been decided since it was drawn, as by half of a double click. */
  async decideOnce(id: string, decision: Decision, decided: number): Promise<void> {
    if (
      this.state?.id === id &&
      this.state.accepted + this.state.rejected === decided &&
      this.lensUsed !== this.state
    ) {
      this.lensUsed = this.state;
      await this.decide(id, () => decision);
      this.lensUsed = undefined;
    }
  }

  /** Send a decision. They go one at a time, since each moves the lines that the next is about. */
  decide(id: string, decision: () => Decision): Promise<void> {
    const next = async () => {
      const chosen = decision();
      const before = this.state?.files.find((file) => file.path === chosen.path) ?? this.state?.files[0];
      const state = await this.server.request("review", { id, ...chosen });
      const opens = !state.files.length && state.accepted && before?.change === "modified";
      this.openAccepted = opens ? () => openInProject(state.root, before.path, before.hunks[0]) : undefined;
      await this.show(state, chosen.path, chosen.line);
    };
    return (this.deciding = this.deciding.then(next).catch(notifyOf));
  }

  /** Decide on the hunk or file at the cursor, for a key or a menu in the diff editor. */
  async decideHere(decision: "accept" | "reject", scope: Scope): Promise<void> {
    await this.deciding;
    const editor = vscode.window.activeTextEditor;
    if (this.state && editor?.document.uri.scheme === SCHEME) {
      const { uri } = editor.document;
      await this.decide(this.state.id, () => ({
        decision,
        path: uri.path.slice(1),
        line: scope === "hunk" ? editor.selection.active.line + 1 : undefined,
        on_old_side: uri.query.endsWith("old"),
      }));
    }
  }

  get id(): string | undefined {
    return this.state?.id;
  }

  async nextFile(): Promise<void> {
    const files = this.state?.files ?? [];
    const here = this.fileAt(vscode.window.activeTextEditor?.document.uri);
    await this.show(this.state, files[((here ? files.indexOf(here) : -1) + 1) % files.length]?.path);
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.fileAt(uri)?.[uri.query.endsWith("old") ? "old" : "new"] ?? "";
  }

  provideCodeLenses({ uri, lineCount }: vscode.TextDocument): vscode.CodeLens[] {
    const [state, file] = [this.state, this.fileAt(uri)];
    if (!state || !file || uri.query.endsWith("old")) {
      return [];
    }
    const decided = state.accepted + state.rejected;
    const lens = (line: number, title: string, command: string, decision?: Decision) => {
      const row = Math.min(line, lineCount) - 1;
      return new vscode.CodeLens(new vscode.Range(row, 0, row, 0), {
        title,
        command,
        arguments: decision && [state.id, decision, decided],
      });
    };
    const left = state.files.reduce((sum, each) => sum + each.hunks.length, 0);
    const { counts } = state.verdict;
    const heading = `$(${isFinal(state.verdict) ? ICONS[appearanceOf(state.verdict)] : "loading~spin"})\u00a0${labelOf(state.verdict)}`;
    const verdict = state.rejected ? "what you accept is tested again" : `${heading}: ${counts}`;
    const remarks = [verdict, ...(left > 1 || decided ? [`${left} left, then applied`] : [])];
    const onHunks = file.hunks.flatMap((line) => [
      lens(line, "$(check)\u00a0Accept", "proofmend.ui.decide", { decision: "accept", path: file.path, line }),
      lens(line, "$(discard)\u00a0Reject", "proofmend.ui.decide", { decision: "reject", path: file.path, line }),
      ...remarks.map((remark) => lens(line, remark, "proofmend.ui.chat")),
    ]);
    return [...onHunks, ...differenceLenses(state.id, file, lineCount)];
  }

  private async follow(conversation: string, event: Event): Promise<void> {
    const isOurs = this.state?.id.startsWith(conversation);
    const isShown = vscode.window.visibleTextEditors.some(({ document }) => this.fileAt(document.uri));
    // It does not open over someone's typing, or over another review. The panel and the status bar still offer it.
    if (event.type === "Offered" && Date.now() - this.lastTyped > TYPING_PAUSE_MS && (isOurs || !isShown)) {
      await this.open(event.id, undefined, this.leavesFocus);
    } else if (event.type === "ProposalVerdictUpdated" && this.state?.id === event.id) {
      this.state.verdict = event.verdict;
      this.lenses.fire();
      await (this.deciding = this.deciding.then(() => this.updateFindings(event.id)));
    } else if (["Started", "Resumed", "Proposed", "ProposalResolved"].includes(event.type) && isOurs) {
      await this.show(undefined);
    } else if (event.type === "ProposalResolved" && isAccepted(event.status)) {
      const openAccepted = this.openAccepted;
      this.openAccepted = undefined;
      await openAccepted?.();
    }
  }

  /** Fetch the lines of the findings that a new verdict has brought. The diff stays as it is, and so does the focus. */
  private async updateFindings(id: string): Promise<void> {
    const ask = () => this.server.request("review", { id }).catch(() => undefined); // it may have been withdrawn
    const latest = this.state?.id === id ? await ask() : undefined;
    if (latest?.files.length && this.state?.id === id) {
      this.state.files = latest.files;
      this.lenses.fire();
      this.drawMarks();
    }
  }

  private drawMarks(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      const file = this.fileAt(editor.document.uri);
      if (file && editor.document.uri.query.endsWith("new")) {
        this.marks.draw(editor, file);
      }
    }
  }

  private fileAt(uri: vscode.Uri | undefined): ReviewedFile | undefined {
    const isOurs = uri?.scheme === SCHEME && this.state && uri.query.startsWith(this.state.id);
    return isOurs ? this.state?.files.find((file) => file.path === uri.path.slice(1)) : undefined;
  }

  private async show(state: ReviewState | undefined, wanted?: string, from = 1, preserveFocus = false): Promise<void> {
    this.state = state?.files.length ? state : undefined;
    void vscode.commands.executeCommand("setContext", "proofmend.severalFiles", (state?.files.length ?? 0) > 1);
    const file = state?.files.find((each) => each.path === wanted) ?? state?.files[0];
    if (state && file) {
      const side = (name: string) =>
        vscode.Uri.from({ scheme: SCHEME, path: `/${file.path}`, query: `${state.id}-${name}` });
      await Promise.all([this.refresh(side("old")), this.refresh(side("new"))]);
      this.lenses.fire();
      const row = (file.hunks.find((line) => file.path === wanted && line >= from) ?? file.hunks[0] ?? 1) - 1;
      const options = { preview: false, preserveFocus, selection: new vscode.Range(row, 0, row, 0) };
      await vscode.commands.executeCommand("vscode.diff", side("old"), side("new"), titleOf(state, file), options);
      this.drawMarks();
    }
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    const isDone = ({ input }: vscode.Tab) =>
      input instanceof vscode.TabInputTextDiff && input.modified.scheme === SCHEME && !this.fileAt(input.modified);
    await vscode.window.tabGroups.close(tabs.filter(isDone), true).then(undefined, () => undefined); // closed meanwhile
  }

  /** Resolves once the editor has the new text, so that the cursor is put on the right line. */
  private async refresh(uri: vscode.Uri): Promise<void> {
    const open = vscode.workspace.textDocuments.find((document) => document.uri.toString() === uri.toString());
    const evened = (text: string) => text.replace(/\r\n?/g, "\n");
    if (open && evened(open.getText()) !== evened(this.provideTextDocumentContent(uri))) {
      await new Promise<void>((resolve) => {
        const done = () => resolve(void listener.dispose());
        const listener = vscode.workspace.onDidChangeTextDocument(({ document }) => document === open && done());
        setTimeout(done, 2000);
        this.texts.fire(uri);
      });
    }
  }
}

function titleOf(state: ReviewState, file: ReviewedFile): string {
  const change = { modified: "", added: "new, ", deleted: "deleted, ", moved: `from ${file.moved_from}, ` }[
    file.change
  ];
  const status = isFinal(state.verdict) ? `${labelOf(state.verdict)} ` : ""; // a tab keeps its title
  return `${path.posix.basename(file.path)} (${change}${status}proposal)`;
}
