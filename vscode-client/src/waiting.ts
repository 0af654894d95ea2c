/** The proposals that wait for an answer, in any conversation about the window's projects. */

import * as vscode from "vscode";
import { labelOf, type WaitingProposal } from "./protocol";
import { withoutIcons } from "./findings";
import type { Server } from "./server";

const ROOTS = "roots";
const MOST_ROOTS = 10;

export class Waiting {
  private readonly changes = new vscode.EventEmitter<void>();
  readonly onChange = this.changes.event;
  proposals: WaitingProposal[] = [];
  private isReady = false;
  private asked = 0;

  constructor(
    private readonly server: Server,
    private readonly context: vscode.ExtensionContext,
  ) {
    context.subscriptions.push(
      server.onChange((isReady) => {
        this.isReady = isReady;
        void this.refresh();
      }),
      // One may have been made or answered in a terminal.
      vscode.window.onDidChangeWindowState(({ focused }) => focused && void this.refresh()),
      server.onEvent(({ event }) => {
        if (event.type === "Started") {
          void context.workspaceState.update(ROOTS, [...new Set([event.root, ...this.roots])].slice(0, MOST_ROOTS));
        } else if (["Offered", "ProposalResolved", "Rewound", "TurnEnded"].includes(event.type)) {
          void this.refresh();
        }
      }),
    );
  }

  /** Return the proposal that the user wants to review: the only one, or the one that they pick. */
  async choose(): Promise<WaitingProposal | undefined> {
    await this.refresh();
    if (this.proposals.length < 2) {
      return this.proposals[0];
    }
    const items = this.proposals.map((proposal) => ({
      proposal,
      label: withoutIcons(proposal.title),
      description: labelOf(proposal.verdict),
      detail: withoutIcons(proposal.files.join(", ")),
    }));
    return (await vscode.window.showQuickPick(items, { placeHolder: "Review a proposal" }))?.proposal;
  }

  /** The projects that were worked on here. A project can lie deeper than its workspace folder. */
  private get roots(): string[] {
    return this.context.workspaceState.get<string[]>(ROOTS, []);
  }

  private async refresh(): Promise<void> {
    const attempt = ++this.asked;
    const folders = vscode.workspace.workspaceFolders?.map(({ uri }) => uri.fsPath) ?? [];
    const found = new Map<string, WaitingProposal>();
    for (const root of this.isReady ? new Set([...this.roots, ...folders]) : []) {
      const uri = vscode.Uri.file(root).toString();
      const listed = await this.server.request("waiting", { uri }).catch(() => undefined); // the project may be gone
      listed?.waiting.forEach((proposal) => found.set(proposal.id, proposal));
    }
    if (attempt === this.asked) {
      this.proposals = [...found.values()];
      this.changes.fire();
    }
  }
}
