"""The behaviour diff on real bugs, at the default budget. Each case's result goes to stderr.

Usage: behaviour.py FOLDER [MANIFEST [ROWS [ID...]]], where ROWS is some of `bugs,rewrites,fixes,hasty`.

No case's files are changed: the fixed code is given as an unsaved buffer. The cases run one at a time, because what
the comparison finds depends on the time that it gets.
"""

import ast
import asyncio
import json
import statistics
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from cases import Case, made_cases
from proofmend.analysis.discovery import is_test_code
from proofmend.behaviour.compare import compare_behaviour
from proofmend.conversation.store import Conversation
from proofmend.core.behaviour import BehaviourDiff
from proofmend.core.settings import Settings
from proofmend.probe.records import RunRequest
from proofmend.runners.runner import TestRunner
from proofmend.session_api.client import Client
from proofmend.tasks.turn import Turn
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from real_bugs import SETS, say
from rewrites import REWRITES
from table import Row, print_table, share

REWRITTEN = 50
"""The rewrites of one set of projects. Two of the sets were not tuned on."""
HASTY = Path(__file__).with_name("hasty_fixes.json")


class Editor(Client):
    def __init__(self, buffers: dict[str, bytes]) -> None:
        self._buffers = buffers

    def on_event(self, event: object) -> None:
        pass

    async def unsaved_files(self) -> dict[str, bytes]:
        return self._buffers


@asynccontextmanager
async def open_fixed(case: Case, deselected: Sequence[str] = ()) -> AsyncIterator[TestRunner]:
    """A runner on the fixed project. It has collected the tests once, as it would have for a verdict."""
    arguments = (*case.pytest_args, *(f"--deselect={test}" for test in deselected))
    settings = Settings(python=str(case.root / ".venv"), pytest_args=arguments, model="none")
    turn = Turn(case.root, settings, Editor({case.file: case.fixed_source()}), Conversation())
    async with turn.runner([]) as runner:
        await runner.run(Draft(), RunRequest(select=[]), warm=True)
        yield runner


async def compare(runner: TestRunner, name: str, path: str, new: bytes) -> BehaviourDiff:
    draft, started = Draft({path: Change(runner.environment.shadow.original(path), new)}), time.monotonic()
    found = await compare_behaviour(runner, draft, seconds=Settings().compare_budget)
    lines = [f"{each}{'' if each.script else ' (no script)'}" for each in found.differences]
    head = f"{name} ({time.monotonic() - started:.1f} s): {found.compared} calls"
    print(head, *lines, *found.limits, sep="\n    ", file=sys.stderr, flush=True)
    return found


async def bring_bug_back(case: Case) -> BehaviourDiff:
    async with open_fixed(case, case.failing) as runner:
        return await compare(runner, case.id, case.file, (case.root / case.file).read_bytes())


def list_rewrites(case: Case) -> Iterator[tuple[Case, str, str, bytes]]:
    """Each rewrite that changes the syntax tree of a module beside the case's own, the largest module first."""
    tracked = case.git("ls-files", "*.py").decode().splitlines()
    beside = [path for path in tracked if Path(path).is_relative_to(Path(case.file).parent) and not is_test_code(path)]
    paths = beside if "/" in case.file else [case.file]
    for path in sorted(paths, key=lambda path: (-(case.root / path).stat().st_size, path)):
        source = case.fixed_source() if path == case.file else (case.root / path).read_bytes()
        for tool, rewrite in REWRITES.items():
            if ast.dump(ast.parse(new := rewrite(source))) != ast.dump(ast.parse(source)):
                yield case, tool, path, new


async def compare_rewrites(cases: Sequence[Case], most: int) -> list[BehaviourDiff]:
    """The projects take turns to give a rewrite. Each is used in one release only, so that none is counted twice."""
    by_project = {case.id.rsplit("-", 2)[0]: case for case in cases}
    turns = zip_longest(*map(list_rewrites, by_project.values()))
    chosen, results = list(islice((each for turn in turns for each in turn if each), most)), []
    for case in by_project.values():
        async with open_fixed(case) as runner:
            for _, tool, path, new in (each for each in chosen if each[0] is case):
                results.append(await compare(runner, f"{case.id} {path} by {tool}", path, new))
    return results


