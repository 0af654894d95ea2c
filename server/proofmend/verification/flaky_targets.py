"""Proves a fix to a flaky test by a count: its runs with the draft, against those without."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from proofmend.analysis.discovery import is_test_code
from proofmend.core.failure_conditions import Cause, Flakiness
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.runners.changes import line_hunks
from proofmend.workspace.draft import Draft

_SEEDS_GLOBALLY = re.compile(rb"\b(random\.seed|^\s*seed)\(\s*[^\s)]")


@dataclass(frozen=True)
class FlakyCount:
    """How a flaky test did without the draft, and with it. Those runs end at its first failure."""

    before: Flakiness
    passing_runs: int
    error: str | None = None
    """Why it then failed, if it did."""

    @property
    def is_proof(self) -> bool:
        return self.error is None and self.before.is_fix_shown_by(self.passing_runs)

    def __str__(self) -> str:
        if self.error is None:
            return f"{self.before} before, 0 of {self.passing_runs} after"
        return f"{self.before} before, and in run {self.passing_runs + 1} after: {self.error}"


def find_unproven(counts: Mapping[str, FlakyCount]) -> Iterator[Reason]:
    """Yield a reason for each test that has not failed with the draft, but could have passed so often by luck."""
    for test, count in counts.items():
        if count.error is None and not count.is_proof:
            why = "too few failures to tell a fix from luck"
            if count.before.has_enough_failures:
                why = "the time budget allowed too few runs; --full (the full setting) makes them all"
            yield Reason(ReasonCode.FLAKY, f"{test} {count}: {why}")


def describe_proofs(counts: Mapping[str, FlakyCount]) -> Iterator[str]:
    for test, count in counts.items():
        if count.is_proof:
            causes = " and ".join(cause.title for cause in count.before.causes)
            yield f"{test} {count}" + (f"; it depended on {causes}" if causes else "")


def find_fixed_seeds(draft: Draft, counts: Iterable[FlakyCount]) -> Iterator[str]:
    """Yield a reason if the draft makes a test steady by seeding the whole process from the project's own code."""
    if any(Cause.RANDOM_SEED in count.before.causes for count in counts):
        for path, change in draft.items():
            added = (line for hunk in line_hunks(change) for line in hunk.lines)
            if not is_test_code(path) and any(map(_SEEDS_GLOBALLY.search, added)):
                yield f"{path}: the draft fixes the random seed, which hides the values that made the test fail"
