"""The results of a test run, as plain data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from proofmend.probe import records
from proofmend.probe.records import Failure, ForkResult, Outcome, TestId, TestResult, Trace, covers

Repeats = Mapping[str, Sequence[Outcome]]
"""For each test, its outcomes when it was run again and again."""


def is_flaky(outcomes: Sequence[Outcome]) -> bool:
    return "passed" in outcomes and "failed" in outcomes


def failure_signature(failure: Failure | None) -> object:
    """Return a value that is equal for the same failure in another run, and after lines have moved."""
    return failure and (re.sub(r"0x\w+|pytest-\d+", "", failure.headline), [frame.function for frame in failure.frames])


@dataclass
class TestRun:
    """All that one request to pytest showed, over however many processes it took."""

    results: dict[str, TestResult] = field(default_factory=dict)
    """The results by id. Any string can be looked up here, and each result has its `TestId`."""
    collected: dict[TestId, None] = field(default_factory=dict)
    """The ids of all tests that were collected, in order."""
    selected: dict[TestId, None] = field(default_factory=dict)
    deselected: set[TestId] = field(default_factory=set)
    tried: list[ForkResult] = field(default_factory=list)
    modules: set[str] = field(default_factory=set)
    import_traces: list[Trace] = field(default_factory=list)
    gave_up: bool = False
    """Tests ended the process too many times for the rest to be run."""
    handed_over: bool = False
    """The tests that are left would be quicker in parallel."""

    def add(self, record: records.Collected | TestResult | ForkResult | records.SessionEnded) -> None:
        match record:
            case records.Collected():
                self.collected |= dict.fromkeys(map(TestId, record.tests))
                self.selected |= dict.fromkeys(map(TestId, record.selected))
                self.deselected.update(map(TestId, record.deselected))
                if record.trace:
                    self.import_traces.append(record.trace)
            case TestResult():
                self.results[record.id] = record
            case ForkResult():
                self.tried.append(record)
            case records.SessionEnded():
                self.modules.update(record.modules)
                self.handed_over |= record.handed_over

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
    def ran(self) -> int:
        return sum(test in self.collected for test in self.results)
