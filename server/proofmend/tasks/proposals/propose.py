"""Turning a tested draft into a proposal: provisionally while a long suite runs on, and finally after the verdict."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from proofmend.core.cancel import CancelScope
from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import Halt, ProposalVerdictUpdated, Proposed
from proofmend.core.log import digest
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import format_list
from proofmend.core.verdict import Status, Verdict
from proofmend.probe.records import file_of
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner
from proofmend.session_api.results import Proposal
from proofmend.tasks.proposals.findings import add_behaviour_diff, judge_findings, needs_comparing
from proofmend.tasks.turn import Offer, Turn
from proofmend.verification.verifier import Targets, VerificationResult, Verifier
from proofmend.workspace.draft import Draft

T = TypeVar("T")


@dataclass(frozen=True)
class Attempt:
    """What a task has come to: a draft with its verdict, or the remarks on why there is none."""

    draft: Draft = field(default_factory=Draft)
    verdict: Verdict | None = None
    """This is None when there is no draft."""
    summary: str = ""
    remarks: tuple[str, ...] = ()
    targets: Targets = field(default_factory=lambda: Targets((), Draft()))
    halt: Halt | None = None
    is_users_own: bool = False
    """The draft is the user's own changes, which are in their files already."""
    edited: tuple[str, ...] = ()
    """The files that the user has edited in the last proposal, if that is where the draft comes from."""


