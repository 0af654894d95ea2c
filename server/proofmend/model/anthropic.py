"""The client for Anthropic's Messages API, and the hosts that serve it.

It also offers Anthropic's web search, which runs on the provider's servers in the middle of a reply.
"""

from __future__ import annotations

import asyncio
import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from proofmend.core.arguments import read_argument_object
from proofmend.core.errors import ProofmendError, ProviderError, SetupError, how_to_install
from proofmend.core.messages import Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.usage import Usage
from proofmend.model import protocol
from proofmend.model.access import Access
from proofmend.model.anthropic_request import build_request
from proofmend.model.connection_errors import SECONDS_TO_CONNECT, explain_client_error, explain_connection_error
from proofmend.model.http_errors import ErrorClassifier, excerpt_of, wrong_address
from proofmend.model.prices import listed_window, priced
from proofmend.model.protocol import MalformedError, ModelRequest, RefusalError, Reply, RetryableError, StreamCallback

if TYPE_CHECKING:  # the SDK takes two seconds to import, so that happens in a thread while the tests run
    import anthropic
    from anthropic.lib.streaming import AsyncMessageStream

    SdkClient = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

_OUTPUT_LIMIT = re.compile(r"max_tokens: \d+ > (\d+)")
_STOP_REASONS: dict[str, protocol.StopReason] = dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "whole")
_STOP_REASONS |= {"max_tokens": "too-long", "model_context_window_exceeded": "no-room"}


@dataclass(frozen=True)
class Host:
    """One place that serves Anthropic's models: Anthropic itself, or a cloud."""

    connect: Callable[..., SdkClient]
    vendor: str
    """The vendor whose prices apply."""
    sign_in_advice: str = ""
    """What to do if a cloud refuses the user, or finds no credentials."""
    searches_web: bool = True


def _direct(access: Access, **options: Any) -> SdkClient:
    import anthropic

    if access.key_source in ("stored", "pasted"):  # otherwise the SDK reads the environment, or finds a sign-in
        options |= {"api_key": access.read_key(), "base_url": access.url()}
    elif not access.is_environments_address:  # the SDK would send the code to another address than was set up
        raise access.missing_key("Anthropic's models")
    client = anthropic.AsyncAnthropic(**options)
    if not access.is_environments_address:
        # The SDK has added ANTHROPIC_CUSTOM_HEADERS, which can hold another address's key. No option prevents that.
        client._custom_headers = options["default_headers"]
    client.api_key = access.check_key(client.api_key or "") or None
    client.auth_token = access.check_key(client.auth_token or "") or None
    if not (client.api_key or client.auth_token or client.credentials):
        raise access.missing_key("Anthropic's models")
    if client.base_url.scheme not in ("http", "https"):
        advice = "Begin it with http:// or https://, or unset it."
        raise SetupError("bad-provider", "ANTHROPIC_BASE_URL is not an address.", advice)
    return client


def _bedrock(access: Access, **options: Any) -> SdkClient:
    import anthropic

    _require("bedrock", "botocore")
    return anthropic.AsyncAnthropicBedrock(aws_region=access.address or None, **options)


def _vertex(access: Access, **options: Any) -> SdkClient:
    import anthropic

    _require("vertex", "google", "google.auth")
    return anthropic.AsyncAnthropicVertex(region=access.address or anthropic.not_given, **options)


def _require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SetupError("missing-extra", f"This provider needs the extra {extra}.", how_to_install(extra))


_VERTEX_ADVICE = "Run `gcloud auth application-default login`, and set ANTHROPIC_VERTEX_PROJECT_ID."
DIRECT = Host(_direct, "anthropic")
HOSTS = {
    "anthropic": DIRECT,
    "bedrock": Host(_bedrock, "aws", "Check your AWS credentials, or AWS_BEARER_TOKEN_BEDROCK.", searches_web=False),
    "vertex": Host(_vertex, "google", _VERTEX_ADVICE),
}


