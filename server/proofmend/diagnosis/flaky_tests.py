"""Counts how often a flaky test fails, finds what its outcome depends on, and makes its failure repeatable."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from proofmend.core.events import Emit, Progress, Step
from proofmend.core.failure_conditions import Cause, Flakiness
from proofmend.core.text import format_list
from proofmend.probe.records import Conditions, Failure, TestResult
from proofmend.runners.conditions import describe_moment, list_conditions
from proofmend.runners.flakiness import run_under
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

RUNS_IN_A_ROUND = 20
_MOST_ROUNDS = 3
_FEWEST_RUNS = 2
_CONFIRMATIONS = 3
_MOST_EXPLAINED = 3
_MOST_TRACINGS = 8
_NOT_REPRODUCED = Failure("call", "NotReproduced", "It passes here, so all that is known is which code it runs.")


async def study_flakiness(
    runner: TestRunner, tests: Sequence[str], emit: Emit, was_seen_to_fail: bool = True
) -> dict[str, Flakiness]:
    """Run the tests in fresh processes under changing conditions, and return how each did.

    Further rounds follow while no test has failed often enough to prove a fix by, unless none has ever failed.
    """
    emit(Step(f"Running {format_list(tests, 2)} again and again"))
    settings = runner.environment.settings
    study = _Study(runner, tests, emit, time.monotonic() + (math.inf if settings.full else settings.regression_budget))
    found = await study.add_round(shifts_clock=True)
    # A test may compare the clock with one that cannot be shifted, such as a file's time.
    if any(sum(c.clock is not None for c in each.failing) == each.runs - 1 > 0 for each in found.values()):
        study.runs.clear()
        found = await study.add_round(shifts_clock=False)
    for test in sorted(found, key=lambda test: -len(found[test].failing))[:_MOST_EXPLAINED]:
        found[test] = await _find_causes(runner, test, found[test], emit)
    for _ in range(1, _MOST_ROUNDS):
        has_failed = was_seen_to_fail or any(each.failing for each in found.values())
        if not has_failed or any(each.has_enough_failures for each in found.values()):
            break
        more = await study.add_round(next(iter(found.values())).shifts_clock)
        found = {test: replace(each, causes=found[test].causes) for test, each in more.items()}
        best = max(found, key=lambda test: len(found[test].failing))
        if found[best].has_enough_failures and not found[best].causes:
            found[best] = await _find_causes(runner, best, found[best], emit)
    return found


class _Study:
    """The runs that have been made of some tests, within one time limit."""

    def __init__(self, runner: TestRunner, tests: Sequence[str], emit: Emit, deadline: float) -> None:
        self.runs: list[tuple[Conditions, set[str]]] = []
        """The conditions of each run, with the tests that failed in it."""
        self._runner, self._tests, self._emit, self._deadline = runner, tests, emit, deadline

    async def add_round(self, shifts_clock: bool) -> dict[str, Flakiness]:
        total = len(self.runs) + RUNS_IN_A_ROUND
        for conditions in list_conditions(self._runner.environment.sandbox, total, shifts_clock)[len(self.runs) :]:
            if len(self.runs) >= _FEWEST_RUNS and time.monotonic() > self._deadline:
                break
            self.runs.append((conditions, set(await run_under(self._runner, Draft(), self._tests, conditions))))
            self._emit(Progress(len(self.runs), total))
        return {test: self._sum_up(test, shifts_clock) for test in self._tests}

    def _sum_up(self, test: str, shifts_clock: bool) -> Flakiness:
        failing = tuple(conditions for conditions, failed in self.runs if test in failed)
        passing = next((conditions for conditions, failed in self.runs if test not in failed), None)
        return Flakiness(failing, len(self.runs), shifts_clock, passing=passing, counted_together=tuple(self._tests))


async def _find_causes(runner: TestRunner, test: str, seen: Flakiness, emit: Emit) -> Flakiness:
    """Take one thing at a time from a passing run into a failing one, for as long as the test still fails.

    What is left of the failing run's conditions are the causes. Chance could mislead that, so both ends are confirmed.
    """
    if not (seen.failing and seen.passing):
        return seen
    emit(Step("Looking for what the outcome depends on"))

    async def always(fails: bool, conditions: Conditions, times: int) -> bool:
        for _ in range(times):
            if bool(await run_under(runner, Draft(), [test], conditions)) != fails:
                return False
        return True

    failing, causes = seen.failing[0], []
    for cause in Cause:
        nearer = replace(failing, **{cause.value: getattr(seen.passing, cause)})
        if nearer == failing or (nearer != seen.passing and await always(True, nearer, 1)):
            failing = nearer
        else:
            causes.append(cause)
    is_repeatable = await always(True, failing, _CONFIRMATIONS) and await always(False, seen.passing, _CONFIRMATIONS)
    return replace(seen, causes=tuple(causes)) if is_repeatable else seen


async def trace_failures(runner: TestRunner, flaky: dict[str, Flakiness]) -> tuple[list[TestResult], set[str]]:
    """Return a traced failure of each test, and the files that were imported.

    A test that will not fail is returned with a failure that says so, and the trace of a passing run.
    """
    results, modules = [], set[str]()
    for test, seen in flaky.items():
        tries = seen.failing[:1] if seen.causes else (seen.failing * _MOST_TRACINGS)[:_MOST_TRACINGS]
        request = replace(request_for(seen.list_tests_to_run(test)), trace=[test])
        for conditions in tries or [Conditions()]:
            run = await runner.run(Draft(), replace(request, conditions=conditions))
            if any(result.failure for result in run.under(test)):
                break
        modules |= run.modules
        for result in run.under(test)[:1]:
            results.append(replace(result, outcome="failed", failure=result.failure or _NOT_REPRODUCED))
    return results, modules


def describe_flakiness(seen: Flakiness) -> tuple[str, ...]:
    """Return the sentences for the brief."""
    if not seen.failing:
        return (f"It {seen}, with various seeds and times of day.",)
    sentences = [f"This test is flaky: it {seen}."]
    if not (seen.causes and seen.passing):
        sentences.append(
            "No hash seed, random seed or clock was found to decide it, so look for threads, timing or the addresses"
            " of objects."
        )
        if len(seen.counted_together) > 1:
            together = format_list(seen.counted_together)
            sentences.append(f"Each run had {together} in one process, so one may leave state behind for another.")
        return tuple(sentences)
    failing = seen.failing[0]
    reasons = {
        Cause.HASH_SEED: f"the order of a set or a hash (it fails with PYTHONHASHSEED={failing.hash_seed})",
        Cause.RANDOM_SEED: "random values",
        Cause.CLOCK: f"the clock (it fails {describe_moment(failing)}, and passes {describe_moment(seen.passing)})",
    }
    sentences.append(f"Its outcome depends on {' and on '.join(reasons[cause] for cause in seen.causes)}.")
    sentences.append("Its runs here are held to the failing case. A fix has to hold for every case, with no retry.")
    return tuple(sentences)
