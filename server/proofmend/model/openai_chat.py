"""The client for the chat completions API, which most servers other than OpenAI's own speak."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from proofmend.core.arguments import read_argument_object
from proofmend.core.errors import ProviderError
from proofmend.core.messages import Message, Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.providers import PROVIDERS
from proofmend.core.text import encodable
from proofmend.core.usage import Usage
from proofmend.model.access import Access, host_of
from proofmend.model.openai import ApiError, Counts, OpenAIClient, data_url, result_text, safe_name
from proofmend.model.protocol import MalformedError, ModelRequest, RefusalError, Reply, RetryableError, StreamCallback

_THINKING_FIELDS = ("reasoning_content", "reasoning")
_FAILURES = (None, "error", "abort", "insufficient_system_resource")
_BAD_CALL = "function_call_filter"
_LIMITS = ("length", "model_length")
CALL_EXTRAS = "call_extras"
"""The key in a `Thinking` block for what must go back with each call, by its id. Gemini signs its thinking there."""
_DEMANDS = {
    "openrouter": re.compile(r"OpenRouter reasoning details"),
    "gemini": re.compile(r"missing a `?thought_signature"),
    "deepseek": re.compile(r"Missing `reasoning_content`|reasoning_content.{0,40} must be passed back"),
}
"""The services that refuse a reply which comes back without its reasoning, and how each says so."""
_NO_SIGNATURE = "skip_thought_signature_validator"
"""Gemini takes this for the signature of a call that it did not make, or whose signature is lost."""
_NEEDS_RESPONSES = re.compile(r"Function tools with reasoning_effort|only supported in v1/responses")


class ChatCompletions(OpenAIClient):
    """A `Model` that is called through the chat completions API."""

    api_tag = "OpenAI"
    path = "/chat/completions"

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        by_host = {host_of(PROVIDERS[service].default_address): service for service in _DEMANDS}
        provider = access.provider.name
        self._service = provider if provider in _DEMANDS else by_host.get(host_of(self._url))
        """One of `_DEMANDS`, or None. Behind a gateway, it is known only once it has refused a request."""

    def _body(self, request: ModelRequest) -> dict[str, Any]:
        messages = [{"role": "system", "content": request.system}, *_to_api_messages(request)]
        for message in messages:
            if message["role"] == "assistant":
                self._stand_in_for_reasoning(message)
        body: dict[str, Any] = {"model": self.name, "stream": True, "stream_options": {"include_usage": True}}
        if request.tools:  # any other request is made once, so it needs no cache, and has no limit to think past
            functions = [
                {"name": tool.name, "description": tool.description, "parameters": self._adapt_schema(tool.schema)}
                for tool in request.tools
            ]
            body["tools"] = [{"type": "function", "function": function} for function in functions]
            if request.effort and self._service == "openrouter":
                body["reasoning"] = {"effort": request.effort}
            elif request.effort:
                body["reasoning_effort"] = request.effort
            if self._service == "openrouter" and "anthropic/" in self.name:
                body["cache_control"] = {"type": "ephemeral"}
        return body | {"messages": messages}

    def _adapt_schema(self, schema: Mapping[str, object]) -> object:
        return _without_exclusive_bounds(schema) if "gemini" in self.name else schema

    def _stand_in_for_reasoning(self, message: dict[str, Any]) -> None:
        """Give a reply that has no reasoning, as after compaction, what the service takes in its place."""
        calls = message.get("tool_calls")
        if self._service == "deepseek":
            message.setdefault("reasoning_content", "")
        elif self._service == "gemini" and calls:  # of several calls, only the first is signed
            calls[0].setdefault("extra_content", {"google": {"thought_signature": _NO_SIGNATURE}})
        elif self._service == "openrouter" and "gemini" in self.name and calls:
            detail = {"type": "reasoning.encrypted", "format": "google-gemini-v1", "data": _NO_SIGNATURE}
            message.setdefault("reasoning_details", [detail | {"id": calls[0]["id"], "index": 0}])

    def _accumulator(self, on_event: StreamCallback) -> "StreamAccumulator":
        return StreamAccumulator(self.name, on_event)

    def _learn(self, refusal: str) -> None:
        if _NEEDS_RESPONSES.search(refusal):
            message = f"{self.name} takes tools only through OpenAI's Responses API."
            advice = f"Name it responses:{self.name}, or on Azure azure:{self.name}."
            raise ProviderError("provider-error", message, advice)
        self._service = self._service or next((name for name, words in _DEMANDS.items() if words.search(refusal)), None)


def _without_exclusive_bounds(schema: object) -> object:
    """Return the schema without two keywords that Gemini does not know. The tool still checks its arguments."""
    if isinstance(schema, list):
        return list(map(_without_exclusive_bounds, schema))
    if not isinstance(schema, Mapping):
        return schema
    return {
        name: _without_exclusive_bounds(value)
        for name, value in schema.items()
        if name not in ("exclusiveMinimum", "exclusiveMaximum") or isinstance(value, Mapping)  # or it is an argument
    }


def _to_api_messages(request: ModelRequest) -> Iterator[dict[str, Any]]:
    """Yield the API's form of the messages. Each tool result is a message of its own there."""
    extras: dict[str, dict[str, Any]] = {}
    for message in request.messages:
        if message.role == "user":
            for result in (part for part in message.parts if isinstance(part, ToolResult)):
                call_id = extras.get(result.call, {}).get("id", result.call)
                yield {"role": "tool", "tool_call_id": call_id, "content": result_text(result)}
            if content := _user_content(message, request):
                yield {"role": "user", "content": content}
            continue
        blocks = (part.block for part in message.parts if isinstance(part, Thinking))
        thought: dict[str, Any] = {key: value for block in blocks for key, value in block.items()}
        extras = thought.pop(CALL_EXTRAS, {})
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
            | extras.get(c.id, {})
            for c in message.calls
        ]
        yield {"role": "assistant", "content": message.text, **thought, **({"tool_calls": calls} if calls else {})}


