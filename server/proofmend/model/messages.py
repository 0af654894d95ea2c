"""A conversation with a model, in no provider's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from proofmend.core.errors import ProviderError
from proofmend.core.usage import Usage


@dataclass(frozen=True)
class Prose:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Mapping[str, object]


@dataclass(frozen=True)
class Opaque:
    """A part, such as signed thinking, that must go back to the provider exactly as it came."""

    block: Mapping[str, object]


@dataclass(frozen=True)
class ToolResult:
    call: str
    text: str
    failed: bool = False


Part = Prose | ToolCall | Opaque | ToolResult


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, object]


@dataclass(frozen=True)
class Prompt:
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]


@dataclass(frozen=True)
class Reply:
    parts: tuple[Part, ...]
    usage: Usage
    cut_short: bool = False
    """Its tool calls may be incomplete, and must not be run."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Prose))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class PassingError(ProviderError):
    """A failure after which the same request may well succeed."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__("provider-unavailable", message, "Try again later.")
        self.retry_after = retry_after


class Model(Protocol):
    name: str

    def prepare(self) -> None:
        """Begin any slow set-up in the background."""

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply: ...

    async def close(self) -> None: ...
