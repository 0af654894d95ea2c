/** API keys, which are kept in the editor's secret storage and reach only the server's environment. */

import * as vscode from "vscode";

const PROVIDERS = [
  { label: "Anthropic", variable: "ANTHROPIC_API_KEY" },
  { label: "OpenAI", variable: "OPENAI_API_KEY", description: "also set proofmend.model to openai:NAME" },
];

export async function storedKeys(secrets: vscode.SecretStorage): Promise<Record<string, string>> {
  const keys: Record<string, string> = {};
  for (const { variable } of PROVIDERS) {
    const key = await secrets.get(variable).then(undefined, () => undefined); // a locked keyring
    if (key) {
      keys[variable] = key;
    }
  }
  return keys;
}

/** Ask for a key and store it. Return whether one has changed. */
export async function askForKey(secrets: vscode.SecretStorage): Promise<boolean> {
  const provider = await vscode.window.showQuickPick(PROVIDERS, { title: "Whose key is it?" });
  if (!provider) {
    return false;
  }
  const prompt = "It is kept in VS Code's secret storage. Leave it empty to remove it.";
  const typed = await vscode.window.showInputBox({
    title: `${provider.label} key`,
    prompt,
    password: true,
    ignoreFocusOut: true,
  });
  if (typed === undefined) {
    return false;
  }
  await (typed.trim() ? secrets.store(provider.variable, typed.trim()) : secrets.delete(provider.variable));
  return true;
}
