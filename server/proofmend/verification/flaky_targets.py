"""Proves a fix to a flaky test by a count: its runs with the draft, against those without."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.core.events import Emit, Progress, Step
from proofmend.core.failure_conditions import Cause, Flakiness
from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.runners.changes import line_hunks
from proofmend.runners.conditions import describe_moment, list_conditions
from proofmend.runners.flakiness import run_under
from proofmend.runners.runner import TestRunner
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


async def count_runs(
    runner: TestRunner, draft: Draft, flaky: Mapping[str, Flakiness], emit: Emit
) -> dict[str, FlakyCount]:
    """Run the tests with the draft, each time in a fresh process. The conditions in which they failed come first."""
    if not flaky:
        return {}
    emit(Step(f"Running {format_list(flaky, 2)} again and again"))
    settings, total = runner.environment.settings, max(each.runs_after for each in flaky.values())
    deadline = time.monotonic() + (math.inf if settings.full else settings.regression_budget)
    every = list_conditions(runner.environment.sandbox, total, any(each.shifts_clock for each in flaky.values()))
    every.sort(key=lambda conditions: not any(conditions in each.failing for each in flaky.values()))
    counts, waiting, done = {}, list(flaky), 0
    while waiting and done < total and (not done or time.monotonic() < deadline):
        failed_here = [test for test in waiting if every[done] in flaky[test].failing]
        widest_first = sorted((flaky[test].list_tests_to_run(test) for test in waiting), key=len, reverse=True)
        tests = list(dict.fromkeys(test for group in widest_first for test in group))
        errors = await run_under(runner, draft, tests, every[done], must_pass=failed_here)
        for test, error in errors.items():
            if test not in waiting:
                continue
            # The user may never have seen it fail, so a failure that needs the shifted clock has to say so.
            is_repeatable_on_a_date = flaky[test].causes and every[done].clock is not None
            if is_repeatable_on_a_date and not await run_under(runner, draft, [test], replace(every[done], clock=None)):
                error = f"{describe_moment(every[done])}, {error}"
            counts[test] = FlakyCount(flaky[test], done, error)
            waiting.remove(test)
        emit(Progress(done := done + 1, total))
    return counts | {test: FlakyCount(flaky[test], done) for test in waiting}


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
