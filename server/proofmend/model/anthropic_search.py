"""Anthropic's web search, which runs on its servers in the middle of a reply."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from proofmend.core.messages import Message, Part, TextPart, Thinking, ToolResult
from proofmend.model.anthropic_hosts import DIRECT, Host
from proofmend.model.protocol import WEB_SEARCH, Search, StreamEvent

if TYPE_CHECKING:
    import anthropic

MOST_SEARCHES = 5
"""In one request."""


def offer_search(request: dict[str, Any], host: Host, is_recent_model: bool) -> None:
    tool: dict[str, object] = {"name": WEB_SEARCH, "type": "web_search_20250305", "max_uses": MOST_SEARCHES}
    if host is not DIRECT:
        request["extra_headers"] = {"anthropic-beta": "web-search-2025-03-05"}
    elif is_recent_model:  # called directly, since otherwise the model is given a container to run code in too
        tool |= {"type": "web_search_20260318", "allowed_callers": ["direct"]}
    request["tools"].append(tool)


def searches_in(message: anthropic.types.Message) -> int:
    """The provider's count comes last, so a reply that broke off has none."""
    if used := message.usage.server_tool_use:
        return used.web_search_requests or 0
    return sum(block.type == "web_search_tool_result" and isinstance(block.content, list) for block in message.content)


def heard(block: anthropic.types.ContentBlock) -> StreamEvent:
    """What there is to show of a block that has just ended."""
    if block.type == "server_tool_use":
        return Search(block.id, str(block.input.get("query", "")))
    if block.type == "web_search_tool_result":
        if not isinstance(block.content, list):
            return ToolResult(block.tool_use_id, f"The search failed: {block.content.error_code}.", failed=True)
        pages = "\n".join(f"{page.title}: {page.url}" for page in block.content)
        return ToolResult(block.tool_use_id, pages or "Nothing was found.")
    if block.type == "text" and block.citations:
        return TextPart(TextPart("", tuple(citation.to_dict() for citation in block.citations)).sources)
    return None


def without_lapsed_searches(messages: Sequence[Message]) -> Iterator[Message]:
    """A search that shares a reply with our tools waits for their results. If more follows those, it is never made."""
    answered = {part.block.get("tool_use_id") for m in messages for part in m.parts if isinstance(part, Thinking)}

    def is_open(part: Part) -> bool:
        block = part.block if isinstance(part, Thinking) else {}
        return block.get("type") == "server_tool_use" and block["id"] not in answered

    for index, message in enumerate(messages):
        later = (part for other in messages[index + 1 :] for part in other.parts)
        has_lapsed = any(map(is_open, message.parts)) and any(part.kind != "result" for part in later)
        yield replace(message, parts=tuple(p for p in message.parts if not is_open(p))) if has_lapsed else message
