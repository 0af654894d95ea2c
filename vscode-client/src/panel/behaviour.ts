/** What else a change does. All of this text comes from the project, so it is never read as Markdown. */

import type { Behaviour, Difference, DifferenceAnswer, Verdict } from "../protocol";
import { button, buttons, element } from "./dom";

export type Answer = (answer: DifferenceAnswer, difference: number) => void;

/** Show a verdict's behaviour diff. Unexpected differences get buttons if there is an `answer`. */
export function behaviourView({ is_comparing, behaviour }: Verdict, answer?: Answer): HTMLElement {
  return element(
    "div",
    { class: "behaviour" },
    ...(behaviour?.sections ?? []).map((section) => sectionView(section, answer)),
    is_comparing && element("p", { class: "dim" }, "Comparing the old and the new behaviour…"),
    ...(behaviour ? extentView(behaviour) : []),
  );
}

function sectionView({ title, differences }: Behaviour["sections"][number], answer?: Answer): HTMLElement {
  const rows = differences.map((difference) => differenceView(difference, answer));
  return differences[0]?.expected
    ? element("details", { class: "expected" }, element("summary", {}, `${title} (${rows.length})`), ...rows)
    : element("div", { class: "unexpected" }, element("h4", {}, title), ...rows);
}

function differenceView({ number, call, change, expected, origin, script }: Difference, answer?: Answer): HTMLElement {
  return element(
    "div",
    { class: "difference" },
    element("p", {}, element("code", {}, call), " ", element("span", {}, change)),
    origin !== "" && element("p", { class: "dim" }, `from ${origin}`),
    !expected && !!script && element("details", {}, element("summary", {}, "Script"), element("pre", {}, script)),
    !expected &&
      !!answer &&
      buttons(
        button("Keep the old behaviour", () => answer("keepOldBehaviour", number)),
        button("Add as a test", () => answer("addAsTest", number)),
      ),
  );
}

function extentView({ extent, limits }: Behaviour): HTMLElement[] {
  const remarks = limits.map((limit) => element("li", {}, limit));
  return [
    ...(extent ? [element("p", { class: "dim" }, extent)] : []),
    ...(remarks.length ? [element("ul", { class: "dim" }, ...remarks)] : []),
  ];
}
