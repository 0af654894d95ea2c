"""What passes between a task and a language model that the front end has access to, as VS Code has to Copilot's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol


@dataclass(frozen=True)
class EditorModel:
    """A model that the front end can call. Its `id` is what follows `vscode:` in the model setting."""

    id: str
    name: str
    max_input_tokens: int
    takes_images: bool


@dataclass(frozen=True)
class RelayedText:
    """Text in a message, or the next piece of a reply's text."""

    text: str
    kind: Literal["text"] = field(default="text", kw_only=True)


@dataclass(frozen=True)
class RelayedImage:
    """An image in a message."""

    media_type: str
    base64: str
    kind: Literal["image"] = field(default="image", kw_only=True)


@dataclass(frozen=True)
class RelayedCall:
    """The model's request to run a tool."""

    id: str
    name: str
    arguments: Mapping[str, object]
    kind: Literal["call"] = field(default="call", kw_only=True)


@dataclass(frozen=True)
class RelayedResult:
    """A tool's answer to the call whose id is `call`."""

    call: str
    text: str
    kind: Literal["result"] = field(default="result", kw_only=True)


@dataclass(frozen=True)
class RelayedMessage:
    """One message to or from the model. There is no role for a system prompt."""

    role: Literal["user", "assistant"]
    parts: tuple[RelayedText | RelayedImage | RelayedCall | RelayedResult, ...]


@dataclass(frozen=True)
class RelayedTool:
    """A tool as the model is told of it. `input_schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    input_schema: Mapping[str, object]


@dataclass(frozen=True)
class RelayedRequest:
    """All that is sent to get one reply. `model` is the id of an `EditorModel`."""

    model: str
    messages: tuple[RelayedMessage, ...]
    tools: tuple[RelayedTool, ...]


@dataclass(frozen=True)
class RelayFailure:
    """Why a reply did not come, or not whole. `code` and `message` are the editor's own, or its model provider's."""

    code: str
    message: str


@dataclass(frozen=True)
class RelayedOutcome:
    """How a request ended. The tokens are as the front end has counted them, or 0 if it could not."""

    input_tokens: int = 0
    output_tokens: int = 0
    failure: RelayFailure | None = None


PartCallback = Callable[[RelayedText | RelayedCall | None], None]
"""Is given a reply as it comes: text in pieces, each call once whole, None for other signs of life."""


class ModelRelay(Protocol):
    """The part of a front end's `Client` that reaches its models."""

    async def list_models(self) -> tuple[EditorModel, ...] | None: ...

    async def call_model(self, request: RelayedRequest, on_part: PartCallback) -> RelayedOutcome: ...
