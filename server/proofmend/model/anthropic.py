"""Anthropic's Messages API, on its SDK."""

from __future__ import annotations

import asyncio
import json
import re
import threading
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.messages import Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.providers import Provider
from proofmend.core.text import encodable
from proofmend.core.usage import Usage
from proofmend.model.anthropic_hosts import DIRECT, HOSTS
from proofmend.model.anthropic_search import heard, offer_search, searches_in, without_lapsed_searches
from proofmend.model.http_errors import ErrorClassifier
from proofmend.model.prices import listed_window, priced
from proofmend.model.protocol import (
    MalformedError,
    ModelRequest,
    RefusalError,
    Reply,
    RetryableError,
    StreamCallback,
    StreamEvent,
)

if TYPE_CHECKING:  # the SDK takes two seconds to import, so that happens in a thread while the tests run
    import anthropic
    from anthropic.lib.streaming import AsyncMessageStream

    from proofmend.model.anthropic_hosts import Client

_RECENT = re.compile(r"claude-[a-z]+-(4-[6-9]\b|[5-9])")
_OUTPUT_LIMIT = re.compile(r"max_tokens: \d+ > (\d+)")
_CACHE = {"cache_control": {"type": "ephemeral"}}


class Anthropic:
    def __init__(self, name: str, provider: Provider) -> None:
        host = HOSTS[provider.name]
        self.name = name
        self.window = 200_000
        self.most_output = 64_000
        self.searches_web = host.searches_web
        self.wasted = Usage()
        self._provider = provider
        self._host = host
        self._client: Client | None = None
        self._loading = threading.Lock()

    def prepare(self) -> None:
        def load_quietly() -> None:
            with suppress(ProofmendError):  # `ready` meets it again
                self._load()

        threading.Thread(target=load_quietly, daemon=True).start()

    async def ready(self) -> None:
        if self._client is None:
            await asyncio.to_thread(self._load)

    def _load(self) -> None:
        with self._loading:
            if self._client is not None:
                return
            try:
                # Retries and patience are the agent's: the SDK obeys any retry-after, and stops once a stream starts.
                # llama.cpp drops a connection that is used for a second stream.
                client = self._host.connect(max_retries=0, timeout=None, default_headers={"Connection": "close"})
            except ProofmendError:
                raise
            except Exception as error:
                raise SetupError("bad-provider", f"The client for {self.name} cannot be set up: {error}") from None
            client.messages  # noqa: B018 (it imports the rest)
            self.window = listed_window(self.name, self._host.vendor) or self.window
            self._client = client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def reply(self, prompt: ModelRequest, listen: StreamCallback) -> Reply:
        await self.ready()
        assert self._client
        stream, self.wasted = None, Usage()
        try:
            async with self._client.messages.stream(**self._request(prompt)) as stream:
                has_half_a_call = await _relay(stream, listen)
                reply = self._reply(await stream.get_final_message())
                if has_half_a_call and reply.ending == "whole":
                    raise MalformedError
                return reply
        except BaseException as error:
            with suppress(AssertionError, AttributeError):  # nothing had come, or nothing that was counted
                self.wasted = replace(self._usage(stream.current_message_snapshot), calls=0) if stream else Usage()
            if isinstance(error, Exception):
                raise self._explained(error, self._client, has_begun=stream is not None) from None
            raise

    def _request(self, prompt: ModelRequest) -> dict[str, Any]:
        messages = [
            {"role": message.role, "content": [_block(p) for p in message.parts if p.kind != "prose" or p.text.strip()]}
            for message in without_lapsed_searches(prompt.messages)
        ]
        request: dict[str, Any] = {
            "model": self.name,
            "max_tokens": min(prompt.max_tokens, self.most_output),
            "system": prompt.system,
            "messages": messages,
        }
        if not prompt.tools:  # a summary, which is asked for once and needs no thought
            return request
        request["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": t.schema} for t in prompt.tools
        ]
        is_recent = bool(_RECENT.search(self.name))
        if prompt.web_search:
            offer_search(request, self._host, is_recent)
        if is_recent:
            request["thinking"] = {"type": "adaptive", "display": "summarized"}
        # A mark on the last block is the older way to say it, which the clouds are sure to know.
        (request if self._host is DIRECT else request["messages"][-1]["content"][-1]).update(_CACHE)
        return request

    def _reply(self, message: anthropic.types.Message) -> Reply:
        cites = any(block.type == "text" and block.citations for block in message.content)  # then text comes in scraps
        parts = tuple(_part(block) for block in message.content if block.type != "text" or block.text.strip() or cites)
        reply = Reply(parts, self._usage(message), searches=searches_in(message))
        match message.stop_reason:
            case None:
                raise RetryableError("The model's reply broke off.")
            case "refusal":
                raise RefusalError(self.name)
            case "end_turn" | "tool_use" | "stop_sequence":
                return reply
            case "pause_turn" if all(part.kind != "call" for part in parts):  # a call would need its result first
                return replace(reply, ending="paused")
            case "max_tokens":
                return replace(reply, ending="too-long")
            case "model_context_window_exceeded":
                return replace(reply, ending="no-room")
        return replace(reply, ending="broken")

    def _usage(self, message: anthropic.types.Message) -> Usage:
        used = message.usage
        return priced(
            self.name,
            self._host.vendor,
            fresh=used.input_tokens or 0,
            cached=used.cache_read_input_tokens or 0,
            written=used.cache_creation_input_tokens or 0,
            output=used.output_tokens or 0,
            searches=searches_in(message),
        )

    def _explained(self, error: Exception, client: Client, has_begun: bool) -> Exception:
        import anthropic
        import httpx2

        host = client.base_url.host
        match error:
            case ProofmendError():
                return error
            case anthropic.APIStatusError() if limit := _OUTPUT_LIMIT.search(error.message):
                self.most_output = int(limit[1])
                return RetryableError(f"{self.name} writes at most {self.most_output:,} tokens at a time.", 0)
            case anthropic.APIStatusError():
                keys = [getattr(client, name, None) for name in ("api_key", "auth_token", "access_token")]
                service = ErrorClassifier(self.name, host, self._host.key_advice, self._provider.address_variable, keys)
                return service.error(error.status_code, error.body, error.response.headers)
            case anthropic.APIConnectionError() | httpx2.TransportError():
                return RetryableError(f"The connection to {host} failed: {str(error).rstrip('.')}.")
            case AssertionError() | AttributeError() | LookupError() | RuntimeError() | ValueError() if has_begun:
                return MalformedError()  # empty, out of order, short of a field, or broken JSON
            case _ if isinstance(error, anthropic.CredentialsError) or (self._host is not DIRECT and not has_begun):
                # Each cloud's library has errors of its own, so there any error before a reply is taken for this.
                return SetupError(
                    "no-key", f"There are no usable credentials for {host}: {error}", self._host.key_advice
                )
            case anthropic.AnthropicError():
                return ProviderError("provider-error", f"The Anthropic client failed: {error}")
        return error


