"""Makes the runs that follow the deciding run and tell chance from the draft's doing, within one time budget."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from proofmend.probe.records import HANG, RunRequest, TestId
from proofmend.runners.conditions import list_conditions
from proofmend.runners.flakiness import repeat, run_under
from proofmend.runners.planning import without_essentials
from proofmend.runners.run import Repeats, TestRun, is_flaky
from proofmend.verification.comparison import compare_runs, passes_only_in_suite
from proofmend.verification.observations import Observations, Reruns, RunPair
from proofmend.verification.other_runs import differs_in_order, find_further_failures
from proofmend.verification.suite import Suite
from proofmend.workspace.draft import Draft

_MOST_RECHECKED = 10
_FEWEST_REPEATS = 2
_MOST_FRESH_RUNS = 20
_OTHER_SEEDS = 4
_SECONDS_FOR_A_SEED = 3


class Rechecks:
    """Reruns what the deciding run has left in doubt. A rerun that would not fit the time that is left is not made."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._runner = suite.runner
        self._deadline = time.monotonic() + (suite.request.budget or math.inf)

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for a run that has a budget of its own."""
        started = time.monotonic()
        yield
        self._deadline += time.monotonic() - started

    async def repeat_alone(self, draft: Draft, tests: Sequence[TestId], run: TestRun, should_pass: bool) -> Repeats:
        """Repeat as many of the tests as there is time for, going by how long they took in `run`."""
        chosen, seconds = list[TestId](), 0.0
        for result in (run.results[test] for test in tests if test in run.results):
            is_slow = result.failure is not None and (result.failure.kind == HANG or result.failure.phase == "crash")
            cost = _FEWEST_REPEATS * result.seconds
            if not is_slow and len(chosen) < _MOST_RECHECKED and seconds + cost < self.seconds_left / 2:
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
        unsettled = [test for test in blamed if test in with_draft]
        if found.failing and not unsettled:
            return reruns
        reruns = replace(
            reruns, after_again=await self._run_again(seen.draft, seen, unsettled + passes_only_in_suite(seen))
        )
        reruns = replace(reruns, before_again=await self._run_again(Draft(), seen, unsettled))
        found = compare_runs(replace(seen, reruns=reruns))
        varying = [*found.unsteady, *(test for test in found.newly_failing if is_flaky(with_draft.get(test, ())))]
        return replace(reruns, without_draft=await self._look_for_old_failures(varying, without_draft))

    async def _look_for_old_failures(self, tests: Sequence[str], known: Repeats) -> Repeats:
        """Add fresh runs on the snapshot, until each of these tests has failed there too.

        They fail only now and then with the draft, so a few passes without it are too little to blame it.
        """
        outcomes, waiting = {test: list(seen) for test, seen in known.items()}, list(tests)
        for conditions in list_conditions(self._runner.environment.sandbox, _MOST_FRESH_RUNS, shifts_clock=False):
            if not (waiting and self.seconds_left):
                break
            for test in await run_under(self._runner, Draft(), waiting, conditions):
                outcomes.setdefault(test, ["passed"]).append("failed")  # it has passed in the suite
                waiting.remove(test)
        return outcomes

    async def _run_again(self, draft: Draft, seen: Observations, until: Sequence[TestId]) -> TestRun:
        results = list(seen.after.results.values())
        end = max((place + 1 for place, result in enumerate(results) if result.id in until), default=0)
        if not end or sum(result.seconds for result in results[:end]) >= self.seconds_left:
            return TestRun()
        return await self._suite.run_again(draft, seen.after, until)

    def _request_within(self, seconds: float, seen: Observations) -> RunRequest:
        request = without_essentials(self._suite.request, min(seconds, self.seconds_left))
        return replace(request, skip=[*seen.after.uncollected, *seen.after.unrun])

    async def run_plain_pytest(self, seen: Observations, added_code: str) -> RunPair | None:
        """Start pytest as `pytest` on both sides, if the draft has imports that only `python -m pytest` may find."""
        words, known = set(re.findall(r"\w+", added_code)), seen.before.cwd_imports
        new = [each for name, each in seen.after.cwd_imports.items() if name not in known or name in words]
        if not new:
            return None
        request = replace(self._request_within(math.inf, seen), essential=[each.during for each in new if each.during])
        after = await self._runner.run(seen.draft, request, as_command=True)
        if not find_further_failures(after, seen.after):
            return None
        return RunPair(await self._runner.run(Draft(), request, as_command=True), after)

    async def try_other_seeds(self, seen: Observations) -> RunPair | None:
        """Run the nearest tests under further hash seeds, and return both sides of the first that matters."""
        for seed in range(1, _OTHER_SEEDS + 1) if self._runner.environment.sandbox.chooses_hash_seed else ():
            request, variables = self._request_within(_SECONDS_FOR_A_SEED, seen), {"PYTHONHASHSEED": str(seed)}
            if not request.budget:
                break
            after = await self._runner.run(seen.draft, request, env=variables)
            if (failed := find_further_failures(after, seen.after)) or differs_in_order(after, seen.after):
                request = replace(request, essential=[result.id.file for result in failed[:1]])
                return RunPair(await self._runner.run(Draft(), request, env=variables), after)
        return None
