"""Recording which of the project's lines run."""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection
from types import FrameType
from typing import Any, Callable

from .project import Project
from .records import Trace

_MOST_EVENTS = 2_000_000
"""After this many lines, each call records only its first, so that a heavy test still ends in time."""
_SPAWNS = frozenset({"subprocess.Popen", "os.fork", "os.posix_spawn", "os.spawn", "os.system"})


class Tracer:
    def __init__(self, project: Project, only: Collection[str] | None) -> None:
        self._project = project
        self._only = only
        self._lines: dict[str, dict[int, int]] = {}
        self._entries: dict[str, set[int]] = {}
        self._recorders: dict[str, Callable[..., Any] | None] = {}
        self._test_file = ""
        self._time = 0
        self._spawned = False
        self._previous: Any = None
        sys.addaudithook(self._audit)

    def start(self, test_file: str = "") -> None:
        for lines in self._lines.values():
            lines.clear()
        self._entries, self._test_file, self._time, self._spawned = {}, test_file, 0, False
        self._previous = sys.gettrace()
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def stop(self) -> Trace:
        sys.settrace(self._previous)
        threading.settrace(self._previous)
        # multiprocessing starts its workers without an audit event.
        spawned = self._spawned or any(name.startswith("multiprocessing.popen_") for name in list(sys.modules))
        lines = {file: sorted(lines.copy().items()) for file, lines in self._lines.copy().items() if lines}
        return Trace(lines, {file: sorted(starts) for file, starts in self._entries.copy().items()}, spawned)

    def _audit(self, event: str, arguments: object) -> None:
        if event in _SPAWNS:
            self._spawned = True

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        filename = frame.f_code.co_filename
        try:
            recorder = self._recorders[filename]
        except KeyError:
            recorder = self._recorders[filename] = self._recorder(filename)
        caller = frame.f_back
        if recorder and caller and self._project.relative(caller.f_code.co_filename) == self._test_file:
            self._entries.setdefault(self._project.name(filename), set()).add(frame.f_code.co_firstlineno)
        return recorder

    def _recorder(self, filename: str) -> Callable[..., Any] | None:
        path = self._project.relative(filename)
        if path is None or (self._only is not None and path not in self._only):
            return None
        lines = self._lines.setdefault(path, {})

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line" and frame.f_lineno:
                self._time = lines[frame.f_lineno] = self._time + 1
                if self._time > _MOST_EVENTS:
                    frame.f_trace_lines = False
            return on_line

        return on_line
