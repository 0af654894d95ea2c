"""The parameters and results of the custom methods, which only our own clients speak.

`docs/dev/protocol.md` says how they fit together. Lines count from 1. After a change to this file or to
`event_encoding.py`, run `vscode-client/generate_protocol.py`.
"""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, PositiveInt, SerializeAsAny

from proofmend.core import events
from proofmend.core.behaviour import BehaviourDiff, Difference
from proofmend.core.text import escape_controls
from proofmend.core.verdict import Status, Verdict
from proofmend.lsp.wording import reword
from proofmend.session_api.relay import EditorModel, RelayedCall, RelayedOutcome, RelayedRequest, RelayedText
from proofmend.session_api.results import ConversationSummary

VERSION = 5
EVENT = "proofmend/event"
SAVE = "proofmend/save"
"""The server's request that the client save the files in `uris`, after an accepted edit."""
LIST_MODELS = "proofmend/listModels"
CALL_MODEL = "proofmend/callModel"

FileChange = Literal["modified", "added", "deleted", "moved"]
SendAction = Literal["started", "none", "redraw", "review", "draft", "pick", "commit", "close"]
"""What the client does next. In this order: it shows that a turn runs, does nothing, replays the conversation, opens
the waiting proposal, shows the draft, offers `choices`, lets the user edit a commit's message, or closes its panel."""


class WireDifference(BaseModel):
    """A difference as a client shows it. All of its text comes from the project, and is never markup."""

    number: int
    """Its place in the behaviour diff, by which the commands know it."""
    file: str
    call: str
    change: str
    after: str
    expected: bool
    origin: str
    """Where the call comes from. It is empty if the call tells enough."""
    script: str | None

    @classmethod
    def of(cls, number: int, difference: Difference) -> Self:
        return cls(
            number=number,
            file=difference.file,
            call=escape_controls(difference.call),
            change=escape_controls("; likewise ".join(filter(None, (difference.change, difference.likewise)))),
            after=escape_controls(difference.after),
            expected=difference.expected,
            origin=escape_controls(difference.origin) if difference.needs_origin else "",
            script=difference.script and escape_controls(difference.script),
        )


class WireSection(BaseModel):
    """The unexpected differences, or the expected ones, under their heading."""

    title: str
    differences: list[WireDifference]


class WireBehaviour(BaseModel):
    """A behaviour diff, with a sentence on how much was compared and a remark on each thing that was not."""

    sections: list[WireSection]
    extent: str
    limits: list[str]

    @classmethod
    def of(cls, behaviour: BehaviourDiff) -> Self:
        sections = [
            WireSection(title=title, differences=[WireDifference.of(behaviour.differences.index(d), d) for d in found])
            for title, found in behaviour.sections
        ]
        return cls(sections=sections, extent=behaviour.extent, limits=list(map(escape_controls, behaviour.limits)))


class WireVerdict(BaseModel):
    """A verdict as a client shows it, with the counts of its tests and changed lines in words."""

    status: Status
    is_provisional: bool
    is_comparing: bool
    is_partly_fixed: bool
    counts: str
    reasons: list[str]
    notes: list[str]
    behaviour: WireBehaviour | None

    @classmethod
    def of(cls, verdict: Verdict) -> Self:
        return cls(
            status=verdict.status,
            is_provisional=verdict.is_provisional,
            is_comparing=verdict.is_comparing,
            is_partly_fixed=verdict.is_partly_fixed,
            counts=verdict.extent,
            reasons=list(map(reword, verdict.reason_texts)),
            notes=list(map(reword, verdict.notes)),
            behaviour=WireBehaviour.of(verdict.behaviour) if verdict.behaviour else None,
        )


class WireFailure(BaseModel, extra="allow"):
    """An error, with a code that a client can decide by and a message for the user."""

    code: str
    message: str


