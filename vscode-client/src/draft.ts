/** The draft so far: all that the model has changed, in one read-only tab whose files follow its further edits. */

import * as vscode from "vscode";
import type { DraftFile, Event } from "./protocol";
import { notifyOf } from "./remedies";
import type { Server } from "./server";

const SCHEME = "proofmend-draft";
const TITLE = "Draft so far";

export class DraftView implements vscode.TextDocumentContentProvider {
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changes.event;
  private conversation?: string;
  private files: DraftFile[] = [];

  constructor(
    private readonly server: Server,
    context: vscode.ExtensionContext,
  ) {
    context.subscriptions.push(
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      server.onEvent(({ conversation, event }) => void this.follow(conversation, event).catch(notifyOf)),
      server.onChange(() => void close()),
    );
  }

  async open(conversation: string | undefined): Promise<void> {
    await this.fetch(conversation);
    if (!this.files.length) {
      void vscode.window.showInformationMessage("The model has changed nothing so far.");
    }
    await this.show();
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.files.find((file) => `/${file.path}` === uri.path)?.[uri.query === "old" ? "old" : "new"] ?? "";
  }

  private async follow(conversation: string, event: Event): Promise<void> {
    if (conversation !== this.conversation || !tabs().length) {
      return;
    }
    if (["Offered", "ProposalResolved", "Rewound"].includes(event.type)) {
      await close();
    } else if (event.type === "ToolReturned") {
      await this.fetch(conversation); // a further file needs a new tab, which would take the focus unasked
    }
  }

  private async fetch(conversation: string | undefined): Promise<void> {
    this.files = conversation ? (await this.server.request("draft", { conversation })).files : [];
    this.conversation = conversation;
    vscode.workspace.textDocuments.forEach(({ uri }) => uri.scheme === SCHEME && this.changes.fire(uri));
  }

  private async show(): Promise<void> {
    await close();
    const diffs = this.files.map(({ path, change }) => {
      const side = (query: string) => vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query });
      return [
        side("new"),
        change === "added" ? undefined : side("old"),
        change === "deleted" ? undefined : side("new"),
      ];
    });
    if (diffs.length) {
      await vscode.commands.executeCommand("vscode.changes", TITLE, diffs);
    }
  }
}

/** The API does not tell what a tab of several diffs holds, so it is known by its title. */
function tabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all
    .flatMap((group) => group.tabs)
    .filter(({ label, input }) => label.startsWith(`${TITLE} (`) && !(input instanceof vscode.TabInputText));
}

async function close(): Promise<void> {
  await vscode.window.tabGroups.close(tabs(), true).then(undefined, () => undefined); // closed meanwhile
}
