"""What one request to pytest showed, over however many processes it took."""

import re
from collections import Counter
from dataclasses import dataclass, field

from proofmend.probe.records import Collected, Failure, ForkResult, SessionEnded, TestResult, Trace, covers


def failure_signature(failure: Failure | None) -> object:
    """Equal for the same failure in another run, and after lines have moved."""
    return failure and (re.sub(r"0x\w+|pytest-\d+", "", failure.headline), [frame.function for frame in failure.frames])


@dataclass
class TestRun:
    results: dict[str, TestResult] = field(default_factory=dict)
    collected: dict[str, None] = field(default_factory=dict)
    """The ids of all tests that were collected, in order."""
    selected: dict[str, None] = field(default_factory=dict)
    deselected: set[str] = field(default_factory=set)
    tried: list[ForkResult] = field(default_factory=list)
    modules: set[str] = field(default_factory=set)
    import_traces: list[Trace] = field(default_factory=list)
    gave_up: bool = False
    """Tests ended the process too many times for the rest to be run."""
    handed_over: bool = False
    """The tests that are left would be quicker in parallel."""

    def add(self, record: Collected | TestResult | ForkResult | SessionEnded) -> None:
        match record:
            case Collected():
                self.collected |= dict.fromkeys(record.tests)
                self.selected |= dict.fromkeys(record.selected)
                self.deselected.update(record.deselected)
                self.import_traces += [record.trace] if record.trace else []
            case TestResult():
                self.results[record.id] = record
            case ForkResult():
                self.tried.append(record)
            case SessionEnded():
                self.modules.update(record.modules)
                self.handed_over |= record.handed_over

    def under(self, selector: str) -> list[TestResult]:
        """The results of the selected tests, or of whatever kept them from being collected."""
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
    def failed(self) -> list[TestResult]:
        return [result for result in self.results.values() if result.outcome == "failed"]

    @property
    def summary(self) -> str:
        counts = Counter(result.outcome for result in self.results.values())
        return ", ".join(f"{number} {outcome}" for outcome, number in sorted(counts.items())) or "none ran"

    @property
    def ran(self) -> int:
        return sum(test in self.collected for test in self.results)
