/** Errors, and the button that takes the next step for each. */

import * as vscode from "vscode";
import type { Failure } from "./protocol";

export interface Remedy {
  label: string;
  command: string;
  argument?: string;
}

const setting = (label: string, name: string): Remedy => ({
  label,
  command: "workbench.action.openSettings",
  argument: `@id:proofmend.${name}`,
});
const KEY = { label: "Set API key", command: "proofmend.ui.setKey" };
const EDITOR_MODEL = { label: "Use a VS Code model", command: "proofmend.ui.useEditorModel" };
const OTHER_EDITOR_MODEL = { ...EDITOR_MODEL, label: "Choose another model" };
const INSTALL = { label: "Install it", command: "proofmend.ui.install" };
const INTERPRETER = setting("Choose the interpreter", "python");
const MODEL = setting("Choose the model", "model");

const REMEDIES: Record<string, Remedy[]> = {
  "no-server": [INSTALL, setting("Set its path", "serverPath")],
  "bad-server-path": [setting("Open the setting", "serverPath")],
  "bad-handshake": [INSTALL],
  "server-down": [{ label: "Restart it", command: "proofmend.ui.restart" }],
  "no-model": [EDITOR_MODEL, KEY, MODEL],
  "no-key": [KEY, EDITOR_MODEL],
  "no-editor-model": [OTHER_EDITOR_MODEL, KEY],
  "no-editor-models": [KEY],
  "plan-limit": [OTHER_EDITOR_MODEL, KEY],
  "rejected-key": [KEY],
  "bad-model": [MODEL],
  "no-interpreter": [INTERPRETER],
  "bad-interpreter": [INTERPRETER],
  "no-pytest": [INTERPRETER],
  "no-sandbox": [setting("Sandbox setting", "sandbox")],
  "needs-consent": [setting("Open the settings", "*")],
  "bad-setting": [setting("Open the settings", "*")],
};

export function remediesFor(code: string): Remedy[] {
  return REMEDIES[code] ?? [];
}

export async function takeRemedy(remedy: Remedy | undefined): Promise<void> {
  if (remedy) {
    await vscode.commands.executeCommand(remedy.command, remedy.argument);
  }
}

export class ProofmendError extends Error {
  readonly data: { code: string };

  constructor(code: string, message: string) {
    super(message);
    this.data = { code };
  }
}

/** Return an error's code and message. Our own errors and the server's both have their code in `data`. */
export function failureOf(error: unknown): Failure {
  const { message, data } = error as { message?: string; data?: { code?: string } };
  return { code: data?.code ?? "internal", message: message ?? String(error) };
}

/** A notification makes a link of `[label](command:...)`, and text from a test could hold one. */
export function asPlainText(message: string): string {
  return message.replaceAll("](", "] (");
}

export function notify({ code, message }: Failure): void {
  const remedies = remediesFor(code);
  void vscode.window
    .showErrorMessage(asPlainText(message), ...remedies.map((remedy) => remedy.label))
    .then((chosen) => takeRemedy(remedies.find((remedy) => remedy.label === chosen)));
}

export function notifyOf(error: unknown): void {
  notify(failureOf(error));
}
