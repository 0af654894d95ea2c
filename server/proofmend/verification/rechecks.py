"""Makes the runs that follow the deciding run and tell chance from the draft's doing, within one time budget."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from proofmend.probe.records import EVERYTHING, HANG, TestId, file_of
from proofmend.runners.flakiness import repeat
from proofmend.runners.run import Repeats, TestRun
from proofmend.runners.runner import request_for
from proofmend.verification.comparison import compare_runs, passes_only_in_suite
from proofmend.verification.observations import Observations, PlainPytestRuns, Reruns
from proofmend.verification.suite import Suite
from proofmend.workspace.draft import Draft

_MOST_REPEATED = 10
_FEWEST_REPEATS = 2


class Rechecks:
    """Reruns what the deciding run has left in doubt. A rerun that would not fit the time that is left is not made."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._runner = suite.runner
        self._deadline = time.monotonic() + (suite.request.budget or math.inf)

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    async def repeat_alone(self, draft: Draft, tests: Sequence[TestId], run: TestRun, should_pass: bool) -> Repeats:
        """Repeat as many of the tests as there is time for, going by how long they took in `run`."""
        chosen, seconds = list[TestId](), 0.0
        for result in (run.results[test] for test in tests if test in run.results):
            is_slow = result.failure is not None and (result.failure.kind == HANG or result.failure.phase == "crash")
            cost = _FEWEST_REPEATS * result.seconds
            if not is_slow and len(chosen) < _MOST_REPEATED and seconds + cost < self.seconds_left / 2:
                chosen.append(result.id)
                seconds += cost
        return await repeat(self._runner, draft, chosen, should_pass=should_pass) if chosen else {}

    async def rerun_doubtful(self, seen: Observations) -> Reruns:
        """Rerun the tests that fail only with the draft, and those that pass in the suite but not on their own."""
        found = compare_runs(seen)
        without_draft = await self.repeat_alone(Draft(), found.newly_failing, seen.after, should_pass=True)
        with_draft = await self.repeat_alone(seen.draft, found.newly_failing, seen.after, should_pass=True)
        reruns = Reruns(without_draft, with_draft)
        blamed = compare_runs(replace(seen, reruns=reruns)).newly_failing
        # One test that passes alone without the draft, and fails alone with it, settles the verdict.
        if any(
            set(without_draft.get(t, ())) == {"passed"} and set(with_draft.get(t, ())) == {"failed"} for t in blamed
        ):
            return reruns
        doubtful = [test for test in blamed if test in with_draft]
        if found.failing and not doubtful:
            return reruns
        reruns = replace(
            reruns, after_again=await self._run_again(seen.draft, seen, doubtful + passes_only_in_suite(seen))
        )
        return replace(reruns, before_again=await self._run_again(Draft(), seen, doubtful))

    async def _run_again(self, draft: Draft, seen: Observations, until: Sequence[TestId]) -> TestRun:
        results = list(seen.after.results.values())
        end = max((place + 1 for place, result in enumerate(results) if result.id in until), default=0)
        if not end or sum(result.seconds for result in results[:end]) >= self.seconds_left:
            return TestRun()
        return await self._suite.run_again(draft, seen.after, until)

    async def run_plain_pytest(self, seen: Observations) -> PlainPytestRuns | None:
        """Start pytest as `pytest` on both sides, if the draft has imports that only `python -m pytest` may find."""
        missing = [each for each in seen.after.cwd_imports.values() if each.otherwise == "nothing"]
        if not (new := [each for each in missing if each.module not in seen.before.cwd_imports]):
            return None
        # One test of each file is enough to show whether the file still loads.
        importing = [each.during for each in new if each.during in seen.after.collected]
        request = replace(request_for(importing), collect=[], skip=list(seen.after.uncollected))
        if all(each.during for each in new) and not seen.after.is_complete:
            request = replace(request, collect=list(dict.fromkeys(file_of(each.during or EVERYTHING) for each in new)))
        after = await self._runner.run(seen.draft, request, as_command=True)
        return (
            PlainPytestRuns(await self._runner.run(Draft(), request, as_command=True), after) if after.failed else None
        )
