/** The user's edits of proposals, from the first key until they are tested or discarded. They outlast a reload. */

import * as vscode from "vscode";
import { notify } from "./remedies";

const STORED = "edits";

/** The whole text of each edited file, by its path. */
export type EditedFiles = Map<string, string>;

export class Edits {
  private readonly changes = new vscode.EventEmitter<void>();
  readonly onChange = this.changes.event;
  private readonly proposals: Map<string, EditedFiles>;

  constructor(private readonly storage: vscode.Memento) {
    const stored = storage.get<[string, [string, string][]][]>(STORED, []);
    this.proposals = new Map(stored.map(([id, files]) => [id, new Map(files)]));
  }

  /** The proposals that have edits. */
  get ids(): string[] {
    return [...this.proposals.keys()];
  }

  /** Return a copy of a proposal's edits. */
  of(id: string): EditedFiles {
    return new Map(this.proposals.get(id));
  }

  /** Record a file's text. With no text, the file is as it was proposed. */
  record(id: string, path: string, text: string | undefined): void {
    const files = this.of(id);
    if (files.get(path) !== text) {
      this.replace(
        id,
        text === undefined ? new Map([...files].filter(([each]) => each !== path)) : files.set(path, text),
      );
    }
  }

  discard(id: string): void {
    this.replace(id, new Map());
  }

  /** Pass on to the proposal that was made of the `tested` edits whatever has been typed since. */
  carryOver(from: string, to: string, tested: EditedFiles): void {
    const later = [...this.of(from)].filter(([path, text]) => tested.get(path) !== text);
    this.discard(from);
    this.replace(to, new Map(later));
  }

  /** Hand the edits of a proposal that waits no longer to the user, as untitled files. */
  async handBack(id: string): Promise<void> {
    const files = this.of(id);
    this.discard(id);
    for (const content of files.values()) {
      await vscode.window.showTextDocument(await vscode.workspace.openTextDocument({ content }), { preview: false });
    }
    if (files.size) {
      const names = [...files.keys()].join(", ");
      const message = `The proposal that you edited is no longer open, so your edits of ${names} were not applied. Each file's text is in an untitled editor.`;
      notify({ code: "edits-left", message });
    }
  }

  private replace(id: string, files: EditedFiles): void {
    this.proposals.delete(id);
    if (files.size) {
      this.proposals.set(id, files);
    }
    void this.storage.update(
      STORED,
      [...this.proposals].map(([each, edited]) => [each, [...edited]]),
    );
    this.changes.fire();
  }
}
