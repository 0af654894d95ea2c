/** Committing an accepted proposal, with a message that the user edits in the chat panel. */

import * as vscode from "vscode";
import type { Chat } from "./chat";
import { chosenFolder } from "./places";
import type { Outcome } from "./protocol";
import type { Server } from "./server";

/** Show the message that an accepted proposal's commit would have, for the user to edit. The default is the latest. */
export async function editCommit(server: Server, chat: Chat, id?: string): Promise<void> {
  if (!vscode.workspace.isTrusted) {
    throw new Error("A commit runs the repository's hooks, so it needs a trusted workspace.");
  }
  const { message } = await server.request("commitMessage", { id, uri: await projectOf(chat) });
  await chat.present({ kind: "commit", id, message });
}

export async function commit(server: Server, chat: Chat, id: string | undefined, text: string): Promise<void> {
  let isDone = false;
  try {
    isDone = !((await server.execute("commitProposal", { uri: await projectOf(chat), id, text })) as Outcome).error;
  } finally {
    chat.post({ kind: "committed", isDone });
  }
}

async function projectOf(chat: Chat): Promise<string | undefined> {
  return chat.project().uri ?? (await chosenFolder())?.toString();
}
