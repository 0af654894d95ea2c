"""Chooses among the candidates that pass a failing test, most of which are wrong.

The chosen one must also fix every target that ran its function, break no other test, do better than a disabled branch,
and do no harm that the behaviour diff can see. A rival that is as likely must behave alike, or the user has to choose.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit
from proofmend.core.text import pluralize
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.probe.records import EVERYTHING, RunRequest, TestId
from proofmend.repair.candidates import Candidate
from proofmend.repair.nearby_tests import NearbyTests
from proofmend.repair.scheduler import SEARCH_SECONDS, CandidateScheduler
from proofmend.repair.screening import screen_candidates
from proofmend.repair.side_effects import BehaviourCache, find_objection
from proofmend.repair.ties import AbstainError, AskUser, Selected, describe_tie, settle_tie
from proofmend.repair.verdicts import VerdictCache
from proofmend.runners.run import title_of
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft

_MOST_VERIFIED = 6
_MANY_TESTS = 10
_SUPPORTING_TESTS, _CONVINCING_TESTS = 2, 3
"""The more test functions a change fixes, the less likely it is to do so by luck."""


@dataclass
class _Finalists:
    """The candidates that remain among those that have one priority and fix equally many tests."""

    sound: list[Candidate] = field(default_factory=list)
    """These have been verified, and none is just another's spelling."""
    unpinned: list[Candidate] = field(default_factory=list)
    """These pass, but so does disabling their branch, or moving their count further."""

    @property
    def rivals(self) -> list[Candidate]:
        return [*self.sound, *(each for each in self.unpinned if any(map(each.shares_line_with, self.sound)))]


