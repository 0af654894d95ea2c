/** The settings that the server is given for a folder. */

import { PythonExtension } from "@vscode/python-extension";
import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";

const OUR_OWN = ["serverPath"];

/** Return only what the user has set, since a default from here would override the project's [tool.proofmend]. */
export async function settingsFor(uri: vscode.Uri | undefined): Promise<Record<string, unknown>> {
  const section = vscode.workspace.getConfiguration("proofmend", uri);
  const names = Object.keys(vscode.workspace.getConfiguration(undefined, uri).get<object>("proofmend") ?? {});
  const chosen = names
    .filter((name) => !OUR_OWN.includes(name))
    .map((name) => [name, valueSet(section, name)] as const);
  const folder = uri && vscode.workspace.getWorkspaceFolder(uri)?.uri;
  // Named, a sandbox that does not work is an error. With `auto`, the tests would run without one.
  const restricted = { sandbox: process.platform === "darwin" ? "sandbox-exec" : "bubblewrap" };
  const inherited = !vscode.workspace.isTrusted ? restricted : folder ? await pythonSettings(folder) : {};
  const values = Object.entries(inherited).concat(
    chosen.filter(([, value]) => value !== undefined && value !== "") as [],
  );
  return Object.fromEntries(values.map(([name, value]) => [name, expanded(value, folder)]));
}

function valueSet(section: vscode.WorkspaceConfiguration, name: string): unknown {
  const values = section.inspect(name);
  const ofTheWorkspace = vscode.workspace.isTrusted
    ? (values?.workspaceFolderValue ?? values?.workspaceValue)
    : undefined;
  return ofTheWorkspace ?? values?.globalValue;
}

async function pythonSettings(folder: vscode.Uri): Promise<Record<string, unknown>> {
  const section = vscode.workspace.getConfiguration("python", folder);
  const existing = (name = "") => {
    const file = path.resolve(folder.fsPath, expanded(name, folder) as string);
    return name && existsSync(file) ? file : undefined;
  };
  // The Python extension adds the tests' folder to the arguments, which would be collected for every single test.
  const pytestArgs = section
    .get<string[]>("testing.pytestArgs")
    ?.filter((word, index, words) => !existing(word) || /^-[^=]*$/.test(words[index - 1] ?? ""));
  return {
    python: existing((await activeInterpreter(folder)) ?? section.get<string>("defaultInterpreterPath")),
    pytestArgs,
    envFile: existing(section.get<string>("envFile")),
  };
}

async function activeInterpreter(folder: vscode.Uri): Promise<string | undefined> {
  try {
    return (await PythonExtension.api()).environments.getActiveEnvironmentPath(folder).path;
  } catch {
    return undefined; // it is not installed
  }
}

function expanded(value: unknown, folder: vscode.Uri | undefined): unknown {
  if (Array.isArray(value)) {
    return value.map((item) => expanded(item, folder));
  }
  return typeof value === "string" && folder ? value.split("${workspaceFolder}").join(folder.fsPath) : value;
}