class WireOutcome(BaseModel, extra="allow"):
    """A task's public JSON, which is passed on whole. It has `error` only if the task ended in one."""

    error: WireFailure | None = None


class WireEvent(BaseModel):
    """The base of the events as they are sent. `event_encoding.py` has the fields of each."""

    type: str


class Handshake(BaseModel):
    """The client's version of this protocol, which must be the server's, and whether it answers `MODEL_REQUESTS`."""

    protocol: int
    has_models: bool = False


class HandshakeResult(BaseModel):
    """The server's version of this protocol, and its version of Proofmend."""

    protocol: int
    version: str


class SendParams(BaseModel):
    """Whatever the user has typed, with the open file and its selected lines. Without `text`, the turn resumes.

    During a turn, text that is no command answers the open question, or else is queued for the model's next step. If it
    is still queued when the turn ends well, another turn begins by itself.
    """

    conversation: str | None = None
    text: str | None = None
    mode: events.Mode = "edit"
    uri: str | None = None
    first: PositiveInt | None = None
    last: PositiveInt | None = None


@dataclass(frozen=True)
class MenuChoice:
    """One entry of a menu. Picking it sends its `text`."""

    label: str
    detail: str
    text: str


class SendResult(BaseModel):
    """What came of a message, and what the client is to do now."""

    conversation: str | None
    """The conversation to show from now on. None is a new, empty one."""
    reply: str = ""
    """Markdown to show as a passing note."""
    action: SendAction = "none"
    mode: events.Mode | None
    input: str = ""
    """Text for the input box."""
    choices: list[MenuChoice] = []


class AnswerParams(BaseModel):
    """The answer to a question: one of its choices, or the user's own words."""

    id: str
    answer: str = ""
    words: str = ""


class ConversationRef(BaseModel):
    """The id of a conversation."""

    conversation: str


class ProjectParams(BaseModel):
    """A file or folder in the project that is meant. Without one, the first workspace folder is."""

    uri: str | None = None


class WireWaitingProposal(BaseModel):
    """A proposal that waits for an answer, with the title of its conversation."""

    id: str
    conversation: str
    title: str
    verdict: WireVerdict
    files: list[str]


class WaitingProposals(BaseModel):
    """The proposals that wait in a project's latest conversations. It is cheap to ask again if nothing has changed."""

    waiting: list[WireWaitingProposal]


class ProjectInfo(BaseModel):
    """A project's model, its limits, its latest conversations, and the proposals that wait in those."""

    root: str
    model: str | None
    max_cost: float
    max_steps: int
    conversations: list[ConversationSummary]
    waiting: list[WireWaitingProposal]


class Replay(BaseModel):
    """The logged events from which a client draws a conversation again, and how that conversation stands."""

    events: list[SerializeAsAny[WireEvent]]
    """They replace any that came before. Each reply comes before its calls, and what was rewound is gone."""
    state: str
    """This is as in the history, or `elsewhere` while another process runs the conversation."""


class CompletionParams(BaseModel):
    """What the user has typed after an `@` or a `/`."""

    text: str
    uri: str | None = None


class Completions(BaseModel):
    """The files and symbols that can follow an `@`, best first."""

    mentions: list[str]


@dataclass(frozen=True)
class SlashCommandItem:
    """One slash command, as a completion menu lists it."""

    name: str
    description: str


class SlashCommandList(BaseModel):
    """The slash commands that match what has been typed, best first."""

    commands: list[SlashCommandItem]


class ReviewParams(BaseModel):
    """A proposal, and any decision on it: on all that is left, on a file, or on the hunk nearest to a line."""

    id: str
    decision: Literal["accept", "reject"] | None = None
    path: str | None = None
    line: PositiveInt | None = None
    on_old_side: bool = False


@dataclass(frozen=True)
class PlacedDifference:
    """A difference, with the line of its hunk in `new`, and the line that stands opposite that in `old`."""

    difference: WireDifference
    line: int
    old_line: int