async def _relay(stream: AsyncMessageStream[Any], listen: StreamCallback) -> bool:
    """Returns whether a call was cut short. Such a one is closed like any other, and the SDK completes its JSON."""
    arguments, has_half_a_call = "", False
    async for event in stream:
        piece: StreamEvent = None
        if event.type == "text":
            piece = TextPart(event.text)
        elif event.type == "thinking":
            piece = Thinking(event.thinking)
        elif event.type == "content_block_start":
            arguments = ""
        elif event.type == "input_json":
            arguments += event.partial_json
        elif event.type == "content_block_stop" and (block := event.content_block).type == "tool_use":
            try:
                if arguments and json.loads(arguments) == block.input:
                    piece = ToolCall(block.id, block.name, block.input)
            except ValueError:
                has_half_a_call = True
        elif event.type == "content_block_stop":
            piece = heard(event.content_block)
        listen(piece)
    return has_half_a_call


def _part(block: anthropic.types.ContentBlock) -> Part:
    if block.type == "text":
        return TextPart(block.text, tuple(citation.to_dict() for citation in block.citations or ()))
    if block.type == "tool_use":
        return ToolCall(block.id, block.name, block.input if isinstance(block.input, dict) else {})
    return Thinking(block.thinking if block.type == "thinking" else "", block.to_dict())


def _block(part: Part) -> dict[str, object]:
    match part:
        case TextPart():
            cited = {"citations": list(part.citations)} if part.citations else {}
            return {"type": "text", "text": encodable(part.text), **cited}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            block = {"type": "tool_result", "tool_use_id": part.call, "content": encodable(part.text)}
            return {**block, "is_error": True} if part.failed else dict(block)
        case Thinking():
            return dict(part.block)
