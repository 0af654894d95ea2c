"""What passes between the agent and a model, in no provider's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal
from urllib.parse import quote


@dataclass(frozen=True)
class TextPart:
    text: str
    citations: tuple[Mapping[str, object], ...] = ()
    """Of web pages, as the provider sent them."""
    kind: Literal["prose"] = field(default="prose", kw_only=True)

    @property
    def sources(self) -> str:
        """To follow the text. An address is a page's own choice, so it must not be able to end its link."""
        urls = dict.fromkeys(quote(str(citation.get("url")), safe="/:?#@!$&+,;=%") for citation in self.citations)
        return "".join(f" <{url}>" for url in urls if url.startswith(("https://", "http://")))


@dataclass(frozen=True)
class Thinking:
    """Also the provider's own searches and their results, which are as opaque, and have no text."""

    text: str
    block: Mapping[str, object] = field(default_factory=dict)
    """As the provider sent it, signature and all, which is how it must go back."""
    kind: Literal["thinking"] = field(default="thinking", kw_only=True)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Mapping[str, object]
    kind: Literal["call"] = field(default="call", kw_only=True)

    @property
    def details(self) -> str:
        if len(self.arguments) == 1:
            return str(*self.arguments.values())
        return "\n".join(f"{name}: {value}" for name, value in self.arguments.items())


@dataclass(frozen=True)
class ToolResult:
    call: str
    text: str
    failed: bool = False
    kind: Literal["result"] = field(default="result", kw_only=True)


Part = TextPart | Thinking | ToolCall | ToolResult


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    context_digest: str = ""
    """Of a reply: a digest of the model, system prompt and tools, outside which its thinking is refused."""

    @property
    def text(self) -> str:
        runs = (run for _, run in groupby(self.parts, key=type))
        texts = ("".join(part.text + part.sources for part in run if isinstance(part, TextPart)) for run in runs)
        return "\n\n".join(filter(None, texts))

    @property
    def without_thinking(self) -> "Message":
        """Without what holds only in its own setting."""
        parts = (
            TextPart(p.text + p.sources) if isinstance(p, TextPart) else p for p in self.parts if p.kind != "thinking"
        )
        return self if (kept := tuple(parts)) == self.parts else Message(self.role, kept)

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]