@dataclass(frozen=True)
class ReviewedFile:
    """A file that still has hunks to decide, with the line in `new` at which each starts, and their findings."""

    path: str
    change: FileChange
    moved_from: str | None
    old: str
    new: str
    hunks: list[int]
    unrun: list[int]
    differences: list[PlacedDifference]


class ReviewState(BaseModel):
    """What is left to decide of a proposal, and how many hunks have been accepted and rejected."""

    id: str
    root: str
    summary: str
    verdict: WireVerdict
    cost: str
    files: list[ReviewedFile]
    accepted: int
    rejected: int
    accepted_files: list[str]


@dataclass(frozen=True)
class DraftFile:
    """One file of a draft, before and after."""

    path: str
    change: FileChange
    moved_from: str | None
    old: str
    new: str


class DraftSoFar(BaseModel):
    """All that the model has changed, whether or not it has been proposed."""

    root: str
    files: list[DraftFile]


class ReviseParams(BaseModel):
    """A proposal, and the text that the user has made of the `new` side of some of its files.

    The result is tested without the rejected hunks, and is offered as a new proposal whatever its verdict.
    """

    id: str
    files: dict[str, str]


class CommitMessageParams(BaseModel):
    """An accepted proposal, by default the latest in the project that holds `uri`."""

    id: str | None = None
    uri: str | None = None


class CommitMessage(BaseModel):
    """The message that a commit would have, for the user to edit."""

    message: str


class AttachParams(BaseModel):
    """A pasted image in base64. Without `data`, the image on the system's clipboard is meant."""

    data: str | None = None


class Attachment(BaseModel):
    """The mention that stands for a stored image in a message."""

    mention: str


class Empty(BaseModel):
    """The parameters or the result of a request that has none."""


class ModelList(BaseModel):
    """The editor's models that can use tools."""

    models: list[EditorModel]


class ModelCall(BaseModel):
    """A request for one of the editor's models, and the id under which the parts of its reply are sent.

    The client sends them one at a time: text in pieces, and each tool call whole. `$/cancelRequest` stops the call.
    """

    id: str
    request: RelayedRequest


class ModelCallResult(BaseModel):
    """How a call to one of the editor's models has ended."""

    outcome: RelayedOutcome


class ModelPart(BaseModel):
    """The next part of the reply to a `ModelCall`. Without `part`, it only says that the call is still under way."""

    id: str
    part: RelayedText | RelayedCall | None = None


REQUESTS: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {
    "proofmend/handshake": (Handshake, HandshakeResult),
    "proofmend/project": (ProjectParams, ProjectInfo),
    "proofmend/waiting": (ProjectParams, WaitingProposals),
    "proofmend/send": (SendParams, SendResult),
    "proofmend/answer": (AnswerParams, ConversationRef),
    "proofmend/replay": (ConversationRef, Replay),
    "proofmend/review": (ReviewParams, ReviewState),
    "proofmend/draft": (ConversationRef, DraftSoFar),
    "proofmend/revise": (ReviseParams, ConversationRef),
    "proofmend/commitMessage": (CommitMessageParams, CommitMessage),
    "proofmend/attach": (AttachParams, Attachment),
    "proofmend/complete": (CompletionParams, Completions),
    "proofmend/slashCommands": (CompletionParams, SlashCommandList),
    "proofmend/modelPart": (ModelPart, Empty),
}
"""The custom requests, each with the types of its parameters and its result."""

MODEL_REQUESTS: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {
    LIST_MODELS: (Empty, ModelList),
    CALL_MODEL: (ModelCall, ModelCallResult),
}
"""The requests that the server sends to a client that has models."""


@dataclass(frozen=True)
class Offered:
    """A proposal is ready to be looked at. It is not logged."""

    id: str


@dataclass(frozen=True)
class TurnEnded:
    """The last event of every turn, however it went. It is not logged."""

    outcome: dict[str, object]
