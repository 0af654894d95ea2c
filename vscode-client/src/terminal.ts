/** Running the command that updates the user's environment, in their terminal, once they have asked for it. */

import * as vscode from "vscode";
import { commandLine, type EventOf } from "./protocol";
import { asPlainText, notifyOf } from "./remedies";

/** Offer the command in a notification, for when its card is out of sight. */
export function offerToRun(offered: EventOf<"UpdateCommandOffered">): void {
  const text = `The change needs packages that your environment lacks. This installs them: ${commandLine(offered.command)}`;
  vscode.window
    .showInformationMessage(asPlainText(text), "Run in Terminal")
    .then((chosen) => chosen && runInTerminal(offered))
    .then(undefined, notifyOf);
}

export async function runInTerminal({ command, folder }: EventOf<"UpdateCommandOffered">): Promise<void> {
  // No shell reads the words, but VS Code would fill in a `${variable}`, and some of those run commands.
  if (!vscode.workspace.isTrusted || [...command, folder].some((word) => word.includes("${"))) {
    const why = vscode.workspace.isTrusted ? "VS Code would expand it" : "the workspace is not trusted";
    throw new Error(`The command was not run, because ${why}. Run it yourself in ${folder}: ${commandLine(command)}`);
  }
  const [program = "", ...words] = command;
  const execution = new vscode.ProcessExecution(program, words, { cwd: folder });
  const scope = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(folder)) ?? vscode.TaskScope.Workspace;
  await vscode.tasks.executeTask(
    new vscode.Task({ type: "process" }, scope, "Update the environment", "Proofmend", execution, []),
  );
}
