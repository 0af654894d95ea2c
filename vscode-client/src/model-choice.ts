/** Choosing the model, and saying what it may use. */

import * as vscode from "vscode";
import { withoutIcons } from "./findings";
import { listModels } from "./models";
import { fileEditor } from "./places";
import type { ProjectInfo } from "./protocol";
import { notify } from "./remedies";

const PREFIX = "vscode:";

export async function chooseEditorModel(): Promise<void> {
  const progress = { location: vscode.ProgressLocation.Window, title: "Looking for VS Code's models" };
  const models = await vscode.window.withProgress(progress, listModels);
  if (!models.length) {
    const advice = "Sign in to GitHub Copilot, or turn on another extension that provides models, and try again.";
    return notify({
      code: "no-editor-models",
      message: `VS Code offers no language model that can use tools. ${advice}`,
    });
  }
  const items = models.map(({ id, name, max_input_tokens }) => ({
    id,
    label: withoutIcons(name),
    description: withoutIcons(`${id}, ${max_input_tokens.toLocaleString("en")} tokens`),
  }));
  const chosen = await vscode.window.showQuickPick(items, {
    title: "Use a VS Code model",
    placeHolder: "It is sent your code, and each call can count against your plan",
    matchOnDescription: true,
  });
  await (chosen && setModel(PREFIX + chosen.id));
}

/** Return the model setting, as it applies to the open file. */
export function currentModel(): string {
  return vscode.workspace.getConfiguration("proofmend", fileEditor()?.document.uri).get("model", "");
}

/** Set the model in the user's own settings. A workspace's are shared with people who may not have that model. */
export async function setModel(model: string): Promise<void> {
  await vscode.workspace.getConfiguration("proofmend").update("model", model, vscode.ConfigurationTarget.Global);
  if (currentModel() !== model) {
    const message = `Your model is now ${model}, but the settings of this workspace or remote choose ${currentModel()}.`;
    notify({ code: "bad-model", message });
  }
}

export function describeTerms({ model, max_cost, max_steps }: ProjectInfo): string {
  if (!model) {
    return "no model";
  }
  return `${model}, up to ${model.startsWith(PREFIX) ? `${max_steps} calls` : `$${max_cost}`}`;
}
