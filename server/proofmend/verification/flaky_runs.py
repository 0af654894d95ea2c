"""Repeats the flaky targets with a draft, and counts the runs that they pass."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

from proofmend.core.events import Emit, Progress, Step
from proofmend.core.failure_conditions import Flakiness
from proofmend.core.text import format_list
from proofmend.runners.conditions import describe_moment, list_conditions
from proofmend.runners.flakiness import run_under
from proofmend.runners.runner import TestRunner
from proofmend.verification.flaky_targets import FlakyCount
from proofmend.workspace.draft import Draft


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
