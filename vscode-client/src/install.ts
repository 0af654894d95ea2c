/** Finding the server, and installing the copy that the extension carries. */

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { ProofmendError } from "./remedies";

const WINDOWS = process.platform === "win32";
const PYTHONS = ["python3", "python3.15", "python3.14", "python3.13", "python3.12", "python3.11", "python", "py"];
const run = promisify(execFile);

export function findServer(context: vscode.ExtensionContext): string | undefined {
  const chosen = vscode.workspace.getConfiguration("proofmend").get<string>("serverPath");
  if (chosen) {
    const found = path.isAbsolute(chosen) ? [chosen].find(existsSync) : onThePath(chosen);
    if (!found) {
      throw new ProofmendError(
        "bad-server-path",
        `There is no program ${chosen}. Correct proofmend.serverPath, or empty it.`,
      );
    }
    return found;
  }
  return [programIn(privateEnvironment(context), "proofmend")].find(existsSync) ?? onThePath("proofmend");
}

export async function installServer(context: vscode.ExtensionContext, log: vscode.LogOutputChannel): Promise<void> {
  const environment = privateEnvironment(context);
  const python = programIn(environment, "python");
  const server = `${wheel(context)}[images]`;
  const uv = onThePath("uv");
  const steps = uv
    ? [
        [uv, "venv", "--no-project", "--python", ">=3.11", environment],
        [uv, "pip", "install", "--compile-bytecode", "--python", python, server],
      ]
    : [
        [await suitablePython(), "-I", "-m", "venv", environment],
        [python, "-I", "-m", "pip", "install", server],
      ];
  rmSync(environment, { recursive: true, force: true });
  for (const [program = "", ...words] of steps) {
    log.info([program, ...words].join(" "));
    try {
      // Not in the workspace, whose settings for pip or uv could name another index.
      await run(program, words, { cwd: context.extensionPath, maxBuffer: 2 ** 24 });
    } catch (error) {
      log.error(String(error));
      rmSync(environment, { recursive: true, force: true });
      const lastLine = String(error).trim().split("\n").at(-1);
      throw new Error(`The server could not be installed: ${lastLine} The Proofmend output has the rest.`);
    }
  }
  const folder = path.dirname(environment);
  for (const earlier of readdirSync(folder).filter((name) => name !== path.basename(environment))) {
    rmSync(path.join(folder, earlier), { recursive: true, force: true });
  }
  const settings = vscode.workspace.getConfiguration("proofmend");
  if (settings.get("serverPath")) {
    await settings.update("serverPath", undefined, vscode.ConfigurationTarget.Global); // or that would still be used
  }
}

async function suitablePython(): Promise<string> {
  for (const python of PYTHONS.flatMap((name) => onThePath(name) ?? [])) {
    try {
      await run(python, ["-I", "-c", "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"]);
      return python;
    } catch {
      continue;
    }
  }
  throw new Error("The server needs Python 3.11 or later with its venv module, or uv. Install either, and try again.");
}

function wheel(context: vscode.ExtensionContext): string {
  const folder = context.asAbsolutePath("dist");
  return path.join(folder, readdirSync(folder).find((name) => name.endsWith(".whl")) ?? "");
}

/** Return the server's folder. It is named after the wheel, so that a new extension does not run an old server. */
function privateEnvironment(context: vscode.ExtensionContext): string {
  const name = createHash("sha256")
    .update(readFileSync(wheel(context)))
    .digest("hex")
    .slice(0, 8);
  return path.join(context.globalStorageUri.fsPath, "server", name);
}

function programIn(environment: string, name: string): string {
  return WINDOWS ? path.join(environment, "Scripts", `${name}.exe`) : path.join(environment, "bin", name);
}

function onThePath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  const file = WINDOWS && !name.toLowerCase().endsWith(".exe") ? `${name}.exe` : name;
  return folders.map((folder) => path.join(folder, file)).find(existsSync);
}
