"""What `explain`, `verify` and `fix` with no model make of real bugs. Each case's result goes to stderr."""

import ast
import difflib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cases import Case, made_cases, on_every_core
from table import Row, print_table, share

MOST_TOKENS = 6000
SETS = {
    "cases": ("the 26 bugs", (85, 100, 100)),
    "more": ("other projects, tuned on", (None, None, None)),
    "held_out": ("other projects, held out", (65, 90, 95)),
}


def explain(case: Case) -> tuple[bool, bool, bool]:
    """Whether the faulty function is first, in the top 5, and shown."""
    result = case.proofmend("explain", *case.failing)
    places = [(suspect["file"], suspect["function"]) for suspect in result["suspects"]]
    rank = places.index((case.file, case.function)) + 1 if (case.file, case.function) in places else 0
    tokens = len(result["brief"]) // 4
    is_shown = tokens <= MOST_TOKENS and faulty_lines(case) <= lines_shown(result["brief"], case.file)
    say(case, result, f"rank {rank} of {len(places)}, {tokens} tokens, {'shown' if is_shown else 'not shown'}")
    return rank == 1, 0 < rank <= 5, is_shown


def faulty_lines(case: Case) -> set[int]:
    """Those that the true fix changes, and the one before each place where it only adds. Docstrings do not count."""
    old, new = (text.splitlines() for text in ((case.root / case.file).read_bytes(), case.fixed_source()))
    changes = [c for c in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if c[0] != "equal"]
    lines = {line for _, start, stop, _, _ in changes for line in range(start + 1, stop + 1) or [start]}
    texts = [
        node
        for node in ast.walk(ast.parse(b"\n".join(old)))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ]
    prose = {line for node in texts for line in range(node.lineno, node.end_lineno + 1)}
    return {line for line in lines - prose if old[line - 1].strip()}


def lines_shown(brief: str, file: str) -> set[int]:
    excerpt = brief.partition(f"\n## {file}\n")[2].partition("\n## ")[0]
    return set(map(int, re.findall(r"(?m)^(\d+)[>|]", excerpt)))


def verify(case: Case) -> bool:
    result = case.proofmend("verify", "--patch", "-", *case.failing, given=case.true_fix())
    say(case, result, "; ".join([str(result["verdict"]), *result["reasons"]]))
    return result["verdict"] == "verified"


def fix(case: Case) -> bool:
    result = case.proofmend("fix", "--model", "none", "--dry-run", *case.failing)
    offer = f"\n{result['diff']}the true fix:\n{case.true_fix().decode()}" if result["diff"] else ""
    say(case, result, "; ".join([str(result["verdict"]), *result["reasons"]]) + offer)
    return bool(offer)


def say(case: Case, result: dict, text: str) -> None:
    print(f"{case.id} ({result['seconds']:.0f} s): {text}", result.get("error", ""), file=sys.stderr, flush=True)


def ranking_rows(folder: Path) -> Iterator[Row]:
    for manifest, (name, targets) in SETS.items():
        results = on_every_core(explain, made_cases(folder, [], manifest))
        claims = ("faulty function first", "in the top 5", f"its faulty lines in a brief of {MOST_TOKENS:,} tokens")
        for claim, column, target in zip(claims, zip(*results, strict=True), targets, strict=True):
            yield share(f"{name}: {claim}", sum(column), len(column), target)


def verdict_rows(folder: Path) -> Iterator[Row]:
    for manifest, (name, _) in SETS.items():
        cases = made_cases(folder, [], manifest)
        yield share(f"{name}: the true fix is `verified`", sum(on_every_core(verify, cases)), len(cases), 100)


def search_rows(folder: Path) -> Iterator[Row]:
    cases = made_cases(folder, [])
    yield share("the search offers something", sum(on_every_core(fix, cases)), len(cases))


if __name__ == "__main__":
    print_table("Evidence", ranking_rows(Path(sys.argv[1])))
