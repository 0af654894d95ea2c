/** The rows of buttons and remarks on the proposed side of a diff. */

import * as vscode from "vscode";
import { differenceLenses } from "./findings";
import { appearanceOf, type Decision, isFinal, labelOf, type ReviewedFile, type ReviewState } from "./protocol";

const ICONS = { verified: "pass", passing: "pass", failed: "error", inconclusive: "question", "needs-review": "eye" };

/** Return the lenses of a file as it was proposed. The verdict does not hold if the user has edited another file. */
export function decisionLenses(
  state: ReviewState,
  file: ReviewedFile,
  lineCount: number,
  hasEdits: boolean,
): vscode.CodeLens[] {
  const decided = state.accepted + state.rejected;
  const left = state.files.reduce((sum, each) => sum + each.hunks.length, 0);
  const heading = `$(${isFinal(state.verdict) ? ICONS[appearanceOf(state.verdict)] : "loading~spin"})\u00a0${labelOf(state.verdict)}`;
  const verdict = hasEdits
    ? "your edits of another file are not tested"
    : state.rejected
      ? "what you accept is tested again"
      : `${heading}: ${state.verdict.counts}`;
  const remarks = [verdict, ...(left > 1 || decided ? [`${left} left, then applied`] : [])];
  const onHunks = file.hunks.flatMap((line) => {
    const decide = (title: string, decision: Decision["decision"]) => ({
      title,
      command: "proofmend.ui.decide",
      arguments: [state.id, { decision, path: file.path, line }, decided],
    });
    return row(line, lineCount, [
      decide("$(check)\u00a0Accept", "accept"),
      decide("$(discard)\u00a0Reject", "reject"),
      ...remarks.map((title) => ({ title, command: "proofmend.ui.chat" })),
    ]);
  });
  return [...onHunks, ...differenceLenses(state.id, file, lineCount)];
}

/** Return the lenses of a file that the user has edited, in which no hunk can be decided until it is tested. */
export function editLenses(file: ReviewedFile, lineCount: number, isBeingTested: boolean): vscode.CodeLens[] {
  const commands = isBeingTested
    ? [{ title: "$(loading~spin)\u00a0Testing your edits", command: "proofmend.ui.chat" }]
    : [
        { title: "$(beaker)\u00a0Test my edits", command: "proofmend.ui.testEdits" },
        { title: "Discard my edits", command: "proofmend.ui.discardEdits" },
        { title: "edited, and not tested", command: "" },
      ];
  const lines = new Set(file.hunks.map((line) => Math.min(line, lineCount)));
  return [...lines].flatMap((line) => row(line, lineCount, commands));
}

function row(line: number, lineCount: number, commands: vscode.Command[]): vscode.CodeLens[] {
  const at = Math.min(line, lineCount) - 1;
  return commands.map((command) => new vscode.CodeLens(new vscode.Range(at, 0, at, 0), command));
}
