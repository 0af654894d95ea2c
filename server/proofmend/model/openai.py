"""The chat completions API of OpenAI, and of the many servers that copy it.

It is spoken directly, since the copies each stray from it a little, and its SDK would add a third to the install.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from proofmend.core.arguments import read_argument_object
from proofmend.core.errors import SetupError
from proofmend.core.messages import Message, Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.providers import Provider
from proofmend.core.text import encodable
from proofmend.core.usage import Usage
from proofmend.model.http_errors import ErrorClassifier
from proofmend.model.prices import listed_window, priced
from proofmend.model.protocol import MalformedError, ModelRequest, RefusalError, Reply, RetryableError, StreamCallback

if TYPE_CHECKING:
    import httpx2

_CHARACTERS_A_TOKEN = 4
_THINKING_FIELDS = ("reasoning_content", "reasoning")
_FAILURES = (None, "error", "abort", "insufficient_system_resource")
_LIMITS = ("length", "model_length")
CALL_EXTRAS = "call_extras"
"""The key in a `Thinking` block for what must go back with each call, by its id. Gemini signs its thinking there."""


def address_of(provider: Provider) -> str:
    """Return the base URL of the provider's API."""
    address = (os.environ.get(provider.address_variable) or provider.default_address).rstrip("/")
    if not provider.is_local:
        return address
    # A local server is named as its own tools name it, by its host alone.
    if "://" not in address:
        address = f"http://{address}" + ("" if ":" in address else f":{provider.default_address.rpartition(':')[2]}")
    return f"{address.removesuffix('/v1')}/v1"


