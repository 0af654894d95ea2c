/** The small diff of one step. */

import { element } from "./dom";

const HUNK = /^@@ -\d+,(\d+) \+(\d+),(\d+) @@/;
const FILE = /^(?:--- "?a|\+\+\+ "?b)\/(.*?)["\t]?$/;

/** Draw the start of a unified diff. A file's headers become its name, which is left out if `title` has it. */
export function diffView(diff: string, title: string): HTMLElement | "" {
  const rows: HTMLElement[] = [];
  const add = (text: string, kind: string) => rows.push(element("span", { class: kind }, `${text}\n`));
  let file = "";
  let left = 0; // of a hunk's lines on both sides, among which a removed `-- comment` looks like a header
  for (const line of diff.split("\n")) {
    const [hunk, name] = [HUNK.exec(line), FILE.exec(line)?.[1]];
    if (hunk) {
      left = Number(hunk[1]) + Number(hunk[3]);
      add(`line ${Math.max(1, Number(hunk[2]))}`, "dim");
    } else if (left > 0 && /^[-+ ]/.test(line)) {
      left -= line.startsWith(" ") ? 2 : 1;
      add(line, { "+": "added", "-": "removed" }[line.charAt(0)] ?? "");
    } else if (name && name !== file) {
      if (file || !title.endsWith(` ${name}`)) {
        add(name, "file");
      }
      file = name;
    } else if (!/^(---|\+\+\+|diff --git|new file mode) /.test(line)) {
      add(line, "dim");
    }
  }
  return diff && rows.length ? element("pre", { class: "diff" }, element("code", {}, ...rows)) : "";
}
