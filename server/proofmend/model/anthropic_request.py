"""Builds a request to Anthropic's Messages API, with only what the model's version and its host accept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from proofmend.core.messages import ImagePart, Message, Part, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.text import encodable
from proofmend.model.protocol import WEB_SEARCH, ModelRequest

_VERSION = re.compile(r"claude-[a-z]+-(\d{1,2})(?!\d)(?:-(\d{1,2})\b)?")
_MOST_SEARCHES = 5
"""One request may make this many searches."""
_CACHE = {"cache_control": {"type": "ephemeral"}}
_CACHE_LOOKBACK = 20
"""The provider looks for a cached prefix among this many blocks, back from each mark."""


def build_request(request: ModelRequest, model: str, provider: str, streams_arguments: bool) -> dict[str, Any]:
    """Return the arguments for the SDK's `messages.stream`.

    With `streams_arguments`, a long argument such as a file comes as it is written, and not after a long silence.
    """
    version, is_direct = _version_of(model), provider == "anthropic"
    messages = [
        {"role": message.role, "content": [block for part in message.parts for block in _blocks(part, request)]}
        for message in _without_lapsed_searches(request.messages)
    ]
    body: dict[str, Any] = {"model": model, "max_tokens": request.max_tokens, "system": request.system}
    body["messages"] = messages
    if provider == "bedrock" and version < (4, 7):  # these refuse the version of the API that the SDK names
        body["extra_body"] = {"anthropic_version": "bedrock-2023-05-31"}
    if request.effort and version >= (4, 6):
        lacks_level = request.effort == "xhigh" and version < (4, 7)
        body["output_config"] = {"effort": "high" if lacks_level else request.effort}
    if not request.tools:  # a summary, which is asked for once and so is not cached
        return body
    eager = {"eager_input_streaming": True} if streams_arguments and version >= (4, 7) else {}
    body["tools"] = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema, **eager}
        for tool in request.tools
    ]
    if request.web_search:
        _offer_search(body, is_direct, is_recent_model=version >= (4, 6))
    if version >= (4, 6):
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    _mark_for_cache(body, is_direct)
    return body


def _version_of(model: str) -> tuple[int, int]:
    """Return a version such as (4, 6). A name that tells none, such as an ARN, is taken for that of an old model."""
    found = _VERSION.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _mark_for_cache(body: dict[str, Any], is_direct: bool) -> None:
    """Mark the request's end. Mark the previous request's end too, if it is too far back to be found from there."""
    messages = body["messages"]
    # A mark on the last block is the older way to say it, which the clouds are sure to know.
    (body if is_direct else messages[-1]["content"][-1]).update(_CACHE)
    added = 2 if messages[-1]["role"] == "user" else 1  # a reply and its answer, or a reply that was paused
    if len(messages) > added and sum(len(message["content"]) for message in messages[-added:]) >= _CACHE_LOOKBACK:
        messages[-added - 1]["content"][-1].update(_CACHE)


def _offer_search(body: dict[str, Any], is_direct: bool, is_recent_model: bool) -> None:
    tool: dict[str, object] = {"name": WEB_SEARCH, "type": "web_search_20250305", "max_uses": _MOST_SEARCHES}
    if not is_direct:
        body["extra_headers"] = {"anthropic-beta": "web-search-2025-03-05"}
    elif is_recent_model:  # called directly, since otherwise the model is given a container to run code in too
        tool |= {"type": "web_search_20260318", "allowed_callers": ["direct"]}
    body["tools"].append(tool)


def _blocks(part: Part, request: ModelRequest) -> Iterator[dict[str, object]]:
    match part:
        case TextPart() if part.text.strip():
            cited = {"citations": list(part.citations)} if part.citations else {}
            yield {"type": "text", "text": encodable(part.text), **cited}
        case ImagePart():
            yield {"type": "text", "text": encodable(part.label)}
            yield _image_block(part, request)
        case ToolCall():
            yield {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            text, images = encodable(part.text), [_image_block(image, request) for image in part.images]
            content = [{"type": "text", "text": text}, *images] if images else text
            failure = {"is_error": True} if part.failed else {}
            yield {"type": "tool_result", "tool_use_id": part.call, "content": content, **failure}
        case Thinking():
            yield dict(part.block)


def _image_block(image: ImagePart, request: ModelRequest) -> dict[str, object]:
    source = {"type": "base64", "media_type": image.media_type, "data": request.in_base64(image)}
    return {"type": "image", "source": source}


def _without_lapsed_searches(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield the messages without the searches that will never be made.

    A search that shares a reply with our tools waits for their results. If more follows those, it has lapsed.
    """
    answered = {part.block.get("tool_use_id") for m in messages for part in m.parts if isinstance(part, Thinking)}

    def is_open(part: Part) -> bool:
        block = part.block if isinstance(part, Thinking) else {}
        return block.get("type") == "server_tool_use" and block["id"] not in answered

    for index, message in enumerate(messages):
        later = (part for other in messages[index + 1 :] for part in other.parts)
        has_lapsed = any(map(is_open, message.parts)) and any(part.kind != "result" for part in later)
        yield replace(message, parts=tuple(p for p in message.parts if not is_open(p))) if has_lapsed else message
