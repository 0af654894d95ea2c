"""OpenAI's Responses API, with nothing stored: what it refuses, and how it streams."""

import base64
import json
import re

from tests.support.script import arguments_of, blocks_of, ends_properly, pieces, stop_of

PING = b'event: keepalive\ndata: {"type": "keepalive", "sequence_number": 0}\n\n'
DEPLOYMENTS = {"our-deployment": "gpt-5.5-2026-04-23"}
"""The model behind each name on Azure."""
UNVERIFIED = "gpt-5.4-mini"
"""For this model, the organisation counts as not verified."""
CACHE_WRITE_TOKENS = 200
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,(.+)")
_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}
_PARAMETERS = {"model", "stream", "store", "instructions", "input", "tools", "include", "reasoning", "prompt_cache_key"}


def _model(request):
    return DEPLOYMENTS.get(request["model"], request["model"])


def _error(message, param, code=None):
    return {"message": message, "type": "invalid_request_error", "param": param, "code": code}


def _seal(item_id):
    return base64.urlsafe_b64encode(f"sealed {item_id}".encode()).decode()


def complaint(request):
    return _complaint_about_options(request) or _complaint_about_calls(request) or _complaint_about_reasoning(request)


def _complaint_about_options(request):
    name, reasoning = _model(request), request.get("reasoning", {})
    if unknown := set(request) - _PARAMETERS - {"path"}:
        return _error(f"Unknown parameter: '{min(unknown)}'.", min(unknown))
    if any("name" not in tool for tool in request.get("tools", ())):
        return _error("Missing required parameter: 'tools[0].name'.", "tools[0].name")
    if name.startswith("gpt-4") and "effort" in reasoning:
        return _error("Unsupported parameter: 'reasoning.effort' is not supported with this model.", "reasoning.effort")
    if name.startswith("gpt-4") and request.get("include"):
        return _error("Encrypted content is not supported with this model.", "include")
    if name.startswith("gpt-5.5") and reasoning.get("effort") == "max":
        return _error(f"Unsupported value: 'max' is not supported with the '{name}' model.", "reasoning.effort")
    if name == UNVERIFIED and "summary" in reasoning:
        return _error("Your organization must be verified to generate reasoning summaries.", "reasoning.summary")
    return None


def _complaint_about_calls(request):
    owed = set()
    for item in request["input"]:
        if item["type"] == "function_call":
            if not re.fullmatch(r"[\w-]+", item["name"]):
                return "Invalid 'input.name': string does not match pattern."
            owed.add(item["call_id"])
        elif item["type"] == "function_call_output":
            if item["call_id"] not in owed:
                return f"No tool call found for function call output with call_id {item['call_id']}."
            owed.remove(item["call_id"])
        elif item.get("role") == "assistant" and any(part["type"] != "output_text" for part in _parts(item)):
            return "Invalid value: 'input_text'. Supported values are: 'output_text' and 'refusal'."
        if not all(map(_DATA_URL.match, _image_urls(item))):
            return "The image data you provided does not represent a valid image."
    return f"No tool output found for function call {min(owed)}." if owed else None


def _complaint_about_reasoning(request):
    """An id ends in the number of its reply, its place there, and an "r" if reasoning came just before it."""
    ids = [item.get("id", "") for item in request["input"]]
    for item, before, after in zip(request["input"], ["", *ids], [*ids[1:], ""], strict=False):
        name = f"Item '{item.get('id')}' of type '{item['type']}'"
        if item["type"] == "reasoning":
            if not item.get("encrypted_content"):
                return f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
            if item["encrypted_content"] != _seal(item["id"]):
                message = f"The encrypted content for item {item['id']} could not be verified."
                return _error(message, None, "invalid_encrypted_content")
            if not after.endswith("r"):
                return f"{name} was provided without its required following item."
        elif item.get("id", "").endswith("r") and not before.startswith("rs_"):
            return f"{name} was provided without its required 'reasoning' item."
    return None


