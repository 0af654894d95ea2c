"""Anthropic's Messages API, directly and as Bedrock frames it: what it refuses, and how it streams."""

import base64
import hashlib
import json
import re
import struct
import zlib

from tests.support.images import open_base64
from tests.support.script import arguments_of, blocks_of, ends_properly, pieces, stop_of

PING = b'event: ping\ndata: {"type": "ping"}\n\n'
STALE_THINKING = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def _signers(request):
    """For each message, and then the reply: what signs its thinking together with all that comes before."""
    prefix = hashlib.sha256(json.dumps([request.get(key) for key in ("path", "model", "system", "tools")]).encode())
    for message in (*request["messages"], {"content": []}):
        yield lambda text, before=prefix.hexdigest(): hashlib.sha256(f"{before}{text}".encode()).hexdigest()  # noqa: B008
        prefix.update(
            json.dumps([block | {"cache_control": None} for block in message["content"]], sort_keys=True).encode()
        )


def _words_of(blocks):
    """A signature also covers the text and thinking before it in its own message."""
    return [block[block["type"]] for block in blocks if block["type"] in ("text", "thinking")]


def complaint(request):
    asked = []
    for index, (message, sign) in enumerate(zip(request["messages"], _signers(request), strict=False)):
        blocks = message["content"]
        if message["role"] != ("user", "assistant")[index % 2]:
            return "roles must alternate"
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "messages and text blocks must not be empty"
        if any(block.get("is_error") and not block["content"] for block in blocks):
            return "an error must not be empty"
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if answered != asked or any(block["type"] != "tool_result" for block in blocks[: len(asked)]):
            return "each tool_use needs its tool_result at the start of the next message, and each result its call"
        for place, block in enumerate(blocks):
            if block["type"] == "thinking" and block["signature"] != sign(_words_of(blocks[: place + 1])):
                return f"messages.{index}.content.{place}: {STALE_THINKING}"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
    *_, last = request["messages"]
    if last["role"] != "user" and last["content"][-1]["type"] not in ("server_tool_use", "web_search_tool_result"):
        return "the last message must be the user's, or a reply that was paused"
    return _complaint_of_options(request) or _complaint_of_searches(request) or complaint_of_images(images(request))


def _version(request):
    """Such as (4, 6). The clouds have the model's name in the path. A name that tells nothing is of a new model."""
    found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)\b)?", request.get("model") or request["path"])
    return (int(found[1]), int(found[2] or 0)) if found else (9, 0)


def _complaint_of_options(request):
    version, effort = _version(request), request.get("output_config", {}).get("effort")
    if effort and version < (4, 6):
        return "This model does not support the effort parameter."
    if effort == "xhigh" and version < (4, 7):
        return "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium."
    if "thinking" in request and version < (4, 6):
        return "adaptive thinking is not supported on this model"
    if _is_bedrock(request) and version < (4, 7) and request["anthropic_version"] != "bedrock-2023-05-31":
        return "Invalid API version"
    for index, tool in enumerate(request.get("tools", ())):
        is_unknown = "type" in tool or (_is_bedrock(request) and version < (4, 7))
        if "eager_input_streaming" in tool and is_unknown:
            return f"tools.{index}.custom.eager_input_streaming: Extra inputs are not permitted"
    if len(cache_marks(request)) > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    return None


def cache_marks(request):
    """The length in blocks of each prefix that the request asks to have cached."""
    blocks = [block for message in request["messages"] for block in message["content"]]
    marks = [length for length, block in enumerate(blocks, 1) if "cache_control" in block]
    return marks + [len(blocks)] * ("cache_control" in request)


def _complaint_of_searches(request):
    waiting, urls = set(), set()
    for message in request["messages"]:
        for block in message["content"]:
            if block["type"] == "server_tool_use":
                waiting.add(block["id"])
                if not any(tool["name"] == "web_search" for tool in request.get("tools", ())):
                    return "a search needs its tool"
            elif block["type"] == "web_search_tool_result":
                waiting.discard(block["tool_use_id"])
                urls.update(page["url"] for page in block["content"] if isinstance(page, dict))
            elif waiting and message["role"] == "user" and block["type"] != "tool_result":
                return "only results can follow a search that has not been made"
            elif any(citation["url"] not in urls for citation in block.get("citations", ())):
                return "a citation needs its search result"
    return None


