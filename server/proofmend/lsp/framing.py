"""Splits the bytes from the editor into messages, and finds its place again after a bad frame.

A header ends in a line break, which a JSON string cannot hold. So the next header can be found even when a length
is wrong.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

_HEADER = re.compile(rb"(?i)content-length[ \t]*:[ \t]*(?:(\d{1,15})|[-+.\w]*)[ \t]*\r?\n(?:[^\r\n{]+\r?\n)*\r?\n")
_LONGEST_JUNK = 2**20


@dataclass(frozen=True)
class Message:
    """The JSON in one frame."""

    content: object


@dataclass(frozen=True)
class Unreadable:
    """Bytes that were skipped, and that may have been meant as a message."""

    data: bytes


class FrameDecoder:
    """Takes bytes in pieces of any size, and yields each message as soon as it is whole."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Message | Unreadable]:
        self._buffer += data
        while header := _HEADER.search(self._buffer):
            if header.start():
                if b"{" in (skipped := self._take(header.start())):  # otherwise it is another header, or blank
                    yield Unreadable(skipped)
            elif frame := self._read_body(header.end(), int(header[1] or 0)):
                yield frame
            else:
                return
        if len(self._buffer) > _LONGEST_JUNK:
            yield Unreadable(self._take(len(self._buffer)))

    def _read_body(self, start: int, length: int) -> Message | Unreadable | None:
        """Take the first frame out of the buffer, or return None if more of it is still to come."""
        buffer, stated_end = self._buffer, start + length
        if len(buffer) >= stated_end and (message := self._take_message(start, stated_end)):
            return message
        # A large message is looked at for each of its pieces, so the quick tests come first.
        following = _HEADER.search(buffer, start) if buffer.find(b"\n", start) >= 0 else None
        end = following.start() if following else len(buffer)
        may_be_whole = following or buffer[-8:].rstrip().endswith(b"}")
        if may_be_whole and (message := self._take_message(start, start + _measure_json(buffer[start:end]))):
            return message
        return Unreadable(self._take(end)[start:]) if following or (length and end == stated_end) else None

    def _take_message(self, start: int, end: int) -> Message | None:
        with suppress(ValueError, RecursionError):
            message = Message(json.loads(self._buffer[start:end]))
            del self._buffer[:end]
            return message
        return None

    def _take(self, size: int) -> bytes:
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken


def _measure_json(data: bytearray) -> int:
    """Return the length in bytes of the JSON value that `data` starts with, or 0 if there is none."""
    text = data.decode("latin-1")  # one character for each byte
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))[1]
    return 0
