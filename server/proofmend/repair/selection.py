"""Verifies and chooses among the candidates that pass a failing test, most of which are wrong.

The chosen one must also fix every target that ran its function, break no other test, do better than a disabled branch,
and have no rival that is as likely but behaves differently.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit
from proofmend.core.text import pluralize
from proofmend.core.verdict import Status, Verdict
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.probe.records import EVERYTHING, RunRequest
from proofmend.repair.candidates import Candidate
from proofmend.repair.nearby_tests import NearbyTests
from proofmend.repair.scheduler import SEARCH_SECONDS, CandidateScheduler
from proofmend.repair.screening import draft_of, screen_candidates
from proofmend.runners.run import title_of
from proofmend.runners.runner import TestRunner
from proofmend.verification.verifier import Targets, VerificationResult, Verifier
from proofmend.workspace.draft import Draft

_MOST_VERIFIED = 6
_MANY_TESTS = 10
OnProvisionalRepair = Callable[[Draft, Verdict, str], None]
"""A callback that is given a draft, its provisional verdict and its summary, while a long suite runs on."""


def summary_of(found: Sequence[Candidate]) -> str:
    return f"Mends {', and '.join(map(str, found))}. Found by a search for everyday slips; no model has read it."


class VerdictCache:
    """Verifies candidates and remembers their verdicts, since each verdict runs the suite."""

    def __init__(self, runner: TestRunner, evidence: Evidence, emit: Emit, show: OnProvisionalRepair | None) -> None:
        self._runner = runner
        self._evidence = evidence
        self._emit = emit
        self._show = show
        self._known: dict[tuple[tuple[Candidate, ...], frozenset[str]], Verdict] = {}

    def targets_of(self, candidate: Candidate) -> list[str]:
        """Return the failing tests that ran the candidate's code, or that failed in it."""
        file, lines = candidate.file, candidate.site.suspect.lines
        return [
            result.id
            for group in self._evidence.groups
            for result in group.results
            if (result.trace and result.trace.reaches({file: list(lines)}))
            or (result.failure and any(frame.file == file and frame.line in lines for frame in result.failure.frames))
        ]

    async def verify_if_sound(self, candidate: Candidate, group: FailureGroup, is_last: bool = False) -> Verdict | None:
        """Return the candidate's verdict if it fixes the targets that ran its code and breaks nothing, or else None."""
        targets = list(dict.fromkeys([*group.tests, *self.targets_of(candidate)]))
        if len(targets) > 1 and (candidate,) not in (verified for verified, _ in self._known):
            timeout = self._runner.environment.settings.test_timeout
            if not (await screen_candidates(self._runner, [candidate], targets, each=timeout, total=0)).passed:
                return None
        verdict = await self.verify([candidate], targets, is_last)
        return verdict if verdict.status in (Status.VERIFIED, Status.NEEDS_REVIEW) else None

    async def verify(self, candidates: list[Candidate], targets: list[str], is_last: bool) -> Verdict:
        """Return the verdict on these candidates together."""
        if (key := (tuple(candidates), frozenset(targets))) not in self._known:
            draft = draft_of(candidates, self._runner.environment.shadow)
            self._known[key] = (await self.verify_draft(draft, summary_of(candidates), targets, is_last)).verdict
        return self._known[key]

    async def verify_draft(self, draft: Draft, summary: str, targets: list[str], is_last: bool) -> VerificationResult:
        """Verify a draft afresh. With `is_last`, no other will follow, so a provisional verdict may be shown."""
        show = self._show if is_last and set(targets).issuperset(self._evidence.targets) else None
        verifier = Verifier(self._runner, replace(Targets.of(self._evidence), tests=tuple(targets)), self._emit)
        return await verifier.verify(draft, (lambda verdict: show(draft, verdict, summary)) if show else None)


class AbstainError(Exception):
    """Raised when nothing is offered for a group of failures. Its message tells the user why."""


@dataclass
class _Finalists:
    """The candidates that remain among those that have one priority and fix equally many tests."""

    sound: list[Candidate] = field(default_factory=list)
    """These have been verified, and each behaves differently."""
    unpinned: list[Candidate] = field(default_factory=list)
    """These pass, but so does disabling their branch, or moving their count further."""

    @property
    def ambiguity(self) -> str:
        """A sentence that says what the tests cannot tell apart. It is empty if nothing is in doubt."""
        rivals = [*self.sound, *(u for u in self.unpinned if any(map(u.shares_line_with, self.sound)))]
        if len(rivals) > 1:
            return f"the tests cannot tell {rivals[0]} from {rivals[1]}"
        return f"the tests cannot tell {self.unpinned[0]} from a cruder change" if self.unpinned and not rivals else ""


