"""Choosing among the candidates that pass a failing test, most of which are wrong.

The one that is chosen must also mend every target that ran its function, break no other test, do better than a
disabled branch, and have no rival that is as natural but behaves differently.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit
from proofmend.core.text import pluralize
from proofmend.diagnosis.evidence import FailureGroup, title_of
from proofmend.probe.records import EVERYTHING, RunRequest
from proofmend.repair.candidates import Candidate
from proofmend.repair.nearby_tests import NearbyTests
from proofmend.repair.scheduler import CandidateScheduler
from proofmend.repair.screening import screen_candidates
from proofmend.repair.verdict_cache import VerdictCache
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft

SECONDS = 10
"""For trying one cause's candidates."""
_MOST_JUDGED = 6
_MANY_TESTS = 10


class AbstainError(Exception):
    """Says why nothing is offered for a cause."""


@dataclass
class _Choice:
    """Among equally odd candidates that mend as many tests."""

    sound: list[Candidate] = field(default_factory=list)
    """Each behaves differently."""
    unpinned: list[Candidate] = field(default_factory=list)
    """These pass, but so does disabling their branch, or moving their count further."""

    @property
    def doubt(self) -> str:
        rivals = [*self.sound, *(u for u in self.unpinned if any(map(u.shares_line_with, self.sound)))]
        if len(rivals) > 1:
            return f"the tests cannot tell {rivals[0]} from {rivals[1]}"
        return f"the tests cannot tell {self.unpinned[0]} from a cruder change" if self.unpinned and not rivals else ""


class CandidateSelector:
    def __init__(self, runner: TestRunner, cause: FailureGroup, targets: Iterable[str], verdicts: VerdictCache) -> None:
        self._runner = runner
        self._cause = cause
        self._verdicts = verdicts
        self._witnesses = NearbyTests(runner, cause, targets)

    async def best_of(self, candidates: Sequence[Candidate], emit: Emit) -> Candidate:
        cause, witnesses, choice = self._cause, self._witnesses, _Choice()
        each = 0.25 + 5 * cause.results[0].seconds if cause.failure.kind != "Hang" else 1
        hunt = CandidateScheduler(self._runner, candidates, cause.test, each, SECONDS, emit)
        async for level in hunt.levels():
            level = await witnesses.those_mending_most(await witnesses.those_breaking_none(level))
            earlier = choice.sound or choice.unpinned
            if level and earlier and not await witnesses.prefers(level[0], earlier[0]):
                continue
            found = await self._choose(level)
            choice = found if found.sound or found.unpinned else choice
            if choice.sound and not await witnesses.left_failing(choice.sound[0]):
                break
        if reason := choice.doubt:
            raise AbstainError(f"{reason}; a test that can would settle it")
        if not candidates:
            raise AbstainError(
                f"no fix was found: no everyday slip would explain the failure of {title_of(cause.test)}"
            )
        if not choice.sound:
            rest = f" (there was no time for {len(hunt.untried):,} more)" if hunt.untried else ""
            tried = pluralize(len(candidates) - len(hunt.untried), "small change")
            raise AbstainError(f"no fix was found: none of {tried} mends {title_of(cause.test)}{rest}")
        if hunt.has_untried_rival(choice.sound[0]):
            raise AbstainError("the search ran out of time before it could rule out other changes")
        return choice.sound[0]

    async def _choose(self, level: list[Candidate]) -> _Choice:
        choice, meanings, fewest = _Choice(), set[Hashable](), math.inf
        for judged, candidate in enumerate(level):
            if (meaning := await run_in_thread(getattr, candidate, "meaning")) in meanings:
                continue
            if judged >= _MOST_JUDGED:
                raise AbstainError(f"{len(level)} changes pass the nearest tests, so the tests do not say enough")
            if await self._is_like_disabling(candidate):
                choice.unpinned.append(candidate)
                continue
            is_last = len(level) == 1 and not await self._witnesses.left_failing(candidate)
            if verdict := await self._verdicts.if_it_holds(candidate, self._cause, is_last):
                meanings.add(meaning)
                self._witnesses.add_failing(left := verdict.tests.failed_before)
                if len(left) <= fewest:
                    choice.sound = [*(choice.sound if len(left) == fewest else ()), candidate]
                    fewest = len(left)
                if len(choice.sound) > 1 and not fewest:
                    break
        return choice

    async def _is_like_disabling(self, candidate: Candidate) -> bool:
        witnesses = self._witnesses
        for strict in (False, True):
            sifted = await screen_candidates(
                self._runner, candidate.controls(strict), [self._cause.test], each=2, total=SECONDS
            )
            controls = [control for control in sifted.passed if not await witnesses.prefers(candidate, control)]
            if strict and controls and not await self._is_well_trodden(candidate):
                return False
            for control in await witnesses.those_breaking_none(controls):
                if verdict := await self._verdicts.if_it_holds(control, self._cause):
                    witnesses.add_failing(verdict.tests.failed_before)
                    if not await witnesses.prefers(candidate, control):
                        return True
        return False

    async def _is_well_trodden(self, candidate: Candidate) -> bool:
        if candidate.site.suspect.executed.get(candidate.slip.node.lineno, 0) >= _MANY_TESTS:
            return True
        line = {candidate.file: [candidate.slip.node.lineno]}
        run = await self._runner.run(Draft(), RunRequest(watch=line, trace=[EVERYTHING], budget=SECONDS), warm=True)
        traces = [result.trace for result in run.results.values() if result.outcome == "passed"]
        return sum(trace.reaches(line) for trace in traces if trace) >= _MANY_TESTS
