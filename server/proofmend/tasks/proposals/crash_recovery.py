"""Records an edit that the front end has made for a worker that crashed before it could report the result.

That worker may have recorded any part of it already, so each step here is left out if it has been taken.
"""

from proofmend.core.events import PartialAcceptVerified
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.session_api.client import Edit
from proofmend.session_api.results import ApplyResult, Proposal, Resolution, Undone
from proofmend.tasks.proposals import lifecycle
from proofmend.tasks.proposals.propose import waiting_proposal
from proofmend.tasks.proposals.undo_records import latest_applied
from proofmend.tasks.proposals.update_command import offer_update_command
from proofmend.tasks.turn import Turn


async def conclude_edit(turn: Turn, proposal_id: str, edit: Edit, result: ApplyResult) -> Resolution | Undone | None:
    """Return what the request behind the edit would have. Return None if it would have failed, with no file changed."""
    if edit.purpose == "undo":
        return _conclude_undo(turn, proposal_id, edit) if result == ApplyResult.APPLIED else None
    is_waiting = (waiting := waiting_proposal(turn)) is not None and waiting.id == proposal_id
    if edit.proposal:
        if is_waiting:
            await lifecycle.conclude_accept(turn, proposal_id, result)
        return None if result == ApplyResult.STALE else Resolution(edit.proposal, result)
    if result != ApplyResult.APPLIED:
        if is_waiting:  # it stays so, and loses its undo record
            await lifecycle.conclude_accept(turn, proposal_id, ApplyResult.STALE)
        return None
    if is_waiting:
        turn.resolve(proposal_id, ProposalStatus.PARTLY_ACCEPTED)
        await offer_update_command(turn, proposal_id, edit.draft)
    return _report_part_as_untested(turn, proposal_id, edit)


def _report_part_as_untested(turn: Turn, proposal_id: str, edit: Edit) -> Resolution:
    why = "it is applied, but was not tested: the process that runs Proofmend's tasks ended unexpectedly"
    verdict = Verdict(Status.INCONCLUSIVE, (Reason(ReasonCode.TESTS_NOT_RUN, why),))
    turn.emit(PartialAcceptVerified(proposal_id, verdict))
    whole = turn.state.last_proposal
    assert whole
    part = Proposal(proposal_id, edit.draft, verdict, whole.summary, whole.targets, turn.state.is_fix)
    return Resolution(part, ApplyResult.APPLIED)


def _conclude_undo(turn: Turn, proposal_id: str, edit: Edit) -> Undone:
    if found := latest_applied(turn.root, proposal_id):
        lifecycle.conclude_undo(turn, proposal_id, found[1])
    return Undone(proposal_id, edit.draft)