class ProposalPublisher:
    """Publishes a turn's proposal, provisionally if the suite is still running and the front end can show that."""

    def __init__(self, turn: Turn, runner: TestRunner) -> None:
        self.shows_provisional = turn.client.capabilities.shows_provisional
        self._turn = turn
        self._runner = runner
        self._shown: Offer | None = None
        self._scope = CancelScope()

    @property
    def shown(self) -> Proposal | None:
        """The proposal that was shown provisionally, with its latest verdict, unless it has been withdrawn."""
        return self._shown.proposal if self._shown else None

    @property
    def is_answered(self) -> bool:
        """Whether the user has begun to answer it. It is then the turn's result, whatever its verdict."""
        return bool(self._shown and self._shown.is_answered)

    def show(self, draft: Draft, verdict: Verdict, summary: str, targets: Targets) -> None:
        if self.is_answered:
            return
        if (shown := self.shown) and shown.draft == draft and shown.verdict.is_provisional:
            self._update(verdict)
        else:
            self._shown = self._publish(Attempt(draft, verdict, summary, targets=targets), verdict, self._scope)

    async def run_cancellable(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Await work that may call `show`. Returns None if the user's answer to that proposal stopped it."""
        result = None
        try:
            return (result := await self._scope.run(work))
        except CancelledByUserError:
            return None
        except asyncio.CancelledError:
            if self._shown and self._turn.state.proposal_status == ProposalStatus.ACCEPTED:
                raise CancelledByUserError("What you accepted is still in your files.") from None
            raise
        finally:
            if result is None and self.shown and not self.shown.verdict.is_final:
                self._update(self.shown.verdict.cut_short())

    async def verify(self, draft: Draft, summary: str, targets: Targets) -> VerificationResult:
        """Verify the draft, and show it as soon as the nearest tests pass."""

        def show(verdict: Verdict) -> None:
            self.show(draft, verdict, summary, targets)

        verifier = Verifier(self._runner, targets, self._turn.emit)
        if result := await self.run_cancellable(verifier.verify(draft, show if self.shows_provisional else None)):
            return result
        assert self.shown
        return VerificationResult(self.shown.verdict, TestRun())

    def conclude_provisional(self, verdict: Verdict) -> None:
        """Take the full verdict on the shown draft, from work that would go on to other drafts without asking."""
        if not (self.shown and self.shown.verdict.is_provisional):
            return
        if self.is_answered:
            self._update(verdict)
            self._scope.cancel()
        elif verdict.status in (Status.VERIFIED, Status.NEEDS_REVIEW):
            self._update(verdict)
        else:
            self.withdraw(verdict)

    def withdraw(self, verdict: Verdict, reason: str = "") -> None:
        if (shown := self.shown) and not self.is_answered:
            self._update(verdict)
            self._turn.resolve(shown.id, ProposalStatus.WITHDRAWN, reason or format_list(verdict.reason_texts, 1))
            self._shown = None

    async def finalize(self, attempt: Attempt) -> Proposal:
        """Add all that follows the tests to the verdict, and publish the result. Every final proposal is made here."""
        verdict, settings = attempt.verdict, self._runner.environment.settings
        assert verdict
        verdict = verdict.with_notes(*attempt.remarks, *([attempt.halt.text] if attempt.halt else []))
        return self._publish_or_update(attempt, judge_findings(await self._compare(attempt, verdict), settings))

    async def _compare(self, attempt: Attempt, verdict: Verdict) -> Verdict:
        """Add the behaviour diff. The proposal is shown meanwhile, unless its status hangs on the differences."""
        settings = self._runner.environment.settings
        if not needs_comparing(verdict, settings):
            return verdict
        comparing = partial(add_behaviour_diff, self._runner, attempt.draft, attempt.targets, verdict)
        if not self.shows_provisional or settings.same_behaviour or settings.strict or attempt.is_users_own:
            return await comparing()
        so_far = replace(verdict, is_comparing=True)
        self._publish_or_update(attempt, so_far)
        return await self.run_cancellable(comparing()) or so_far.cut_short()

    def _publish_or_update(self, attempt: Attempt, verdict: Verdict) -> Proposal:
        if not (self._shown and self._shown.proposal.draft == attempt.draft):
            self._shown = self._publish(attempt, verdict, None if verdict.is_final else self._scope)
            return self._shown.proposal
        self._shown.targets, self._shown.input_digests = self._targets_of(attempt), self._input_digests(attempt)
        self._shown.proposal = replace(self._shown.proposal, targets=attempt.targets.tests)
        self._update(verdict)
        return self._shown.proposal

    def _publish(self, attempt: Attempt, verdict: Verdict, test_run: CancelScope | None = None) -> Offer:
        turn, targets, digests = self._turn, attempt.targets.tests, self._input_digests(attempt)
        proposal = Proposal(
            turn.answerable_id(),
            attempt.draft,
            verdict,
            attempt.summary,
            targets,
            turn.state.is_fix,
            attempt.is_users_own,
        )
        environment = self._runner.environment.fingerprint
        turn.offer = Offer(proposal, self._targets_of(attempt), digests, environment, test_run)
        stored = turn.conversation.save_draft(attempt.draft)
        turn.emit(
            Proposed(
                proposal.id,
                attempt.summary,
                proposal.diff,
                verdict,
                stored,
                targets,
                digests,
                environment,
                attempt.is_users_own,
                turn.offer.targets.conditions,
                attempt.edited,
            )
        )
        return turn.offer

    def _targets_of(self, attempt: Attempt) -> Targets:
        return replace(attempt.targets, conditions=self._runner.failure_conditions)

    def _update(self, verdict: Verdict) -> None:
        offer = self._shown
        assert offer
        offer.proposal = replace(offer.proposal, verdict=verdict)
        self._turn.emit(ProposalVerdictUpdated(offer.proposal.id, verdict, offer.input_digests))

    def _input_digests(self, attempt: Attempt) -> dict[str, str | None]:
        shadow = self._runner.environment.shadow
        files = {*attempt.targets.involved, *map(file_of, attempt.targets.tests)}
        known = (path for path in files if path in shadow.snapshot.tree.files or path in shadow.snapshot.buffers)
        digests = {path: digest(shadow.original(path)) for path in known}
        return digests | {path: digest(change.base) for path, change in attempt.draft.items()}


def waiting_offer(turn: Turn) -> Offer | None:
    """Return the proposal that waits for an answer. If this turn did not make it, it is loaded from the log."""
    turn.conversation.refresh()
    if not (event := turn.state.proposal):
        return None
    if turn.offer and turn.offer.proposal.id == event.id:
        return turn.offer
    draft = turn.conversation.load_draft(event.draft)
    proposal = Proposal(event.id, draft, event.verdict, event.summary, event.targets, turn.state.is_fix)
    targets = Targets(event.targets, Draft(), involved=frozenset(event.input_digests), conditions=event.conditions)
    return Offer(proposal, targets, event.input_digests, event.environment)


def waiting_proposal(turn: Turn) -> Proposal | None:
    return offer.proposal if (offer := waiting_offer(turn)) else None
