"""Runs the project's suite as the user would: in its own order, with its own arguments, and untraced."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Step
from proofmend.probe.records import RunRequest, TestId, covers, file_of
from proofmend.runners.planning import allow_xdist
from proofmend.runners.reach import FirstRun
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
from proofmend.verification.first_run import plan_deciding_run
from proofmend.workspace.draft import Draft

_SHORT_SECONDS = 5
_FEWEST_TO_COMPILE = 20
_SLACK = 1.5
"""A run that repeats another may take this many budgets, so that it gets to the same tests."""


@dataclass(frozen=True)
class Suite:
    """Runs the tests that a draft is verified by: all that the user's `pytest` collects, and the essential files."""

    runner: TestRunner
    request: RunRequest

    async def run_deciding(self, draft: Draft, into: TestRun, first: FirstRun | None = None) -> None:
        """Run as much of the suite as fits the budget. A `first` run counts only where no better one can be made."""
        if not first:
            await self._list_first_if_uncompiled()
            await self._run_in_own_order(draft, self.request, into)
        elif request := plan_deciding_run(self.request, first):
            self.runner.emit(Step("Running the suite in its own order"))
            await self._run_in_own_order(draft, request, into)
        else:
            into.take(first.run)
            if into.handed_over:
                self.runner.emit(Step("Running the rest in parallel"))
                await self._finish_in_parallel(draft, into, time.monotonic() - first.seconds)

    async def _run_in_own_order(self, draft: Draft, request: RunRequest, into: TestRun) -> None:
        started = time.monotonic() - request.spent
        await self._run(draft, allow_xdist(request, self.runner.environment), into)
        if into.handed_over:
            await self._finish_in_parallel(draft, into, started)

    @property
    def _listing_key(self) -> Hashable:
        return "listing", frozenset(self.request.essential)

    async def _list_first_if_uncompiled(self) -> None:
        """List the snapshot's tests now and not later, if most of them have yet to be compiled.

        Bytecode that is written under a draft is discarded with it, so the other order would compile them twice.
        """
        runner, shadow = self.runner, self.runner.environment.shadow
        if not runner.is_warm or runner.recall_baseline() or runner.recall_baseline(self._listing_key):
            return
        files = list(filter(is_test_file, shadow.paths))
        if await run_in_thread(shadow.count_uncompiled, files) >= max(_FEWEST_TO_COMPILE, len(files) / 2):
            request = replace(self._repeating(TestRun(), []), budget=self.request.budget, limits_collection=True)
            runner.remember_baseline(await self._run(Draft(), request, TestRun(), warm=True), self._listing_key)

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
            listing = runner.recall_baseline(self._listing_key)
            if not listing or listing.uncollected or after.uncollected:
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
            records_reach=False,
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

        def rest(done: Iterable[str]) -> RunRequest:
            skip, spent = [*done, *run.uncollected], time.monotonic() - started
            reaching = {test: seconds for test, seconds in self.request.reaching.items() if test not in run.results}
            return replace(self.request, skip=skip, spent=spent, limits_collection=False, reaching=reaching)

        run.selected |= run.collected
        failed_in_order = {test: result for test, result in run.results.items() if result.outcome == "failed"}
        begun = {test.file for test in run.unrun}  # these run from their start, since a test may need an earlier one
        await self._add_parallel_run(draft, rest(test for test in run.results if file_of(test) not in begun), run)
        failed = {test.file for test in run.in_parallel if run.results[test].failure}
        # Unless the user runs the tests in parallel too, a failure there says nothing of their own run.
        to_repeat = sorted(failed) if run.handed_over == "for-time" else []
        for test in [test for test in run.collected if test.file in to_repeat and test in run.results]:
            run.in_parallel.discard(test)
            del run.results[test]
        if run.finished < len(run.selected):
            await self.runner.run(draft, replace(rest(run.results), essential=to_repeat), run)
        # These may have failed for what an earlier file left behind, which no later process has had.
        run.results |= failed_in_order
        run.in_parallel.difference_update(failed_in_order)

    async def _add_parallel_run(self, draft: Draft, request: RunRequest, run: TestRun) -> None:
        parallel = await self.runner.run(draft, replace(request, parallel=True))
        results = {test: result for test, result in parallel.results.items() if test in run.collected}
        run.in_parallel.update(result.id for result in results.values())
        run.results |= results
        run.modules |= parallel.modules
