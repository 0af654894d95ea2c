"""Finds the earlier tests that a failure depends on, when a test does not fail on its own as it does in the suite.

The suite's result is the one that the user sees. Once the runner knows a test's predecessors, every later run of that
test fails in the same way, so it can be traced, searched and fixed like any other.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.probe.records import TestId, TestResult, file_of
from proofmend.runners.run import TestRun, failure_place
from proofmend.runners.runner import Predecessors, TestRunner, request_for
from proofmend.workspace.draft import Draft

_SHARE_OF_BUDGET = 0.25
"""The share of `regressionBudget` for narrowing predecessors down, and the most that they may add to each later run."""
_MOST_NARROWED = 3


@dataclass(frozen=True)
class DependentFailure:
    """A test's traced result, from a run in which it failed after these tests as it did in the suite."""

    result: TestResult
    after: tuple[str, ...]


async def find_predecessors(
    runner: TestRunner, failed: Sequence[TestResult], suite: TestRun
) -> dict[str, DependentFailure]:
    """Return the failures of the run `suite` that come back after earlier tests, and tell the runner of those tests."""
    order = [test for test in suite.results if test in suite.collected]
    seconds = _SHARE_OF_BUDGET * runner.environment.settings.regression_budget
    earlier = {result.id: order[: order.index(result.id)] for result in failed}
    in_file = {test: tuple(each for each in tests if file_of(each) == test.file) for test, tests in earlier.items()}
    found = await _try(runner, {test: Predecessors(tests) for test, tests in in_file.items() if tests}, suite)
    rest = {
        test: Predecessors(tuple(tests), needs_whole_suite=True) for test, tests in earlier.items() if test not in found
    }
    found |= await _try(runner, rest, suite)
    deadline = time.monotonic() + seconds
    for test in list(found)[:_MOST_NARROWED]:
        await _narrow(runner, TestId(test), suite, deadline)
    failures = {test: DependentFailure(result, runner.predecessors[test].tests) for test, result in found.items()}
    for test, failure in failures.items():
        if sum(suite.results[each].seconds for each in failure.after) > seconds:
            del runner.predecessors[test]  # the verdict's own run has them all the same
    return failures


async def _try(runner: TestRunner, guesses: dict[TestId, Predecessors], suite: TestRun) -> dict[str, TestResult]:
    """Keep the guesses with which a test fails as it did in the suite, and return those tests' results."""
    if not guesses:
        return {}
    known = dict(runner.predecessors)
    runner.predecessors = {**known, **{str(test): earlier for test, earlier in guesses.items()}}
    run = await runner.run(Draft(), replace(request_for(guesses), trace=list(guesses)), warm=True)
    same = [test for test in guesses if failure_place(run.results.get(test)) == failure_place(suite.results[test])]
    runner.predecessors = {**known, **{str(test): guesses[test] for test in same}}
    return {test: run.results[test] for test in same}


async def _narrow(runner: TestRunner, test: TestId, suite: TestRun, deadline: float) -> None:
    """Halve the test's predecessors for as long as one half is enough."""
    while time.monotonic() < deadline:
        known = runner.predecessors[test]
        middle = len(known.tests) // 2
        smaller = [replace(known, tests=half) for half in (known.tests[middle:], known.tests[:middle]) if middle]
        if known.needs_whole_suite and len(known.tests) == 1:
            smaller = [Predecessors(known.tests), Predecessors((), needs_whole_suite=True)]
        for guess in smaller:
            if await _try(runner, {test: guess}, suite):
                break
        else:
            return
