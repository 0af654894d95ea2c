/** Unrun lines and differences, beside their hunks in the diff editor. Their text is the project's, and stays text. */

import * as vscode from "vscode";
import type { Difference, ReviewedFile } from "./protocol";

const LONGEST_LENS = 70;

/** Marks the lines of the proposed side that no test ran, and those that a difference is due to. */
export class FindingMarks implements vscode.Disposable {
  private readonly unrun = markType("editorWarning.foreground", "2px dotted");
  private readonly unexpected = markType("editorWarning.foreground", "2px solid");
  private readonly expected = markType("editorCodeLens.foreground");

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
          mark(line, expected ? `as the tests ask: ${shortened(difference)}` : "", inWords(difference)),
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
      const text = shortened(difference).replaceAll("$(", "$\u200b("); // not an icon
      return [
        lens({ title: `$(warning)\u00a0${text}`, tooltip: inWords(difference), command: "" }),
        answer("Keep the old behaviour", "keepOldBehaviour"),
        answer("Add as a test", "addAsTest"),
      ];
    });
}

function inWords({ call, change, origin }: Difference): string {
  return `${call} ${change}${origin && ` (from ${origin})`}`;
}

function shortened({ call, change }: Difference): string {
  const text = `${call} ${change}`.replaceAll("\n", " ");
  const half = LONGEST_LENS / 2;
  return text.length > LONGEST_LENS ? `${text.slice(0, half)}…${text.slice(-half)}` : text;
}

function markType(colour: string, edge?: string): vscode.TextEditorDecorationType {
  const color = new vscode.ThemeColor(colour);
  const [width, borderStyle] = edge?.split(" ") ?? [];
  const border = { borderColor: color, borderStyle, borderWidth: `0 0 0 ${width}`, overviewRulerColor: color };
  return vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    after: { color, fontStyle: "italic", margin: "0 0 0 2em" },
    ...(edge ? border : {}),
  });
}