class Anthropic:
    """A `Model` that is called through Anthropic's SDK: directly, on Bedrock or on Vertex."""

    api_tag = "Anthropic"

    def __init__(self, name: str, access: Access) -> None:
        self._host = HOSTS[access.provider.name]
        self._access = access
        self._streams_arguments = True
        self.name = name
        self.window = 200_000
        self.max_output_tokens = 64_000
        self.searches_web = self._host.searches_web
        self.failed_usage = Usage()
        self._client: SdkClient | None = None
        self._failure: ProofmendError | None = None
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
            if self._failure:  # to try again could mean waiting for a locked keyring again
                raise self._failure
            try:
                self._client = self._client or self._connect()
            except ProofmendError as error:
                self._failure = error
                raise

    def _connect(self) -> SdkClient:
        import anthropic
        import httpx2

        # Retries and timeouts are the agent's: the SDK obeys any retry-after, and stops once a stream starts.
        options: dict[str, Any] = {"max_retries": 0, "timeout": httpx2.Timeout(None, connect=SECONDS_TO_CONNECT)}
        try:
            # If a proxy's variable is wrong, the client that the SDK would make prints a traceback as it is freed.
            options["http_client"] = anthropic.DefaultAsyncHttpxClient()
            # llama.cpp drops a connection that is used for a second stream.
            client = self._host.connect(self._access, **options, default_headers={"Connection": "close"})
        except ProofmendError:
            raise
        except Exception as error:
            raise explain_client_error(error, self.name) from None
        client.messages  # noqa: B018 (it imports the rest)
        self.window = listed_window(self.name, self._host.vendor) or self.window
        return client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def reply(self, request: ModelRequest, on_event: StreamCallback) -> Reply:
        await self.ready()
        assert self._client
        stream, self.failed_usage = None, Usage()
        limited = replace(request, max_tokens=min(request.max_tokens, self.max_output_tokens))
        try:
            body = build_request(limited, self.name, self._access.provider.name, self._streams_arguments)
            async with self._client.messages.stream(**body) as stream:
                if stream.response.headers.get("content-type", "").startswith("text/html"):
                    raise wrong_address(self._client.base_url.host, "it sent a web page", self._access.address_source)
                has_half_a_call = await _relay(stream, on_event)
                reply = self._reply(await stream.get_final_message())
                if has_half_a_call and reply.stop_reason == "whole":
                    raise MalformedError
                return reply
        except BaseException as error:
            with suppress(AssertionError, AttributeError):  # nothing had come, or nothing that was counted
                if stream:
                    self.failed_usage = replace(self._usage(stream.current_message_snapshot), calls=0)
            if isinstance(error, Exception):
                raise self._translate_error(error, self._client, request, has_begun=stream is not None) from None
            raise

    def _reply(self, message: anthropic.types.Message) -> Reply:
        cites = any(block.type == "text" and block.citations for block in message.content)  # then text comes in scraps
        parts = tuple(_part(block) for block in message.content if block.type != "text" or block.text.strip() or cites)
        if message.stop_reason is None:
            raise RetryableError("The model's reply broke off.")
        if message.stop_reason == "refusal":
            raise RefusalError(self.name, _describe_refusal(message))
        stop_reason = _STOP_REASONS.get(message.stop_reason, "broken")
        if message.stop_reason == "pause_turn" and all(part.kind != "call" for part in parts):
            stop_reason = "paused"  # a call would need its result first
        return Reply(parts, self._usage(message), stop_reason, _count_searches(message))

    def _usage(self, message: anthropic.types.Message) -> Usage:
        used = message.usage
        fresh, output = used.input_tokens or 0, used.output_tokens or 0
        cached, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        tokens = {"fresh": fresh, "cached": cached, "written": written, "output": output}
        served = message.model if self.name.startswith("arn:") else None  # a Bedrock profile's name tells nothing
        return priced(self.name, self._host.vendor, **tokens, searches=_count_searches(message), served=served)

    def _translate_error(
        self, error: Exception, client: SdkClient, request: ModelRequest, has_begun: bool
    ) -> Exception:
        """Turn an error of the SDK into one of ours, which says whether to retry and what the user can do."""
        import anthropic
        import httpx2

        host, source = client.base_url.host, self._access.address_source
        key_advice = self._host.sign_in_advice or self._access.key_advice
        match error:
            case ProofmendError():
                return error
            case anthropic.APIStatusError() if limit := _OUTPUT_LIMIT.search(error.message):
                self.max_output_tokens = int(limit[1])
                return RetryableError(f"{self.name} writes at most {self.max_output_tokens:,} tokens at a time.", 0)
            case anthropic.APIStatusError() if "eager_input_streaming" in error.message:
                self._streams_arguments = False
                return RetryableError(f"{host} cannot stream a call's arguments as they are written.", 0)
            case anthropic.APIStatusError():
                keys = [getattr(client, name, None) for name in ("api_key", "auth_token", "access_token")]
                classifier = ErrorClassifier(self.name, host, key_advice, source, keys, bool(request.images))
                return classifier.error(error.status_code, error.body, error.response.headers)
            case anthropic.APIConnectionError() | httpx2.TransportError():
                return explain_connection_error(error, str(client.base_url), source)
            case AssertionError() | AttributeError() | LookupError() | RuntimeError() | ValueError() if has_begun:
                return MalformedError()  # empty, out of order, short of a field, or broken JSON
            case _ if isinstance(error, anthropic.CredentialsError) or (self._host is not DIRECT and not has_begun):
                # Each cloud's library has errors of its own, so there any error before a reply is taken for this.
                message = f"There are no usable credentials for {host}: {error}"
                return SetupError("no-key", message, key_advice)
            case anthropic.AnthropicError():
                return ProviderError("provider-error", f"The Anthropic client failed: {error}")
        return error


