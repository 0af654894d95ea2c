"""Takes off what a patch gathers on its way: an encoding, colour codes, and a margin before each line."""

import codecs
import re
from dataclasses import dataclass

from proofmend.core.pasted import COLOUR_CODE, LOG_PREFIX
from proofmend.workspace.diff import diff_lines

_COLOUR_CODE = re.compile(COLOUR_CODE.encode())
_LOG_PREFIX = re.compile(LOG_PREFIX.encode())
_INDENT = re.compile(rb"[ \t>]*")


@dataclass(frozen=True)
class Margin:
    """What stands before the text of a line: a log's prefix, and then indentation or quotation marks.

    A hunk's lines have the margin of its `@@` line, so the same characters in a file's own text are safe.
    """

    is_logged: bool = False
    indent: bytes = b""

    def remove(self, line: bytes) -> bytes | None:
        """Return the line without this margin, or None if it does not have it."""
        if self.is_logged and (prefix := _LOG_PREFIX.match(line)):
            line = line[prefix.end() :]
        if line.startswith(self.indent):
            return line.removeprefix(self.indent)
        # A blank line loses the spaces at the end of its margin.
        text = line.rstrip(b"\r\n")
        return line.removeprefix(text) if self.indent.startswith(text.rstrip()) else None


def split_margin(line: bytes) -> tuple[Margin, bytes]:
    """Return the widest margin that the line can have, and the text after it, without the line end."""
    prefix = _LOG_PREFIX.match(line)
    indent = _INDENT.match(line, prefix.end() if prefix else 0)
    assert indent
    return Margin(bool(prefix), indent[0]), line[indent.end() :].rstrip(b"\r\n")


def split_patch(data: bytes) -> list[bytes]:
    """Return the lines of a patch, each with its line end."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell redirects
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    lines = diff_lines(data if data.endswith(b"\n") else data + b"\n")
    if b"\x1b" not in data:
        return lines
    # If the first `@@` has no colour, a colour code is part of a file's text.
    plain = [_COLOUR_CODE.sub(b"", line) for line in lines]
    first = next((at for at, line in enumerate(plain) if split_margin(line)[1].startswith(b"@@")), 0)
    return lines if split_margin(lines[first])[1].startswith(b"@@") else plain
