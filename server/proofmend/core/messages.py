"""What passes between the agent and a model, in no provider's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal
from urllib.parse import quote


@dataclass(frozen=True)
class TextPart:
    """A piece of text in a message."""

    text: str
    citations: tuple[Mapping[str, object], ...] = ()
    """The web pages that it cites, as the provider sent them."""
    kind: Literal["prose"] = field(default="prose", kw_only=True)

    @property
    def sources(self) -> str:
        """The links to put after the text. A page chooses its own address, so that must not be able to end the link."""
        urls = dict.fromkeys(quote(str(citation.get("url")), safe="/:?#@!$&+,;=%") for citation in self.citations)
        return "".join(f" <{url}>" for url in urls if url.startswith(("https://", "http://")))


@dataclass(frozen=True)
class ImagePart:
    """An image from the user or a tool. Its data is kept beside the conversation's log, under the name `blob`."""

    name: str
    blob: str
    format: str
    width: int
    height: int
    size: int
    """The length of its data in bytes."""
    kind: Literal["image"] = field(default="image", kw_only=True)

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @property
    def label(self) -> str:
        return f"The image {self.name}, of {self.width} x {self.height} pixels."

    @property
    def tokens(self) -> int:
        """An estimate, by Anthropic's rule. Providers scale a large image down, which caps its cost."""
        return min(self.width * self.height // 750, 4800) + 100


@dataclass(frozen=True)
class Thinking:
    """The model's reasoning. It also holds the provider's own searches and results, which have no text."""

    text: str
    block: Mapping[str, object] = field(default_factory=dict)
    """The block as the provider sent it, signature and all, which is how it must go back."""
    kind: Literal["thinking"] = field(default="thinking", kw_only=True)


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run a tool."""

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
    """A tool's answer to the call whose id is `call`."""

    call: str
    text: str
    failed: bool = False
    images: tuple[ImagePart, ...] = ()
    kind: Literal["result"] = field(default="result", kw_only=True)


Part = TextPart | ImagePart | Thinking | ToolCall | ToolResult


@dataclass(frozen=True)
class Message:
    """One message to or from the model."""

    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    context_digest: str = ""
    """For a reply, a digest of the model, system prompt and tools. With any others its thinking is refused."""

    @property
    def text(self) -> str:
        runs = (run for _, run in groupby(self.parts, key=type))
        texts = ("".join(part.text + part.sources for part in run if isinstance(part, TextPart)) for run in runs)
        return "\n\n".join(filter(None, texts))

    @property
    def without_thinking(self) -> "Message":
        """This message without the thinking and citations, which are valid only in their original context."""
        kept = (part for part in self.parts if part.kind != "thinking")
        parts = tuple(TextPart(part.text + part.sources) if isinstance(part, TextPart) else part for part in kept)
        return self if parts == self.parts else Message(self.role, parts)

    @property
    def images(self) -> list[ImagePart]:
        """All of its images, those in tools' results included."""
        parts = (each for part in self.parts for each in (part.images if isinstance(part, ToolResult) else (part,)))
        return [part for part in parts if isinstance(part, ImagePart)]

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]
