"""What is known of each test: from our own runs, and from pytest's cache of the user's."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from proofmend.core.text import escape_controls
from proofmend.core.verdict import TestCounts
from proofmend.probe.records import EVERYTHING, TestResult, covers, file_of
from proofmend.workspace.text import split_lines

if TYPE_CHECKING:
    from proofmend.session_api.results import FailureSummary, SuspectSummary

_CACHE = ".pytest_cache/v/cache"
_FROM_CACHE = "failed in your last pytest run"
_BROKEN = "broken by the proposal that you accepted"
_NOT_FIXED = "not fixed by the proposal that you accepted"
_STILL_FAILING = "fails with or without the proposal that you accepted"
_MOST_SUSPECTS = 5
_MOST_CALLS = 2
_LONGEST_CALL = 200


@dataclass(frozen=True)
class LineAnchor:
    """A line, which is found again by its text after the lines above it have changed."""

    path: Path
    line: int
    code: str

    def now_in(self, lines: list[str]) -> int | None:
        same = (number for number, line in enumerate(lines, start=1) if line.strip() == self.code)
        return min(same, key=lambda number: abs(number - self.line), default=None)


@dataclass(frozen=True)
class FailingTest:
    path: Path
    name: str
    """What follows the file in the test's id. Empty when the file could not be collected."""
    message: str
    seen_at: int
    spots: tuple[LineAnchor, ...] = ()
    """Where it failed in its own file, and where the error arose."""
    suspects: tuple[tuple[LineAnchor, str], ...] = ()
    """Best first, each with its name, why it is suspected, and its values."""


class Results:
    def __init__(self) -> None:
        self._failing: dict[tuple[Path, str], FailingTest] = {}
        self._passed: dict[Path, set[str]] = {}
        self._caches: dict[Path, int] = {}

    @property
    def failing(self) -> list[FailingTest]:
        return list(self._failing.values())

    def passes(self, path: Path, name: str) -> bool:
        return name in self._passed.get(path, ())

    def forget_passes(self) -> bool:
        """Any edit may have broken any test. Returns whether any was known to pass."""
        passed, self._passed = self._passed, {}
        return bool(passed)

    def _forget_failures(self, root: Path, selectors: Sequence[str], keep: Sequence[str] = ()) -> None:
        def is_among(failing: FailingTest, tests: Sequence[str]) -> bool:
            return any(_is_under(root, selector, failing) for selector in tests)

        self._failing = {key: f for key, f in self._failing.items() if is_among(f, keep) or not is_among(f, selectors)}

    def record(
        self, root: Path, results: Iterable[TestResult], asked: Sequence[str], text_of: Callable[[Path], str]
    ) -> None:
        """`asked` are the selectors that were run: what was known of the tests under them is replaced."""
        self._forget_failures(root, asked)
        for result in results:
            path, name = _key(root, result.id)
            self._failing.pop((path, name), None)
            if name:
                self._failing.pop((path, ""), None)
            if result.failure:
                self._failing[path, name] = FailingTest(
                    path, name, result.failure.headline, time.time_ns(), _spots(root, result, text_of)
                )
            elif result.outcome == "passed" and any(covers(s, result.id.partition("[")[0]) for s in asked):
                self._passed.setdefault(path, set()).add(name.partition("[")[0])

    def note_accepted(self, root: Path, tests: TestCounts) -> None:
        """Whatever ran with the draft and is not said to have failed has passed."""
        ran = [EVERYTHING] if tests.ran == tests.collected else list(map(file_of, tests.fixed))
        self._forget_failures(root, ran, keep=(*tests.failing, *tests.failed_before))
        self.record(root, [TestResult(test, "passed") for test in tests.fixed], tests.fixed, lambda path: "")
        kinds = {_NOT_FIXED: tests.failing, _BROKEN: tests.broken, _STILL_FAILING: tests.failed_before}
        for message, failed in kinds.items():
            for path, name in (_key(root, test) for test in failed):
                self._failing.setdefault((path, name), FailingTest(path, name, message, time.time_ns()))

    def note_undone(self, root: Path) -> None:
        self._failing = {
            key: f for key, f in self._failing.items() if not (f.message == _BROKEN and f.path.is_relative_to(root))
        }

    def note_suspects(self, root: Path, causes: Iterable[FailureSummary], text_of: Callable[[Path], str]) -> None:
        """For failures that have been recorded. The values are those of a cause's first test, so only it has them."""
        lines_of = cache(lambda path: split_lines(text_of(path)))
        for cause in causes:
            spots = [
                (LineAnchor(root / suspect.file, suspect.line, code.strip()), suspect)
                for suspect in cause.suspects[:_MOST_SUSPECTS]
                for code in lines_of(root / suspect.file)[suspect.line - 1 : suspect.line]
            ]
            for test in cause.tests:
                if failing := self._failing.get(key := _key(root, test)):
                    described = ((spot, _described(suspect, test == cause.tests[0])) for spot, suspect in spots)
                    self._failing[key] = replace(failing, suspects=tuple(described))

    def read_caches(self, folders: Iterable[Path]) -> bool:
        """Take in what the user's own runs have changed. Returns whether they have changed anything."""
        return sum(map(self._read_cache, folders)) > 0

    def _read_cache(self, folder: Path) -> bool:
        """pytest rewrites `nodeids` in every run, and `lastfailed` only when that has changed."""
        files = [folder / _CACHE / name for name in ("lastfailed", "nodeids")]
        written_at = max(map(_written_at, files))
        if written_at == self._caches.get(folder, 0):
            return False
        self._caches[folder], tests = written_at, []
        with suppress(OSError, ValueError, TypeError):
            tests = [test for test in json.loads(files[0].read_bytes()) if isinstance(test, str) and "\0" not in test]
        keys = {_key(folder, test) for test in tests}
        keys = {(path, name) for path, name in keys if ".." not in path.parts and path.is_relative_to(folder)}
        self._failing = {
            key: failing
            for key, failing in self._failing.items()
            if key in keys or not failing.path.is_relative_to(folder) or failing.seen_at > written_at > 0
        }
        for path, name in sorted(keys):
            self._failing.setdefault((path, name), FailingTest(path, name, _FROM_CACHE, written_at))
        self._passed = {}
        return True