class CandidateSelector:
    """Chooses the one candidate to offer for a group of failures."""

    def __init__(
        self,
        runner: TestRunner,
        group: FailureGroup,
        targets: Iterable[str],
        verdicts: VerdictCache,
        behaviours: BehaviourCache,
    ) -> None:
        self._runner = runner
        self._group = group
        self._verdicts = verdicts
        self._behaviours = behaviours
        self._nearby = NearbyTests(runner, group, targets)
        self._objections: dict[Candidate, str] = {}
        self._passing_count = 0

    async def select(self, candidates: Sequence[Candidate], emit: Emit, ask: AskUser) -> Selected:
        """Return the best candidate, or raise `AbstainError` if none passes or none can be singled out."""
        scheduler = CandidateScheduler(self._runner, candidates, self._group, emit)
        finalists = await self._find_finalists(scheduler)
        if not finalists.sound:
            raise AbstainError(self._explain_no_fix(finalists, len(candidates), len(scheduler.untried)))
        if len(rivals := finalists.rivals) > 1 and not self._behaviours.is_on:
            raise AbstainError(describe_tie(rivals[0], rivals[1]))
        if scheduler.has_untried_rival(rivals[0]):
            raise AbstainError("a small change passes, but there was no time to check whether a different one does too")
        rivals = [each for each in rivals if each in finalists.sound or await self._does_as_well(each, rivals[0])]
        return await settle_tie(rivals, self._behaviours, ask) if len(rivals) > 1 else Selected(rivals[0])

    def _explain_no_fix(self, finalists: _Finalists, total: int, untried: int) -> str:
        title = title_of(self._group.test)
        if finalists.unpinned:
            return describe_tie(finalists.unpinned[0], "a plainly wrong change in the same place")
        if self._objections:
            candidate, objection = next(iter(self._objections.items()))
            return f"a fix of {candidate} makes {title} pass, but is not offered, since {objection}"
        if not total:
            return f"no fix was found: no common one-line mistake would explain the failure of {title}"
        rest = f" (there was no time for {untried:,} more)" if untried else ""
        tried = pluralize(total - untried, "small change")
        if self._passing_count:
            example = f"; with one, {reason}" if (reason := self._verdicts.first_objection) else ""
            return f"no fix was found: of {tried}{rest}, none that makes {title} pass can be verified{example}"
        return f"no fix was found: none of {tried} fixes {title}{rest}"

    async def _find_finalists(self, scheduler: CandidateScheduler) -> _Finalists:
        nearby, finalists = self._nearby, _Finalists()
        async for level in scheduler.levels():
            self._passing_count += len(level)
            level = await run_in_thread(self._drop_idle_choices, level)
            level = await nearby.keep_fixing_most(await nearby.keep_breaking_none(level))
            earlier = finalists.sound or finalists.unpinned
            if level and earlier and not await nearby.prefers(level[0], earlier[0]):
                is_likelier = not finalists.sound and level[0].score > earlier[0].score
                if not is_likelier or await nearby.prefers(earlier[0], level[0]):
                    continue
            found = await self._choose(level)
            finalists = found if found.sound or found.unpinned else finalists
            if finalists.sound and await self._leaves_none_failing(finalists.sound[0]):
                break
        return finalists

    async def _leaves_none_failing(self, sound: Candidate) -> bool:
        """Return whether the quick runs, or else a verdict on the whole suite, show that no other test still fails."""
        if not await self._nearby.count_left_failing(sound):
            return True
        verdict = await self._verdicts.verify_if_sound(sound, self._group)
        return bool(verdict and verdict.tests.is_complete and not verdict.tests.failed_before)

    def _drop_idle_choices(self, level: list[Candidate]) -> list[Candidate]:
        dropped = [candidate for candidate in level if candidate.makes_branches_same()]
        self._objections |= dict.fromkeys(dropped, "it makes two branches the same")
        return [candidate for candidate in level if candidate not in dropped]

    async def _choose(self, level: list[Candidate]) -> _Finalists:
        finalists, seen, fewest = _Finalists(), set[Hashable](), math.inf
        for position, candidate in enumerate(level):
            if finalists.sound and not fewest and finalists.sound[0].is_far_likelier_than(candidate):
                break
            if (key := await run_in_thread(candidate.equivalence_key)) in seen:
                continue
            if position >= _MOST_VERIFIED:
                advice = "add a test that shows which behaviour is right"
                raise AbstainError(f"{len(level)} different changes all pass the nearest tests; {advice}")
            if await self._is_like_disabling(candidate):
                finalists.unpinned.append(candidate)
                continue
            is_last = len(level) == 1 and not await self._nearby.count_left_failing(candidate)
            if is_last and await self._does_harm(candidate):  # before the verdict, which may be shown provisionally
                continue
            if verdict := await self._verdicts.verify_if_sound(candidate, self._group, is_last):
                seen.add(key)
                self._nearby.add_failing(left := verdict.tests.failed_before)
                if len(left) <= fewest and not await self._does_harm(candidate):
                    finalists.sound = [*(finalists.sound if len(left) == fewest else ()), candidate]
                    fewest = len(left)
                if len(finalists.sound) > 1 and not fewest and not self._behaviours.is_on:
                    break
        return finalists

    async def _does_as_well(self, rival: Candidate, best: Candidate) -> bool:
        as_few_left = await self._count_left_failing(rival) <= await self._count_left_failing(best)
        return as_few_left and not await self._does_harm(rival)

    async def _count_left_failing(self, candidate: Candidate) -> float:
        """Return how many other tests still fail in the candidate's verdict, or infinity if it is not sound."""
        verdict = await self._verdicts.verify_if_sound(candidate, self._group)
        return len(verdict.tests.failed_before) if verdict else math.inf

    async def _list_fixed(self, candidate: Candidate) -> list[str]:
        """Return the tests that the candidate fixes, if it is sound."""
        return [*self._group.tests, *self._verdicts.targets_of(candidate), *await self._nearby.list_fixed(candidate)]

    async def _does_harm(self, candidate: Candidate) -> bool:
        """Return whether the behaviour diff rules it out. One that the evidence points to does not wait for that."""
        if not self._behaviours.is_on or candidate.is_evident:
            return False
        if _count_functions(fixed := await self._list_fixed(candidate)) >= _CONVINCING_TESTS:
            return False
        if objection := find_objection(await self._behaviours.compare(candidate, fixed), candidate.priority, fixed):
            self._objections[candidate] = objection
        return bool(objection)

    async def _is_like_disabling(self, candidate: Candidate) -> bool:
        nearby = self._nearby
        for strict in (False, True):
            if strict and candidate.mutation.inverts and await self._is_supported(candidate):
                return False
            controls = candidate.controls(strict)
            result = await screen_candidates(self._runner, controls, [self._group.test], each=2, total=SEARCH_SECONDS)
            controls = [control for control in result.passed if not await nearby.prefers(candidate, control)]
            if strict and controls and not await self._is_run_by_many_tests(candidate):
                return False
            for control in await nearby.keep_breaking_none(controls):
                if verdict := await self._verdicts.verify_if_sound(control, self._group):
                    nearby.add_failing(verdict.tests.failed_before)
                    if await nearby.prefers(candidate, control):
                        continue
                    # The quick runs miss what a change does on import, so the verdicts have the last word.
                    left = len(verdict.tests.failed_before)
                    if not left or await self._count_left_failing(candidate) >= left:
                        return True
        return False

    async def _is_supported(self, candidate: Candidate) -> bool:
        """Return whether it is at a likely suspect, and fixes several test functions with none left failing."""
        if not candidate.is_at_likely_suspect or await self._nearby.count_left_failing(candidate):
            return False
        return _count_functions(await self._list_fixed(candidate)) >= _SUPPORTING_TESTS

    async def _is_run_by_many_tests(self, candidate: Candidate) -> bool:
        if candidate.site.suspect.executed.get(candidate.mutation.node.lineno, 0) >= _MANY_TESTS:
            return True
        line = {candidate.file: [candidate.mutation.node.lineno]}
        request = RunRequest(watch=line, trace=[EVERYTHING], budget=SEARCH_SECONDS)
        run = await self._runner.run(Draft(), request, warm=True)
        traces = [result.trace for result in run.results.values() if result.outcome == "passed"]
        return sum(trace.reaches(line) for trace in traces if trace) >= _MANY_TESTS


def _count_functions(tests: Iterable[str]) -> int:
    return len({TestId(test).function for test in tests})
