"""Tells whether a test is steady, by running it again and again."""

import math
import re
import time
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from proofmend.probe.records import Conditions, ForkedRuns, Outcome
from proofmend.runners.conditions import list_conditions
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_FORKS = 12
_FORKS_AT_OTHER_TIMES = 20
_SECONDS_ON_SNAPSHOT, _SECONDS_WITH_A_DRAFT = 5, 1.5
"""The time for forks. On the snapshot it is ample, so that a busy machine does not change what counts as flaky."""
_CPU_SECONDS = 1.5
"""The processor time for repeating each test, so that a heavy one is not run a dozen times."""
_FEWEST = 2
_HASH_SEEDS = 6
_PROCESS_SECONDS = 8
_USES_HASHES = re.compile(r"\b(frozenset|set|hash)\(|(?:[=(,]|\bin|\breturn) ?\{[^:{}\n]+\}")
_READS_CLOCK = re.compile(r"\b(now|utcnow|today|localtime|gmtime|localdate|time_ns)\b|\btime\(\)|\btime\.strftime\(")
_USES_CHANCE = re.compile(
    r"rand|shuffle|sample|uuid|secrets|fake|hypothesis|thread|concurrent|async|process|socket|http|requests"
    r"|time|clock|perf_counter|monotonic|sleep|listdir|scandir|iterdir|glob\(|weakref|tracemalloc|recursion|\b(gc|id)[.(]",
    re.IGNORECASE,
)


def may_depend_on_chance(code: Iterable[str]) -> bool:
    """Return whether the code names anything that can differ from run to run, or between a traced run and another."""
    return any(map(_USES_CHANCE.search, code))


def may_depend_on_hashes(code: Iterable[str]) -> bool:
    """The order of a set of strings differs from process to process, but not from fork to fork."""
    return any(map(_USES_HASHES.search, code))


def may_depend_on_clock(code: Iterable[str]) -> bool:
    return any(map(_READS_CLOCK.search, code))


async def run_under(
    runner: TestRunner, draft: Draft, tests: Sequence[str], conditions: Conditions, must_pass: Container[str] = ()
) -> dict[str, str]:
    """Run the tests once in a fresh process, and return why each that failed did.

    A test may be skipped on some days, or have the date in its name. That is a failure only for those that `must_pass`.
    """
    with runner.progress_to(lambda event: None):
        run = await runner.run(draft, replace(request_for(tests), conditions=conditions))
    found = {test: next(iter(run.under(test)), None) for test in tests if not run.passed(test)}
    return {
        test: result.why if result else "it did not run"
        for test, result in found.items()
        if test in must_pass or (result.outcome == "failed" if result else run.failed or not run.collected)
    }


async def find_clock_dependent(runner: TestRunner, tests: Sequence[str]) -> list[str]:
    """Return the tests whose outcome on the snapshot changes with the date or the time of day.

    Doing the same at every time but the present only shows that a test can tell when the clock is shifted.
    A fork has imported its modules at the real time, so fresh processes have to confirm what the forks show.
    """
    present, *others = list_conditions(runner.environment.sandbox, _FORKS_AT_OTHER_TIMES, shifts_clock=True)
    conditions = [present, *(replace(present, clock=each.clock) for each in others)]
    forks = (await _run_in_forks(runner, Draft(), tests, conditions, cpu_seconds_each=math.inf)).tried[1:]
    confirmed: dict[int, Container[str]] = {}

    async def fails_at(test: str, index: int) -> bool:
        if index not in confirmed:
            confirmed[index] = await run_under(runner, Draft(), tests, conditions[index])
        return test in confirmed[index]

    found = []
    for test in tests:
        failing = next((fork.index for fork in forks if test in fork.failed), None)
        passing = next((fork.index for fork in forks if test in fork.passed), None)
        if failing and passing and await fails_at(test, failing) and not await fails_at(test, passing):
            found.append(test)
    return found


async def _run_in_forks(
    runner: TestRunner,
    draft: Draft,
    selectors: Sequence[str],
    conditions: list[Conditions],
    cpu_seconds_each: float = _CPU_SECONDS,
    may_be_warm: bool = True,
) -> TestRun:
    timeout = runner.environment.settings.test_timeout
    seconds = _SECONDS_WITH_A_DRAFT if draft else _SECONDS_ON_SNAPSHOT
    cpu_seconds = cpu_seconds_each * max(1, len(selectors))
    forks = ForkedRuns([None] * len(conditions), timeout, seconds, conditions=conditions, total_cpu_seconds=cpu_seconds)
    request = replace(request_for(selectors), forked_runs=forks, conditions=Conditions())
    return await runner.run(draft, request, warm=may_be_warm and runner.is_warm)


def _list_outcomes(run: TestRun) -> dict[str, list[Outcome]]:
    outcomes: dict[str, list[Outcome]] = {test: [] for test in run.selected}
    for fork in run.tried:
        for test in (*fork.passed, *fork.failed):
            outcomes[test].append("passed" if test in fork.passed else "failed")
    return outcomes


async def repeat(
    runner: TestRunner, draft: Draft, selectors: Sequence[str], *, should_pass: bool, hashes: bool = False
) -> dict[str, list[Outcome]]:
    """Return each test's outcomes, from many quick forks if those can be believed, or else from a few processes."""
    conditions = list_conditions(runner.environment.sandbox, max(_FORKS, _HASH_SEEDS), shifts_clock=False)
    outcomes = _list_outcomes(await _run_in_forks(runner, draft, selectors, conditions[:_FORKS]))
    if runner.is_warm and any(("failed" if should_pass else "passed") in seen for seen in outcomes.values()):
        # A surprise must not be the warm runner's doing.
        outcomes = _list_outcomes(await _run_in_forks(runner, draft, selectors, conditions[:_FORKS], may_be_warm=False))
    forks = max(map(len, outcomes.values()), default=0)
    # Forks share their files and what was set up at import. A test that uses those up fails in all but the first.
    used_up = [test for test, seen in outcomes.items() if should_pass and "failed" in seen and "passed" not in seen[1:]]
    outcomes |= {test: [] for test in used_up}
    processes = max(_FEWEST if used_up else _FEWEST - forks, _HASH_SEEDS if hashes else 0)
    started = time.monotonic()
    for done in range(processes if outcomes else 0):
        if done >= _FEWEST and time.monotonic() - started > _PROCESS_SECONDS:
            break
        own = conditions[done] if hashes else replace(conditions[done], hash_seed=None)
        results = (await runner.run(draft, replace(request_for(selectors), conditions=own))).results.values()
        for result in results:
            outcomes.setdefault(result.id, []).append(result.outcome)
        if should_pass and done + 1 >= _FEWEST and all(result.failure for result in results):
            break
    return {test: seen for test, seen in outcomes.items() if seen}
