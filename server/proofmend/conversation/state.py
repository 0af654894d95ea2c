"""Where a conversation stands. It changes only by events, so reading the log is all that resuming needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from proofmend.agent.transcript import Transcript
from proofmend.conversation.agent_state import AgentState
from proofmend.core import events
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import format_list
from proofmend.core.usage import Usage
from proofmend.core.verdict import ReasonCode, Status

PLAN = "plan"
"""The `about` key of the question that asks the user to approve a plan."""

RESUMABLE = ("fix", "update-test", "verify", "run")

_KEPT_REQUESTS = 6
_KEPT_COMMANDS = 5
_LONGEST_TITLE = 200
_NOTES = {
    ProposalStatus.ACCEPTED: "The user accepted your proposal, so its changes are now in their files ({}).",
    ProposalStatus.REJECTED: "The user rejected your proposal, so its changes are gone ({}).",
}
_CUT_OFF = "Your last turn was cut off. Any edits that you had made are still in your copy."
_CHECKED = "The user had their own changes checked, which are in their files ({}). The verdict was {}."
_OBSERVED = (
    "The user has since undone or redone your accepted proposal by hand, and it is now {}. Read its files again."
)
_APPLIED_ONCE = (ProposalStatus.ACCEPTED, ProposalStatus.PARTLY_ACCEPTED, ProposalStatus.UNDONE)
_PARTLY_TAKEN = "The user may have taken only some of your proposal, and the rest is gone. Read these again: {}."


def approval_of(call: str) -> str:
    """Return the `about` key of the question that asks the user to approve this tool call."""
    return f"approval {call}"


@dataclass(frozen=True)
class DraftInRework:
    """A draft that passed its tests, and that the reviewer has asked the model to rework."""

    draft: Mapping[str, events.StoredChange]
    summary: str


@dataclass
class ConversationState:
    """All that is known of a conversation, built by applying its events in order."""

    opening: events.Started | None = None
    """The request that began the conversation. It stays if the user rewinds it, as `first` does not."""
    first: events.Started | None = None
    latest: events.Started | None = None
    requests: list[str] = field(default_factory=list)
    """The user's own words: the first that they said, and the latest."""
    titles: list[str] = field(default_factory=list)
    """A short title for each request, by which the user chooses one to rewind to."""
    queued: dict[str, str] = field(default_factory=dict)
    """The messages that wait for the model's next step, by their ids."""
    commands_run: list[events.CommandRan] = field(default_factory=list)
    """The user's latest commands, if the model has not been told of them."""
    outside_files: dict[str, str] = field(default_factory=dict)
    """The blob of each text that the user has attached from outside the project, by its path and lines."""
    window: int = 0
    """The size of the model's context window at its last reply, or 0."""
    requests_since_proposal: list[str] = field(default_factory=list)
    """The requests since the last proposal."""
    transcript: Transcript = field(default_factory=Transcript)
    agent: AgentState = field(default_factory=AgentState)
    usage: Usage = field(default_factory=Usage)
    plan: str = ""
    """The approved plan. It is kept until the user answers the proposal that came of it."""
    request_sent: bool = False
    """The model has been given the latest request."""
    is_reviewed: bool = False
    """The reviewer has read a draft for the latest request."""
    in_rework: DraftInRework | None = None
    end_event: events.Finished | events.Stopped | None = None
    """How the latest request ended. This is None while it is being worked on, and after a crash."""
    pending_notes: list[str] = field(default_factory=list)
    """What the model must be told at its next request, such as that its proposal was rejected."""
    edited_files: list[str] = field(default_factory=list)
    """The files that the user has edited in a proposal, if the model has not been told of that."""
    question: events.Asked | None = None
    answers: dict[str, events.QuestionAnswered] = field(default_factory=dict)
    """The answers that have not been acted on yet, by what they are about."""
    last_proposal: events.Proposed | None = None
    proposal_status: ProposalStatus | None = None
    """The status of that proposal."""
    is_fix: bool = True
    """Every request so far has been about failing tests or a patch, and none has been a message in words."""
    _if_withdrawn: tuple[list[str], Mapping[str, events.StoredChange]] = field(default_factory=lambda: ([], {}))
    """`requests_since_proposal` and the draft as they were before the last proposal, which a withdrawal restores."""
    _last_summary: str = ""

    @property
    def proposal(self) -> events.Proposed | None:
        """The proposal that is waiting for an answer."""
        return self.last_proposal if self.proposal_status == ProposalStatus.WAITING else None

    @property
    def was_merge_refused(self) -> bool:
        """Whether the latest proposal was withdrawn because it no longer fits the user's files."""
        codes = self.last_proposal.verdict.reason_codes if self.last_proposal else []
        return self.proposal_status == ProposalStatus.WITHDRAWN and ReasonCode.DIFFERS_FROM_TESTED in codes

    @property
    def is_resumable(self) -> bool:
        """Whether this is a real conversation, and not the log of a test run or an undo."""
        return self.opening is not None and self.opening.task in RESUMABLE

    @property
    def is_unfinished(self) -> bool:
        return self.latest is not None and not (isinstance(self.end_event, events.Finished) and not self.end_event.halt)

    def apply(self, event: events.Event) -> None:
        self.transcript.apply(event)
        self.agent.apply(event)
        match event:
            case events.Started():
                if self.is_unfinished and self.request_sent:
                    self.pending_notes.append(_CUT_OFF)
                self.requests_since_proposal = [*self.requests_since_proposal[-_KEPT_REQUESTS:], event.text]
                self.opening, self.first, self.latest = self.opening or event, self.first or event, event
                self.titles.append(" ".join(event.title[:_LONGEST_TITLE].split()))
                self.is_fix &= event.task != "run"
                self.request_sent, self.end_event, self.question, self.answers = False, None, None, {}
                self.is_reviewed, self.in_rework = False, None
                self._note_request(event.text)
            case events.MessageQueued():
                self.queued[event.id] = event.text
            case events.MessageDequeued():
                self.queued.pop(event.id, None)
                if event.was_sent:
                    self._note_steering(event.text)
            case events.CommandRan():
                self.commands_run = [*self.commands_run[1 - _KEPT_COMMANDS :], event]
            case events.Resumed():
                self.end_event = None
            case events.Finished() | events.Stopped():
                self.end_event = self.end_event or event  # an error in applying does not undo a finish
                self.answers = {}  # or a refusal would meet every later attempt
            case events.ModelInputAdded():
                self.request_sent, self.pending_notes, self.commands_run, self.edited_files = True, [], [], []
                self.outside_files.update(event.outside_files)
            case events.UsageRecorded():
                self.usage += event.usage
            case events.ToolCalled():
                self.answers.pop(approval_of(event.id), None)  # "once" does not cover a second attempt
            case events.Replied():
                self.answers, self._last_summary = {}, _summary_in(event)
                self.window = event.window
            case events.ReviewerFinished():
                self.is_reviewed = True
                self.in_rework = DraftInRework(self.agent.draft, self._last_summary) if event.findings else None
            case events.Asked():
                self.question = event
            case events.Compacted():
                self.question = None  # one that a crash has left open belongs to a reply that is now gone
            case events.Proposed():
                self._note_proposal(event)
            case events.ProposalVerdictUpdated() if (last := self.last_proposal) and last.id == event.id:
                self.last_proposal = replace(last, verdict=event.verdict, input_digests=event.input_digests)
                if self.proposal_status == ProposalStatus.ACCEPTED and event.verdict.status == Status.FAILED:
                    reasons = format_list(event.verdict.reason_texts)
                    self.pending_notes[1:] = [f"The rest of the tests then ran on it: {reasons}."]
            case events.PartialAcceptVerified() if self.last_proposal:
                self.last_proposal = replace(self.last_proposal, verdict=event.verdict)
            case events.QuestionAnswered() if (question := self.question) and event.id == question.id:
                self._note_answer(question, event)
            case events.ProposalResolved(is_observed=True):
                self._note_observed(event)
            case events.ProposalResolved() if self.can_resolve(event.id, event.status):
                self._note_status(event.status)
            case events.ProposalResolved(status=ProposalStatus.REJECTED) if not self.proposal:  # never proposed
                self.agent.draft, self.in_rework, self.pending_notes = {}, None, ["The user has dropped your edits."]

    def can_resolve(self, proposal_id: str, status: ProposalStatus) -> bool:
        """Return whether this is the latest proposal, and the table of states lets it take on `status`."""
        is_latest = self.last_proposal is not None and self.last_proposal.id == proposal_id
        return is_latest and self.proposal_status is not None and self.proposal_status.can_become(status)

    def _note_request(self, text: str) -> None:
        self.requests += [text] if text else []
        del self.requests[1 : -_KEPT_REQUESTS + 1]

    def _note_steering(self, text: str) -> None:
        """Add the message to the request that it steers, so that a summary keeps both as the latest request."""
        if self.latest and self.latest.text:
            self.requests[-1] += f"\n\n{text}"
        else:
            self._note_request(text)
        self.requests_since_proposal = [*self.requests_since_proposal, text]

    def _note_proposal(self, event: events.Proposed) -> None:
        if event.edited:
            if self.last_proposal and _contents(self.agent.draft) != _contents(self.last_proposal.draft):
                self.pending_notes.append("Your later edits are gone: your copy holds the user's edit of the proposal.")
            self.edited_files = sorted({*self.edited_files, *event.edited})
            self.agent.draft = event.draft  # a withdrawal must not lose what the user has typed
        elif _contents(event.draft) != _contents(self.agent.draft):
            files = format_list(event.draft, 20)
            self.pending_notes.append(f"Your edits now stand as in the proposal. Read these again: {files}.")
        self._if_withdrawn = self.requests_since_proposal, self.agent.draft
        self.last_proposal, self.proposal_status, self.requests_since_proposal = event, ProposalStatus.WAITING, []
        self.agent.draft = event.draft

    def _note_answer(self, question: events.Asked, event: events.QuestionAnswered) -> None:
        self.question = None
        if (question.about, event.answer) == (PLAN, events.Choice.APPROVE):
            self.plan = question.text
        if question.about and (event.answer or event.words):
            self.answers[question.about] = event

    def _note_observed(self, event: events.ProposalResolved) -> None:
        if self.last_proposal and self.last_proposal.id == event.id and self.proposal_status in _APPLIED_ONCE:
            self.proposal_status = event.status
        outdated = [_OBSERVED.format(status) for status in _APPLIED_ONCE]
        self.pending_notes = [note for note in self.pending_notes if note not in outdated]
        self.pending_notes.append(_OBSERVED.format(event.status))

    def _note_status(self, status: ProposalStatus) -> None:
        proposal, self.proposal_status = self.proposal, status
        if status in (ProposalStatus.REJECTED, ProposalStatus.UNDONE):
            self.edited_files = []
        if proposal is None:  # it was no longer waiting, so it has been undone
            self.pending_notes = ["The user accepted your proposal, and then undid it."]
        elif self.was_merge_refused:  # the draft stays, for the model to carry over what still fits
            self.requests_since_proposal = [*self._if_withdrawn[0], *self.requests_since_proposal]
            self.pending_notes.append(f"Your proposal was not applied: {format_list(proposal.verdict.reason_texts)}.")
        elif status == ProposalStatus.WITHDRAWN:
            self.requests_since_proposal, self.agent.draft = self._if_withdrawn
        elif proposal.is_users_own:
            self.agent.draft = {}
            self.pending_notes = [_CHECKED.format(format_list(proposal.draft, 20), proposal.verdict)]
        elif status != ProposalStatus.REPLACED:
            self.pending_notes = [_NOTES.get(status, _PARTLY_TAKEN).format(format_list(proposal.draft, 20))]
            if _contents(self.agent.draft) != _contents(proposal.draft):
                self.pending_notes.append("Your later edits are gone too.")
            self.agent.draft, self.plan, self.in_rework = {}, "", None
            if status == ProposalStatus.ACCEPTED:
                self.agent.apply(events.FilesRead(_contents(proposal.draft) | dict.fromkeys(self.edited_files)))
            elif status != ProposalStatus.REJECTED:
                self.agent.apply(events.FilesRead(dict.fromkeys(proposal.draft)))


def _summary_in(reply: events.Replied) -> str:
    summaries = (call.arguments.get("summary") for call in reply.message.calls if call.name == "propose")
    return str(next(summaries, None) or reply.text)


def _contents(draft: Mapping[str, events.StoredChange]) -> dict[str, str | None]:
    return {path: change.new for path, change in draft.items()}
