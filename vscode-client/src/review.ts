/** A proposal in the diff editor. The server keeps the decisions; this shows what is left of it. */

import * as path from "node:path";
import * as vscode from "vscode";
import { type EditedFiles, Edits } from "./edits";
import { FindingMarks } from "./findings";
import { decisionLenses, editLenses } from "./lenses";
import { openInProject } from "./places";
import { conversationOf, type Decision, type Event, isAccepted, type ReviewedFile, type ReviewState } from "./protocol";
import { failureOf, notifyOf } from "./remedies";
import type { Server } from "./server";
import { documentAt, isSameText, SCHEME, Sides } from "./sides";

const TYPING_PAUSE_MS = 2000;

type Scope = "hunk" | "file";

/** Shows the proposal under review, and sends the user's decisions and edits to the server. */
export class Review implements vscode.CodeLensProvider {
  private readonly lenses = new vscode.EventEmitter<void>();
  private readonly sides = new Sides();
  private readonly marks: FindingMarks;
  readonly edits: Edits;
  readonly onDidChangeCodeLenses = this.lenses.event;
  /** An offer does not take the focus from the chat, where the user may be writing. */
  leavesFocus = false;
  private state?: ReviewState;
  private lensUsed?: ReviewState;
  /** The last accepted change of an existing file. The user is taken there once it is in, so that Undo finds it. */
  private lastAccepted?: { id: string; root: string; path: string; line?: number; isNew: boolean };
  /** The edits that the server is testing. Their diffs stay open meanwhile, and then show the new proposal. */
  private testing?: { id: string; files: EditedFiles };
  private lastTyped = 0;
  private queue = Promise.resolve();

