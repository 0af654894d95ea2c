"""Verifies the search's candidates, and words the summary that goes with them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from proofmend.core.events import Emit
from proofmend.core.verdict import Status, Verdict
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.probe.records import TestId
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import draft_of, screen_candidates
from proofmend.runners.runner import TestRunner, request_for
from proofmend.verification.verifier import Targets, VerificationResult, Verifier
from proofmend.workspace.draft import Draft

OnProvisionalRepair = Callable[[Draft, Verdict, str], None]
"""A callback that is given a draft, its provisional verdict and its summary, while a long suite runs on."""


def summary_of(found: Sequence[Candidate]) -> str:
    return f"Fixes {', and '.join(map(str, found))}. Found by trying common one-line mistakes, without a model."


class VerdictCache:
    """Verifies candidates and remembers their verdicts, since each verdict runs the suite."""

    def __init__(self, runner: TestRunner, evidence: Evidence, emit: Emit, show: OnProvisionalRepair | None) -> None:
        self._runner = runner
        self._evidence = evidence
        self._emit = emit
        self._show = show
        self._known: dict[tuple[tuple[Candidate, ...], frozenset[str]], Verdict] = {}
        self._broken_by_others: list[str] = []
        """Tests that earlier candidates broke. The next is often alike, so these are run before its suite is."""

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
        is_new = (candidate,) not in (verified for verified, _ in self._known)
        if is_new and len(targets) > 1:
            timeout = self._runner.environment.settings.test_timeout
            if not (await screen_candidates(self._runner, [candidate], targets, each=timeout, total=0)).passed:
                return None
        if is_new and await self._breaks_what_others_broke(candidate):
            return None
        verdict = await self.verify([candidate], targets, is_last)
        await self._note_broken(verdict.tests.broken)
        return verdict if verdict.status in (Status.VERIFIED, Status.NEEDS_REVIEW) else None

    @property
    def first_objection(self) -> str:
        """The first reason that any verdict has given, or nothing."""
        return next((text for verdict in self._known.values() for text in verdict.reason_texts), "")

    async def _breaks_what_others_broke(self, candidate: Candidate) -> bool:
        """Run those tests on the draft itself, since a patched fork would miss what the change does on import."""
        if not self._broken_by_others:
            return False
        draft = draft_of([candidate], self._runner.environment.shadow)
        return bool((await self._runner.run(draft, request_for(self._broken_by_others), warm=True)).failed)

    async def _note_broken(self, broken: Sequence[str]) -> None:
        """Keep the first of these tests, unless it fails on the snapshot too when the rest of its suite is left out."""
        if new := [test for test in broken if TestId(test).name and test not in self._broken_by_others]:
            tests = [*self._broken_by_others, new[0]]
            run = await self._runner.run(Draft(), request_for(tests), warm=True)
            self._broken_by_others = self._broken_by_others if run.failed else tests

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
