"""Comparing the tests that ran on a draft with the snapshot, rerunning no more than it takes to be sure."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmend.analysis.discovery import is_test_file
from proofmend.probe.records import RunRequest, TestResult, covers, file_of
from proofmend.runners.flakiness import is_flaky, repeat
from proofmend.runners.run import TestRun, failure_signature
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_MOST_REPEATED = 10


@dataclass
class Regressions:
    """Of the tests that are not targets."""

    broken: dict[str, str] = field(default_factory=dict)
    """With how, such as "is now skipped"."""
    failed_before: list[str] = field(default_factory=list)
    flaky_before: list[str] = field(default_factory=list)
    unsteady: list[str] = field(default_factory=list)
    """They failed with the draft, but not every time, and never without it."""


@dataclass(frozen=True)
class Suite:
    """The tests that judge a draft: all that the user's own `pytest` collects, and the `essential` files."""

    runner: TestRunner
    request: RunRequest

    async def run(
        self, draft: Draft, select: Sequence[str] | None = None, into: TestRun | None = None, warm: bool = False
    ) -> TestRun:
        request, started = self.request, time.monotonic()
        if select is not None:
            request = replace(request, select=list(select), budget=None, watch=None, trace=[], trace_imports=False)
        # Workers would trip over each other in a shared database.
        may_hand_over = select is None and not self.runner.environment.settings.allow_network
        run = await self.runner.run(draft, replace(request, may_switch_to_xdist=may_hand_over), into, warm=warm)
        if run.handed_over:
            await self._finish_in_parallel(draft, run, started)
        if not run.collected:
            # One folder's conftest.py has kept pytest from starting, but the other folders can still judge.
            stuck = [result.id for result in run.failed]
            files = [
                path
                for path in self.runner.environment.shadow.paths
                if is_test_file(path) and not any(covers(s, path) for s in stuck)
            ]
            if stuck and files:
                await self.runner.run(draft, replace(request, collect=files), run, warm=warm)
        reached = {file_of(test) for test in (*run.collected, *run.results)}
        if outside := [file for file in request.essential if not any(covers(file, other) for other in reached)]:
            await self.runner.run(draft, replace(request, collect=outside), run, warm=warm)
        return run

    async def _finish_in_parallel(self, draft: Draft, run: TestRun, started: float) -> None:
        """Only passes count: a file with a failure runs again in one process, as does whatever is left."""

        def rest() -> RunRequest:
            budget = self.request.budget and self.request.budget - (time.monotonic() - started)
            return replace(self.request, skip=list(run.results), budget=budget, trace_imports=False)

        parallel = await self.runner.run(draft, replace(rest(), parallel=True))
        doubtful = sorted({file_of(result.id) for result in parallel.failed if result.id in run.selected})
        run.results |= {t: r for t, r in parallel.results.items() if t in run.selected and file_of(t) not in doubtful}
        run.modules |= parallel.modules
        if run.ran < len(run.selected):
            await self.runner.run(draft, replace(rest(), first=doubtful, essential=doubtful), run)

    async def baseline(self, doubtful: Sequence[TestResult], after: TestRun) -> TestRun:
        """The snapshot's ids, and its results for these tests. One that failed may need the others in its file."""
        whole = self.runner.baseline
        known = {file_of(test) for test in (*whole.collected, *whole.results)} if whole else set()
        if whole and all(
            file in known or self.runner.environment.shadow.original(file) is None for file in self.request.essential
        ):
            return whole
        if not doubtful and self.runner.is_warm:  # no test has to run, and the ids only have to be the same
            listing = await self.run(Draft(), [], warm=True)
            if listing.collected.keys() == after.collected.keys() and not listing.results:
                return listing
        return await self.run(Draft(), [file_of(result.id) if result.failure else result.id for result in doubtful])

    async def replaced_cases(self, gone: Mapping[str, str | None], draft: Draft) -> list[str]:
        """Reasons, for each parametrised case that the draft has exchanged from outside the test's file."""
        moved = {test: successor for test, successor in gone.items() if successor and file_of(test) not in draft}
        if not moved:
            return []
        again = await self.runner.run(Draft(), replace(request_for(moved), select=[]))
        stable = [test for test in moved if test in again.collected]  # the others' ids differ in every run
        return [f"the draft changes a test's cases: {test} is now {moved[test]}" for test in stable[:3]]


