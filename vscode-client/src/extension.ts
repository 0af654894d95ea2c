/** The extension's parts, and the commands that reach them. */

import * as vscode from "vscode";
import { Chat } from "./chat";
import { editCommit } from "./commits";
import { DraftView } from "./draft";
import { installServer } from "./install";
import { askForKey } from "./keys";
import { attach } from "./mentions";
import { chooseEditorModel } from "./model-choice";
import { chosenFolder, fileEditor, placeOf } from "./places";
import type { Decision, Options } from "./protocol";
import { notifyOf } from "./remedies";
import { Review } from "./review";
import { Server } from "./server";
import { showStatus } from "./status";
import { testsOf } from "./test-items";
import { Waiting } from "./waiting";
import { tickWalkthrough } from "./walkthrough";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const server = (running = new Server(context));
  const review = new Review(server, context);
  const draft = new DraftView(server, context);
  const waiting = new Waiting(server, context);
  const chat = new Chat(server, review, context);

  /** Make a command on a place in the code. The Test Explorer passes its selected items, and the editor's menu a URI. */
  const onCode =
    (command: string, options: Options = {}) =>
    (...given: (Partial<vscode.TestItem> | undefined)[]) => {
      const items = given.filter((item): item is vscode.TestItem & { uri: vscode.Uri } => !!item?.uri);
      const [first] = items;
      const editor = fileEditor();
      const place = first ? placeOf(first.uri, first.range) : editor && placeOf(editor.document.uri, editor.selection);
      return server.execute(command, { ...options, ...place, tests: testsOf(items) });
    };
  const onFolder =
    (command: string, options: Options = {}) =>
    async () => {
      const folder = await chosenFolder();
      const wasDismissed = !folder && vscode.workspace.workspaceFolders?.length;
      return wasDismissed || server.execute(command, { ...options, uri: folder?.toString() });
    };
  /** The source control view passes its repository. */
  const onChanges = (repository?: Partial<vscode.SourceControl>) =>
    repository?.rootUri ? server.execute("checkChanges", placeOf(repository.rootUri)) : onFolder("checkChanges")();
  const onTheRest = (decision: "accept" | "reject") => () =>
    review.id && review.decide(review.id, () => ({ decision }));

  const commands: Record<string, (...given: never[]) => unknown> = {
    fixTest: onCode("fixTest"),
    explainFailure: onCode("explainFailure"),
    findBreakingCommit: onCode("findBreakingCommit"),
    bisectAndFix: onCode("fixTest", { bisect: true }),
    updateTest: onCode("updateTest"),
    writeTest: onCode("writeTest"),
    editSelection: onCode("editSelection"),
    explainSelection: onCode("explainSelection"),
    fixAll: onFolder("fixTest"),
    checkChanges: onChanges,
    checkChangesSince: async () => {
      const prompt = "A branch, tag or commit. With three dots, as in main..., it is where your branch left that one.";
      const base = await vscode.window.showInputBox({ title: "Check my changes since", prompt, value: "main..." });
      return base && onFolder("checkChanges", { base })();
    },
    undo: onFolder("undo"),
    commit: () => editCommit(server, chat),
    checkpoint: onFolder("commitProposal", { checkpoint: true }),
    pullRequest: onFolder("openPullRequest"),
    report: () => onFolder("showReport", { id: chat.shown })(),
    doctor: onFolder("doctor", { fix: true }),
    trust: onFolder("trustFolder"),
    fixTraceback: () => chat.compose(true),
    chat: (id?: string) => Promise.all([id && chat.load(id), chat.compose()]),
    newChat: () => Promise.all([chat.load(undefined), chat.compose()]),
    history: () => chat.chooseConversation(),
    stop: (id?: string) => server.execute("cancel", { id }),
    rewind: () => chat.send({ text: "/rewind" }),
    attach: (file?: unknown, files?: vscode.Uri[]) =>
      attach(server, chat, file instanceof vscode.Uri ? (files ?? [file]) : undefined),
    draft: () => draft.open(chat.shown),
    review: async () => {
      const chosen = await waiting.choose();
      await (chosen &&
        Promise.all([review.open(chosen.id), chosen.conversation === chat.shown || chat.load(chosen.conversation)]));
    },
    testEdits: () => review.testEdits(),
    discardEdits: () => review.discardEdits(),
    decide: (id: string, decision: Decision, decided: number) => review.decideOnce(id, decision, decided),
    acceptHunk: () => review.decideHere("accept", "hunk"),
    rejectHunk: () => review.decideHere("reject", "hunk"),
    acceptFile: () => review.decideHere("accept", "file"),
    rejectFile: () => review.decideHere("reject", "file"),
    acceptRest: onTheRest("accept"),
    rejectRest: onTheRest("reject"),
    nextFile: () => review.nextFile(),
    useEditorModel: () => chooseEditorModel(),
    setKey: async () => (await askForKey(context.secrets)) && server.restart(),
    restart: () => server.restart(),
    install: async () => {
      await server.stop();
      const title = "Installing Proofmend's server, which can take a minute or two";
      const progress = { location: vscode.ProgressLocation.Notification, title };
      await vscode.window.withProgress(progress, () => installServer(context, server.log));
      await server.restart();
      void vscode.window.showInformationMessage("Proofmend is ready. Open a test, and choose Fix failing test.");
    },
  };
  for (const [name, command] of Object.entries(commands)) {
    const guarded = (...given: never[]) =>
      Promise.resolve()
        .then(() => command(...given))
        .catch(notifyOf);
    context.subscriptions.push(vscode.commands.registerCommand(`proofmend.ui.${name}`, guarded));
  }
  context.subscriptions.push(
    server.log,
    showStatus(server, waiting),
    tickWalkthrough(server, context),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("proofmend.serverPath") && server.restart().catch(notifyOf),
    ),
  );
  server.ready().catch(notifyOf);
}

export function deactivate(): Promise<void> | undefined {
  return running?.stop();
}
