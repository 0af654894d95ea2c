"""Runs the project's suite as the user would: in its own order, with its own arguments, and untraced."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_file
from proofmend.probe.records import RunRequest, TestId, covers
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft

_SHORT_SECONDS = 5
_SLACK = 1.5
"""A run that repeats another may take this many budgets, so that it gets to the same tests."""


@dataclass(frozen=True)
class Suite:
    """Runs the tests that a draft is verified by: all that the user's `pytest` collects, and the essential files."""

    runner: TestRunner
    request: RunRequest

    async def run_deciding(self, draft: Draft, into: TestRun) -> None:
        """Run as much of the suite as fits the budget."""
        started = time.monotonic()
        # Workers would trip over each other in a shared database.
        may_switch = not self.runner.environment.settings.allow_network
        await self._run(draft, replace(self.request, may_switch_to_xdist=may_switch), into)
        if into.handed_over:
            await self._finish_in_parallel(draft, into, started)

    async def run_again(self, draft: Draft, like: TestRun, until: Sequence[TestId], warm: bool = False) -> TestRun:
        """Run the tests that the run `like` got to, in the same order, as far as the last of `until`."""
        request = self._repeating(like, until)
        run = await self._run(draft, request, TestRun(), warm)
        if not like.in_parallel.isdisjoint(until):
            await self._add_parallel_run(
                draft, replace(request, skip=[*like.uncollected, *run.results], until=None), run
            )
        return run

    async def run_baseline(self, after: TestRun, needed: Sequence[TestId]) -> TestRun:
        """Return the snapshot's ids, and its results for the `needed` tests when they run as they did in `after`."""
        runner, needed = self.runner, [test for test in needed if not test.is_path]
        if (whole := runner.recall_baseline()) and self._can_stand_in(whole, after, needed):
            return whole
        if not needed and runner.is_warm:  # no test has to run, and the ids only have to be the same
            listing = await self.run_again(Draft(), after, [], warm=True)
            if listing.collected.keys() == after.collected.keys() and not listing.failed:
                return listing
        if after.seconds > _SHORT_SECONDS and all(after.results[test].outcome == "skipped" for test in needed):
            # A skip rarely depends on other tests, and is not worth a second run of a long suite.
            functions = sorted({test.function for test in needed})
            return await self._run(Draft(), replace(self._repeating(after, needed), select=functions), TestRun())
        part = frozenset(self.request.essential), frozenset(needed), frozenset((*after.unrun, *after.uncollected))
        if not (run := runner.recall_baseline(part)):
            runner.remember_baseline(run := await self.run_again(Draft(), after, needed), part)
        return run

    def _can_stand_in(self, whole: TestRun, after: TestRun, needed: Sequence[TestId]) -> bool:
        """Return whether an earlier run of the whole suite has the same files, and the same order if that matters."""
        known, shadow = whole.files, self.runner.environment.shadow
        has_files = all(file in known or shadow.original(file) is None for file in self.request.essential)
        return has_files and (not needed or (after.is_complete and not after.in_parallel))

    def _repeating(self, like: TestRun, until: Sequence[TestId]) -> RunRequest:
        # A function stands for its cases, whose ids may differ from run to run.
        functions = list(dict.fromkeys(str(test.function) for test in until if test not in like.in_parallel))
        return replace(
            self.request,
            skip=[*like.uncollected, *like.unrun, *like.in_parallel],
            until=functions,
            essential=[*self.request.essential, *functions],
            budget=self.request.budget and _SLACK * self.request.budget,
            limits_collection=False,
            targets=[],
        )

    async def _run(self, draft: Draft, request: RunRequest, run: TestRun, warm: bool = False) -> TestRun:
        await self.runner.run(draft, request, run, warm=warm)
        if not run.collected and (stuck := [result.id for result in run.failed]):
            # One folder's conftest.py has kept pytest from starting, but the other folders can still run.
            tests = filter(is_test_file, self.runner.environment.shadow.paths)
            if files := [path for path in tests if not any(covers(folder, path) for folder in stuck)]:
                await self.runner.run(draft, replace(request, collect=files), run, warm=warm)
        reached = run.files
        if outside := [file for file in self.request.essential if not any(covers(file, other) for other in reached)]:
            await self.runner.run(draft, replace(request, collect=outside), run, warm=warm)
        return run

    async def _finish_in_parallel(self, draft: Draft, run: TestRun, started: float) -> None:
        """Run the rest with pytest-xdist, and then in one process whatever that leaves without a result."""

        def rest() -> RunRequest:
            skip, spent = [*run.results, *run.uncollected], time.monotonic() - started
            return replace(self.request, skip=skip, spent=spent, limits_collection=False)

        await self._add_parallel_run(draft, rest(), run)
        failed = {test.file for test in run.in_parallel if run.results[test].failure}
        # Unless the user runs the tests in parallel too, a failure there says nothing of their own run.
        to_repeat = sorted(failed) if run.handed_over == "for-time" else []
        for test in [test for test in run.in_parallel if test.file in to_repeat]:
            run.in_parallel.remove(test)
            del run.results[test]
        if run.finished < len(run.selected):
            await self.runner.run(draft, replace(rest(), essential=to_repeat), run)

    async def _add_parallel_run(self, draft: Draft, request: RunRequest, run: TestRun) -> None:
        parallel = await self.runner.run(draft, replace(request, parallel=True))
        results = {test: result for test, result in parallel.results.items() if test in run.collected}
        run.in_parallel.update(result.id for result in results.values() if result.id not in run.results)
        run.results |= results
        run.modules |= parallel.modules
