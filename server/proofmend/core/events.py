"""What a task says while it works. Front ends render these, and the log keeps them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from proofmend.core.usage import Usage
from proofmend.core.verdict import Verdict


@dataclass(frozen=True)
class Started:
    task: str
    root: str
    tests: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """The task has moved on to this."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far the current step has come."""

    done: int
    total: int


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the task goes on."""

    text: str


@dataclass(frozen=True)
class PytestStarted:
    command: str


@dataclass(frozen=True)
class TextStreamed:
    text: str


@dataclass(frozen=True)
class Replied:
    text: str
    total: Usage


@dataclass(frozen=True)
class ToolCalled:
    id: str
    name: str
    arguments: Mapping[str, object]

    @property
    def title(self) -> str:
        subject = next((value for value in self.arguments.values() if isinstance(value, str)), "")
        return " ".join([self.name, *subject.splitlines()[:1]])[:120]


@dataclass(frozen=True)
class ToolReturned:
    id: str
    text: str
    failed: bool


@dataclass(frozen=True)
class Judged:
    verdict: Verdict


@dataclass(frozen=True)
class Proposed:
    id: str
    summary: str
    diff: str
    verdict: Verdict


@dataclass(frozen=True)
class Asked:
    """The turn waits for one of `choices`. The last of them is the refusal, and stands for no answer too."""

    id: str
    text: str
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Answered:
    id: str
    answer: str


@dataclass(frozen=True)
class Stopped:
    """The task ended in an error, or was cancelled."""

    code: str
    message: str


Event = (
    Started
    | Step
    | Progress
    | Notice
    | PytestStarted
    | TextStreamed
    | Replied
    | ToolCalled
    | ToolReturned
    | Judged
    | Proposed
    | Asked
    | Answered
    | Stopped
)
Emit = Callable[[Event], None]
Ask = Callable[[Asked], Awaitable[str | None]]
"""Puts a question to the user. None means that there was nobody to ask."""
