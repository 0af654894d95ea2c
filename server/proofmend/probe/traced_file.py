"""What a tracer knows of one file: the lines that have run, and the code that has run too often to record again."""

from __future__ import annotations

import dis
from types import CodeType, FrameType
from typing import Any, Callable

Recorder = Callable[[FrameType, str, Any], Any]
"""A function that is told of the events in one frame, as a local trace function of `sys.settrace` is."""

_RESUME = dis.opmap.get("RESUME")
"""The instruction that ends the preamble of a function, since Python 3.11."""


class TracedFile:
    """A file whose calls a tracer is told of. `path` is set if it is a Python file of the project.

    A line or a function is hot once it has run so often that its further runs are not recorded. The other lines of a
    hot function still are.
    """

    def __init__(self, record: Recorder, path: str = "") -> None:
        self.record = record
        self.path = path
        self.line_runs: dict[int, int] = {}
        self.calls: dict[CodeType, int] = {}
        self.hot_lines: set[int] = set()
        self.hot_functions: dict[CodeType, Recorder | None] = {}
        """For each, the recorder that its calls still need. It is None if all its lines are hot."""
        self._lines: dict[CodeType, set[int]] = {}

    def add_hot_line(self, line: int) -> None:
        self.hot_lines.add(line)
        for code in list(self.hot_functions):
            self.add_hot_function(code)

    def add_hot_function(self, code: CodeType) -> None:
        self.hot_functions[code] = None if self.find_lines(code) <= self.hot_lines else self.record

    def forget_counts(self) -> bool:
        """Count from nothing again. Return whether anything was hot."""
        was_hot = bool(self.hot_lines or self.hot_functions)
        for counts in (self.line_runs, self.calls, self.hot_lines, self.hot_functions):
            counts.clear()
        return was_hot

    def find_lines(self, code: CodeType) -> set[int]:
        """Return the lines that Python can report for a function, which do not include its `def`."""
        if code not in self._lines:
            starts = {offset: line for offset, line in dis.findlinestarts(code) if line}
            entry = 2 * code.co_code[::2].find(_RESUME) if _RESUME else -1
            self._lines[code] = {line for offset, line in starts.items() if offset > entry} or set(starts.values())
        return self._lines[code]