class CandidateSelector:
    """Chooses the one candidate to offer for a group of failures."""

    def __init__(self, runner: TestRunner, group: FailureGroup, targets: Iterable[str], verdicts: VerdictCache) -> None:
        self._runner = runner
        self._group = group
        self._verdicts = verdicts
        self._nearby = NearbyTests(runner, group, targets)

    async def select(self, candidates: Sequence[Candidate], emit: Emit) -> Candidate:
        """Return the best candidate, or raise `AbstainError` if none passes or the tests cannot single one out."""
        nearby, finalists, title = self._nearby, _Finalists(), title_of(self._group.test)
        scheduler = CandidateScheduler(self._runner, candidates, self._group, emit)
        async for level in scheduler.levels():
            level = await nearby.keep_fixing_most(await nearby.keep_breaking_none(level))
            earlier = finalists.sound or finalists.unpinned
            if level and earlier and not await nearby.prefers(level[0], earlier[0]):
                continue
            found = await self._choose(level)
            finalists = found if found.sound or found.unpinned else finalists
            if finalists.sound and not await nearby.count_left_failing(finalists.sound[0]):
                break
        if reason := finalists.ambiguity:
            raise AbstainError(f"{reason}; a test that can would settle it")
        if not candidates:
            raise AbstainError(f"no fix was found: no everyday slip would explain the failure of {title}")
        if not finalists.sound:
            rest = f" (there was no time for {len(scheduler.untried):,} more)" if scheduler.untried else ""
            tried = pluralize(len(candidates) - len(scheduler.untried), "small change")
            raise AbstainError(f"no fix was found: none of {tried} mends {title}{rest}")
        if scheduler.has_untried_rival(finalists.sound[0]):
            raise AbstainError("the search ran out of time before it could rule out other changes")
        return finalists.sound[0]

    async def _choose(self, level: list[Candidate]) -> _Finalists:
        finalists, seen, fewest = _Finalists(), set[Hashable](), math.inf
        for position, candidate in enumerate(level):
            if (key := await run_in_thread(candidate.equivalence_key)) in seen:
                continue
            if position >= _MOST_VERIFIED:
                raise AbstainError(f"{len(level)} changes pass the nearest tests, so the tests do not say enough")
            if await self._is_like_disabling(candidate):
                finalists.unpinned.append(candidate)
                continue
            is_last = len(level) == 1 and not await self._nearby.count_left_failing(candidate)
            if verdict := await self._verdicts.verify_if_sound(candidate, self._group, is_last):
                seen.add(key)
                self._nearby.add_failing(left := verdict.tests.failed_before)
                if len(left) <= fewest:
                    finalists.sound = [*(finalists.sound if len(left) == fewest else ()), candidate]
                    fewest = len(left)
                if len(finalists.sound) > 1 and not fewest:
                    break
        return finalists

    async def _is_like_disabling(self, candidate: Candidate) -> bool:
        nearby = self._nearby
        for strict in (False, True):
            controls = candidate.controls(strict)
            result = await screen_candidates(self._runner, controls, [self._group.test], each=2, total=SEARCH_SECONDS)
            controls = [control for control in result.passed if not await nearby.prefers(candidate, control)]
            if strict and controls and not await self._is_run_by_many_tests(candidate):
                return False
            for control in await nearby.keep_breaking_none(controls):
                if verdict := await self._verdicts.verify_if_sound(control, self._group):
                    nearby.add_failing(verdict.tests.failed_before)
                    if not await nearby.prefers(candidate, control):
                        return True
        return False

    async def _is_run_by_many_tests(self, candidate: Candidate) -> bool:
        if candidate.site.suspect.executed.get(candidate.mutation.node.lineno, 0) >= _MANY_TESTS:
            return True
        line = {candidate.file: [candidate.mutation.node.lineno]}
        request = RunRequest(watch=line, trace=[EVERYTHING], budget=SEARCH_SECONDS)
        run = await self._runner.run(Draft(), request, warm=True)
        traces = [result.trace for result in run.results.values() if result.outcome == "passed"]
        return sum(trace.reaches(line) for trace in traces if trace) >= _MANY_TESTS
