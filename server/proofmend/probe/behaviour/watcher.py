"""Notices which lines of the watched functions run. All other code is traced as little as Python allows."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Callable

from ..project_files import ProjectFiles
from .records import WatchedFunction

TraceFunction = Callable[[FrameType, str, Any], Any]
OnEntry = Callable[[FrameType, WatchedFunction, TraceFunction], Any]
"""A function that is told of each entry into a watched function, and returns the trace function for it."""

_LINES_IN_A_FILE = 10**7
_PAUSING_IS_CHEAP = sys.version_info < (3, 12)


class Watcher:
    """Adds a number to `hits` for each watched line that runs. Whoever reads `hits` may put another set there."""

    def __init__(self, project: ProjectFiles, functions: Iterable[WatchedFunction]) -> None:
        self.hits: set[int] = set()
        self._project = project
        self._points: dict[int, int] = {}
        self._by_path: dict[str, dict[int, tuple[WatchedFunction, TraceFunction]]] = {}
        self._by_filename: dict[str, dict[int, tuple[WatchedFunction, TraceFunction]] | None] = {}
        self._on_entry: OnEntry | None = None
        self._is_on = False
        for function in functions:
            by_line = self._by_path.setdefault(function.file, {})
            offset = _LINES_IN_A_FILE * list(self._by_path).index(function.file)
            on_line = self._make_trace_function(offset)
            for line, point in enumerate(function.points, function.first_line):
                by_line[line], self._points[offset + line] = (function, on_line), point

    @property
    def files_seen(self) -> Iterable[str]:
        """The names of all the files in which a function was called while this watched, libraries' included."""
        return list(self._by_filename)

    def points_of(self, hits: Iterable[int]) -> tuple[int, ...]:
        return tuple(sorted({self._points[hit] for hit in hits if hit in self._points}))

    @contextmanager
    def watching(self, on_entry: OnEntry | None = None, is_on: bool = True) -> Iterator[None]:
        """Trace the block, and the threads that it starts. Blocks may be nested."""
        before, previous = (self._on_entry, self._is_on), sys.gettrace()
        self._on_entry, self._is_on = on_entry, is_on
        threading.settrace(self._on_call)
        sys.settrace(self._on_call if is_on else None)
        try:
            yield
        finally:
            sys.settrace(previous)
            self._on_entry, self._is_on = before

    def pause(self) -> None:
        """Stop tracing for our own work, where that saves time. From Python 3.12, to start again costs more."""
        if _PAUSING_IS_CHEAP:
            sys.settrace(None)

    def resume(self) -> None:
        """Trace again after a pause, or after an exception in a trace function has made Python stop."""
        if self._is_on and sys.gettrace() is None:
            sys.settrace(self._on_call)

    def _make_trace_function(self, offset: int) -> TraceFunction:
        def on_line(frame: FrameType, event: str, argument: object) -> TraceFunction:
            if event == "line":
                self.hits.add(offset + (frame.f_lineno or 0))
            return on_line

        return on_line

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        try:
            by_line = self._by_filename[code.co_filename]
        except KeyError:
            path = self._project.relative(code.co_filename)
            by_line = self._by_filename[code.co_filename] = self._by_path.get(path or "")
        if not by_line or code.co_firstlineno not in by_line or not self._is_on or code.co_name == "<module>":
            return None
        function, on_line = by_line[code.co_firstlineno]
        return self._on_entry(frame, function, on_line) if self._on_entry else on_line
