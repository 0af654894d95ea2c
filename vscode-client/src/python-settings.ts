/** Translates the Python extension's settings into the server's. It needs nothing of VS Code's, so it is tested alone. */

import { existsSync, readFileSync, statSync } from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { commandLine } from "./protocol";

/** The settings under `python.` that the user has set, with their variables filled in. */
export interface PythonSettings {
  interpreter?: string;
  envFile?: string;
  cwd?: string;
  pytestEnabled?: boolean;
  pytestArgs?: string[];
  unittestEnabled?: boolean;
  unittestArgs?: string[];
}

const DEFAULT_UNITTEST_ARGS = ["-s", ".", "-p", "*test*.py"];
/** A word after any other option may be that option's value, so it is left where it is. */
const PYTEST_FLAG = new RegExp(
  "^(-[vqsxl]+|-r\\w+|--(verbose|quiet|exitfirst|showlocals|lf|ff|nf|sw|runxfail|cov-branch|cov-append" +
    "|(no|strict|disable|doctest-modules|reuse|create|last|failed|new)\\b.*))$",
);

/** `folder` is the workspace folder that has these settings, and `root` the project, which is that or lies in it. */
export function translate(settings: PythonSettings, folder: string, root: string): Record<string, unknown> {
  const { interpreter = "", envFile, pytestEnabled, pytestArgs, unittestEnabled, unittestArgs } = settings;
  const cwd = path.resolve(folder, settings.cwd ?? "");
  const python = path.resolve(folder, interpreter);
  const common = {
    // A bare name, such as the default "python", means the one on the PATH, and not a folder of the project.
    python: /[/\\]/.test(interpreter) && existsSync(python) ? python : undefined,
    envFile: envFile && isFile(path.resolve(folder, envFile)) ? path.resolve(folder, envFile) : undefined,
    testFolder: settings.cwd ? within(root, cwd) : undefined,
  };
  if (pytestEnabled || !unittestEnabled) {
    return { ...common, ...splitPytestArgs(pytestArgs, cwd, root), testCommand: pytestEnabled ? "pytest" : undefined };
  }
  // With this variable the Python extension runs Django's manage.py, which the server finds by itself.
  const variables = path.resolve(folder, envFile ?? ".env");
  const isDjango =
    process.env.MANAGE_PY_PATH || (isFile(variables) && /^(export )?MANAGE_PY_PATH\s*=/m.test(readText(variables)));
  const testFolder = within(root, cwd);
  if (isDjango || !testFolder) {
    return common;
  }
  return { ...common, testFolder, testCommand: unittestCommand(unittestArgs ?? DEFAULT_UNITTEST_ARGS, cwd) };
}

/** The paths among the arguments say what the whole suite is. They must not be collected with every single test. */
function splitPytestArgs(words: string[] | undefined, cwd: string, root: string): Record<string, unknown> {
  const pytestArgs: string[] = [];
  const paths: string[] = [];
  words?.forEach((word, index) => {
    const before = words[index - 1] ?? "";
    const mayBeValue = /^-[^=]*$/.test(before) && !PYTEST_FLAG.test(before);
    const isPath = word !== "" && !mayBeValue && existsSync(path.resolve(cwd, word));
    (isPath ? paths : pytestArgs).push(word);
  });
  const testPaths = paths.flatMap((each) => within(root, path.resolve(cwd, each)) ?? []);
  return words ? { pytestArgs, testPaths } : {};
}

/** Only the options that choose the tests are kept. Another, such as --failfast, would hide results. */
function unittestCommand(words: string[], cwd: string): string {
  const split = words.flatMap((word) => /^(--[\w-]+)=(.*)$/.exec(word)?.slice(1) ?? [word]);
  const valueOf = (...names: string[]) => split.findLast((_, index) => names.includes(split[index - 1] ?? ""));
  const fromCwd = (folder?: string) => folder && (toPosix(path.relative(cwd, path.resolve(cwd, folder))) || ".");
  const options = Object.entries({
    "-s": fromCwd(valueOf("-s", "--start-directory")),
    "-p": valueOf("-p", "--pattern"),
    "-t": fromCwd(valueOf("-t", "--top-level-directory")),
  });
  const given = options.flatMap(([name, value]) => (value ? [name, value] : []));
  return commandLine(["python", "-m", "unittest", "discover", ...given]);
}

/** Fill in the variables that the Python extension knows. `named` has each workspace folder's path by its name. */
export function expand(value: unknown, folder: string, named: Record<string, string>): unknown {
  if (Array.isArray(value)) {
    return value.map((item) => expand(item, folder, named));
  }
  const known = new Map([
    ...Object.entries({ workspaceFolder: folder, workspaceRoot: folder, cwd: folder, userHome: os.homedir() }),
    ["workspaceFolderBasename", path.basename(folder)],
    ...Object.entries(named).map(([name, each]) => [`workspaceFolder:${name}`, each] as const),
  ]);
  const fill = (whole: string, name: string) =>
    /^env[:.]/.test(name) ? (process.env[name.slice(4)] ?? "") : (known.get(name) ?? whole);
  return typeof value === "string" ? value.replace(/^~(?=\/)/, "${userHome}").replace(/\$\{(.*?)\}/g, fill) : value;
}

/** Return a path from the project's root, or nothing if it lies outside. */
function within(root: string, file: string): string | undefined {
  const way = path.relative(root, file);
  return way.split(path.sep)[0] === ".." || path.isAbsolute(way) ? undefined : toPosix(way) || ".";
}

function toPosix(file: string): string {
  return file.replaceAll(path.sep, "/");
}

function isFile(file: string): boolean {
  return existsSync(file) && statSync(file).isFile();
}

function readText(file: string): string {
  try {
    return readFileSync(file, "utf-8");
  } catch {
    return ""; // if the tests need it, the server says that it cannot be read
  }
}
