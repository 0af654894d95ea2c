"""The interface that every provider's client meets, and the errors that it can raise."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from proofmend.core.errors import ProviderError
from proofmend.core.messages import ImagePart, Message, Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.settings import Effort
from proofmend.core.usage import Usage

FIRST_MAX_TOKENS = 16_000
WEB_SEARCH = "web_search"
_STATED_WINDOW = re.compile(r"(?:>|length is|context (?:size|length) \(|limit of|allowed \(?) ?(\d{3,})")


@dataclass(frozen=True)
class Search:
    """A web search that the provider makes itself. A `ToolResult` follows, which is only for showing to the user."""

    id: str
    query: str


StopReason = Literal["whole", "too-long", "no-room", "paused", "broken"]
StreamEvent = TextPart | Thinking | ToolCall | Search | ToolResult | None
StreamCallback = Callable[[StreamEvent], None]
"""Is given a reply as it comes: text and thinking in pieces, each call once whole, None for other signs of life."""


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: Mapping[str, object]


@dataclass(frozen=True)
class ModelRequest:
    """All that is sent to a model to get one reply."""

    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    max_tokens: int = FIRST_MAX_TOKENS
    web_search: bool = False
    images: Mapping[str, bytes] = field(default_factory=dict)
    """The data of each image in the messages, by its blob."""
    effort: Effort | None = None
    """None leaves it to the model. A client does not send it to a model that is known to refuse it."""

    def in_base64(self, image: ImagePart) -> str:
        return base64.b64encode(self.images[image.blob]).decode()


@dataclass(frozen=True)
class Reply:
    """A model's answer to one request, and what it cost."""

    parts: tuple[Part, ...]
    usage: Usage
    stop_reason: StopReason = "whole"
    """Why the reply ended. Unless it is "whole", its calls must not be run.

    "too-long" means that it met `max_tokens`, and "no-room" that it met the end of the context window.
    """
    searches: int = 0

    @property
    def tokens(self) -> int:
        """The size of the reply and its request, or 0 if unknown: a request is counted again after each search."""
        return 0 if self.searches else self.usage.input_tokens + self.usage.output_tokens


class Model(Protocol):
    """One model at one provider. It sends a request once; retries and fallback are left to `ModelClient`."""

    api_tag: str
    """Names the client's API in the digest that is stored with each reply. It must never change.

    With another tag, the thinking in stored conversations would no longer be sent back to the model.
    """
    name: str
    window: int
    """The most tokens in a request and its reply. It may be a guess, which the agent corrects from overflows."""
    max_output_tokens: int
    """A `max_tokens` above this makes no difference."""
    searches_web: bool
    failed_usage: Usage
    """The known or estimated usage of the last request, if that gave no reply."""

    def prepare(self) -> None:
        """Begin any slow set-up in the background."""

    async def ready(self) -> None:
        """Finish the set-up. `window` is known only after this."""

    async def reply(self, request: ModelRequest, on_event: StreamCallback) -> Reply: ...

    async def close(self) -> None: ...


class RetryableError(ProviderError):
    """A failure after which the same request may well succeed. An overload or a rate limit takes longer to pass."""

    def __init__(
        self,
        message: str,
        retry_after: float | None = None,
        is_overload: bool = False,
        next_step: str = "Try again later.",
    ) -> None:
        super().__init__("provider-unavailable", message, next_step)
        self.retry_after = retry_after
        self.is_overload = is_overload


class MalformedError(RetryableError):
    """The provider's stream could not be read as a reply."""

    def __init__(self) -> None:
        super().__init__("The model's reply was malformed.")


class RefusalError(ProviderError):
    """The model declined to do the task."""

    def __init__(self, model: str, reason: str = "") -> None:
        message = f"{model} declined the task ({reason})." if reason else f"{model} declined the task."
        super().__init__("refusal", message, "Harmless work can be declined too. Try another model.")


class ImagesRefusedError(ProviderError):
    """A request that holds images was refused, and may succeed without them."""

    def __init__(self, model: str, said: str) -> None:
        super().__init__("provider-error", f"{model} refused a request with images ({said}).")


class ThinkingRefusedError(ProviderError):
    """The provider no longer accepts the thinking of earlier replies. The request may succeed without it."""

    def __init__(self, model: str, said: str) -> None:
        super().__init__("provider-error", f"{model} refused its earlier thinking ({said}).")


class ContextOverflowError(ProviderError):
    """The request does not fit the model's window."""

    def __init__(self, said: str) -> None:
        advice = "Use a model with a larger window, or give a local server a larger one."
        super().__init__("context-overflow", f"The request is too large for the model: {said}.", advice)
        stated = _STATED_WINDOW.search(said)
        self.window = int(stated[1]) if stated else None
