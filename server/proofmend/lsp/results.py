"""Remembers which tests pass and fail, from our own runs and from pytest's cache of the user's runs."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from proofmend.core.text import escape_controls
from proofmend.core.verdict import TestCounts
from proofmend.lsp.passed_since import load_passed, save_passed
from proofmend.lsp.pytest_cache import find_pytest_cache
from proofmend.probe.records import EVERYTHING, TestId, TestResult, covers

if TYPE_CHECKING:
    from proofmend.session_api.results import FailureSummary, SuspectSummary

_FROM_CACHE = "failed in your last pytest run"
_MOST_SUSPECTS = 5
_MOST_CALLS = 2
_LONGEST_CALL = 200

LinesOf = Callable[[Path], list[str]]
"""Returns the lines of a file as the user sees it."""


@dataclass(frozen=True)
class LineAnchor:
    """A line, which is found again by its text after the lines above it have changed."""

    path: Path
    line: int
    code: str

    def find_in(self, lines: list[str]) -> int | None:
        """Return the number of the nearest line that has this code."""
        same = (number for number, line in enumerate(lines, start=1) if line.strip() == self.code)
        return min(same, key=lambda number: abs(number - self.line), default=None)


@dataclass(frozen=True)
class FailingTest:
    """A test that is known to fail, with what its diagnostic says and where that is shown."""

    path: Path
    name: str
    """What follows the file in the test's id. It is empty when the file could not be collected."""
    message: str
    seen_at: int
    anchors: tuple[LineAnchor, ...] = ()
    """The lines where it failed in its own file, and where the error arose."""
    suspects: tuple[tuple[LineAnchor, str], ...] = ()
    """The suspects, best first. The text of each has its name, its values, and why it is suspected."""

    @property
    def paths(self) -> list[Path]:
        """The files in which this failure is shown."""
        return [self.path, *(anchor.path for anchor in self.anchors)]

    def id_in(self, root: Path) -> TestId:
        """Return the test's id in a project. Its file is absolute if it lies outside that."""
        file = self.path.relative_to(root) if self.path.is_relative_to(root) else self.path
        return TestId.of(file.as_posix(), self.name)


@dataclass
class _Cache:
    """What was last read of pytest's cache in one folder."""

    written_at: int = 0
    failed: frozenset[str] = frozenset()
    passed_since: frozenset[str] = frozenset()


