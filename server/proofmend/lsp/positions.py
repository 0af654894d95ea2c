"""Converts between LSP positions and offsets in a text."""

import bisect
import itertools

from lsprotocol import types

from proofmend.workspace.text import split_lines

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Positions:
    """The positions in one text, counted in the encoding that was negotiated with the editor."""

    def __init__(self, text: str, encoding: str) -> None:
        self._codec, self._width = _CODECS[encoding]
        self._length = len(text)
        self.lines = split_lines(text)
        if not text or text.endswith(("\n", "\r")):
            self.lines.append("")
        self._starts = [0, *itertools.accumulate(map(len, self.lines[:-1]))]

    def offset(self, position: types.Position) -> int:
        """Return a position's offset. One beyond its line, or beyond the text, stands for the end of that."""
        if position.line >= len(self.lines):
            return self._length
        line = self.lines[position.line].rstrip("\r\n")
        if line.isascii():
            return self._starts[position.line] + min(position.character, len(line))
        ends = list(itertools.accumulate(map(self._units, line)))
        return self._starts[position.line] + bisect.bisect_right(ends, position.character)

    def position(self, offset: int) -> types.Position:
        line = bisect.bisect_right(self._starts, offset) - 1
        return types.Position(line, self._units(self.lines[line][: offset - self._starts[line]]))

    def of_line(self, number: int) -> types.Range:
        index, start, end = self.code_in(number)
        return types.Range(types.Position(index, start), types.Position(index, end))

    def code_in(self, number: int) -> tuple[int, int, int]:
        """Return the index of a line that is counted from 1, and the columns of its code without the indentation."""
        index = min(max(number, 1), len(self.lines)) - 1
        line = self.lines[index].rstrip()
        return index, self._units(line[: len(line) - len(line.lstrip())]), self._units(line)

    def _units(self, text: str) -> int:
        return len(text) if text.isascii() else len(text.encode(self._codec, "surrogatepass")) // self._width
