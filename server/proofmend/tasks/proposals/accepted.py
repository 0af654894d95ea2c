"""Finding a proposal that has been accepted: what of it is in the user's files, and what was said of it."""

from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.conversation.rewinding import surviving
from proofmend.core import events
from proofmend.core.errors import SetupError
from proofmend.core.log import Log
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.tasks.proposals.undo_records import executable_or_none, latest_applied
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Change, Draft, Read, StaleError

_ANSWERS = (ProposalStatus.REJECTED, ProposalStatus.ACCEPTED, ProposalStatus.PARTLY_ACCEPTED)


@dataclass(frozen=True)
class AcceptedProposal:
    """What the user's files still hold of an accepted proposal, with the request, summary and verdict behind it."""

    id: str
    draft: Draft
    request: events.Started | None = None
    """This, the summary and the verdict are empty if the conversation has been deleted."""
    summary: str = ""
    verdict: Verdict | None = None
    is_altered: bool = False
    """The user has edited the proposal, or taken only a part, so the summary may say more than is so."""

    @property
    def conversation(self) -> str:
        return self.id.partition(".")[0]

    def mark_untested(self, why: str) -> "AcceptedProposal":
        """Return this with an inconclusive verdict, since a verdict belongs to one exact content."""
        reasons = [Reason(ReasonCode.DIFFERS_FROM_TESTED, why)]
        return replace(self, verdict=self.verdict and self.verdict.downgrade(Status.INCONCLUSIVE, reasons))


async def accepted_proposal(turn: Turn, wanted: str | None) -> AcceptedProposal:
    if not (found := latest_applied(turn.root, wanted)):
        which = f"no accepted proposal {wanted}" if wanted else "no accepted proposal"
        raise SetupError("nothing-to-commit", f"There is {which} in {turn.root}.", "Accept one first.")
    record, _ = found
    draft = _find_held_changes(turn, await turn.reader(), record.proposal, record.changes)
    accepted = _add_details_from_log(AcceptedProposal(record.proposal, draft))
    if all(_is_whole(back, accepted.draft.get(path)) for path, back in record.changes.items()):
        return accepted
    return accepted.mark_untested("part of the proposal was taken back after it was tested")


def _find_held_changes(turn: Turn, read: Read, proposal: str, undo_changes: dict[str, Change]) -> Draft:
    """Return the changes without hunks that the user has taken back. One that they have edited is as proposed."""
    changes = {}
    for path, back in undo_changes.items():
        with suppress(StaleError):
            back = Draft({path: back}).rebased(read).get(path, Change(None, None))
        executable = back.executable if back.executable is None or back.base is None else not back.executable
        if back.new is None and back.base is not None:
            executable = executable_or_none(turn.root / path)
        changes[path] = Change(back.new, back.base, executable)
    if not (draft := Draft(changes)):
        raise SetupError("nothing-to-commit", f"The files no longer hold proposal {proposal}.")
    return draft


def _is_whole(back: Change, held: Change | None) -> bool:
    """Return whether making the change afresh would give just what the files hold of it."""
    if held is None:
        return False
    with suppress(StaleError):
        return Draft({"": Change(back.new, back.base)}).rebased(lambda _: held.base).get("", held).new == held.new
    return False


def _add_details_from_log(accepted: AcceptedProposal) -> AcceptedProposal:
    """Fill in the request, summary and verdict. A reply to a waiting proposal is no new request."""
    request, summary, is_waiting, is_edited = None, "", False, False
    for event in _read_log_for(accepted):
        match event:
            case events.Started() if not is_waiting:
                request = event
            case events.Proposed():
                # A merge with the user's files repeats the summary, whereas the model writes a new one.
                is_edited = bool(event.edited) or (is_edited and is_waiting and event.summary == summary)
                is_waiting, summary = True, event.summary
                if event.id == accepted.id:
                    accepted = replace(
                        accepted, request=request, summary=summary, verdict=event.verdict, is_altered=is_edited
                    )
            case events.ProposalVerdictUpdated() | events.PartialAcceptVerified() if event.id == accepted.id:
                accepted = replace(accepted, verdict=event.verdict)
            case events.ProposalResolved(status=status, is_observed=False) if status in _ANSWERS:
                is_waiting = False
                if event.id == accepted.id and status == ProposalStatus.PARTLY_ACCEPTED:  # until it is tested again
                    accepted = replace(accepted, is_altered=True)
                    accepted = accepted.mark_untested("what was accepted is not what was tested")
    return accepted


def _read_log_for(accepted: AcceptedProposal) -> list[events.Event]:
    """Return the events without those that were rewound before the proposal. A later rewind does not take it back."""
    log = list(Log(accepted.conversation).unread())
    places = {event.id: index for index, event in enumerate(log) if isinstance(event, events.Proposed)}
    made = places.get(accepted.id, 0)
    return [*surviving(log[:made]), *log[made:]]
