/** The connection to the server, through its starts, crashes and restarts. */

import * as os from "node:os";
import * as vscode from "vscode";
import { LanguageClient, RevealOutputChannelOn, State } from "vscode-languageclient/node";
import { findServer } from "./install";
import { storedKeys } from "./keys";
import { callModel, listModels } from "./models";
import { type Event, type ModelCall, type Options, type Place, PROTOCOL, type Requests } from "./protocol";
import { ProofmendError } from "./remedies";
import { showReport } from "./report";
import { saveAsItIs } from "./saving";
import { settingsFor } from "./settings";

const ANSWERS = ["acceptProposal", "rejectProposal", "keepOldBehaviour", "addAsTest"].map(
  (name) => `proofmend.${name}`,
);

/** Starts the server when it is needed, sends it requests and commands, and passes on its events. */
export class Server {
  readonly log = vscode.window.createOutputChannel("Proofmend", { log: true });
  private readonly events = new vscode.EventEmitter<{ conversation: string; event: Event }>();
  private readonly changes = new vscode.EventEmitter<boolean>();
  readonly onEvent = this.events.event;
  /** Fires with whether the server is now ready. Whatever was running before has ended. */
  readonly onChange = this.changes.event;
  /** Says whether a command may answer this proposal. It may not while the user has untested edits of it. */
  mayAnswer: (id: string | undefined) => Promise<boolean> = () => Promise.resolve(true);
  private client?: LanguageClient;
  private connection?: Promise<LanguageClient>;

  constructor(private readonly context: vscode.ExtensionContext) {}

  async request<M extends keyof Requests>(method: M, params: Requests[M][0]): Promise<Requests[M][1]> {
    return (await this.ready()).sendRequest(`proofmend/${method}`, params);
  }

  async execute(command: string, argument: Place & Options): Promise<unknown> {
    await this.ready();
    return vscode.commands.executeCommand(`proofmend.${command}`, argument);
  }

  /** Return the client, starting the server if need be. A start that has failed is tried again the next time. */
  ready(): Promise<LanguageClient> {
    return (this.connection ??= this.start().catch((error: unknown) => {
      this.connection = undefined;
      this.changes.fire(false);
      throw error;
    }));
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.ready();
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = this.connection = undefined;
    await client?.dispose().catch(() => undefined); // it may never have started
  }

  private async start(): Promise<LanguageClient> {
    await this.stop();
    const command = findServer(this.context);
    if (!command) {
      throw new ProofmendError(
        "no-server",
        "Proofmend's server is not installed. It can go in an environment of its own.",
      );
    }
    const client = (this.client = this.newClient(command, await storedKeys(this.context.secrets)));
    await client.start().catch(() => {
      throw new ProofmendError("no-server", `${command} does not start. The Proofmend output says why.`);
    });
    // After a crash the client starts the server again by itself.
    client.onDidChangeState(({ newState }) => {
      if (client === this.client && newState !== State.Starting) {
        const isUp = newState === State.Running;
        this.connection = isUp
          ? this.shakeHands(client)
          : Promise.reject(new ProofmendError("server-down", "Proofmend's server has stopped."));
        this.connection.catch(() => this.changes.fire(false));
      }
    });
    return this.shakeHands(client);
  }

  private async shakeHands(client: LanguageClient): Promise<LanguageClient> {
    await client.sendRequest("proofmend/handshake", { protocol: PROTOCOL, has_models: true });
    this.changes.fire(true);
    return client;
  }

  private newClient(command: string, keys: Record<string, string>): LanguageClient {
    const options = { cwd: os.homedir(), env: { ...process.env, ...keys } };
    const client = new LanguageClient(
      "proofmend",
      "Proofmend",
      { command, args: ["serve"], options },
      {
        documentSelector: [{ scheme: "file" }], // any unsaved file can be part of what a test runs
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        middleware: {
          workspace: {
            configuration: ({ items }) =>
              Promise.all(items.map(({ scopeUri }) => settingsFor(scopeUri ? vscode.Uri.parse(scopeUri) : undefined))),
          },
          window: {
            showDocument: async (params, token, next) =>
              params.external ? showReport(vscode.Uri.parse(params.uri)) : next(params, token),
          },
          executeCommand: async (name, [argument], next): Promise<unknown> => {
            if (ANSWERS.includes(name) && !(await this.mayAnswer((argument as Options | undefined)?.id))) {
              return undefined;
            }
            const completed = await withText(name, argument as { text?: string });
            return completed && next(name, [completed]);
          },
        },
      },
    );
    client.onNotification("proofmend/event", (params: { conversation: string; event: Event }) =>
      this.events.fire(params),
    );
    client.onRequest("proofmend/save", async ({ uris }: { uris: string[] }) => {
      for (const uri of uris) {
        await saveAsItIs(await vscode.workspace.openTextDocument(vscode.Uri.parse(uri)));
      }
      return null;
    });
    client.onRequest("proofmend/listModels", async () => ({ models: await listModels() }));
    client.onRequest("proofmend/callModel", async ({ id, request }: ModelCall, token: vscode.CancellationToken) => ({
      outcome: await callModel(request, (part) => client.sendRequest("proofmend/modelPart", { id, part }), token),
    }));
    return client;
  }
}

/** Ask for the words that a command needs, on its way to the server, since a code action cannot ask. */
async function withText(command: string, argument: { text?: string } = {}): Promise<object | undefined> {
  if (command !== "proofmend.editSelection" || argument.text) {
    return argument;
  }
  const text = await vscode.window.showInputBox({ title: "What is to be changed in the selection?" });
  return text ? { ...argument, text } : undefined;
}
