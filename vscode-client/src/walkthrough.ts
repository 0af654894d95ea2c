/** Ticks the walkthrough's steps when the user has done them, in whatever way. */

import * as vscode from "vscode";
import type { Server } from "./server";

export function tickWalkthrough(server: Server, context: vscode.ExtensionContext): vscode.Disposable {
  function tick(step: "server" | "fix" | "key" | "chat"): void {
    void vscode.commands.executeCommand("setContext", `proofmend.done.${step}`, true);
    // VS Code misses a context that was set before the walkthrough was first opened. This command records the tick
    // even then, though it goes on to complain that it does not know the step yet.
    const id = `${context.extension.id}#start#${step}`;
    vscode.commands.executeCommand("welcome.markStepComplete", id).then(undefined, () => undefined);
  }

  function lookForModel(): void {
    server.request("project", { uri: vscode.workspace.workspaceFolders?.[0]?.uri.toString() }).then(
      ({ model }) => model && tick("key"),
      () => undefined, // what is wrong is said when something is asked for
    );
  }

  const tasks = new Map<string, string>();
  return vscode.Disposable.from(
    server.onChange((isReady) => {
      if (isReady) {
        tick("server");
        lookForModel();
      }
    }),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("proofmend.model") && lookForModel(),
    ),
    server.onEvent(({ conversation, event }) => {
      if (event.type === "Started") {
        tasks.set(conversation, event.task);
      } else if (event.type === "Offered" && tasks.get(conversation) === "fix") {
        tick("fix");
      } else if (event.type === "Replied") {
        (tasks.get(conversation) === "fix" ? (["key"] as const) : (["key", "chat"] as const)).forEach(tick);
      }
    }),
  );
}
