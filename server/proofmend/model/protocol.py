"""What a provider must do, and the ways in which it can fail."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from proofmend.core.errors import ProviderError
from proofmend.core.messages import Message, Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.usage import Usage

FIRST_MAX_TOKENS = 16_000
WEB_SEARCH = "web_search"
_STATED_WINDOW = re.compile(r"(?:>|length is|context (?:size|length) \(|limit of|allowed \(?) ?(\d{3,})")


@dataclass(frozen=True)
class Search:
    """One that the provider makes itself. A `ToolResult` follows, which is only for show."""

    id: str
    query: str


StreamEvent = TextPart | Thinking | ToolCall | Search | ToolResult | None
StreamCallback = Callable[[StreamEvent], None]
"""Hears a reply as it comes: text and thinking in pieces, each call once whole, None for other signs of life."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, object]


@dataclass(frozen=True)
class ModelRequest:
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    max_tokens: int = FIRST_MAX_TOKENS
    web_search: bool = False


@dataclass(frozen=True)
class Reply:
    parts: tuple[Part, ...]
    usage: Usage
    ending: Literal["whole", "too-long", "no-room", "paused", "broken"] = "whole"
    """Unless it is whole, its calls must not be run. It met the limit on a reply, the window's end, or another stop."""
    searches: int = 0

    @property
    def tokens(self) -> int:
        """That it and its request take of the window. 0 if unknown: a request is counted again after each search."""
        return 0 if self.searches else self.usage.input_tokens + self.usage.output_tokens


class Model(Protocol):
    name: str
    window: int
    """The most tokens in a request and its reply. It may be a guess, which the agent corrects from overflows."""
    most_output: int
    """No higher `max_tokens` would make a difference."""
    searches_web: bool
    wasted: Usage
    """What is known or estimated to have been spent on the last request, if that gave no reply."""

    def prepare(self) -> None:
        """Begin any slow set-up in the background."""

    async def ready(self) -> None:
        """Finish it. `window` is known only then."""

    async def reply(self, prompt: ModelRequest, listen: StreamCallback) -> Reply: ...

    async def close(self) -> None: ...


class RetryableError(ProviderError):
    """A failure after which the same request may well succeed."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__("provider-unavailable", message, "Try again later.")
        self.retry_after = retry_after


class MalformedError(RetryableError):
    def __init__(self) -> None:
        super().__init__("The model's reply was malformed.")


class RefusalError(ProviderError):
    def __init__(self, model: str) -> None:
        super().__init__("refusal", f"{model} declined the task.", "Try another model.")


class ContextOverflowError(ProviderError):
    """The request does not fit the model's window."""

    def __init__(self, said: str) -> None:
        advice = "Use a model with a larger window, or give a local server a larger one."
        super().__init__("context-overflow", f"The request is too large for the model: {said}.", advice)
        stated = _STATED_WINDOW.search(said)
        self.window = int(stated[1]) if stated else None
