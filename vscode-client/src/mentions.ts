/** What the composer completes and attaches. A file is always attached by a mention of it. */

import * as vscode from "vscode";
import type { Chat } from "./chat";
import type { Completion } from "./panel/messages";
import { pathInProject } from "./places";
import type { Place } from "./protocol";
import type { Server } from "./server";

export async function complete(server: Server, project: Place, typed: string): Promise<Completion[]> {
  const params = { ...project, text: typed.slice(1) };
  if (typed.startsWith("/")) {
    const { commands } = await server.request("slashCommands", params);
    return commands.map(({ name, description }) => ({ text: name, label: name, description }));
  }
  const { mentions } = await server.request("complete", params);
  return mentions.map((mention) => ({ text: `@${mention}`, label: mention }));
}

/** Return a mention of each file. In a remote window, a dragged file's URI has the remote's scheme. */
async function mentionFiles(server: Server, project: Place, uris: vscode.Uri[]): Promise<string> {
  const { root } = await server.request("project", project);
  const mentions = uris.map((uri) => {
    if (!["file", "vscode-remote"].includes(uri.scheme)) {
      throw new Error(`${uri.toString(true)} is not a file, so it cannot be attached. Save it as one first.`);
    }
    const name = pathInProject(root, uri.scheme === "file" ? uri.fsPath : vscode.Uri.file(uri.path).fsPath);
    return /^[\w./-]+$/.test(name) ? `@${name}` : `@"${name}"`;
  });
  return mentions.join(" ");
}

/** Put a mention of each file in the message. With no files, the user picks some. */
export async function attach(server: Server, chat: Chat, files?: vscode.Uri[]): Promise<void> {
  const options = { canSelectMany: true, openLabel: "Attach", defaultUri: vscode.workspace.workspaceFolders?.[0]?.uri };
  const chosen = files ?? (await vscode.window.showOpenDialog(options));
  if (chosen) {
    await chat.present({ kind: "insert", text: await mentionFiles(server, chat.project(), chosen) });
  }
}