def _user_content(message: Message, request: ModelRequest) -> str | list[dict[str, Any]]:
    text = encodable("\n\n".join(part.text for part in message.parts if part.kind == "prose"))
    content: list[dict[str, Any]] = []
    for image in message.images:  # a tool's message cannot hold one, so it comes as the user's
        content.append({"type": "text", "text": encodable(image.label)})
        content.append({"type": "image_url", "image_url": {"url": data_url(image, request)}})
    return [*content, {"type": "text", "text": text}] if content and text else content or text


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

    def __init__(self, model: str, on_event: StreamCallback) -> None:
        self._model = model
        self._served: str | None = None
        self._usage: dict[str, Any] = {}
        self._listen = on_event
        self._text = ""
        self._thinking: dict[str, str] = {}
        self._details: list[dict[str, Any]] = []
        """OpenRouter's `reasoning_details`, which hold the signatures."""
        self._calls: list[_PartialToolCall] = []
        self._by_index: dict[int | None, _PartialToolCall] = {}
        self._finish_reason: str | None = None

    @property
    def characters(self) -> int:
        return sum(map(len, (self._text, *self._thinking.values(), *(call.arguments for call in self._calls))))

    @property
    def counts(self) -> Counts:
        usage = self._usage
        details, prompt = usage.get("prompt_tokens_details") or {}, usage.get("prompt_tokens") or 0
        # Gemini's thinking is counted only in the total.
        beyond_prompt = (usage.get("total_tokens") or 0) - prompt if prompt else 0
        return Counts(
            input=prompt,
            cached=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
            written=details.get("cache_write_tokens") or 0,
            output=max(usage.get("completion_tokens") or 0, beyond_prompt),
            model=self._served,
            dollars=_stated_cost(usage),
        )

    def add(self, event: dict[str, Any]) -> None:
        if event.get("error"):
            raise ApiError(200, event)
        self._listen(None)
        self._usage = dict(event.get("usage") or self._usage)
        self._served = event.get("model") or self._served
        for choice in (event.get("choices") or [])[:1]:
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            delta = choice.get("delta") or {}
            if name := next((name for name in _THINKING_FIELDS if delta.get(name)), None):
                self._thinking[name] = self._thinking.get(name, "") + delta[name]
                self._listen(Thinking(delta[name]))
            for piece in delta.get("reasoning_details") or ():
                self._add_to_details(piece)
            if text := delta.get("content") or delta.get("refusal"):
                self._text += text
                self._listen(TextPart(text))
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_details(self, piece: dict[str, Any]) -> None:
        """Join the pieces of one thought, since its signature, which comes last, holds only for the whole."""
        last = self._details[-1] if self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if name and is_same and not (last.get("signature") and piece.get(name)):
            joined = (last.get(name) or "") + (piece.get(name) or "")
            last.update({key: value for key, value in piece.items() if value} | {name: joined})
        else:
            self._details.append(dict(piece))

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        index, given_id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        call = self._by_index.get(index)
        # Some servers send each call whole, and number them all 0.
        if call is None or (function.get("name") and (call.is_announced or given_id not in (None, call.given_id))):
            self._calls.append(call := _PartialToolCall(given_id))
            self._by_index[index] = call
        call.name = safe_name(function.get("name") or call.name)
        call.extra_content = piece.get("extra_content") or call.extra_content
        more = function.get("arguments") or ""
        call.arguments += more if isinstance(more, str) else json.dumps(more)
        is_next = all(earlier.is_announced for earlier in self._calls if earlier is not call)
        if is_next and not call.is_announced and call.arguments.endswith("}"):
            with suppress(ValueError):
                self._listen(call.whole())
                call.is_announced = True

    def reply(self, usage: Usage) -> Reply:
        # Gemini adds a cause, as in "content_filter: RECITATION".
        reason, _, cause = (self._finish_reason or "").partition(": ")
        if reason == "content_filter":
            raise RefusalError(self._model, cause)
        if reason == _BAD_CALL:
            raise MalformedError
        if self._finish_reason in _FAILURES:
            raise RetryableError("The model's reply broke off.")
        parts: list[Part] = [Thinking(text, {name: text}) for name, text in self._thinking.items()]
        if self._details:
            parts.append(Thinking("", {"reasoning_details": self._details}))
        if extras := {call.id: extra for call in self._calls if (extra := self._extras_of(call))}:
            parts.append(Thinking("", {CALL_EXTRAS: extras}))
        parts += [TextPart(self._text)] if self._text.strip() else []
        if self._finish_reason in _LIMITS:
            return Reply((*parts, *(ToolCall(call.id, call.name, {}) for call in self._calls)), usage, "too-long")
        return Reply((*parts, *(call.whole() for call in self._calls)), usage)

    def _extras_of(self, call: _PartialToolCall) -> dict[str, object]:
        extras = {"extra_content": call.extra_content} if call.extra_content else {}
        given_ids = [each.given_id for each in self._calls]
        if self._details and call.given_id and given_ids.count(call.given_id) == 1:
            extras["id"] = call.given_id  # a signature names its call by this
        return extras


def _stated_cost(usage: dict[str, Any]) -> float | None:
    """Return the dollars that a gateway says it has charged, if it does."""
    if not isinstance(cost := usage.get("cost"), int | float) or cost < 0:
        return None
    # With the user's own key for the model's maker, OpenRouter's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else None
    return float(cost + (upstream or 0))
