"""Finds the earlier tests that a failure depends on, when a test does not fail on its own as it does in the suite.

The suite's result is the one that the user sees. Once the runner knows a test's predecessors, every later run of that
test fails in the same way, so it can be traced, searched and fixed like any other.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from proofmend.probe.records import TestId, TestResult
from proofmend.runners.run import TestRun, failure_place
from proofmend.runners.runner import Predecessors, TestRunner, request_for
from proofmend.workspace.draft import Draft

_SHARE_OF_BUDGET = 0.25
"""Predecessors are run many times, so they may take only this share of `regressionBudget`."""
_MOST_NARROWED = 3


async def find_predecessors(runner: TestRunner, failed: Sequence[TestResult], suite: TestRun) -> dict[str, TestResult]:
    """Tell the runner what must run before each test for it to fail as it did in the run `suite`.

    Return the traced results of the tests for which that has worked.
    """
    order = [test for test in suite.results if test in suite.collected]
    seconds = _SHARE_OF_BUDGET * runner.environment.settings.regression_budget

    def in_its_file(test: TestId) -> Predecessors:
        return Predecessors(tuple(each for each in order[: order.index(test)] if TestId(each).file == test.file))

    def in_the_suite(test: TestId) -> Predecessors:
        return Predecessors(tuple(order[: order.index(test)]), needs_whole_suite=True)

    found: dict[str, TestResult] = {}
    guesses: tuple[Callable[[TestId], Predecessors], ...] = (in_its_file, in_the_suite)
    for guess in guesses:
        guessed = {result.id: guess(result.id) for result in failed if result.id not in found}
        usable = {
            test: earlier
            for test, earlier in guessed.items()
            if (earlier.tests or earlier.needs_whole_suite)
            and sum(suite.results[each].seconds for each in earlier.tests) <= seconds
        }
        found |= await _try(runner, usable, suite)
    deadline = time.monotonic() + seconds
    for test in list(found)[:_MOST_NARROWED]:
        await _narrow(runner, TestId(test), suite, deadline)
    return found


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
        if known.needs_whole_suite and len(smaller) == 0:
            smaller = [Predecessors(known.tests), Predecessors((), needs_whole_suite=True)][: 2 * len(known.tests)]
        for guess in smaller:
            if await _try(runner, {test: guess}, suite):
                break
        else:
            return
