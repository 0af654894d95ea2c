"""The chat completions API: what it refuses, and how it streams.

A model's name tells which service is played: OpenRouter, Gemini, DeepSeek, or else OpenAI.
"""

import hashlib
import json
import re

from tests.support.script import arguments_of, blocks_of, ends_properly, pieces, stop_of

PING = b": ping\n\n"
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,(.+)")
_FINISH = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
_NO_SIGNATURE = "skip_thought_signature_validator"
_UNSIGNED = "Function call is missing a thought_signature in functionCall parts."
OPENROUTER_COST = 0.0123
GEMINI_THOUGHT_TOKENS = 10_000


def _service(request):
    prefixes = {"google/": "openrouter", "anthropic/": "openrouter", "gemini-": "gemini", "deepseek-": "deepseek"}
    return next((service for prefix, service in prefixes.items() if request["model"].startswith(prefix)), "openai")


def _sign(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def complaint(request):
    replies = [message for message in request["messages"] if message["role"] == "assistant"]
    about_replies = (_complaint_about_reasoning(request, reply) for reply in replies)
    return (
        _complaint_about_options(request) or next(filter(None, about_replies), None) or _complaint_about_order(request)
    )


def _complaint_about_options(request):
    name, effort = request["model"], request.get("reasoning_effort")
    if request.get("tools") and re.match(r"gpt-(5\.6|6)", name):
        return (
            f"Function tools with reasoning_effort are not supported for {name} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    if effort and name.startswith("llama3"):
        return f'"{name}" does not support thinking'
    if _service(request) == "gemini" and effort not in (None, "low", "medium", "high"):
        return f"Invalid reasoning_effort: {effort}"
    if "gemini-" in name and '"exclusiveMinimum"' in json.dumps(request.get("tools")):
        return "Invalid JSON payload received. Unknown name \"exclusiveMinimum\" at 'tools[0]': Cannot find field."
    if _service(request) != "openrouter" and (unknown := {"cache_control", "reasoning"} & set(request)):
        return f"Unknown parameter: '{min(unknown)}'."
    return None


def _complaint_about_reasoning(request, reply):
    service, calls = _service(request), reply.get("tool_calls")
    if service == "deepseek" and "reasoning_content" not in reply:
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    if service == "gemini" and calls:
        signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        return None if signature in (_NO_SIGNATURE, _sign(calls[0]["function"]["name"])) else _UNSIGNED
    details = reply.get("reasoning_details", ())
    if request["model"].startswith("google/") and calls:
        signatures = {each.get("id"): each.get("data") for each in details}
        if signatures.get(calls[0]["id"]) not in (_NO_SIGNATURE, _sign(calls[0]["id"])):
            raw = f"Gemini models require OpenRouter reasoning details to be preserved in each request. {_UNSIGNED}"
            return {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
    if request["model"].startswith("anthropic/") and any(
        d.get("signature") != _sign(d.get("text", "")) for d in details
    ):
        return "messages.1.content.0: Invalid `signature` in `thinking` block"
    return None


def _complaint_about_order(request):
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
    yield from (f"data: {json.dumps(chunk)}\n\n".encode() for chunk in _chunks(request, reply, tokens, number))
    if ends_properly(reply):
        yield b"data: [DONE]\n\n"


def _chunks(request, reply, tokens, number):
    for delta in _deltas(request, reply, number) if reply.fault != "empty" else ():
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    if reply.fault == "error-event":
        yield {"error": reply.error or {"message": "Overloaded"}}
    elif ends_properly(reply):
        stop = stop_of(reply)
        if _service(request) == "gemini":  # it does not say that it has called a tool, and names what it has filtered
            stop = {"tool_use": "stop", "refusal": "content_filter: PROHIBITED_CONTENT"}.get(stop, stop)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": _FINISH.get(stop, stop)}]}
        yield {"model": request["model"], "choices": [], "usage": _usage(request, reply, tokens)}


def _usage(request, reply, tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 50, "total_tokens": tokens + 50}
    usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
    if _service(request) == "gemini":
        usage["total_tokens"] += GEMINI_THOUGHT_TOKENS
    elif _service(request) == "openrouter":
        usage |= {"cost": OPENROUTER_COST, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.0123}}
    return usage


def _deltas(request, reply, number):
    calls, service = 0, _service(request)
    for block in blocks_of(reply):
        if block["type"] == "tool_use":
            call_id = f"tool_{number}_{calls}" if service == "openrouter" else f"call_{calls}"
            start = {"index": calls, "id": call_id, "function": {"name": block["name"]}}
            if service == "gemini" and not calls:
                start["extra_content"] = {"google": {"thought_signature": _sign(block["name"])}}
            yield {"tool_calls": [start | block.get("beside", {})]}
            yield from (
                {"tool_calls": [{"index": calls, "function": {"arguments": p}}]} for p in arguments_of(block, reply)
            )
            if request["model"].startswith("google/") and not calls:
                detail = {"type": "reasoning.encrypted", "id": call_id, "data": _sign(call_id), "index": 0}
                yield {"reasoning_details": [detail]}
            calls += 1
        elif block["type"] == "thinking" and service == "openrouter":
            detail = {"type": "reasoning.text", "index": 0}
            yield from (
                {"reasoning": p, "reasoning_details": [detail | {"text": p}]} for p in pieces(block["thinking"])
            )
            if request["model"].startswith("anthropic/"):
                yield {"reasoning_details": [detail | {"signature": _sign(block["thinking"])}]}
        else:
            field = "reasoning_content" if block["type"] == "thinking" else "content"
            yield from ({field: piece} for piece in pieces(block[block["type"]]))
