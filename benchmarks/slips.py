"""The search with no model, on the slips that `seed_slips.py` has chosen. Each slip's result goes to stderr."""

import ast
import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from cases import Case, made_cases, on_every_core
from real_bugs import say
from table import Row, print_table, share

Slip = dict[str, Any]


def commit(case: Case) -> None:
    """In place of the only commit, so that neither a diff nor the history gives the slip away."""
    case.git("commit", "--quiet", "--all", "--amend", "--no-edit")


def outcome(case: Case, slip: Slip) -> str:
    """An offer counts as right only if it gives back the original's syntax tree."""
    file = case.root / slip["file"]
    original = file.read_bytes()
    try:
        file.write_bytes(original[: slip["start"]] + slip["text"].encode() + original[slip["stop"] :])
        commit(case)
        result = case.proofmend("fix", "--model", "none", "--dry-run", "--regression-budget", "5", slip["test"])
        found = "nothing offered"
        if result["diff"]:
            case.git("apply", given=result["diff"].encode())
            found = "restored" if ast.dump(ast.parse(file.read_bytes())) == ast.dump(ast.parse(original)) else "other"
    finally:
        case.git("checkout", ".")
        file.write_bytes(original)
        commit(case)
    said = result["diff"] if found == "other" else "; ".join(result["reasons"])
    say(case, result, f"{slip['id']} {slip['operator']} at {slip['file']}:{slip['line']}: {found}. {said}")
    return found


def rows(folder: Path, name: str = "measured", most: int | str = 20) -> Iterator[Row]:
    """`most` is how many slips of each project to try. Those are its last ones, which had no part in any tuning."""
    known = json.loads(Path(__file__).with_name("slips.json").read_text("utf-8"))
    by_case = groupby((slip for slip in known if slip["set"] == name), itemgetter("case"))
    slips = [slip for _, own in by_case for slip in list(own)[-int(most) :]]

    def outcomes(case: Case) -> list[str]:
        case.put_right()
        commit(case)
        return [outcome(case, slip) for slip in slips if slip["case"] == case.id]

    cases = made_cases(folder / "slips", [slip["case"] for slip in slips])
    counts = Counter(found for some in on_every_core(outcomes, cases) for found in some)
    yield share("seeded slips that the search restores", counts["restored"], len(slips), 65)
    yield share("its offers that are right", counts["restored"], counts["restored"] + counts["other"], 97)


if __name__ == "__main__":
    print_table("The search", rows(Path(sys.argv[1]), *sys.argv[2:]))
