"""Keeps a proposal's status true when the user takes it back, or puts it back, by other means than Proofmend's undo."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proofmend.conversation.history import find_conversation
from proofmend.core.errors import UnknownConversationError
from proofmend.core.events import PartialAcceptVerified, ProposalResolved, ProposalVerdictUpdated, Proposed
from proofmend.core.log import Log
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import TestCounts
from proofmend.session_api.results import AppliedProposal, Held
from proofmend.tasks.proposals.undo_records import latest_applied, write_record
from proofmend.workspace.draft import Change, Draft


def find_applied(root: Path, wanted: str | None = None) -> AppliedProposal | None:
    """Return the applied proposal with this id, or else the project's latest. One that is being applied is not yet."""
    if not (found := latest_applied(root, wanted)):
        return None
    record, file = found
    with suppress(UnknownConversationError):  # it may have been deleted
        if (waiting := find_conversation(record.proposal).state.proposal) and waiting.id == record.proposal:
            return None
    return replace(describe_applied(record.proposal, Draft(record.changes)), applied_at=file.stat().st_mtime_ns)


def describe_applied(proposal: str, undoing: Draft) -> AppliedProposal:
    """Describe a proposal from its log, and from the changes that take it back."""
    tests, accepted_as, held = TestCounts(), ProposalStatus.ACCEPTED, Held.ALL
    for event in Log(proposal.partition(".")[0]).unread():
        match event:
            case Proposed() | ProposalVerdictUpdated() | PartialAcceptVerified() if event.id == proposal:
                tests = event.verdict.tests
            case ProposalResolved() if event.id == proposal:
                held = Held.NONE if event.status == ProposalStatus.UNDONE else Held.SOME if event.reason else Held.ALL
                if event.status == ProposalStatus.PARTLY_ACCEPTED and not event.is_observed:
                    accepted_as = event.status
    draft = Draft({path: Change(back.new, back.base) for path, back in undoing.items()})
    return AppliedProposal(proposal, draft, tests, accepted_as, held)


def record_held(root: Path, applied: AppliedProposal, held: Held) -> ProposalResolved:
    """Return the event that says how much of the proposal the files now hold, and log it if that is news."""
    status = {Held.ALL: applied.accepted_as, Held.SOME: ProposalStatus.PARTLY_ACCEPTED}.get(held, ProposalStatus.UNDONE)
    reason = "some of its files have been taken back, and the rest was not tested" if held == Held.SOME else ""
    event = ProposalResolved(applied.id, status, reason, is_observed=True)
    if held != applied.held:
        if held != Held.NONE and not latest_applied(root, applied.id):  # so that it can be undone and committed again
            write_record(root, applied.id, applied.draft)
        with suppress(UnknownConversationError):  # it may have been deleted
            find_conversation(applied.id).record(event)
    return event
