"""Runs the project's suite as the user would: in its own order, with its own arguments, and untraced."""

import math
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Step
from proofmend.probe.records import RunRequest, TestId, covers, file_of, matcher
from proofmend.runners.planning import allow_xdist
from proofmend.runners.reach import FirstRun
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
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
        started = time.monotonic()
        request = self._plan_after(first) if first else self.request
        if first and (request or first.run.handed_over):
            self.runner.emit(Step("Running the suite in its own order" if request else "Running the rest in parallel"))
        if request:
            await self._run(draft, allow_xdist(request, self.runner.environment), into)
        elif first:
            into.take(first.run)
        if into.handed_over:
            spent = request.spent if request else first.seconds if first else 0
            await self._finish_in_parallel(draft, into, started - spent)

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

    def _plan_after(self, first: FirstRun) -> RunRequest | None:
        """Return the request for a deciding run that follows a first run, or None if that is the deciding run."""
        run, request, budget = first.run, self.request, self.request.budget or math.inf
        request = replace(request, reaching={**request.reaching, **{t: r.seconds for t, r in run.results.items()}})
        is_essential = matcher(request.essential)
        has_essentials = run.files.issuperset(request.essential) and not any(map(is_essential, run.unrun))
        if run.is_complete and has_essentials:
            return None
        if run.failed or run.gave_up or not has_essentials:
            # A test may have failed for the lack of an earlier one, so it runs again, with its file if there is time.
            failed = [result.id for result in run.failed if not result.id.is_path]
            nearest = [group for group in (sorted({test.file for test in failed}), *request.nearest) if group]
            return replace(request, essential=[*request.essential, *failed], nearest=nearest)
        fits = first.seconds + first.forecast.seconds_of(run.unrun) <= budget
        if run.handed_over == "as-asked" or (run.handed_over and not fits):
            return None
        if fits:
            return request
        if not run.results.keys() >= run.selected.keys():  # it has used the budget up
            return None
        if not run.count_reach(first.forecast.unrelated).is_all:
            return request
        return replace(request, spent=first.seconds) if budget - first.seconds > _SLACK * first.seconds else None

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
