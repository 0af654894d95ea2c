"""A model that the editor calls for us, through VS Code's language model API. It needs no key of ours."""

import re
from collections.abc import Iterator
from itertools import groupby

from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.messages import ImagePart, Message, Part, TextPart, ToolCall, ToolResult
from proofmend.core.text import format_list
from proofmend.core.usage import Usage
from proofmend.model.http_errors import excerpt_of
from proofmend.model.protocol import (
    FIRST_MAX_TOKENS,
    ContextOverflowError,
    ImagesRefusedError,
    MalformedError,
    ModelRequest,
    RefusalError,
    Reply,
    RetryableError,
    StreamCallback,
)
from proofmend.session_api import relay

_SMALLEST_WINDOW = 4000
_CHOOSE_ANOTHER = "choose another model with /model"
# VS Code has no codes for these, so they are known by Copilot's words, or by those of the provider that it quotes.
_OVERFLOW = re.compile(r"(?i)exceeds (the )?(token )?limit|(prompt|input) is too long|context.(length|window)")
_CUT_SHORT = "Response too long"
_EMPTY = "Response contained no choices"
_MALFORMED = "Invalid JSON for tool call"
_FILTERED = re.compile(r"(?i)\bfiltered\b")
_TEMPORARY = re.compile(r"(?i)server error|network|firewall|overloaded|timed? ?out|try again")


class Relayed:
    """One of the editor's models. The editor holds the sign-in, and tells neither a price nor what it has cached."""

    api_tag = "vscode"
    max_output_tokens = FIRST_MAX_TOKENS  # the editor sets the limit, so asking again with a higher one is of no use
    searches_web = False
    failed_usage = Usage()

    def __init__(self, name: str, editor: relay.ModelRelay | None) -> None:
        self.name = name
        self.window = _SMALLEST_WINDOW
        self._editor = editor
        self._model: relay.EditorModel | None = None

    def prepare(self) -> None:
        pass

    async def ready(self) -> None:
        if not self._model:
            self._model = self._find_among(await self._editor.list_models() if self._editor else None)
            self.window = max(self._model.max_input_tokens, _SMALLEST_WINDOW)

    def _find_among(self, models: tuple[relay.EditorModel, ...] | None) -> relay.EditorModel:
        """Return the model with our name, which may leave out the vendor."""
        if models is None:
            message = f"The model vscode:{self.name} can be called only from Proofmend's extension for VS Code."
            raise SetupError("bad-model", message, "Go on there, or name another with --model (the model setting).")
        if not models:
            advice = "Sign in to GitHub Copilot, or turn on another extension that provides models, and try again."
            raise SetupError("no-editor-models", "VS Code offers no language model that can use tools.", advice)
        exact = [each for each in models if each.id == self.name][:1]
        found = exact or [each for each in models if each.id.partition("/")[2] == self.name]
        if len(found) > 1:  # the code must not go to a vendor by chance
            advice = f"Name {' or '.join(f'vscode:{each.id}' for each in found)}."
            raise SetupError("no-editor-model", f"Several vendors in VS Code have a model {self.name}.", advice)
        if not found:
            advice = f"It has {format_list([f'vscode:{each.id}' for each in models], 5)}."
            raise SetupError("no-editor-model", f"VS Code has no model {self.name}.", advice)
        return found[0]

    async def reply(self, request: ModelRequest, on_event: StreamCallback) -> Reply:
        assert self._editor
        assert self._model
        self.failed_usage = Usage()
        if request.images and not self._model.takes_images:
            raise ImagesRefusedError(self.name, "VS Code says that it takes none")
        parts: list[TextPart | ToolCall] = []

        def on_part(part: relay.RelayedText | relay.RelayedCall | None) -> None:
            if part:
                self.failed_usage = Usage(calls=1, editor_calls=1)
                parts.append(
                    TextPart(part.text) if part.kind == "text" else ToolCall(part.id, part.name, part.arguments)
                )
            on_event(parts[-1] if part else None)

        tools = tuple(relay.RelayedTool(tool.name, tool.description, tool.schema) for tool in request.tools)
        sent = relay.RelayedRequest(self._model.id, tuple(_convert_messages(request)), tools)
        outcome = await self._editor.call_model(sent, on_part)
        said = outcome.failure.message if outcome.failure else ""
        if outcome.failure and not said.startswith((_CUT_SHORT, _EMPTY)):
            raise self._explain(outcome.failure, bool(request.images))
        images = sum(image.tokens for message in request.messages for image in message.images)
        input_tokens = outcome.input_tokens and outcome.input_tokens + images
        usage = Usage(1, input_tokens, output_tokens=outcome.output_tokens, editor_calls=1)
        return Reply(tuple(_join_texts(parts)), usage, "too-long" if said.startswith(_CUT_SHORT) else "whole")

    def _explain(self, failure: relay.RelayFailure, has_images: bool) -> ProofmendError:
        said = excerpt_of(failure.message) or failure.code
        match failure.code:
            case "NoPermissions":
                advice = "Try again, and choose Allow when VS Code asks."
                return SetupError("model-not-allowed", f"VS Code has not let Proofmend use {self.name}.", advice)
            case "NotFound":
                message = f"VS Code no longer has the model {self.name}."
                return SetupError("no-editor-model", message, f"Sign in again, or {_CHOOSE_ANOTHER}.")
            case "Blocked" | "ChatQuotaExceeded":
                message = f"A limit of your plan for {self.name} is reached ({said})."
                return ProviderError("plan-limit", message, f"Go on later, or {_CHOOSE_ANOTHER}.")
            case "ChatRateLimited":
                return RetryableError(f"{self.name} is getting too many requests: {said}.", is_overload=True)
        if _OVERFLOW.search(said):
            return ContextOverflowError(said)
        if said == _MALFORMED:
            return MalformedError()
        if _FILTERED.search(said):
            return RefusalError(self.name, said)
        if _TEMPORARY.search(said):
            return RetryableError(f"The provider failed: {said}.")
        if has_images:
            return ImagesRefusedError(self.name, said)
        message = f"{self.name} failed in VS Code: {said}."
        return ProviderError("provider-error", message, f"Try again, or {_CHOOSE_ANOTHER}.")

    async def close(self) -> None:
        pass