def images(request):
    """The media type and the base64 of each image."""
    blocks = [block for message in request["messages"] for block in message["content"]]
    results = (block["content"] if block["type"] == "tool_result" else [block] for block in blocks)
    inner = (block for content in results if isinstance(content, list) for block in content)
    return [(block["source"]["media_type"], block["source"]["data"]) for block in inner if block["type"] == "image"]


def complaint_of_images(sent):
    for media_type, data in sent:
        if media_type not in ("image/jpeg", "image/png", "image/gif", "image/webp"):
            return "media_type: Input should be 'image/jpeg', 'image/png', 'image/gif' or 'image/webp'"
        if len(data) > 5 * 2**20:
            return f"image exceeds 5 MB maximum: {len(data)} bytes > 5242880 bytes"
        if image := open_base64(data):
            if image.get_format_mimetype() != media_type:
                return f"Image does not match the provided media type {media_type}"
            if max(image.size) > (most := 8000 if len(sent) <= 20 else 2000):
                return f"At least one of the image dimensions exceed max allowed size: {most} pixels"
    return "Request exceeds the maximum size" if sum(len(data) for _, data in sent) > 20e6 else None


def content_type(request):
    return "application/vnd.amazon.eventstream" if _is_bedrock(request) else "text/event-stream"


def stream(request, reply, tokens, number):
    return map(_bedrock_frame if _is_bedrock(request) else _server_sent, _events(request, reply, tokens, number))


def _is_bedrock(request):
    return request["path"].endswith("/invoke-with-response-stream")


def _server_sent(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _bedrock_frame(event):
    fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    if (kind := event.get("error", {}).get("type", "")).endswith("Exception"):  # Bedrock's own has a frame of its own
        fields = {b":message-type": b"exception", b":exception-type": kind.encode()}
        payload = json.dumps({"message": event["error"]["message"]}).encode()
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(v)) + v for name, v in fields.items())
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def _events(request, reply, tokens, number):
    if reply.fault == "empty":
        return
    usage = {"input_tokens": tokens - reply.cached, "cache_read_input_tokens": reply.cached, "output_tokens": 1}
    name = "claude-sonnet-4-5-20250929" if "application-inference-profile" in request["path"] else "stand-in"
    message = {"id": "msg", "type": "message", "role": "assistant", "model": name, "content": [], "usage": usage}
    yield {"type": "message_start", "message": message | ({"usage": None} if reply.fault == "no-usage" else {})}
    *_, sign = _signers(request)
    so_far = []
    for index, block in enumerate(blocks_of(reply)):
        so_far.append(block)
        if block["type"] == "tool_use":
            start = {**block, "id": f"toolu_{number}_{index}", "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments_of(block, reply)]
        elif block["type"] == "server_tool_use":
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments_of(block, reply)]
        elif block["type"] == "web_search_tool_result":
            start, deltas = block, []
        elif block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
            if reply.stop != "max_tokens":
                deltas.append({"type": "signature_delta", "signature": sign(_words_of(so_far))})
        else:
            start = {"type": "text", "text": ""}
            deltas = [{"type": "citations_delta", "citation": citation} for citation in block.get("citations", ())]
            deltas += [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if reply.fault == "error-event":
        yield {"type": "error", "error": reply.error or {"type": "overloaded_error", "message": "Overloaded"}}
    elif ends_properly(reply):
        usage = {"output_tokens": 50}
        if reply.searches:  # the request is read again after each
            counts = {"web_search_requests": reply.searches, "web_fetch_requests": 0}
            usage |= {"server_tool_use": counts, "input_tokens": tokens * (1 + reply.searches)}
        delta = {"stop_reason": stop_of(reply), "stop_details": reply.stop_details}
        yield {"type": "message_delta", "delta": delta, "usage": usage}
        yield {"type": "message_stop"}
