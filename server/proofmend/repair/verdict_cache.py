"""Real verdicts on candidates. Each runs the suite, so none is asked for twice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from proofmend.core.events import Emit
from proofmend.core.verdict import Status, Verdict
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import draft_of, screen_candidates
from proofmend.runners.runner import TestRunner
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Draft

OnProvisionalRepair = Callable[[Draft, Verdict, str], None]
"""Is given a draft, its provisional verdict and its summary, while a long suite runs on."""


def summary_of(found: Sequence[Candidate]) -> str:
    return f"Mends {', and '.join(map(str, found))}. Found by a search for everyday slips; no model has read it."


class VerdictCache:
    def __init__(self, runner: TestRunner, evidence: Evidence, emit: Emit, early: OnProvisionalRepair | None) -> None:
        self._runner = runner
        self._evidence = evidence
        self._emit = emit
        self._early = early
        self._known: dict[tuple[tuple[Candidate, ...], frozenset[str]], Verdict] = {}

    def targets_of(self, candidate: Candidate) -> list[str]:
        """The failing tests that ran the candidate's code, or that failed in it."""
        file, lines = candidate.file, candidate.site.suspect.lines
        return [
            result.id
            for cause in self._evidence.causes
            for result in cause.results
            if (result.trace and result.trace.reaches({file: list(lines)}))
            or (result.failure and any(frame.file == file and frame.line in lines for frame in result.failure.frames))
        ]

    async def if_it_holds(self, candidate: Candidate, cause: FailureGroup, is_last: bool = False) -> Verdict | None:
        """Its verdict, if it mends the targets that ran its code and breaks nothing."""
        targets = list(dict.fromkeys([*cause.tests, *self.targets_of(candidate)]))
        if len(targets) > 1 and (candidate,) not in (judged for judged, _ in self._known):
            quick = await screen_candidates(
                self._runner, [candidate], targets, each=self._runner.environment.settings.test_timeout, total=0
            )
            if not quick.passed:
                return None
        verdict = await self.on([candidate], targets, is_last)
        return verdict if verdict.status in (Status.VERIFIED, Status.NEEDS_REVIEW) else None

    async def on(self, candidates: list[Candidate], targets: list[str], is_last: bool) -> Verdict:
        """`is_last`: if it holds for all the targets, it is what will be offered."""
        key = (tuple(candidates), frozenset(targets))
        if key not in self._known:
            draft = draft_of(candidates, self._runner.environment.shadow)
            is_the_offer = is_last and set(targets).issuperset(self._evidence.targets)
            early = partial(self._tell_early, draft, candidates) if self._early and is_the_offer else None
            judge = Verifier(self._runner, replace(Targets.of(self._evidence), targets=tuple(targets)), self._emit)
            self._known[key] = (await judge.verify(draft, early)).verdict
        return self._known[key]

    def _tell_early(self, draft: Draft, candidates: list[Candidate], verdict: Verdict) -> None:
        if self._early:
            self._early(draft, verdict, summary_of(candidates))
