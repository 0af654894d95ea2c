"""Finds the earlier tests that a failure depends on, when a test does not fail on its own as it does in the suite.

The suite's result is the one that the user sees. Once the runner knows a test's predecessors, every later run of that
test fails in the same way, so it can be traced, searched and fixed like any other.
"""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.core.failure_conditions import Predecessors
from proofmend.diagnosis.minimize import minimize
from proofmend.probe.records import TestId, TestResult, file_of
from proofmend.runners.run import TestRun, failure_place
from proofmend.runners.runner import TestRunner, request_for, with_predecessors
from proofmend.workspace.draft import Draft

_SHARE_OF_BUDGET = 0.25
"""The share of `regressionBudget` that predecessors may add to each later run, and the least time to find them in."""
_SUITE_RUNS = 6
"""The search may take as long as the suite would, this many times."""
_MOST_NARROWED = 3
_OTHER_ORDERS = 3


@dataclass(frozen=True)
class DependentFailure:
    """A test's traced result, from a run in which it failed after these tests as it did in the suite."""

    result: TestResult
    after: Predecessors


async def find_predecessors(
    runner: TestRunner, failed: Sequence[TestResult], suite: TestRun
) -> dict[str, DependentFailure]:
    """Return the failures of the run `suite` that come back after earlier tests, and tell the runner of those tests."""
    order = [test for test in suite.results if test in suite.collected]
    search = _Search(runner, suite)
    found: dict[str, Predecessors] = {}
    for place, result in enumerate(failed):
        earlier = tuple(order[: order.index(result.id)])
        # One test often spoils several others.
        known = [each for each in dict.fromkeys(found.values()) if set(earlier).issuperset(each.tests)]
        guess = None
        for each in known[:_MOST_NARROWED]:
            guess = guess or (each if await search.fails_after(result, each) else None)
        if not guess and place < _MOST_NARROWED:
            guess = await search.narrow(result, earlier)
        found[result.id] = guess or Predecessors(earlier, search.all_files)
    return await search.confirm(found, {result.id: result for result in failed})


async def find_failures_in_other_orders(
    runner: TestRunner, tests: Sequence[str], suite: TestRun
) -> dict[str, DependentFailure]:
    """Run the tests after all the others, in a few orders. This is for a project whose own order is left to chance."""
    others, settings = [test for test in suite.collected if test not in tests], runner.environment.settings
    for seed in range(_OTHER_ORDERS if others else 0):
        order = random.Random(seed).sample(others, len(others)) if seed else others[::-1]
        # Each file's tests stay together, as with the plugins that shuffle, so its fixtures are set up only once.
        places = {file: place for place, file in enumerate(dict.fromkeys(map(file_of, order)))}
        order.sort(key=lambda test: places[test.file])
        request = with_predecessors(request_for(tests), dict.fromkeys(tests, Predecessors(tuple(order))))
        started = time.monotonic()
        run = await runner.run(Draft(), request, warm=True)
        seconds = time.monotonic() - started
        search = _Search(runner, suite, seconds)
        for result in [result for result in run.failed if result.id in tests][:1]:
            if narrowed := await search.narrow(result, tuple(order)):
                whole = tuple(order) if settings.full or seconds < settings.regression_budget else ()
                found = {str(result.id): replace(narrowed, is_usual_order=False, whole_order=whole)}
                return await search.confirm(found, {result.id: result})
        if seconds > _SHARE_OF_BUDGET * settings.regression_budget:
            break
    return {}


class _Search:
    """Runs a test after chosen others, within one time limit."""

    def __init__(self, runner: TestRunner, suite: TestRun, suite_seconds: float = 0) -> None:
        self.all_files = tuple(dict.fromkeys(test.file for test in suite.collected))
        self._runner, self._suite = runner, suite
        self._share = _SHARE_OF_BUDGET * runner.environment.settings.regression_budget
        self._deadline = time.monotonic() + self._share + _SUITE_RUNS * (suite_seconds or suite.seconds)

    async def fails_after(self, failed: TestResult, guess: Predecessors) -> bool:
        if time.monotonic() > self._deadline:
            return False
        request = with_predecessors(request_for([failed.id]), {failed.id: guess})
        run = await self._runner.run(Draft(), request, warm=True)
        return failure_place(run.results.get(failed.id)) == failure_place(failed)

    async def narrow(self, failed: TestResult, earlier: tuple[str, ...]) -> Predecessors | None:
        """Return the fewest of the earlier tests, or else of the files, that make the test fail."""

        async def after_tests(tests: Sequence[str], files: Sequence[str] = ()) -> bool:
            return await self.fails_after(failed, Predecessors(tuple(tests), tuple(files)))

        if tests := await minimize(earlier, after_tests):
            own_files = tuple(dict.fromkeys(map(file_of, tests)))
            is_import = failed.id.file not in own_files and len(tests) == 1 and await after_tests((), own_files)
            return Predecessors((), own_files) if is_import else Predecessors(tuple(tests))
        others = [file for file in self.all_files if file != failed.id.file]
        files = await minimize(others, lambda files: after_tests((), files))
        return Predecessors((), tuple(files)) if files else None

    async def confirm(
        self, guesses: dict[str, Predecessors], failed: dict[TestId, TestResult]
    ) -> dict[str, DependentFailure]:
        """Trace the tests after their predecessors, and keep those that fail as before."""
        if not guesses:
            return {}
        request = with_predecessors(replace(request_for(guesses), trace=list(guesses)), guesses)
        results = (await self._runner.run(Draft(), request, warm=True)).results
        found = {}
        for test, after in guesses.items():
            if failure_place(results.get(test)) == failure_place(failed[TestId(test)]):
                found[test] = DependentFailure(results[test], after)
                seconds = sum(result.seconds for each in after.tests if (result := self._suite.results.get(each)))
                self._runner.predecessors[test] = replace(after, is_slow=seconds > self._share)
        return found
