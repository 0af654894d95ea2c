"""The chat completions API: what it refuses, and how it streams."""

import json
import re

from tests.support.script import arguments_of, blocks_of, ends_properly, pieces, stop_of

PING = b": ping\n\n"
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,(.+)")
_FINISH = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def complaint(request):
    owed = []
    for message in request["messages"]:
        if message["role"] != "user" and _image_urls(message):
            return "Image URLs are only allowed for messages with role 'user'"
        if not all(map(_DATA_URL.match, _image_urls(message))):
            return "You uploaded an unsupported image"
        if message["role"] == "tool":
            if owed[:1] != [message["tool_call_id"]]:
                return "a tool message must answer a call of the message before it"
            del owed[0]
        elif owed:
            return "each tool call needs its tool message"
        elif not all(re.fullmatch(r"[\w-]+", call["function"]["name"]) for call in message.get("tool_calls", ())):
            return "a function's name must have only letters, digits, underscores and hyphens"
        else:
            owed = [call["id"] for call in message.get("tool_calls", ())]
    return "the last message must not be the assistant's" if request["messages"][-1]["role"] == "assistant" else None


def _image_urls(message):
    parts = message["content"] if isinstance(message["content"], list) else ()
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def images(request):
    """The media type and the base64 of each image."""
    return [_DATA_URL.match(url).groups() for message in request["messages"] for url in _image_urls(message)]


def content_type(request):
    return "text/event-stream"


def stream(request, reply, tokens, number):
    yield from (f"data: {json.dumps(chunk)}\n\n".encode() for chunk in _chunks(reply, tokens))
    if ends_properly(reply):
        yield b"data: [DONE]\n\n"


def _chunks(reply, tokens):
    for delta in _deltas(reply) if reply.fault != "empty" else ():
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    if reply.fault == "error-event":
        yield {"error": {"message": "Overloaded"}}
    elif ends_properly(reply):
        stop = stop_of(reply)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": _FINISH.get(stop, stop)}]}
        details = {"cached_tokens": reply.cached}
        yield {
            "choices": [],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 50, "prompt_tokens_details": details},
        }


def _deltas(reply):
    calls = 0
    for block in blocks_of(reply):
        if block["type"] == "tool_use":
            start = {"index": calls, "id": f"call_{calls}", "function": {"name": block["name"]}}
            yield {"tool_calls": [start | block.get("beside", {})]}
            yield from (
                {"tool_calls": [{"index": calls, "function": {"arguments": p}}]} for p in arguments_of(block, reply)
            )
            calls += 1
        else:
            field = "reasoning_content" if block["type"] == "thinking" else "content"
            yield from ({field: piece} for piece in pieces(block[block["type"]]))
