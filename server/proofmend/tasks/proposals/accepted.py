"""Finding a proposal that has been accepted: what of it is in the user's files, and what was said of it."""

from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.conversation.state import PLAN
from proofmend.core import events
from proofmend.core.errors import SetupError
from proofmend.core.log import Log
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from proofmend.tasks.proposals.undo_records import executable_or_none, latest_applied
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Change, Draft, Read, StaleError


@dataclass(frozen=True)
class AcceptedProposal:
    id: str
    draft: Draft
    request: events.Started | None = None
    """These three are empty if its conversation has been deleted."""
    summary: str = ""
    verdict: Verdict | None = None

    @property
    def conversation(self) -> str:
        return self.id.partition(".")[0]

    def doubted(self, why: str) -> "AcceptedProposal":
        """A verdict belongs to one exact content."""
        return replace(
            self,
            verdict=self.verdict
            and self.verdict.downgrade(Status.INCONCLUSIVE, [Reason(ReasonCode.DIFFERS_FROM_TESTED, why)]),
        )


async def accepted_proposal(turn: Turn, wanted: str | None) -> AcceptedProposal:
    if not (found := latest_applied(turn.root, wanted)):
        which = f"no accepted proposal {wanted}" if wanted else "no accepted proposal"
        raise SetupError("nothing-to-commit", f"There is {which} in {turn.root}.", "Accept one first.")
    record, _ = found
    accepted = _described(
        AcceptedProposal(record.proposal, _still_held(turn, await turn.reader(), record.proposal, record.changes))
    )
    if all(_is_whole(back, accepted.draft.get(path)) for path, back in record.changes.items()):
        return accepted
    return accepted.doubted("part of the proposal was taken back after it was tested")


def _still_held(turn: Turn, read: Read, proposal: str, undoing: dict[str, Change]) -> Draft:
    """A hunk that the user has taken back is left out. One that they have edited since is as it was proposed."""
    changes = {}
    for path, back in undoing.items():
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
    """Whether making the change afresh would give just what is held of it."""
    if held is None:
        return False
    with suppress(StaleError):
        return Draft({"": Change(back.new, back.base)}).rebased(lambda _: held.base).get("", held).new == held.new
    return False


def _described(accepted: AcceptedProposal) -> AcceptedProposal:
    """What is said of a waiting proposal or of a plan only corrects or approves it, and is no new request."""
    request, plan, is_waiting, is_planned = None, "", False, False
    for event in Log(accepted.conversation).unread():
        match event:
            case events.Started():
                request, is_planned = request if is_waiting or is_planned else event, False
            case events.Asked() if event.about == PLAN:
                plan = event.id
            case events.QuestionAnswered() if event.id == plan:
                is_planned = event.answer in (events.Choice.APPROVE, "")
            case events.Proposed():
                is_waiting = True
                if event.id == accepted.id:
                    accepted = replace(accepted, request=request, summary=event.summary, verdict=event.verdict)
            case events.ProposalVerdictUpdated() | events.PartialAcceptVerified() if event.id == accepted.id:
                accepted = replace(accepted, verdict=event.verdict)
            case events.ProposalResolved(
                status=ProposalStatus.REJECTED | ProposalStatus.ACCEPTED | ProposalStatus.PARTLY_ACCEPTED
            ):
                is_waiting = False
                if (event.id, event.status) == (
                    accepted.id,
                    ProposalStatus.PARTLY_ACCEPTED,
                ):  # unless it is then tested again
                    accepted = accepted.doubted("what was accepted is not what was tested")
    return accepted