async def _relay(stream: AsyncMessageStream[Any], on_event: StreamCallback) -> bool:
    """Pass the stream's events on, and return whether a call was cut short.

    Such a call is closed like any other, and the SDK completes its JSON.
    """
    arguments, has_half_a_call = "", False
    async for event in stream:
        piece: protocol.StreamEvent = None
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
                    piece = ToolCall(block.id, block.name, read_argument_object(block.input))
            except ValueError:
                has_half_a_call = True
        elif event.type == "content_block_stop":
            piece = _search_event(event.content_block)
        on_event(piece)
    return has_half_a_call


def _part(block: anthropic.types.ContentBlock) -> Part:
    if block.type == "text":
        return TextPart(block.text, tuple(citation.to_dict() for citation in block.citations or ()))
    if block.type == "tool_use":
        return ToolCall(block.id, block.name, read_argument_object(block.input))
    return Thinking(block.thinking if block.type == "thinking" else "", block.to_dict())


def _describe_refusal(message: anthropic.types.Message) -> str:
    if not (details := message.stop_details):
        return ""
    category = f"category {details.category}" if details.category else ""
    explanation = excerpt_of(details.explanation or "")
    return ": ".join(filter(None, (category, explanation)))


def _count_searches(message: anthropic.types.Message) -> int:
    """Count a reply's searches. The provider's own count comes last, so a reply that broke off lacks it."""
    if used := message.usage.server_tool_use:
        return used.web_search_requests or 0
    return sum(block.type == "web_search_tool_result" and isinstance(block.content, list) for block in message.content)


def _search_event(block: anthropic.types.ContentBlock) -> protocol.StreamEvent:
    """Return what the user is shown of a search or a citation, when its block has ended."""
    if block.type == "server_tool_use":
        return protocol.Search(block.id, str(block.input.get("query", "")))
    if block.type == "web_search_tool_result":
        if not isinstance(block.content, list):
            return ToolResult(block.tool_use_id, f"The search failed: {block.content.error_code}.", failed=True)
        pages = "\n".join(f"{page.title}: {page.url}" for page in block.content)
        return ToolResult(block.tool_use_id, pages or "Nothing was found.")
    if block.type == "text" and block.citations:
        return TextPart(TextPart("", tuple(citation.to_dict() for citation in block.citations)).sources)
    return None
