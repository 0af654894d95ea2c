/** The two sides of a proposal's diffs, as files in memory. A file system is the only kind of document that can be edited. */

import * as vscode from "vscode";

export const SCHEME = "proofmend";
const RELOAD_MS = 2000;

interface Side {
  text: string;
  isReadOnly: boolean;
  mtime: number;
}

/** Holds the text of each side. Saving one changes nothing in the project. */
export class Sides implements vscode.FileSystemProvider {
  private readonly changes = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changes.event;
  private readonly sides = new Map<string, Side>();
  private readonly savingQuietly = new Set<string>();

  /** Make a side hold this text. It resolves once the editor has it, so that the cursor is put on the right line. */
  async put(uri: vscode.Uri, text: string, isReadOnly: boolean): Promise<void> {
    const open = documentAt(uri);
    if (open?.isDirty) {
      await this.saveQuietly(uri); // the editor does not reload a document with unsaved changes
    }
    this.store(uri, text, isReadOnly);
    await new Promise<void>((resolve) => {
      const done = () => resolve(void listener.dispose());
      const listener = vscode.workspace.onDidChangeTextDocument(({ document }) => document === open && done());
      setTimeout(done, open && !isSameText(open.getText(), text) ? RELOAD_MS : 0);
      this.changes.fire([{ type: vscode.FileChangeType.Changed, uri }]);
    });
  }

  /** Close the diffs that are not wanted any more, with no question about saving them. */
  async closeAllBut(isWanted: (uri: vscode.Uri) => boolean): Promise<void> {
    for (const tab of vscode.window.tabGroups.all.flatMap((group) => group.tabs)) {
      const uri = tab.input instanceof vscode.TabInputTextDiff ? tab.input.modified : undefined;
      if (uri?.scheme === SCHEME && !isWanted(uri)) {
        if (tab.isDirty) {
          await this.saveQuietly(uri);
        }
        if (!isWanted(uri)) {
          await vscode.window.tabGroups.close(tab, true).then(undefined, () => undefined); // closed meanwhile
        }
      }
    }
  }

  /** Return the text that the user has given a side, saved or not. */
  textOf(document: vscode.TextDocument): string {
    return document.isDirty ? document.getText() : this.sideAt(document.uri).text;
  }

  isSavedByUser({ document, reason }: vscode.TextDocumentWillSaveEvent): boolean {
    return reason === vscode.TextDocumentSaveReason.Manual && !this.savingQuietly.has(document.uri.toString());
  }

  stat(uri: vscode.Uri): vscode.FileStat {
    const { isReadOnly, mtime } = this.sideAt(uri);
    const permissions = isReadOnly ? vscode.FilePermission.Readonly : undefined;
    return { type: vscode.FileType.File, ctime: 0, mtime, size: this.readFile(uri).length, permissions };
  }

  readFile(uri: vscode.Uri): Uint8Array {
    // Only a byte order mark overrules the user's choice of an encoding.
    const { encoding, autoGuessEncoding } = vscode.workspace.getConfiguration("files", uri);
    return new TextEncoder().encode(
      (encoding === "utf8" && !autoGuessEncoding ? "" : "\ufeff") + this.sideAt(uri).text,
    );
  }

  writeFile(uri: vscode.Uri, content: Uint8Array): void {
    this.store(uri, new TextDecoder().decode(content), false);
  }

  watch = () => new vscode.Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = refuse;
  delete = refuse;
  rename = refuse;

  /** A tab from before a reload asks for a side that nobody has put. It is empty until it is closed. */
  private sideAt(uri: vscode.Uri): Side {
    return this.sides.get(uri.toString()) ?? { text: "", isReadOnly: false, mtime: 0 };
  }

  private store(uri: vscode.Uri, text: string, isReadOnly: boolean): void {
    const earlier = this.sideAt(uri);
    const mtime = earlier.text === text ? earlier.mtime : Math.max(Date.now(), earlier.mtime + 1);
    this.sides.set(uri.toString(), { text, isReadOnly, mtime });
  }

  private async saveQuietly(uri: vscode.Uri): Promise<void> {
    this.savingQuietly.add(uri.toString());
    try {
      await vscode.workspace.save(uri);
    } finally {
      this.savingQuietly.delete(uri.toString());
    }
  }
}

export function documentAt(uri: vscode.Uri): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === uri.toString());
}

/** Return whether two texts differ at most in their line ends, which the editor evens out. */
export function isSameText(one: string, other: string): boolean {
  return one.replace(/\r\n?/g, "\n") === other.replace(/\r\n?/g, "\n");
}

function refuse(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