  constructor(
    private readonly server: Server,
    context: vscode.ExtensionContext,
  ) {
    this.marks = new FindingMarks(context.extensionUri);
    this.edits = new Edits(context.workspaceState);
    server.mayAnswer = (id) => this.settleEdits(conversationOf(id ?? this.id ?? ""));
    let savedByUser: vscode.TextDocument | undefined;
    context.subscriptions.push(
      vscode.workspace.registerFileSystemProvider(SCHEME, this.sides, { isCaseSensitive: true }),
      vscode.languages.registerCodeLensProvider({ scheme: SCHEME }, this),
      this.marks,
      vscode.window.onDidChangeVisibleTextEditors(() => this.redraw()),
      vscode.window.onDidChangeTextEditorSelection(({ kind, textEditor }) => {
        if (kind === vscode.TextEditorSelectionChangeKind.Keyboard && textEditor.document.isDirty) {
          this.lastTyped = Date.now();
        }
      }),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.recordEdit(document)),
      // An automatic save comes at every pause in the typing, so it starts no test.
      vscode.workspace.onWillSaveTextDocument((save) => {
        savedByUser = this.sides.isSavedByUser(save) ? save.document : undefined;
      }),
      vscode.workspace.onDidSaveTextDocument((document) => {
        if (document === savedByUser && this.fileAt(document.uri)) {
          this.testEdits().catch(notifyOf);
        }
      }),
      // Unlike `resourceScheme`, this holds wherever the focus is, and while one diff gives way to the next.
      vscode.window.onDidChangeActiveTextEditor((editor) => {
        const isReviewing = editor ? editor.document.uri.scheme === SCHEME : this.state !== undefined;
        void vscode.commands.executeCommand("setContext", "proofmend.reviewing", isReviewing);
      }),
      server.onEvent(({ conversation, event }) => void this.inTurn(() => this.follow(conversation, event))),
      server.onChange((isReady) => void this.inTurn(() => this.startOver(isReady))),
    );
  }

  get id(): string | undefined {
    return this.state?.id;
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

  /** Send a decision. One that touches an edited file has the edits tested first, or discarded if the user says so. */
  decide(id: string, decision: () => Decision): Promise<void> {
    return this.inTurn(async () => {
      const [chosen, edited] = [decision(), this.edits.of(id)];
      if (chosen.path ? edited.has(chosen.path) : edited.size) {
        if (chosen.decision === "accept") {
          void vscode.window.showInformationMessage("Your edits are tested first. Accept when their verdict is in.");
          await this.testEdits(id);
          return;
        }
        // The line of a hunk means nothing once the edits are gone.
        if (!(await this.settleEdits(conversationOf(id))) || chosen.line) {
          return;
        }
      }
      const before = this.state?.id === id ? this.state : await this.server.request("review", { id });
      const state = await this.server.request("review", { id, ...chosen });
      if (chosen.decision === "accept") {
        this.noteAccepted(before, chosen);
      }
      await this.show(state, chosen.path, chosen.line);
    });
  }

  /** Decide on the hunk or file at the cursor, for a key or a menu in the diff editor. */
  async decideHere(decision: "accept" | "reject", scope: Scope): Promise<void> {
    await this.queue;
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

  async nextFile(): Promise<void> {
    const files = this.state?.files ?? [];
    const here = this.fileAt(vscode.window.activeTextEditor?.document.uri);
    await this.show(this.state, files[((here ? files.indexOf(here) : -1) + 1) % files.length]?.path);
  }

  /** Have the server test the proposal as the user has edited it. That makes a new proposal. */
  async testEdits(id = this.id): Promise<void> {
    const files = this.edits.of(id ?? "");
    if (id && files.size && this.testing?.id !== id) {
      this.testing = { id, files };
      try {
        await this.server.request("revise", { id, files: Object.fromEntries(files) });
      } catch (error) {
        this.testing = undefined;
        throw error;
      } finally {
        this.redraw();
      }
    }
  }

  async discardEdits(id = this.id): Promise<void> {
    const paths = this.edits.of(id ?? "");
    this.edits.discard(id ?? "");
    const state = this.state;
    if (state && state.id === id) {
      await Promise.all(state.files.filter((file) => paths.has(file.path)).map((file) => this.putSides(state, file)));
      this.redraw();
    }
  }

  /** Ask what is to become of a conversation's untested edits. Return whether its proposal may now be left behind. */
  async settleEdits(conversation: string | undefined): Promise<boolean> {
    const id = this.edits.ids.find((each) => conversationOf(each) === conversation);
    if (!id || this.testing?.id === id) {
      return true; // the server refuses to answer a proposal while it tests the edits
    }
    const [test, discard] = ["Test My Edits", "Discard My Edits"];
    const detail = `Your edits of ${[...this.edits.of(id).keys()].join(", ")} are not part of it until they are tested.`;
    const options = { modal: true, detail };
    const chosen = await vscode.window.showWarningMessage("You have edited the proposal.", options, test, discard);
    if (chosen) {
      await (chosen === test ? this.testEdits(id) : this.discardEdits(id));
    }
    return chosen === discard;
  }

  provideCodeLenses({ uri, lineCount }: vscode.TextDocument): vscode.CodeLens[] {
    const [state, file] = [this.state, this.fileAt(uri)];
    if (!state || !file || uri.query.endsWith("old")) {
      return [];
    }
    const edited = this.edits.of(state.id);
    return edited.has(file.path) || this.testing?.id === state.id
      ? editLenses(file, lineCount, this.testing?.id === state.id)
      : decisionLenses(state, file, lineCount, edited.size > 0);
  }

  /** Decisions and events are handled one at a time, since each moves the lines that the next is about. */
  private inTurn(work: () => Promise<void>): Promise<void> {
    return (this.queue = this.queue.then(work).catch(notifyOf));
  }

  private async follow(conversation: string, event: Event): Promise<void> {
    if (this.testing && conversationOf(this.testing.id) === conversation) {
      return this.followTest(this.testing, event);
    }
    const isOurs = this.state && conversationOf(this.state.id) === conversation;
    // It does not open over someone's typing, or over another review. The panel and the status bar still offer it.
    if (event.type === "Offered" && Date.now() - this.lastTyped > TYPING_PAUSE_MS && (isOurs || !this.isShown)) {
      await this.refresh(event.id, (state) => this.show(state, undefined, 1, this.leavesFocus));
    } else if (event.type === "ProposalVerdictUpdated" && this.state?.id === event.id) {
      this.state.verdict = event.verdict;
      this.redraw();
      await this.refresh(event.id, (state) => this.updateFindings(state));
    } else if (["Started", "Resumed", "Rewound", "Proposed", "ProposalResolved"].includes(event.type) && isOurs) {
      await this.show(undefined);
    }
    const accepted = this.lastAccepted;
    if (event.type === "ProposalResolved" && accepted && conversationOf(accepted.id) === conversation) {
      this.lastAccepted = event.status === "replaced" ? accepted : undefined; // a merge replaces it on the way in
      await (isAccepted(event.status) && openInProject(accepted.root, accepted.path, accepted.line));
    }
    if (event.type === "TurnEnded" || event.type === "ProposalResolved") {
      for (const id of this.edits.ids.filter((each) => conversationOf(each) === conversation)) {
        await this.refresh(id, () => undefined);
      }
    }
  }

  private async followTest({ id, files }: { id: string; files: EditedFiles }, event: Event): Promise<void> {
    if (event.type === "Offered") {
      this.testing = undefined;
      await this.refresh(event.id, async (state) => {
        this.edits.carryOver(id, state.id, files);
        if (this.state && this.state.id !== id) {
          return; // the user has gone on to another review
        }
        await this.setState(state);
        if (!this.isShown) {
          await this.show(state, [...files.keys()][0], 1, true);
        }
      });
    } else if (event.type === "TurnEnded") {
      this.testing = undefined;
      await this.refresh(id, () => this.redraw());
    }
  }

  /** Fetch a review and use it. If its proposal waits no longer, close it and give the user their edits. */
  private async refresh(id: string, use: (state: ReviewState) => unknown): Promise<void> {
    let state: ReviewState;
    try {
      state = await this.server.request("review", { id });
    } catch (error) {
      const { code } = failureOf(error);
      if (code === "no-proposal") {
        await (this.state?.id === id && this.show(undefined));
        await this.edits.handBack(id);
      } else if (code !== "busy") {
        throw error;
      }
      return;
    }
    await use(state);
  }

  /** The decisions went with the server, as do tabs from before a reload. A proposal with edits is opened again. */
  private async startOver(isReady: boolean): Promise<void> {
    this.testing = this.lastAccepted = undefined;
    await this.show(undefined);
    for (const id of isReady ? this.edits.ids : []) {
      await this.refresh(id, (state) => this.show(state, [...this.edits.of(id).keys()][0], 1, true));
    }
  }

  private noteAccepted({ id, root, files }: ReviewState, chosen: Decision): void {
    const taken = files.filter((file) => (chosen.path ?? file.path) === file.path && file.change !== "deleted");
    const file = taken.find(({ change }) => change === "modified") ?? taken[0];
    const isNew = file?.change !== "modified";
    if (file && (!isNew || this.lastAccepted?.id !== id || this.lastAccepted.isNew)) {
      this.lastAccepted = { id, root, path: file.path, line: chosen.line ?? file.hunks[0], isNew };
    }
  }

  private recordEdit(document: vscode.TextDocument): void {
    const file = document.uri.query.endsWith("new") ? this.fileAt(document.uri) : undefined;
    if (this.state && file) {
      const text = this.sides.textOf(document);
      this.edits.record(this.state.id, file.path, isSameText(text, file.new) ? undefined : text);
      this.redraw();
    }
  }

  /** Take the lines of the findings that a new verdict has brought. The diff stays as it is, and so does the focus. */
  private updateFindings(latest: ReviewState): void {
    if (latest.files.length && this.state?.id === latest.id) {
      this.state.files = latest.files;
      this.redraw();
    }
  }

  private redraw(): void {
    const edited = this.edits.of(this.id ?? "");
    void vscode.commands.executeCommand("setContext", "proofmend.edited", edited.size > 0);
    this.lenses.fire();
    for (const editor of vscode.window.visibleTextEditors) {
      const file = this.fileAt(editor.document.uri);
      if (file && editor.document.uri.query.endsWith("new")) {
        this.marks.draw(editor, edited.has(file.path) ? { ...file, unrun: [], differences: [] } : file);
      }
    }
  }

  private get isShown(): boolean {
    return vscode.window.visibleTextEditors.some(({ document }) => this.fileAt(document.uri));
  }

  private fileAt(uri: vscode.Uri | undefined): ReviewedFile | undefined {
    const isOurs = uri?.scheme === SCHEME && this.state && uri.query.startsWith(conversationOf(this.state.id));
    return isOurs ? this.state?.files.find((file) => file.path === uri.path.slice(1)) : undefined;
  }

  private async show(state: ReviewState | undefined, wanted?: string, from = 1, preserveFocus = false): Promise<void> {
    await this.setState(state, async () => {
      const file = state?.files.find((each) => each.path === wanted) ?? state?.files[0];
      if (state && file) {
        const row = (file.hunks.find((line) => file.path === wanted && line >= from) ?? file.hunks[0] ?? 1) - 1;
        const options = { preview: false, preserveFocus, selection: new vscode.Range(row, 0, row, 0) };
        const [left, right] = [sideOf(state, file, "old"), sideOf(state, file, "new")];
        await vscode.commands.executeCommand("vscode.diff", left, right, titleOf(file), options);
      }
    });
  }

  /** Bring the diffs up to date, and close those that are done with. `reveal` opens one before that. */
  private async setState(state: ReviewState | undefined, reveal?: () => Promise<void>): Promise<void> {
    this.state = state?.files.length ? state : undefined;
    void vscode.commands.executeCommand("setContext", "proofmend.severalFiles", (state?.files.length ?? 0) > 1);
    await Promise.all(state?.files.map((file) => this.putSides(state, file)) ?? []);
    this.redraw();
    await reveal?.();
    await this.sides.closeAllBut((uri) => this.fileAt(uri) !== undefined);
  }

  private async putSides(state: ReviewState, file: ReviewedFile): Promise<void> {
    const [proposed, edited] = [sideOf(state, file, "new"), this.edits.of(state.id).get(file.path)];
    const isBeingEdited = edited !== undefined && edited === documentAt(proposed)?.getText();
    await Promise.all([
      this.sides.put(sideOf(state, file, "old"), file.old, true),
      isBeingEdited || this.sides.put(proposed, edited ?? file.new, file.change === "deleted"),
    ]);
  }
}

/** A side is named after the conversation, so that its editor stays open when tested edits become a new proposal. */
function sideOf({ id }: ReviewState, file: ReviewedFile, side: "old" | "new"): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path: `/${file.path}`, query: `${conversationOf(id)}-${side}` });
}

/** A tab keeps its title whatever is typed in it, so the title gives no verdict. */
function titleOf({ path: file, change, moved_from }: ReviewedFile): string {
  const kind = { modified: "", added: "new, ", deleted: "deleted, ", moved: `from ${moved_from}, ` }[change];
  return `${path.posix.basename(file)} (${kind}proposal)`;
}
