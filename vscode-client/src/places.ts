/** Where the user is, in the server's terms. */

import { realpath } from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Place } from "./protocol";

export function fileEditor(): vscode.TextEditor | undefined {
  const editors = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors];
  return editors.find((editor) => editor?.document.uri.scheme === "file");
}

export function placeOf(uri: vscode.Uri, range?: vscode.Range): Place {
  if (!range) {
    return { uri: uri.toString() };
  }
  const endsOnALineStart = range.end.character === 0 && !range.isSingleLine;
  return { uri: uri.toString(), first: range.start.line + 1, last: range.end.line + (endsOnALineStart ? 0 : 1) };
}

/** Return the workspace folder that is meant. With several, and no file open in one, the user is asked. */
export async function chosenFolder(): Promise<vscode.Uri | undefined> {
  const open = fileEditor()?.document.uri;
  const folders = vscode.workspace.workspaceFolders ?? [];
  const folder =
    (open && vscode.workspace.getWorkspaceFolder(open)) ??
    (folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0]);
  return folder?.uri ?? (folders.length ? undefined : open);
}

/** Open a file at a line. `name` may come from the model, so it must not lead out of the project. */
export async function openInProject(root: string, name: string, line = 1): Promise<void> {
  const file = path.resolve(root, name);
  if (!holds(root, file)) {
    throw new Error(`${name} is outside the project.`);
  }
  const position = new vscode.Position(Math.max(0, line - 1), 0);
  const document = await vscode.workspace.openTextDocument(await asOpened(file)).then(undefined, () => {
    throw new Error(`There is no file ${name}. If it is new, it is still only in the proposal.`);
  });
  await vscode.window.showTextDocument(document, { selection: new vscode.Range(position, position) });
}

/** Return a file's path from the project's root, or its whole path if it lies outside. */
export function pathInProject(root: string, file: string): string {
  return holds(root, file) ? path.relative(root, file).split(path.sep).join("/") || "." : file;
}

/** Return the URI for a real path. In a folder opened through a link, the path itself would be another document. */
async function asOpened(file: string): Promise<vscode.Uri> {
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const real = await realpath(uri.fsPath).catch(() => uri.fsPath);
    if (holds(real, file)) {
      return vscode.Uri.file(path.join(uri.fsPath, path.relative(real, file)));
    }
  }
  return vscode.Uri.file(file);
}

function holds(folder: string, file: string): boolean {
  const way = path.relative(folder, file);
  return way.split(path.sep)[0] !== ".." && !path.isAbsolute(way);
}
