"""The client for OpenAI's Responses API, which its current models need in order to call tools.

The server is told to store nothing, so the model's reasoning comes encrypted and goes back with each request. Each
item of a reply is kept as a `Thinking` block. That of a message or a call holds only its id and its phase, and the
part after it holds the rest. The API takes a reply's reasoning and its ids together or not at all, and so a message
that has lost its thinking has lost both.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from proofmend.core.arguments import read_argument_object
from proofmend.core.messages import ImagePart, Message, Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.text import encodable
from proofmend.core.usage import Usage
from proofmend.model.access import Access
from proofmend.model.openai import ApiError, Counts, OpenAIClient, data_url, result_text, safe_name
from proofmend.model.protocol import ModelRequest, RefusalError, Reply, RetryableError, StreamCallback

Item = dict[str, Any]

_NO_SUMMARIES = re.compile(r"reasoning\.summary|reasoning summaries")
_NO_REASONING = re.compile(r"Encrypted content is not supported")
_FINAL_CODES = re.compile(r"invalid|unsupported|policy|image|mismatch|content_filter")
_RATE_LIMIT_CODES = ("rate_limit_exceeded", "too_many_requests")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses(OpenAIClient):
    """A `Model` that is called through the Responses API."""

    api_tag = "OpenAI Responses"
    path = "/responses"

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        self._reasons = True
        self._gives_summaries = True

    def _body(self, request: ModelRequest) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.name,
            "stream": True,
            "store": False,
            "instructions": request.system,
            "input": [item for message in request.messages for item in _to_items(message, request)],
        }
        if request.tools:
            # Unless it is told otherwise, this API makes every argument a required one.
            body["tools"] = [
                {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema}
                | {"strict": False}
                for t in request.tools
            ]
            body["prompt_cache_key"] = hashlib.sha256(encodable(request.system).encode()).hexdigest()[:32]
        if self._reasons:
            body["include"] = ["reasoning.encrypted_content"]
            options = {"effort": request.effort, "summary": "auto" if self._gives_summaries else None}
            if reasoning := {name: value for name, value in options.items() if value}:
                body["reasoning"] = reasoning
        return body

    def _accumulator(self, on_event: StreamCallback) -> "ResponseAccumulator":
        return ResponseAccumulator(self.name, on_event)

    def _learn(self, refusal: str) -> None:
        if _NO_SUMMARIES.search(refusal):
            self._gives_summaries = False
        if _NO_REASONING.search(refusal):
            self._reasons = False


def _to_items(message: Message, request: ModelRequest) -> list[Item]:
    return list(_user_items(message, request)) if message.role == "user" else _assistant_items(message)


def _user_items(message: Message, request: ModelRequest) -> Iterator[Item]:
    content: list[Item] = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            text, images = result_text(part), [_image_item(image, request) for image in part.images]
            output = [_text_item(text), *images] if images else text
            yield {"type": "function_call_output", "call_id": part.call, "output": output}
        elif isinstance(part, ImagePart):
            content += [_text_item(part.label), _image_item(part, request)]
        elif isinstance(part, TextPart):
            content.append(_text_item(part.text))
    if content:
        yield {"type": "message", "role": "user", "content": content}


def _text_item(text: str) -> Item:
    return {"type": "input_text", "text": encodable(text)}


def _image_item(image: ImagePart, request: ModelRequest) -> Item:
    return {"type": "input_image", "image_url": data_url(image, request), "detail": "auto"}


def _assistant_items(message: Message) -> list[Item]:
    items: list[Item] = []
    label: Item = {}
    for part in message.parts:
        if isinstance(part, Thinking) and part.block.get("type") == "reasoning":
            items.append(dict(part.block))
        elif isinstance(part, TextPart) and "id" in label:
            content = [{"type": "output_text", "text": encodable(part.text), "annotations": []}]
            items.append({**label, "role": "assistant", "status": "completed", "content": content})
        elif isinstance(part, TextPart):
            items.append({**label, "type": "message", "role": "assistant", "content": encodable(part.text)})
        elif isinstance(part, ToolCall):
            call = {"call_id": part.id, "name": part.name, "arguments": json.dumps(part.arguments)}
            items.append({**label, "type": "function_call", **call})
        label = dict(part.block) if isinstance(part, Thinking) and part.block.get("type") != "reasoning" else {}
    return items


class ResponseAccumulator:
    """Puts a reply together from the events of a response, and passes each piece on as it comes."""

    def __init__(self, model: str, on_event: StreamCallback) -> None:
        self.characters = 0
        self._model = model
        self._listen = on_event
        self._items: list[Item] = []
        self._response: dict[str, Any] = {}
        """The response as its last event describes it. It is empty if the stream ended before that."""

    @property
    def counts(self) -> Counts:
        usage = self._response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        return Counts(
            input=usage.get("input_tokens") or 0,
            cached=details.get("cached_tokens") or 0,
            written=details.get("cache_write_tokens") or 0,
            output=usage.get("output_tokens") or 0,
            model=self._response.get("model"),
        )

    def add(self, event: dict[str, Any]) -> None:
        kind = event.get("type", "")
        if kind == "error" or event.get("error"):
            raise _stream_error(event.get("error") or event)
        if kind.startswith("response."):  # any other event only keeps the connection open
            self._listen(None)
        if kind.endswith(".delta"):
            self.characters += len(event["delta"])
        match kind:
            case "response.output_text.delta" | "response.refusal.delta":
                self._listen(TextPart(event["delta"]))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._listen(Thinking(event["delta"]))
            case "response.reasoning_summary_part.added" if event["summary_index"]:
                self._listen(Thinking("\n\n"))
            case "response.output_item.done":
                self._add_item(event["item"])
            case _ if kind in _ENDINGS:
                self._response = dict(event["response"])
                if error := self._response.get("error"):
                    raise _stream_error(error)

    def _add_item(self, item: Item) -> None:
        if item["type"] == "function_call":
            item = item | {"name": safe_name(item["name"])}
            if item.get("status") != "incomplete":
                with suppress(ValueError):
                    self._listen(_to_call(item))
        if item["type"] in ("reasoning", "message", "function_call"):
            self._items.append(item)

    def reply(self, usage: Usage) -> Reply:
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            raise RefusalError(self._model)
        is_cut = reason == "max_output_tokens"
        if self._response.get("status") != "completed" and not is_cut:
            raise RetryableError("The model's reply broke off.")
        items = [item | {"arguments": ""} if is_cut and "arguments" in item else item for item in self._items]
        return Reply(tuple(_to_parts(items)), usage, "too-long" if is_cut else "whole")


def _stream_error(error: dict[str, Any]) -> ApiError:
    code = str(error.get("code") or error.get("type"))
    status = 429 if code in _RATE_LIMIT_CODES else 400 if _FINAL_CODES.search(code) else 200
    return ApiError(status, {"error": error})


def _to_parts(items: list[Item]) -> Iterator[Part]:
    kept = [item for item in items if item["type"] != "message" or _text_of(item).strip()]
    # Reasoning is refused without its encrypted form, or without the item that followed it.
    can_go_back = all(
        item.get("encrypted_content") and index + 1 < len(items) and items[index + 1] in kept
        for index, item in enumerate(items)
        if item["type"] == "reasoning"
    )
    for item in kept:
        if item["type"] == "reasoning":
            text = "\n\n".join(each["text"] for each in item.get("summary") or item.get("content") or ())
            block: Item = {name: item[name] for name in ("type", "id", "summary", "encrypted_content") if name in item}
            yield Thinking(text, block if can_go_back else {})
            continue
        names = ("type", "id", "phase") if can_go_back else ("type", "phase")
        yield Thinking("", {name: item[name] for name in names if item.get(name)})
        yield TextPart(_text_of(item)) if item["type"] == "message" else _to_call(item)


def _text_of(message: Item) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])


def _to_call(item: Item) -> ToolCall:
    return ToolCall(item["call_id"], item["name"], read_argument_object(json.loads(item["arguments"].strip() or "{}")))