def _key(root: Path, test: str) -> tuple[Path, str]:
    return root / file_of(test), test.partition("::")[2]


def _described(suspect: SuspectSummary, with_values: bool) -> str:
    calls = suspect.calls[:_MOST_CALLS] if with_values else ()
    values = "; ".join(call if len(call) <= _LONGEST_CALL else f"{call[:_LONGEST_CALL]}..." for call in calls)
    # The values come before the reasons, since editors cut a long line.
    name, rest = suspect.function, values.removeprefix(suspect.function.rpartition(".")[2])
    subject = f"{name}{rest}" if rest.startswith("(") or not rest else f"{name}: {values}"
    return escape_controls(f"{subject} ({', '.join(suspect.why[:2])})").replace("\n", " ")


def _written_at(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0


def _is_under(root: Path, selector: str, failing: FailingTest) -> bool:
    if not failing.path.is_relative_to(root):
        return False
    return covers(selector, f"{failing.path.relative_to(root).as_posix()}::{failing.name}".removesuffix("::"))


def _spots(root: Path, result: TestResult, text_of: Callable[[Path], str]) -> tuple[LineAnchor, ...]:
    frames = [frame for frame in result.failure.frames if frame.in_project] if result.failure else []
    own = [frame for frame in frames if frame.file == file_of(result.id)]
    spots = []
    for frame in (*own[:1], *frames[-1:]):
        for code in split_lines(text_of(root / frame.file))[frame.line - 1 : frame.line]:
            spots.append(LineAnchor(root / frame.file, frame.line, code.strip()))
    return tuple(dict.fromkeys(spots))
