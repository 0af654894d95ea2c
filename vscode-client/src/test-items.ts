/** Names the tests that the Test Explorer's items stand for. */

import * as path from "node:path";

interface Item {
  id: string;
  uri: { fsPath: string };
  range?: unknown;
}

/** Return a node id or a path for each item, or none if a single item is better told by its line. */
export function testsOf(items: Item[]): string[] {
  const [only, ...others] = items;
  if (only?.range && !others.length && !nameOf(only)) {
    return [];
  }
  return items.map((item) => [item.uri.fsPath, nameOf(item)].filter(Boolean).join("::"));
}

/** The Python extension's ids are `FILE::Class::test[case]` for pytest, and `FILE\Class\test` for unittest. */
function nameOf({ id, uri }: Item): string | undefined {
  const file = path.basename(uri.fsPath);
  const after = (mark: string) => (id.includes(mark) ? id.slice(id.indexOf(mark) + mark.length) : undefined);
  return file.endsWith(".py") ? (after(`${file}::`) ?? after(`${file}\\`)?.replaceAll("\\", "::")) : undefined;
}