class OpenAI:
    """A `Model` that is called through the chat completions API."""

    api_tag = "OpenAI"
    max_output_tokens = 0  # no limit is sent, since servers disagree on its name and on what to do when it is too high
    searches_web = False

    def __init__(self, name: str, provider: Provider) -> None:
        self.name = name
        self.window = 128_000
        self.failed_usage = Usage()
        self._provider = provider
        self._key_variable = provider.key_variables[0]
        self._key = os.environ.get(self._key_variable, "").strip()
        self._client: httpx2.AsyncClient | None = None

    def prepare(self) -> None:
        """Do nothing, since this client has no slow set-up."""

    async def ready(self) -> None:
        self._client = self._client or await asyncio.to_thread(self._connect)

    def _connect(self) -> httpx2.AsyncClient:
        import httpx2

        provider, address = self._provider, address_of(self._provider)
        if not (self._key or provider.is_local or address != provider.default_address):
            advice = f"Set {self._key_variable}, or {provider.address_variable} for another server."
            raise SetupError("no-key", f"There is no key for {self.name}.", advice)
        if not self._key.isprintable():  # httpx2's own error would quote it
            raise SetupError("rejected-key", "The key has a line break in it.", f"Check {self._key_variable}.")
        if not provider.is_local:
            self.window = listed_window(self.name, None) or self.window
        # llama.cpp drops a connection that is used for a second stream.
        headers = {"Connection": "close", **({"Authorization": f"Bearer {self._key}"} if self._key else {})}
        try:
            client = httpx2.AsyncClient(base_url=address, headers=headers, timeout=None)
            if client.base_url.scheme not in ("http", "https"):
                raise ValueError("it must start with http:// or https://")
        except (httpx2.InvalidURL, ValueError) as error:
            message = f"The client for {self.name} cannot be set up: {error}."
            raise SetupError("bad-provider", message, f"Check {provider.address_variable} and the key.") from None
        return client

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def reply(self, request: ModelRequest, on_event: StreamCallback) -> Reply:
        await self.ready()
        import httpx2

        assert self._client
        variable, host = self._provider.address_variable, self._client.base_url.netloc.decode()
        classifier = ErrorClassifier(
            self.name, host, f"Check {self._key_variable}.", variable, [self._key], bool(request.images)
        )
        body, accumulator = json.dumps(self._request(request)), StreamAccumulator(on_event)
        sent = _estimate_tokens(body, request)
        headers = {"Content-Type": "application/json"}
        try:
            async with self._client.stream("POST", "chat/completions", content=body, headers=headers) as response:
                if not response.is_success:
                    raise classifier.error(response.status_code, _parse_error(await response.aread()), response.headers)
                async for event in httpx2.EventSource(response):
                    if event.data.strip() not in ("", "[DONE]"):
                        if (chunk := json.loads(event.data)).get("error"):
                            raise classifier.error(200, chunk, {})
                        accumulator.add(chunk)
            if accumulator.finish_reason == "content_filter":
                raise RefusalError(self.name)
            return accumulator.reply(self._usage(accumulator, sent))
        except httpx2.RequestError as error:
            hint = f" Is the server running there ({variable})?" if isinstance(error, httpx2.ConnectError) else ""
            raise RetryableError(f"The connection to {host} failed: {str(error).rstrip('.')}.{hint}") from None
        except (ValueError, TypeError, AttributeError):
            raise MalformedError from None
        finally:
            used = self._usage(accumulator, sent) if accumulator.characters else Usage()
            self.failed_usage = replace(used, calls=0)

    def _request(self, request: ModelRequest) -> dict[str, object]:
        functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in request.tools]
        messages = (entry for message in request.messages for entry in _to_api_messages(message, request))
        return {
            "model": self.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            **({"tools": [{"type": "function", "function": function} for function in functions]} if functions else {}),
            "messages": [{"role": "system", "content": request.system}, *messages],
        }

    def _usage(self, accumulator: StreamAccumulator, sent: int) -> Usage:
        """Return what the request used. Where the server does not count tokens, the estimate `sent` is used."""
        counted = accumulator.usage
        total = counted.get("prompt_tokens") or sent
        output = counted.get("completion_tokens") or accumulator.characters // _CHARACTERS_A_TOKEN
        cached = min(total, (counted.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        if self._provider.is_local:
            return Usage(1, total, cached, output)
        return priced(self.name, None, fresh=total - cached, cached=cached, output=output)


def _estimate_tokens(body: str, request: ModelRequest) -> int:
    images = [image for message in request.messages for image in message.images]
    characters = len(body) - sum(image.size * 4 // 3 for image in images)  # without their base64
    return characters // _CHARACTERS_A_TOKEN + sum(image.tokens for image in images)


def _parse_error(body: bytes) -> object:
    try:
        return json.loads(body)
    except ValueError:
        return body.decode(errors="replace")


def _to_api_messages(message: Message, request: ModelRequest) -> Iterator[dict[str, Any]]:
    """Yield the API's form of a message. Each tool result is a message of its own there."""
    if message.role == "user":
        for result in (part for part in message.parts if isinstance(part, ToolResult)):
            text = f"Error: {result.text}" if result.failed else result.text
            yield {"role": "tool", "tool_call_id": result.call, "content": encodable(text)}
        text = encodable("\n\n".join(part.text for part in message.parts if part.kind == "prose"))
        content: list[dict[str, Any]] = []
        for image in message.images:  # a tool's message cannot hold one, so it comes as the user's
            url = f"data:{image.media_type};base64,{request.in_base64(image)}"
            content += [
                {"type": "text", "text": encodable(image.label)},
                {"type": "image_url", "image_url": {"url": url}},
            ]
        if content:
            yield {"role": "user", "content": [*content, {"type": "text", "text": text}] if text else content}
        elif text:
            yield {"role": "user", "content": text}
        return
    thought = {key: value for part in message.parts if isinstance(part, Thinking) for key, value in part.block.items()}
    extras: Any = thought.pop(CALL_EXTRAS, {})
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        | extras.get(call.id, {})
        for call in message.calls
    ]
    yield {"role": "assistant", "content": message.text, **thought, **({"tool_calls": calls} if calls else {})}


@dataclass
class _PartialToolCall:
    given_id: str | None
    name: str = "unnamed"
    arguments: str = ""
    is_announced: bool = False
    extra_content: object = None
    # Some servers give every call the same id, or none. Nine letters and digits suit the strictest.
    id: str = field(default_factory=lambda: secrets.token_hex(5)[:9])

    def whole(self) -> ToolCall:
        arguments = json.loads(self.arguments.strip() or "{}")
        return ToolCall(self.id, self.name, read_argument_object(arguments))


class StreamAccumulator:
    """Puts a reply together from the chunks of a chat completion, and passes each piece on as it comes."""

    def __init__(self, on_event: StreamCallback) -> None:
        self.usage: dict[str, Any] = {}
        self._listen = on_event
        self._text = ""
        self._thinking: dict[str, str] = {}
        self._calls: list[_PartialToolCall] = []
        self._by_index: dict[int | None, _PartialToolCall] = {}
        self.finish_reason: str | None = None

    @property
    def characters(self) -> int:
        return sum(map(len, (self._text, *self._thinking.values(), *(call.arguments for call in self._calls))))

    def add(self, chunk: dict[str, Any]) -> None:
        self._listen(None)
        self.usage = chunk.get("usage") or self.usage
        for choice in (chunk.get("choices") or [])[:1]:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or {}
            if name := next((name for name in _THINKING_FIELDS if delta.get(name)), None):
                self._thinking[name] = self._thinking.get(name, "") + delta[name]
                self._listen(Thinking(delta[name]))
            if text := delta.get("content") or delta.get("refusal"):
                self._text += text
                self._listen(TextPart(text))
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        index, given_id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        call = self._by_index.get(index)
        # Some servers send each call whole, and number them all 0.
        if call is None or (function.get("name") and (call.is_announced or given_id not in (None, call.given_id))):
            self._calls.append(call := _PartialToolCall(given_id))
            self._by_index[index] = call
        # A name that the model has made up goes back in every later request, where OpenAI refuses an odd one.
        call.name = re.sub(r"[^A-Za-z0-9_-]", "_", function.get("name") or call.name)[:64]
        call.extra_content = piece.get("extra_content") or call.extra_content
        more = function.get("arguments") or ""
        call.arguments += more if isinstance(more, str) else json.dumps(more)
        is_next = all(earlier.is_announced for earlier in self._calls if earlier is not call)
        if is_next and not call.is_announced and call.arguments.endswith("}"):
            with suppress(ValueError):
                self._listen(call.whole())
                call.is_announced = True

    def reply(self, usage: Usage) -> Reply:
        """Return the whole reply. Raise `ValueError` if a call's arguments are not JSON."""
        if self.finish_reason in _FAILURES:
            raise RetryableError("The model's reply broke off.")
        parts: list[Part] = [Thinking(text, {name: text}) for name, text in self._thinking.items()]
        if extras := {call.id: {"extra_content": call.extra_content} for call in self._calls if call.extra_content}:
            parts.append(Thinking("", {CALL_EXTRAS: extras}))
        parts += [TextPart(self._text)] if self._text.strip() else []
        if self.finish_reason in _LIMITS:
            return Reply((*parts, *(ToolCall(call.id, call.name, {}) for call in self._calls)), usage, "too-long")
        return Reply((*parts, *(call.whole() for call in self._calls)), usage)
