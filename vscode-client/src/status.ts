/** The status bar item: the one thing that the user can most usefully do next. The editor shows progress beside it. */

import * as vscode from "vscode";
import type { Server } from "./server";
import type { Waiting } from "./waiting";

export function showStatus(server: Server, waiting: Waiting): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("proofmend", vscode.StatusBarAlignment.Right);
  const turns = new Map<string, "working" | "asking">();
  let isReady = true;

  const asking = () => [...turns].find(([, state]) => state === "asking")?.[0];
  const count = () => waiting.proposals.length;
  const states = () =>
    [
      [!isReady, "$(warning) Proofmend", "restart", "The server is not running"],
      [asking() !== undefined, "$(question) Proofmend asks", "chat", "Answer the question"],
      [turns.size > 0, "$(stop-circle) Stop Proofmend", "stop", "Stop all of its work"],
      [
        count() > 0,
        `$(diff) Review ${count() > 1 ? `${count()} proposals` : "proposal"}`,
        "review",
        "Open Proofmend's proposal",
      ],
      [true, "$(beaker) Proofmend", "chat", "Open the chat"],
    ] as const;

  function update(): void {
    const [, text, command, tooltip] = states().find(([applies]) => applies)!;
    const call = {
      title: tooltip,
      command: `proofmend.ui.${command}`,
      arguments: command === "chat" ? [asking()] : [],
    };
    Object.assign(item, { name: "Proofmend", text, tooltip, command: call });
    item.show();
    void vscode.commands.executeCommand("setContext", "proofmend.waiting", count() > 0);
  }

  update();
  return vscode.Disposable.from(
    item,
    waiting.onChange(update),
    server.onChange((ready) => {
      isReady = ready;
      turns.clear();
      update();
      void vscode.commands.executeCommand("setContext", "proofmend.ready", ready);
    }),
    server.onEvent(({ conversation, event }) => {
      const before = turns.get(conversation);
      if (event.type === "TurnEnded") {
        turns.delete(conversation);
      } else if (["Step", "Asked", "QuestionAnswered", "ToolCalled"].includes(event.type)) {
        turns.set(conversation, event.type === "Asked" ? "asking" : "working");
      }
      if (turns.get(conversation) !== before) {
        update();
      }
    }),
  );
}
