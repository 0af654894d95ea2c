/** The settings that the server is given for a folder. */

import { PythonExtension } from "@vscode/python-extension";
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { expand, type PythonSettings, translate } from "./python-settings";

const OUR_OWN = ["serverPath"];
const PYTHON_EXTENSION_MS = 10_000;

/** This ends once the Python extension has had its time to start, so that only the first requests wait for it. */
let patience: Promise<void> | undefined;
let hasWarned = false;

/** Return only what the user has set, since a default from here would override the project's [tool.proofmend]. */
export async function settingsFor(uri: vscode.Uri | undefined): Promise<Record<string, unknown>> {
  const folder = uri && vscode.workspace.getWorkspaceFolder(uri)?.uri;
  const names = Object.keys(vscode.workspace.getConfiguration(undefined, uri).get<object>("proofmend") ?? {});
  const chosen = Object.fromEntries(
    names
      .filter((name) => !OUR_OWN.includes(name))
      .map((name) => [name, valueSet(`proofmend.${name}`, uri)] as const)
      .filter(([, value]) => value !== undefined),
  );
  if (!vscode.workspace.isTrusted) {
    // Named, a sandbox that does not work is an error. With `auto`, the tests would run without one.
    return { sandbox: process.platform === "darwin" ? "sandbox-exec" : "bubblewrap", ...chosen };
  }
  if (!folder) {
    return chosen;
  }
  const interpreter = chosen.python ? undefined : await selectedInterpreter(folder);
  return { ...translate(pythonSettings(folder, interpreter), folder.fsPath, uri.fsPath), ...chosen };
}

/** Return a setting with its variables filled in, or nothing if it is empty or only has its default. */
function valueSet<T>(name: string, uri: vscode.Uri | undefined): T | undefined {
  const values = vscode.workspace.getConfiguration(undefined, uri).inspect(name);
  const ofTheWorkspace = vscode.workspace.isTrusted
    ? (values?.workspaceFolderValue ?? values?.workspaceValue)
    : undefined;
  const value = ofTheWorkspace ?? values?.globalValue;
  const folder = uri && vscode.workspace.getWorkspaceFolder(uri)?.uri;
  const named = Object.fromEntries(
    (vscode.workspace.workspaceFolders ?? []).map((each) => [each.name, each.uri.fsPath]),
  );
  return value === "" || value === null ? undefined : ((folder ? expand(value, folder.fsPath, named) : value) as T);
}

function pythonSettings(folder: vscode.Uri, selected: string | undefined): PythonSettings {
  return {
    interpreter: selected ?? valueSet("python.defaultInterpreterPath", folder),
    envFile: valueSet("python.envFile", folder),
    cwd: valueSet("python.testing.cwd", folder),
    pytestEnabled: valueSet("python.testing.pytestEnabled", folder),
    pytestArgs: valueSet("python.testing.pytestArgs", folder),
    unittestEnabled: valueSet("python.testing.unittestEnabled", folder),
    unittestArgs: valueSet("python.testing.unittestArgs", folder),
  };
}

/** The server does nothing until it has its settings, so a Python extension that is slow to start is done without. */
async function selectedInterpreter(folder: vscode.Uri): Promise<string | undefined> {
  const extension = vscode.extensions.getExtension("ms-python.python");
  if (extension && !extension.isActive) {
    await Promise.race([extension.activate(), (patience ??= sleep(PYTHON_EXTENSION_MS))]).catch(() => undefined);
  }
  if (extension && !extension.isActive && !hasWarned) {
    hasWarned = true;
    void vscode.window.showWarningMessage(
      "The Python extension has not started. Until it has, Proofmend finds the project's interpreter by itself.",
    );
  }
  try {
    return extension?.isActive
      ? (await PythonExtension.api()).environments.getActiveEnvironmentPath(folder).path
      : undefined;
  } catch {
    return undefined; // it counts as active even if its start has failed
  }
}