def match_renamed_tests(before: TestRun, after: TestRun, draft: Draft) -> dict[str, str | None]:
    """Each test that is gone, and the new test that has taken its place, if one has.

    Parameters' ids can differ from run to run. Any other new name needs the draft to have changed the file.
    """
    new = [test for test in after.collected if test not in before.collected]
    found: dict[str, str | None] = dict.fromkeys(test for test in before.collected if test not in after.collected)
    for likeness in (_function, lambda test: _function(test).partition("::")[2], file_of):
        waiting: dict[str, list[str]] = {}
        for test in new:
            waiting.setdefault(likeness(test), []).append(test)
        for test, successor in found.items():
            may_change = likeness is _function or file_of(test) in draft
            if successor is None and may_change and waiting.get(likeness(test)):
                found[test] = waiting[likeness(test)].pop(0)
        taken = set(found.values())
        new = [test for test in new if test not in taken]
    return found


def missing_tests(after: TestRun, tests: Iterable[str]) -> dict[str, str]:
    """How each is missing. Those in a file that now fails to load are left to that file's own failure."""
    holders = {test: after.under(test) for test in tests}
    return {
        t: "is now skipped" if found else "is gone" for t, found in holders.items() if not any(r.failure for r in found)
    }


def _function(test: str) -> str:
    return test.partition("[")[0]


async def compare(
    suite: Suite, draft: Draft, before: TestRun, after: TestRun, doubtful: Sequence[TestResult]
) -> Regressions:
    """`doubtful` are the results that did not pass with the draft, which `before` has run on the snapshot."""
    comparison, worse = Regressions(), []
    if any(_fails_differently(result, before) for result in doubtful):
        before = await suite.run(Draft(), list(after.results))  # it may only fail for running without the others
    for result in doubtful:
        earlier = next(iter(before.under(result.id)), None)
        if result.outcome == "skipped":
            if earlier and earlier.outcome != "skipped" and result.id in before.results:
                comparison.broken[result.id] = "is now skipped"
        elif (
            earlier
            and earlier.outcome == "failed"
            and (result.id in after.collected or _was_as_bad(earlier, result, draft))
        ):
            comparison.failed_before.append(result.id)
        elif before.passed(result.id):
            worse.append(result.id)
        else:
            comparison.broken[result.id] = _now_fails(result)
    for test in await _confirmed(suite, draft, after, worse, comparison):
        comparison.broken[test] = _now_fails(after.results[test])
    return comparison


def _was_as_bad(earlier: TestResult, unloadable: TestResult, draft: Draft) -> bool:
    """A folder that could not be loaded has hidden whether this file could, so its error must not be the draft's."""
    was, now = earlier.failure, unloadable.failure
    if earlier.id == unloadable.id:
        return True
    if not (was and now and covers(earlier.id, unloadable.id)) or any(frame.file in draft for frame in now.frames):
        return False
    if now.kind == "ModuleNotFoundError":
        return all(change.new is not None for change in draft.values())
    missing = re.match(r"cannot import name '\w+'", now.message)
    return bool(missing and missing[0] in was.message + was.output)


def _now_fails(result: TestResult) -> str:
    return f"now fails ({result.failure.headline[:200]})" if result.failure else "now fails"


def _fails_differently(result: TestResult, before: TestRun) -> bool:
    earlier = before.results.get(result.id)
    if not (earlier and earlier.failure and result.failure):
        return False
    return failure_signature(earlier.failure) != failure_signature(result.failure)


async def _confirmed(
    suite: Suite, draft: Draft, after: TestRun, worse: list[str], comparison: Regressions
) -> list[str]:
    """Those of the tests, which passed alone on the snapshot and failed with the draft, that the draft broke."""
    slow = [test for test in worse if (f := after.results[test].failure) and (f.kind == "Hang" or f.phase == "crash")]
    if not worse or slow:
        return worse
    sample = worse[:_MOST_REPEATED]
    without = await repeat(suite.runner, Draft(), sample, should_pass=True)
    with_draft = await repeat(suite.runner, draft, sample, should_pass=True)
    comparison.flaky_before += [test for test in sample if is_flaky(without.get(test, ()))]
    worse = [test for test in worse if test not in comparison.flaky_before]
    if not worse or any("passed" not in with_draft.get(test, ()) for test in sample if test in worse):
        return worse
    # They pass alone, so it is the other tests' doing, or chance. Run the same tests again on both sides.
    before = await suite.run(Draft(), list(after.results))
    comparison.failed_before += [test for test in worse if not before.passed(test)]
    if not (worse := [test for test in worse if before.passed(test)]):
        return []
    again = await suite.run(draft, list(after.results))
    comparison.unsteady += [test for test in worse if again.passed(test) or "failed" in with_draft.get(test, ())]
    return [test for test in worse if test not in comparison.unsteady]