def _convert_messages(request: ModelRequest) -> Iterator[relay.RelayedMessage]:
    """Yield the request's messages in the only order and form that all of VS Code's providers take whole.

    The system prompt is the user's first message. Results have a message of their own, right after their calls.
    A reply has one text, since Copilot drops any other.
    """
    if request.system:
        yield relay.RelayedMessage("user", (relay.RelayedText(request.system),))
    for message in request.messages:
        if message.role == "assistant":
            texts = [relay.RelayedText(message.text)] if message.text.strip() else []
            calls = [relay.RelayedCall(call.id, call.name, call.arguments) for call in message.calls]
            yield relay.RelayedMessage("assistant", (*texts, *calls))
            continue
        if results := [part for part in message.parts if isinstance(part, ToolResult)]:
            yield relay.RelayedMessage("user", tuple(relay.RelayedResult(each.call, each.text) for each in results))
        if rest := tuple(_convert_texts_and_images(message, request)):
            yield relay.RelayedMessage("user", rest)


def _convert_texts_and_images(
    message: Message, request: ModelRequest
) -> Iterator[relay.RelayedText | relay.RelayedImage]:
    for part in message.parts:
        for each in part.images if isinstance(part, ToolResult) else (part,):
            if isinstance(each, TextPart):
                yield relay.RelayedText(each.text)
            elif isinstance(each, ImagePart):
                yield relay.RelayedText(each.label)
                yield relay.RelayedImage(each.media_type, request.in_base64(each))


def _join_texts(parts: list[TextPart | ToolCall]) -> Iterator[Part]:
    """Yield the parts of a reply, with each run of streamed text as one."""
    for is_text, run in groupby(parts, key=lambda part: isinstance(part, TextPart)):
        if not is_text:
            yield from run
        elif (text := "".join(part.text for part in run if isinstance(part, TextPart))).strip():
            yield TextPart(text)