def verify(case: Case, old: bytes, new: bytes) -> dict[str, Any]:
    patch = unified_diff(Draft({case.file: Change(old, new)}))
    result = case.proofmend("verify", "--patch", "-", *case.failing, given=patch.encode())
    found = result["behaviour"] or {"differences": [], "limits": []}
    lines = [
        f"{'expected' if each['expected'] else 'UNEXPECTED'}: {each['call']}: {each['before']} -> {each['after']}"
        for each in found["differences"]
    ]
    say(
        case,
        result,
        "\n    ".join([str(result["verdict"]), *result["reasons"], *result["notes"], *lines, *found["limits"]]),
    )
    return result


def count_unexpected(result: dict[str, Any]) -> int:
    return sum(not each["expected"] for each in (result["behaviour"] or {}).get("differences", ()))


def bug_rows(cases: Sequence[Case], name: str) -> Iterator[Row]:
    results = [asyncio.run(bring_bug_back(case)) for case in cases]
    shown = [found for found in results if found.differences]
    yield share(f"{name}: a bug is brought back, and a difference is shown", len(shown), len(cases), 70)
    with_script = sum(bool(found.differences[0].script) for found in shown)
    yield share(f"{name}: the first difference has a script", with_script, len(shown))


def rewrite_rows(cases: Sequence[Case], name: str) -> Iterator[Row]:
    results = asyncio.run(compare_rewrites(cases, REWRITTEN))
    alarms, compared = sum(bool(each.differences) for each in results), sum(each.compared > 0 for each in results)
    measured = f"{alarms} of {len(results)} ({compared} had calls to compare)"
    yield Row(f"{name}: harmless rewrites with a difference", measured, "0", not alarms)


def fix_rows(cases: Sequence[Case], name: str) -> Iterator[Row]:
    results = [verify(case, (case.root / case.file).read_bytes(), case.fixed_source()) for case in cases]
    verified, unexpected = sum(each["verdict"] == "verified" for each in results), list(map(count_unexpected, results))
    yield share(f"{name}: the true fix is `verified`", verified, len(cases), 95)
    median = statistics.median(unexpected)
    yield Row(f"{name}: its unexpected differences, median", f"{median:g} (most: {max(unexpected)})", "1", median <= 1)
    warned = sum(bool(each["reasons"] or each["unrun"] or count_unexpected(each)) for each in results)
    yield share(f"{name}: it draws a warning of any kind", warned, len(cases))


def warns_of_hasty_fix(case: Case, edits: list[tuple[int, int, str]]) -> bool:
    """Whether the verdict has a reason, an unexpected difference or an unrun line."""
    lines = (old := (case.root / case.file).read_bytes()).splitlines(keepends=True)
    for first, last, text in sorted(edits, reverse=True):
        lines[first - 1 : last] = [text.encode()]
    result = verify(case, old, b"".join(lines))
    return bool(result["reasons"] or result["unrun"] or count_unexpected(result))


def hasty_rows(cases: Sequence[Case], name: str) -> Iterator[Row]:
    by_id, fixes = {case.id: case for case in cases}, json.loads(HASTY.read_text("utf-8"))
    for kind in ("regression", "incomplete"):
        own = [fix for fix in fixes if fix["case"] in by_id and fix["kind"] == kind]
        if warned := [warns_of_hasty_fix(by_id[fix["case"]], fix["edits"]) for fix in own]:
            yield share(f"{name}: a hasty fix ({kind}) draws a warning", sum(warned), len(warned))


PARTS = {"bugs": bug_rows, "rewrites": rewrite_rows, "fixes": fix_rows, "hasty": hasty_rows}


def rows_of(folder: Path, manifest: str = "cases", parts: str = ",".join(PARTS), *wanted: str) -> Iterator[Row]:
    cases = made_cases(folder, list(wanted), manifest)
    for part in parts.split(","):
        yield from PARTS[part](cases, SETS[manifest][0])


def rows(folder: Path) -> Iterator[Row]:
    for manifest in SETS:
        yield from rows_of(folder, manifest)


if __name__ == "__main__":
    print_table("The behaviour diff", rows_of(Path(sys.argv[1]), *sys.argv[2:]))
