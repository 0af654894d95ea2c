/** Unrun lines and differences, beside their hunks in the diff editor. Their text is the project's, and stays text. */

import * as vscode from "vscode";
import type { Difference, ReviewedFile } from "./protocol";

const LONGEST_RESULT = 30;
const LONGEST_TEXT = 160;

/** Marks the lines of the proposed side that no test ran, and those that a difference is due to. */
export class FindingMarks implements vscode.Disposable {
  private readonly unrun: vscode.TextEditorDecorationType;
  private readonly unexpected = markType("editorWarning.foreground");
  private readonly expected = markType("editorCodeLens.foreground");

  constructor(extension: vscode.Uri) {
    // The end of a long line can be out of sight, but the margin never is.
    this.unrun = markType("editorWarning.foreground", vscode.Uri.joinPath(extension, "media/not-run.svg"));
  }

  draw(editor: vscode.TextEditor, { unrun, differences }: ReviewedFile): void {
    const mark = (line: number, contentText: string, hover: string): vscode.DecorationOptions => ({
      range: editor.document.lineAt(Math.min(line, editor.document.lineCount) - 1).range,
      renderOptions: contentText ? { after: { contentText } } : undefined,
      hoverMessage: new vscode.MarkdownString().appendText(hover),
    });
    const marksOf = (expected: boolean) =>
      differences
        .filter(({ difference }) => difference.expected === expected)
        .map(({ line, difference }) =>
          mark(
            line,
            expected ? `as the tests ask: ${oneLine(inWords(difference), LONGEST_TEXT)}` : "",
            inWords(difference),
          ),
        );
    editor.setDecorations(
      this.unrun,
      unrun.map((line) => mark(line, "not run", "No test was seen to run this changed line.")),
    );
    editor.setDecorations(this.unexpected, marksOf(false));
    editor.setDecorations(this.expected, marksOf(true));
  }

  dispose(): void {
    [this.unrun, this.unexpected, this.expected].forEach((type) => type.dispose());
  }
}

/** Return a row of lenses for each unexpected difference. Lenses on one line share a row, so each takes a free line. */
export function differenceLenses(id: string, file: ReviewedFile, lineCount: number): vscode.CodeLens[] {
  const taken = new Set(file.hunks);
  return file.differences
    .filter(({ difference }) => !difference.expected)
    .flatMap(({ line, difference }) => {
      let below = line + 1;
      while (taken.has(below)) {
        below++;
      }
      taken.add(below);
      const row = Math.min(below, lineCount) - 1;
      const lens = (command: vscode.Command) => new vscode.CodeLens(new vscode.Range(row, 0, row, 0), command);
      const answer = (title: string, name: string) =>
        lens({ title, command: `proofmend.${name}`, arguments: [{ id, difference: difference.number }] });
      const remark = (title: string) => lens({ title, tooltip: inWords(difference), command: "" });
      // A row does not wrap, so the new result and the answers come before the call, which can be long.
      return [
        remark(`$(warning)\u00a0now ${withoutIcons(oneLine(difference.after, LONGEST_RESULT))}`),
        answer("Keep the old behaviour", "keepOldBehaviour"),
        answer("Add as a test", "addAsTest"),
        remark(withoutIcons(oneLine(inWords(difference), LONGEST_TEXT))),
      ];
    });
}

function inWords({ call, change, origin }: Difference): string {
  return `${call} ${change}${origin && ` (from ${origin})`}`;
}

function oneLine(text: string, longest: number): string {
  return (text.length > longest ? `${text.slice(0, longest)}…` : text).replaceAll("\n", " ");
}

/** A lens or a menu draws `$(name)` as an icon. A space of no width prevents that. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", "$\u200b(");
}

function markType(colour: string, gutterIconPath?: vscode.Uri): vscode.TextEditorDecorationType {
  return vscode.window.createTextEditorDecorationType({
    after: { color: new vscode.ThemeColor(colour), fontStyle: "italic", margin: "0 0 0 2em" },
    gutterIconPath,
    gutterIconSize: "contain",
  });
}
