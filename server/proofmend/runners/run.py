"""The results of a test run, as plain data."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

from proofmend.core.reach import ReachCounts
from proofmend.core.verdict import TestCounts
from proofmend.probe import records
from proofmend.probe.behaviour.records import ComparisonRecord
from proofmend.probe.records import (
    CwdImport,
    Failure,
    ForkResult,
    Handover,
    Leak,
    Outcome,
    TestId,
    TestResult,
    Trace,
    covers,
)

Repeats = Mapping[str, Sequence[Outcome]]
"""For each test, its outcomes when it was run again and again."""


def title_of(test: str) -> str:
    """Return what to call a test in a message."""
    return "the test runner's start-up" if test == records.EVERYTHING else test


def is_flaky(outcomes: Sequence[Outcome]) -> bool:
    return "passed" in outcomes and "failed" in outcomes


def failure_signature(failure: Failure | None) -> object:
    """Return a value that is equal for the same failure in another run, and after lines have moved."""
    return failure and (re.sub(r"0x\w+|pytest-\d+", "", failure.headline), [frame.function for frame in failure.frames])


def failure_place(result: TestResult | None) -> object:
    """Return a value that is equal when a test fails at the same place in the same code, whatever its values are."""
    failure = result and result.failure
    return failure and (failure.kind, [(frame.file, frame.line) for frame in failure.frames])


@dataclass
class TestRun:
    """All that one request to pytest showed, over however many processes it took."""

    results: dict[str, TestResult] = field(default_factory=dict)
    """The results by id. Any string can be looked up here, and each result has its `TestId`."""
    collected: dict[TestId, None] = field(default_factory=dict)
    """The ids of all tests that were collected, in order."""
    selected: dict[TestId, None] = field(default_factory=dict)
    deselected: set[TestId] = field(default_factory=set)
    uncollected: set[str] = field(default_factory=set)
    """The files that there was no time to load."""
    cwd_imports: dict[str, CwdImport] = field(default_factory=dict)
    reaches: list[records.Reach] = field(default_factory=list)
    tried: list[ForkResult] = field(default_factory=list)
    leaks: list[Leak] = field(default_factory=list)
    comparison: list[ComparisonRecord] = field(default_factory=list)
    """What a side of a behaviour diff reported. Its texts are not redacted yet."""
    modules: set[str] = field(default_factory=set)
    import_traces: list[Trace] = field(default_factory=list)
    gave_up: bool = False
    """The process ended early, too often or outside any test, so the rest could not be run."""
    bad_ending: str = ""
    """How pytest ended, worded to follow "it", if that was worse than its results explain."""
    switched_off: set[records.SwitchedOff] = field(default_factory=set)
    command: str = ""
    """The project's own test command, if that ran in place of pytest."""
    notes: dict[str, None] = field(default_factory=dict)
    """How the run differs from that of the project's own test command, as notes for a verdict."""
    handed_over: Handover = ""
    in_parallel: set[TestId] = field(default_factory=set)
    """The tests whose results come from pytest-xdist's workers."""

    def add(
        self,
        record: records.Collected
        | CwdImport
        | TestResult
        | records.Reach
        | ForkResult
        | Leak
        | records.SessionEnded
        | ComparisonRecord,
    ) -> None:
        match record:
            case records.Collected():
                self.collected |= dict.fromkeys(map(TestId, record.tests))
                self.selected |= dict.fromkeys(map(TestId, record.selected))
                self.deselected.update(map(TestId, record.deselected))
                self.uncollected.update(record.uncollected)
                if record.trace:
                    self.import_traces.append(record.trace)
            case CwdImport():
                self.cwd_imports.setdefault(record.module, record)
            case TestResult():
                self.results[record.id] = record
            case records.Reach():
                self.reaches.append(record)
            case ForkResult():
                self._add_fork(record)
            case Leak():
                self.leaks.append(record)
            case records.SessionEnded():
                self.modules.update(record.modules)
                self.switched_off.update(record.switched_off)
                self.handed_over = self.handed_over or record.handed_over
            case _:
                self.comparison.append(record)

    def _add_fork(self, fork: ForkResult) -> None:
        """Join the results for one patch, since each process and each of a command's suites has forks of its own."""
        if fork.index >= len(self.tried):
            self.tried.append(fork)
            return
        earlier = self.tried[fork.index]
        passed, failed = earlier.passed + fork.passed, earlier.failed + fork.failed
        self.tried[fork.index] = ForkResult(fork.index, passed, failed, earlier.swapped and fork.swapped)

    def take(self, other: "TestRun") -> None:
        """Become a copy of another run. Whoever is watching this one then sees that one's results."""
        vars(self).update({name: copy(value) for name, value in vars(other).items()})

    def under(self, selector: str) -> list[TestResult]:
        """Return the results of the selected tests, or of whatever kept them from being collected."""
        if selector in self.collected:
            return [self.results[selector]] if selector in self.results else []
        return [
            result
            for test, result in self.results.items()
            if covers(selector, test) or (test not in self.collected and covers(test, selector))
        ]

    def passed(self, test: str) -> bool:
        return test in self.results and self.results[test].outcome == "passed"

    @property
    def runner_name(self) -> str:
        """What to call the test runner in a message."""
        return f"`{self.command}`" if self.command else "pytest"

    @property
    def files(self) -> set[str]:
        """The files and folders that pytest reached."""
        return {test.file for test in self.collected} | {result.id.file for result in self.results.values()}

    @property
    def passing(self) -> list[TestResult]:
        return [result for result in self.results.values() if result.outcome == "passed"]

    @property
    def failed(self) -> list[TestResult]:
        return [result for result in self.results.values() if result.outcome == "failed"]

    @property
    def summary(self) -> str:
        counts = Counter(result.outcome for result in self.results.values())
        return ", ".join(f"{number} {outcome}" for outcome, number in sorted(counts.items())) or "none ran"

    @property
    def finished(self) -> int:
        """The number of collected tests that have a result, which may be a skip."""
        return sum(map(self.collected.__contains__, self.results))

    @property
    def unrun(self) -> list[TestId]:
        return [test for test in self.collected if test not in self.results]

    @property
    def is_complete(self) -> bool:
        return bool(self.collected) and self.finished == len(self.collected) and not self.uncollected

    @property
    def seconds(self) -> float:
        """The time that the tests themselves took."""
        return sum(result.seconds for result in self.results.values())

    def count(self, of_selected: bool = False) -> TestCounts:
        """Count how many tests ran, out of all that were collected or of those that were selected."""
        skipped = [result.id for result in self.results.values() if result.is_skipped]
        skipped_files = sum(test not in self.collected for test in skipped)  # each counts as one test, as in pytest
        return TestCounts(
            ran=self.finished - len(skipped) + skipped_files,
            collected=len(self.selected if of_selected else self.collected) + skipped_files,
            passed=len(self.passing),
            skipped=len(skipped),
            uncollected_files=len(self.uncollected),
        )

    def count_reach(self, unrelated: Container[str], unfinished: Sequence[str] = ()) -> ReachCounts:
        """Count how many of the tests that are not `unrelated` to a change ran. The `unfinished` count as not run."""
        unrun = {*self.unrun, *unfinished}
        others = sum(test in unrelated for test in unrun)
        results = (self.results[test] for test in self.collected if test not in unrun and test not in unrelated)
        has_unloaded = bool(self.uncollected) or any(result.id not in self.collected for result in self.failed)
        return ReachCounts(sum(not result.is_skipped for result in results), len(unrun) - others, others, has_unloaded)
