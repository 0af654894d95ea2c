/** API keys, which are kept in the editor's secret storage and reach only the server's environment. */

import * as vscode from "vscode";
import { currentModel, setModel } from "./model-choice";

interface Provider {
  label: string;
  /** What the names of its models begin with in the model setting. */
  name: string;
  key: string;
  /** The variable for its address, if it has no usual one. */
  address?: string;
  example: string;
}

const PROVIDERS: Provider[] = [
  { label: "Anthropic", name: "anthropic", key: "ANTHROPIC_API_KEY", example: "claude-sonnet-5-6" },
  { label: "OpenAI", name: "openai", key: "OPENAI_API_KEY", example: "gpt-6.2-sol" },
  { label: "OpenRouter", name: "openrouter", key: "OPENROUTER_API_KEY", example: "anthropic/claude-sonnet-5.5" },
  { label: "Google Gemini", name: "gemini", key: "GEMINI_API_KEY", example: "gemini-3.8-flash" },
  { label: "DeepSeek", name: "deepseek", key: "DEEPSEEK_API_KEY", example: "deepseek-v4-pro" },
  {
    label: "Azure OpenAI",
    name: "azure",
    key: "AZURE_OPENAI_API_KEY",
    address: "AZURE_OPENAI_ENDPOINT",
    example: "my-deployment",
  },
  {
    label: "A gateway with the Responses API",
    name: "responses",
    key: "OPENAI_API_KEY",
    address: "OPENAI_BASE_URL",
    example: "gpt-6.2-sol",
  },
];

/** Return the variables that the user has stored: the keys, and the addresses that they belong to. */
export async function storedKeys(secrets: vscode.SecretStorage): Promise<Record<string, string>> {
  const variables: Record<string, string> = {};
  for (const name of new Set(PROVIDERS.flatMap(({ key, address }) => (address ? [key, address] : [key])))) {
    const value = await secrets.get(name).then(undefined, () => undefined); // a locked keyring
    if (value) {
      variables[name] = value;
    }
  }
  return variables;
}

/** Ask for a key and whatever else its provider needs, and store them. Return whether anything has changed. */
export async function askForKey(secrets: vscode.SecretStorage): Promise<boolean> {
  const provider = await vscode.window.showQuickPick(PROVIDERS, { title: "Whose key is it?" });
  if (!provider) {
    return false;
  }
  const prompt = "It is kept in VS Code's secret storage. Leave it empty to remove it.";
  const key = await ask({ title: `${provider.label}: the key`, prompt, password: true });
  const address = key && provider.address ? await askForAddress(provider, await secrets.get(provider.address)) : "";
  if (key === undefined || address === undefined) {
    return false;
  }
  // Two providers can share a key's variable, and the new key must not go to the other's address.
  for (const other of PROVIDERS.filter((each) => each.key === provider.key)) {
    await (other.address && secrets.delete(other.address));
  }
  await (provider.address && address && secrets.store(provider.address, address));
  await (key ? secrets.store(provider.key, key) : secrets.delete(provider.key));
  if (key && providerOf(currentModel()) !== provider.name) {
    await askForModel(provider);
  }
  return true;
}

function askForAddress({ label }: Provider, value: string | undefined): Promise<string | undefined> {
  const validateInput = (typed: string) => (/^\s*https?:\/\/\S+\s*$/.test(typed) ? null : "Begin it with https://.");
  return ask({ title: `${label}: the address`, value, validateInput });
}

async function askForModel({ label, name, example }: Provider): Promise<void> {
  const prompt = "It becomes the setting proofmend.model. Escape keeps the model that you have.";
  const model = await ask({ title: `${label}: the model`, prompt, value: example });
  await (model && setModel(model.startsWith(`${name}:`) ? model : `${name}:${model}`));
}

/** A name with no provider is Anthropic's, and so is the default. */
function providerOf(model: string): string | undefined {
  return model === "none" ? undefined : (/^(\w+):/.exec(model)?.[1] ?? "anthropic");
}

async function ask(options: vscode.InputBoxOptions): Promise<string | undefined> {
  return (await vscode.window.showInputBox({ ...options, ignoreFocusOut: true }))?.trim();
}