def _parts(item):
    parts = item.get("content") or item.get("output")
    return parts if isinstance(parts, list) else ()


def _image_urls(item):
    return [part["image_url"] for part in _parts(item) if part["type"] == "input_image"]


def images(request):
    """The media type and the base64 of each image."""
    return [_DATA_URL.match(url).groups() for item in request["input"] for url in _image_urls(item)]


def content_type(request):
    return "text/event-stream; charset=utf-8"


def headers(request):
    return {"x-ms-served-model": _model(request)} if request["model"] in DEPLOYMENTS else {}


def stream(request, reply, tokens, number):
    for index, event in enumerate(events(request, reply, tokens, number) if reply.fault != "empty" else ()):
        yield f"event: {event['type']}\ndata: {json.dumps(event | {'sequence_number': index})}\n\n".encode()


def events(request, reply, tokens, number):
    response = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": request["model"], "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": request.get("tools", [])}
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    stop, output = stop_of(reply), []
    for index, block in enumerate(blocks_of(reply)):
        suffix = f"{number}_{index}" + ("r" if output and output[-1]["type"] == "reasoning" else "")
        item, empty, deltas = _item(request, reply, block, suffix)
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield from (delta | {"item_id": item["id"], "output_index": index} for delta in deltas)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
        output.append(item)
    response |= {"output": output}
    usage = {"input_tokens": tokens, "output_tokens": 50, "total_tokens": tokens + 50}
    usage["input_tokens_details"] = {"cached_tokens": reply.cached, "cache_write_tokens": CACHE_WRITE_TOKENS}
    usage["output_tokens_details"] = {"reasoning_tokens": 20}
    if reply.fault == "error-event":
        yield {"type": "error", "code": "server_error", "message": "Overloaded", "param": None}
    elif ends_properly(reply) and stop in _INCOMPLETE:
        ending = {"status": "incomplete", "incomplete_details": {"reason": _INCOMPLETE[stop]}, "usage": usage}
        yield {"type": "response.incomplete", "response": response | ending}
    elif ends_properly(reply) and stop in ("end_turn", "tool_use"):
        yield {"type": "response.completed", "response": response | {"status": "completed", "usage": usage}}
    elif ends_properly(reply):  # then `stop` is the code of an error
        error = {"code": stop, "message": f"It failed with {stop}."}
        yield {"type": "response.failed", "response": response | {"status": "failed", "error": error}}


def _item(request, reply, block, suffix):
    """Return a finished item, the fields in which it differs when it is announced, and the events between the two."""
    if block["type"] == "thinking":
        text = block["thinking"] if "summary" in request.get("reasoning", {}) else ""
        item = {"type": "reasoning", "id": f"rs_{suffix}", "encrypted_content": _seal(f"rs_{suffix}")}
        item["summary"] = [{"type": "summary_text", "text": text}] if text else []
        delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
        unfinished = {"summary": [], "encrypted_content": "aGFsZg=="}
        return item | block.get("beside", {}), unfinished, [delta | {"delta": piece} for piece in pieces(text)]
    if block["type"] == "tool_use":
        arguments = arguments_of(block, reply)
        item = {"type": "function_call", "id": f"fc_{suffix}", "call_id": f"call_{suffix}", "name": block["name"]}
        item |= {"arguments": "".join(arguments), "status": "completed"}
        deltas = [{"type": "response.function_call_arguments.delta", "delta": piece} for piece in arguments]
        return item, {"arguments": "", "status": "in_progress"}, deltas
    item = {"type": "message", "id": f"msg_{suffix}", "role": "assistant", "status": "completed"}
    item["phase"] = "commentary" if stop_of(reply) == "tool_use" else "final_answer"
    item["content"] = [{"type": "output_text", "text": block["text"], "annotations": []}]
    delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
    return item, {"content": [], "status": "in_progress"}, [delta | {"delta": p} for p in pieces(block["text"])]
