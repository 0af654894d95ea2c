"""The custom methods, which only our own clients speak. `docs/protocol.md` is checked against this file."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt

from proofmend.core import events
from proofmend.core.verdict import Verdict
from proofmend.session_api.results import ConversationSummary

VERSION = 2
EVENT = "proofmend/event"
SAVE = "proofmend/save"

FileChange = Literal["modified", "added", "deleted", "moved"]


class Handshake(BaseModel):
    protocol: int


class HandshakeResult(BaseModel):
    protocol: int
    version: str


class SendParams(BaseModel):
    conversation: str | None = None
    text: str | None = None
    mode: events.Mode = "edit"
    uri: str | None = None
    first: PositiveInt | None = None
    last: PositiveInt | None = None


class AnswerParams(BaseModel):
    id: str
    answer: str = ""
    words: str = ""


class ConversationRef(BaseModel):
    conversation: str


class ProjectParams(BaseModel):
    uri: str | None = None


class ProjectInfo(BaseModel):
    root: str
    model: str | None
    max_cost: float
    conversations: list[ConversationSummary]


class Replay(BaseModel):
    events: list[dict[str, Any]]
    state: str


class CompletionParams(BaseModel):
    text: str
    uri: str | None = None


class Completions(BaseModel):
    mentions: list[str]


@dataclass(frozen=True)
class SlashCommandItem:
    name: str
    description: str


class SlashCommandList(BaseModel):
    shortcuts: list[SlashCommandItem]


class ReviewParams(BaseModel):
    id: str
    decision: Literal["accept", "reject"] | None = None
    path: str | None = None
    line: PositiveInt | None = None
    on_old_side: bool = False


@dataclass(frozen=True)
class ReviewedFile:
    path: str
    change: FileChange
    moved_from: str | None
    old: str
    new: str
    hunks: list[int]


class ReviewState(BaseModel):
    id: str
    root: str
    summary: str
    verdict: dict[str, Any]
    cost: str
    files: list[ReviewedFile]
    accepted: int
    rejected: int


REQUESTS: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {
    "proofmend/handshake": (Handshake, HandshakeResult),
    "proofmend/project": (ProjectParams, ProjectInfo),
    "proofmend/send": (SendParams, ConversationRef),
    "proofmend/answer": (AnswerParams, ConversationRef),
    "proofmend/replay": (ConversationRef, Replay),
    "proofmend/review": (ReviewParams, ReviewState),
    "proofmend/complete": (CompletionParams, Completions),
    "proofmend/shortcuts": (CompletionParams, SlashCommandList),
}
"""With the types of their parameters and results."""


@dataclass(frozen=True)
class Offered:
    """A proposal is ready to be looked at. It is not logged."""

    id: str


@dataclass(frozen=True)
class TurnEnded:
    """The last event of every turn, however it went. It is not logged."""

    outcome: dict[str, object]


def shown_verdict(verdict: Verdict) -> dict[str, object]:
    return {
        "status": verdict.status.value,
        "is_provisional": verdict.is_provisional,
        "tally": str(verdict.tests),
        "reasons": list(verdict.reason_texts),
        "notes": list(verdict.notes),
    }
