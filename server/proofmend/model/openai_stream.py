"""Putting a reply together from the chunks of a chat completion."""

import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from proofmend.core.messages import Part, TextPart, Thinking, ToolCall
from proofmend.core.usage import Usage
from proofmend.model.protocol import Reply, RetryableError, StreamCallback

_THINKING_FIELDS = ("reasoning_content", "reasoning")
_FAILURES = (None, "error", "abort", "insufficient_system_resource")
_LIMITS = ("length", "model_length")
CALL_EXTRAS = "call_extras"
"""In a `Thinking`: by a call's id, what must go back with it. Gemini signs its thinking there."""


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
        return ToolCall(self.id, self.name, arguments if isinstance(arguments, dict) else {})


class StreamAccumulator:
    def __init__(self, listen: StreamCallback) -> None:
        self.usage: dict[str, Any] = {}
        self._listen = listen
        self._text = ""
        self._thinking: dict[str, str] = {}
        self._calls: list[_PartialToolCall] = []
        self._by_index: dict[int | None, _PartialToolCall] = {}
        self._stop: str | None = None

    @property
    def is_declined(self) -> bool:
        return self._stop == "content_filter"

    @property
    def characters(self) -> int:
        return sum(map(len, (self._text, *self._thinking.values(), *(call.arguments for call in self._calls))))

    def add(self, chunk: dict[str, Any]) -> None:
        self._listen(None)
        self.usage = chunk.get("usage") or self.usage
        for choice in (chunk.get("choices") or [])[:1]:
            self._stop = choice.get("finish_reason") or self._stop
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
        """Raises `ValueError` for a call whose arguments are not JSON."""
        if self._stop in _FAILURES:
            raise RetryableError("The model's reply broke off.")
        parts: list[Part] = [Thinking(text, {name: text}) for name, text in self._thinking.items()]
        if extras := {call.id: {"extra_content": call.extra_content} for call in self._calls if call.extra_content}:
            parts.append(Thinking("", {CALL_EXTRAS: extras}))
        parts += [TextPart(self._text)] if self._text.strip() else []
        if self._stop in _LIMITS:
            return Reply((*parts, *(ToolCall(call.id, call.name, {}) for call in self._calls)), usage, "too-long")
        return Reply((*parts, *(call.whole() for call in self._calls)), usage)