class KnownResults:
    """The latest known result of each test, in all the editor's projects."""

    def __init__(self) -> None:
        self._failing: dict[tuple[Path, str], FailingTest] = {}
        self._passed: dict[Path, set[str]] = {}
        self._caches: dict[Path, _Cache] = {}
        self._before_fix: dict[tuple[Path, str], FailingTest] = {}
        """How each test failed before it was last seen to pass, which an undo shows again."""

    @property
    def failing(self) -> list[FailingTest]:
        return list(self._failing.values())

    def passes(self, path: Path, name: str) -> bool:
        return name in self._passed.get(path, ())

    def forget_passes(self) -> bool:
        """Forget which tests pass, since any edit may have broken any test. Return whether there were any."""
        passed, self._passed = self._passed, {}
        return bool(passed)

    def _forget_failures(self, root: Path, selectors: Sequence[str], keep: Sequence[str] = ()) -> None:
        def is_among(failing: FailingTest, tests: Sequence[str]) -> bool:
            return failing.path.is_relative_to(root) and any(covers(test, failing.id_in(root)) for test in tests)

        kept = {key: f for key, f in self._failing.items() if is_among(f, keep) or not is_among(f, selectors)}
        self._before_fix |= {key: f for key, f in self._failing.items() if key not in kept}
        self._failing = kept

    def record(self, root: Path, results: Iterable[TestResult], asked: Sequence[str], lines_of: LinesOf) -> None:
        """Replace what was known of the tests under the selectors that were run, `asked`, with these results."""
        self._forget_failures(root, asked)
        for result in results:
            path, name = _key(root, result.id)
            self._failing.pop((path, name), None)
            self._failing.pop((path, ""), None)
            function = TestId(result.id).function
            if failure := result.failure:
                frames = [frame for frame in failure.frames if frame.in_project]
                own = [frame for frame in frames if frame.file == function.file]
                found = (_make_anchor(root / frame.file, frame.line, lines_of) for frame in (*own[:1], *frames[-1:]))
                anchors = tuple(dict.fromkeys(filter(None, found)))
                self._failing[path, name] = FailingTest(path, name, failure.headline, time.time_ns(), anchors)
            elif result.outcome == "passed" and any(covers(selector, function) for selector in asked):
                self._passed.setdefault(path, set()).add(function.name)

    def record_accept(self, root: Path, tests: TestCounts, is_users_own: bool = False, is_redo: bool = False) -> None:
        """Take in the verdict on changes that are in the files. What ran and is not said to have failed has passed.

        After a redo the verdict is older than other results, so it counts only for the tests that it names.
        """
        ran = [EVERYTHING] if tests.is_complete else [TestId(test).file for test in tests.fixed]
        ran = [] if is_redo else ran
        self._forget_failures(root, ran, keep=(*tests.failing, *tests.failed_before, *tests.undecided))
        self.record(root, [TestResult(TestId(test), "passed") for test in tests.fixed], tests.fixed, lambda path: [])
        cause = "your changes" if is_users_own else "the proposal that you accepted"
        kinds = {"not fixed by": tests.failing, "broken by": tests.broken, "fails with or without": tests.failed_before}
        for how, failed in kinds.items():
            for test in failed:
                failing = FailingTest(*_key(root, test), f"{how} {cause}", time.time_ns())
                self._failing.setdefault(_key(root, test), failing)

    def forget_fixed(self, root: Path, tests: TestCounts, fixed_at: int) -> None:
        """Forget that the tests which a proposal fixed have failed, unless they were seen to do so after `fixed_at`."""
        for key in (_key(root, test) for test in tests.fixed):
            if key in self._failing and self._failing[key].seen_at < fixed_at:
                self._before_fix[key] = self._failing.pop(key)

    def record_undo(self, root: Path, tests: TestCounts, is_partial: bool = False) -> None:
        """Take in that a proposal with this verdict is taken back: what it fixed fails, and what it broke does not."""
        self._passed, now = {}, time.time_ns()
        why = "failed before the proposal that you have " + ("partly taken back" if is_partial else "taken back")
        for test in () if is_partial else (*tests.broken, *tests.added):
            self._failing.pop(_key(root, test), None)
        for key in (_key(root, test) for test in tests.fixed if test not in tests.added):
            earlier = None if is_partial else self._before_fix.get(key)
            self._failing[key] = replace(earlier, seen_at=now) if earlier else FailingTest(*key, why, now)

    def save(self) -> None:
        """Store which of the failures in pytest's caches no longer hold."""
        for folder, cache in self._caches.items():
            passed = frozenset(test for test in cache.failed if _key(folder, test) not in self._failing)
            if passed != cache.passed_since:
                cache.passed_since = passed
                save_passed(folder, cache.written_at, passed)

    def record_suspects(self, root: Path, group: FailureSummary, lines_of: LinesOf) -> None:
        """Add suspects to recorded failures. The values were seen in the group's first test, so only it has them."""
        found = [(_make_anchor(root / s.file, s.line, lines_of), s) for s in group.suspects[:_MOST_SUSPECTS]]
        for test in group.tests:
            if failing := self._failing.get(key := _key(root, test)):
                suspects = ((anchor, _describe(s, test == group.tests[0])) for anchor, s in found if anchor)
                self._failing[key] = replace(failing, suspects=tuple(suspects))

    def read_caches(self, folders: Iterable[Path]) -> bool:
        """Take in what the user's own runs have changed. Return whether they have changed anything."""
        changed = [folder for folder in folders if self._read_cache(folder)]
        return bool(changed)

    def _read_cache(self, folder: Path) -> bool:
        # pytest rewrites `nodeids` in every run, and `lastfailed` only when that has changed.
        values = find_pytest_cache(folder) / "v/cache"
        files = [values / name for name in ("lastfailed", "nodeids")]
        written_at = max(map(_written_at, files))
        if written_at == self._caches.get(folder, _Cache()).written_at:
            return False
        tests = []
        with suppress(OSError, ValueError, TypeError):
            tests = [test for test in json.loads(files[0].read_bytes()) if isinstance(test, str) and "\0" not in test]
        passed = frozenset(load_passed(folder, written_at) if tests else ())
        self._caches[folder] = _Cache(written_at, frozenset(tests), passed)
        keys = {_key(folder, test) for test in tests if test not in passed}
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
    return root / TestId(test).file, TestId(test).name


def _describe(suspect: SuspectSummary, with_values: bool) -> str:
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


def _make_anchor(path: Path, line: int, lines_of: LinesOf) -> LineAnchor | None:
    return next((LineAnchor(path, line, code.strip()) for code in lines_of(path)[line - 1 : line]), None)
