"""What `explain` and `fix` with no model make of real bugs. Each case's result goes to stderr."""

import ast
import difflib
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from cases import Case, made_cases, on_every_core
from table import Row, print_table, share

MOST_TOKENS = 6000
BUGS_PER_WRONG_OFFER = 50
SETS = {
    "cases": ("the 26 bugs", (85, 100, 100)),
    "more": ("other projects, tuned on", (None, None, None)),
    "held_out": ("other projects, held out", (55, 90, 95)),
}
LARGE_SETS = {
    "large_tuning": ("large projects, tuned on", (None, None, None)),
    "large": ("large projects, held out", (None, None, 75)),
}


def explain(case: Case) -> tuple[bool, bool, bool, int]:
    """Whether the faulty function is first, in the top 5, and shown, and the brief's size in tokens."""
    result = case.proofmend("explain", *case.failing)
    places = [(suspect["file"], suspect["function"]) for suspect in result["suspects"]]
    rank = places.index((case.file, case.function)) + 1 if (case.file, case.function) in places else 0
    tokens = len(result["brief"]) // 4
    is_shown = tokens <= MOST_TOKENS and faulty_lines(case) <= lines_shown(result["brief"], case.file)
    say(case, result, f"rank {rank} of {len(places)}, {tokens} tokens, {'shown' if is_shown else 'not shown'}")
    return rank == 1, 0 < rank <= 5, is_shown, tokens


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


def fix(case: Case) -> str:
    """Whether the search's offer is "right" or "wrong", or there is "none". A wrong one is printed for reading."""
    result = case.proofmend("fix", "--model", "none", "--dry-run", *case.failing)
    found = "none" if not result["diff"] else "right" if is_true_fix(case, result["diff"]) else "wrong"
    text = "; ".join([f"offer: {found}", str(result["verdict"]), *result["reasons"]])
    if found == "wrong":
        sources = ((case.root / case.file).read_bytes(), case.fixed_source())
        old, new = (source.decode(errors="replace").splitlines(keepends=True) for source in sources)
        text += f"\n{result['diff']}the true fix:\n{''.join(difflib.unified_diff(old, new, case.file, case.file))}"
    say(case, result, text)
    return found


def is_true_fix(case: Case, diff: str) -> bool:
    """Whether the diff gives the true fix's syntax tree. It is applied to a copy of the faulty file alone."""
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, case.file)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes((case.root / case.file).read_bytes())
        done = subprocess.run(["git", "apply"], cwd=folder, input=diff.encode(), capture_output=True, check=False)
        return not done.returncode and dump_code(copy.read_bytes()) == dump_code(case.fixed_source())


def dump_code(source: bytes) -> str:
    """The syntax tree without its docstrings, which maintainers often reword along with a fix."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)


def say(case: Case, result: dict, text: str) -> None:
    print(f"{case.id} ({result['seconds']:.0f} s): {text}", result.get("error", ""), file=sys.stderr, flush=True)


def ranking_rows(folder: Path) -> Iterator[Row]:
    for manifest, (name, targets) in (SETS | LARGE_SETS).items():
        *columns, sizes = zip(*on_every_core(explain, made_cases(folder, [], manifest)), strict=True)
        claims = ("faulty function first", "in the top 5", f"its faulty lines in a brief of {MOST_TOKENS:,} tokens")
        for claim, column, target in zip(claims, columns, targets, strict=True):
            yield share(f"{name}: {claim}", sum(column), len(column), target)
        yield Row(f"{name}: the median brief", f"{median(sizes):,.0f} tokens")


def search_rows(folder: Path) -> Iterator[Row]:
    total = Counter[str]()
    for manifest, (name, _) in SETS.items():
        total += (counts := Counter(on_every_core(fix, made_cases(folder, [], manifest))))
        yield share(f"{name}: the search offers the true fix", counts["right"], counts.total())
        yield share(f"{name}: it makes another offer", counts["wrong"], counts.total())
    is_met = total["wrong"] * BUGS_PER_WRONG_OFFER <= total.total()
    yield Row("wrong offers in all", f"{total['wrong']} in {total.total()}", f"1 in {BUGS_PER_WRONG_OFFER}", is_met)


if __name__ == "__main__":
    print_table("Evidence", ranking_rows(Path(sys.argv[1])))
