"""Runs the project's suite with and without a draft, rerunning no more than it takes to be sure of a regression."""

import asyncio
import time
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_file
from proofmend.probe.records import RunRequest, TestId, TestResult, covers
from proofmend.runners.flakiness import repeat
from proofmend.runners.run import TestRun, failure_signature
from proofmend.runners.runner import TestRunner
from proofmend.verification.comparison import RunComparison, doubtful_results, sort_other_tests
from proofmend.verification.observations import Observations, Reruns
from proofmend.workspace.draft import Draft

_MOST_REPEATED = 10
_TICK = 0.2
_IMPORTERS_SECONDS = 2
"""In a small package every test imports what has changed, so the nearest tests are those that fit in this time."""
_SHORT_SECONDS = 1


@dataclass(frozen=True)
class Suite:
    """Runs the tests that a draft is verified by: all that the user's `pytest` collects, and the essential files."""

    runner: TestRunner
    request: RunRequest

    async def run(
        self, draft: Draft, select: Sequence[str] | None = None, into: TestRun | None = None, warm: bool = False
    ) -> TestRun:
        """Run the whole suite, or collect all of it and run only the tests in `select`."""
        request, environment, started = self.request, self.runner.environment, time.monotonic()
        if select is not None:
            request = replace(request, select=list(select), budget=None, watch=None, trace=[], trace_imports=False)
        # Workers would trip over each other in a shared database.
        may_switch = select is None and not environment.settings.allow_network
        run = await self.runner.run(draft, replace(request, may_switch_to_xdist=may_switch), into, warm=warm)
        if run.handed_over:
            await self._finish_in_parallel(draft, run, started)
        if not run.collected and (stuck := [result.id for result in run.failed]):
            # One folder's conftest.py has kept pytest from starting, but the other folders can still run.
            tests = filter(is_test_file, environment.shadow.paths)
            if files := [path for path in tests if not any(covers(folder, path) for folder in stuck)]:
                await self.runner.run(draft, replace(request, collect=files), run, warm=warm)
        reached = run.files
        if outside := [file for file in request.essential if not any(covers(file, other) for other in reached)]:
            await self.runner.run(draft, replace(request, collect=outside), run, warm=warm)
        return run

    async def _finish_in_parallel(self, draft: Draft, run: TestRun, started: float) -> None:
        """Run the rest with xdist. Only passes count: a file with a failure runs again in one process."""

        def rest() -> RunRequest:
            budget = self.request.budget and self.request.budget - (time.monotonic() - started)
            return replace(self.request, skip=list(run.results), budget=budget, trace_imports=False)

        parallel = await self.runner.run(draft, replace(rest(), parallel=True))
        doubtful = sorted({result.id.file for result in parallel.failed if result.id in run.selected})
        kept = (result for result in parallel.results.values() if result.id.file not in doubtful)
        run.results |= {result.id: result for result in kept if result.id in run.selected}
        run.modules |= parallel.modules
        if run.ran < len(run.selected):
            await self.runner.run(draft, replace(rest(), first=doubtful, essential=doubtful), run)

    async def run_baseline(self, targets: Sequence[TestId], after: TestRun) -> TestRun:
        """Return the snapshot's test ids, and its results for the other tests that did not pass in `after`."""
        if whole := self.runner.baseline:
            known, shadow = whole.files, self.runner.environment.shadow
            if all(file in known or shadow.original(file) is None for file in self.request.essential):
                return whole
        doubtful = doubtful_results(targets, after)
        if not doubtful and self.runner.is_warm:  # no test has to run, and the ids only have to be the same
            listing = await self.run(Draft(), [], warm=True)
            if listing.collected.keys() == after.collected.keys() and not listing.results:
                return listing
        # A test that failed may need the others in its file.
        return await self.run(Draft(), [result.id.file if result.failure else result.id for result in doubtful])

    async def rerun_doubtful(self, seen: Observations) -> Reruns:
        """Make the runs that tell whether the draft is why other tests fail in `seen.after`."""
        reruns, all_tests = Reruns(), list(seen.after.results)

        def still_blamed() -> list[TestId]:
            sort_other_tests(found := RunComparison({}), replace(seen, reruns=reruns))
            return found.newly_failing

        if any(_fails_differently(result, seen.before) for result in doubtful_results(seen.targets, seen.after)):
            # It may only fail for running without the others.
            reruns = Reruns(before_together=await self.run(Draft(), all_tests))
        blamed = still_blamed()
        if not blamed or any(_is_slow_to_repeat(seen.after.results[test]) for test in blamed):
            return reruns
        sample = blamed[:_MOST_REPEATED]
        reruns = replace(reruns, without_draft=await repeat(self.runner, Draft(), sample, should_pass=True))
        reruns = replace(reruns, with_draft=await repeat(self.runner, seen.draft, sample, should_pass=True))
        blamed = still_blamed()
        if not blamed or any("passed" not in reruns.with_draft.get(test, ()) for test in sample if test in blamed):
            return reruns
        # They pass alone, so it is the other tests' doing, or chance. Run the same tests again on both sides.
        reruns = replace(reruns, before_again=await self.run(Draft(), all_tests))
        return replace(reruns, after_again=await self.run(seen.draft, all_tests)) if still_blamed() else reruns


async def wait_for_nearest_tests(run: TestRun, request: RunRequest) -> None:
    """Wait until `run`, which is being added to, has the nearest tests. Wait on if the rest are about to end."""
    await _wait_for_files(run, set(request.essential))
    with suppress(TimeoutError):
        async with asyncio.timeout(_IMPORTERS_SECONDS):
            await _wait_for_files(run, set(request.first))
    each = sum(result.seconds for result in run.results.values()) / max(run.ran, 1)
    if each * (len(run.selected) - run.ran) < _SHORT_SECONDS:
        await asyncio.sleep(_SHORT_SECONDS)


async def _wait_for_files(run: TestRun, files: Set[str]) -> None:
    def is_waiting() -> bool:
        return not run.selected or any(test.file in files for test in run.selected if test not in run.results)

    while is_waiting():  # noqa: ASYNC110 (the report is itself read at intervals)
        await asyncio.sleep(_TICK)


def _fails_differently(result: TestResult, before: TestRun) -> bool:
    was = before.results[result.id].failure if result.id in before.results else None
    return bool(was and result.failure and failure_signature(was) != failure_signature(result.failure))


def _is_slow_to_repeat(result: TestResult) -> bool:
    return result.failure is not None and (result.failure.kind == "Hang" or result.failure.phase == "crash")
