"""Decodes and edits text so that it can be encoded back to exactly the bytes that it came from."""

import codecs
import io
import re
import tokenize
from dataclasses import dataclass
from typing import Self

from proofmend.core.errors import SetupError

# Python and LSP agree on these three. `str.splitlines` also breaks at form feeds and U+2028.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class NotTextError(SetupError):
    """Raised when a file is binary, or when its content and its encoding do not fit each other."""

    def __init__(self, message: str, next_step: str = "") -> None:
        super().__init__("not-text", message, next_step)


def split_lines(text: str) -> list[str]:
    """Return the lines of `text`, each with its own line end."""
    return _LINE.findall(text)


def with_line_ends(text: str, end: str = "\n") -> str:
    return _LINE_END.sub(end, text)


def line_end_at(text: str, offset: int) -> str:
    """Return the line end for new lines at `offset`: that line's own, or else the last one before it."""
    if following := _LINE_END.search(text, offset):
        return following[0]
    ends: list[str] = _LINE_END.findall(text)
    return ends[-1] if ends else "\n"


@dataclass(frozen=True)
class Text:
    """A file's characters, with their line ends unchanged, and the encoding that turns them back into its bytes."""

    content: str
    encoding: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def decode(cls, data: bytes, path: str) -> Self:
        bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
        encoding = _BOMS.get(bom) or _declared_encoding(data)
        try:
            text = cls(data[len(bom) :].decode(encoding), encoding, bom)
        except (UnicodeError, LookupError):
            text = None
        is_binary = b"\0" in data if text is None else "\0" in text.content
        if is_binary:
            raise NotTextError(f"{path} is a binary file.")
        if text is None or bom + text.content.encode(encoding) != data:
            raise NotTextError(f"{path} is not valid {encoding} text.", "Declare its encoding in a coding comment.")
        return text

    def encode(self, content: str, path: str) -> bytes:
        """Return the bytes of this file with `content` in place of its own."""
        try:
            return self.bom + content.encode(self.encoding)
        except UnicodeEncodeError as error:
            message = f"{path} is encoded as {self.encoding}, which cannot hold {content[error.start]!r}."
            raise NotTextError(message, "Write that character as an escape.") from None

    def encode_as_declared(self, content: str, path: str) -> bytes:
        """Do as `encode` does, but follow the coding comment of `content`, which an edit may have changed."""
        encoding = self.encoding if self.bom else _declared_encoding(content.encode("ascii", "replace"))
        return Text(content, encoding, self.bom).encode(content, path)


def _declared_encoding(data: bytes) -> str:
    # Only the comment matters here, and `detect_encoding` would refuse other bytes on its lines.
    head = b"".join(data[:1024].splitlines(keepends=True)[:2]).decode("ascii", "ignore").encode()
    try:
        return tokenize.detect_encoding(io.BytesIO(head).readline)[0]
    except SyntaxError:
        return "utf-8"
