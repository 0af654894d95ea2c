"""Recording which of the project's lines run."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from os import fsdecode, getcwd
from traceback import walk_stack
from types import FrameType
from typing import Any, Callable, ClassVar

from .project_files import ProjectFiles, seen_from
from .records import Trace

Recorder = Callable[[FrameType, str, Any], Any]

_MOST_EVENTS = 2_000_000
"""After this many lines, each call records only its first, so that a heavy test still ends in time."""
_SPAWNERS = re.compile(r"[/\\](subprocess\.py|multiprocessing[/\\]\w+\.py)$")
_REPORTERS = (
    "_pytest.assertion.util",
    "_pytest.assertion._",
    "_pytest._io",
    "_pytest._code",
    "unittest.util",
    "asyncio.base_futures",  # `asyncio.run` words its result, for an error that it discards
    __name__.partition(".")[0] + ".failures",
)
_REPORT_DEPTH = 5


def on_call_in_a_thread(frame: FrameType, event: str, argument: object) -> Any:
    """A thread keeps the trace function that it began with, and may serve many tests."""
    tracer = Tracer.running
    return tracer._on_call(frame, event, argument) if tracer else None


class Tracer:
    running: ClassVar[Tracer | None] = None

    def __init__(self, project: ProjectFiles, only: Collection[str] | None) -> None:
        self._project = project
        self._only = only
        self._lines: dict[str, dict[int, int]] = {}
        self._opened: dict[str, set[str]] | None = None
        self._recorders: dict[str, Recorder | None] = {}
        self._test_file = ""
        self._time = 0
        self._spawned = self._reporting = False
        self._previous: Any = None
        self._children_time = 0.0
        if only and not all(path.endswith(".py") for path in only):
            sys.addaudithook(self._audit)  # it slows everything and cannot be removed, so only when data has changed

    def start(self, test_file: str = "") -> None:
        for lines in self._lines.values():
            lines.clear()
        self._test_file, self._time, self._spawned = test_file, 0, False
        self._opened, self._children_time = {}, sum(os.times()[2:4])
        self._previous, Tracer.running = sys.gettrace(), self
        threading.settrace(on_call_in_a_thread)
        sys.settrace(self._on_call)

    def stop(self) -> Trace:
        sys.settrace(self._previous)
        threading.settrace(self._previous)
        Tracer.running = None
        spawned = self._spawned or sum(os.times()[2:4]) > self._children_time
        lines = {file: sorted(lines.copy().items()) for file, lines in self._lines.copy().items() if lines}
        opened, self._opened = self._opened or {}, None
        return Trace(lines, {file: sorted(readers) for file, readers in opened.items()}, spawned)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._opened is not None and type(arguments[0]) is not int:
            with suppress(Exception):  # an error here would be raised by the test's own `open`
                self._note_opened(self._opened, seen_from(getcwd(), fsdecode(arguments[0])))

    def _note_opened(self, opened: dict[str, set[str]], filename: str) -> None:
        if not filename.endswith((".py", ".pyc")) and (path := self._project.relative(filename)):
            callers = (self._project.relative(frame.f_code.co_filename) for frame, _ in walk_stack(sys._getframe()))
            opened.setdefault(path, set()).add(next(filter(None, callers), ""))

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        filename = frame.f_code.co_filename
        try:
            recorder = self._recorders[filename]
        except KeyError:
            recorder = self._recorders[filename] = self._recorder(filename)
        if recorder is None:
            return None
        if not (file := self._project.relative(filename)):
            return recorder
        if self._reporting:
            return None
        caller = frame.f_back and self._project.relative(frame.f_back.f_code.co_filename)
        if caller is None and _is_for_a_report(frame):
            self._reporting, frame.f_trace_lines = True, False
            return self._on_reporting
        return self._follow(frame, file, recorder)

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        """What is to be told of the events of a call in the project."""
        return record_line

    def _on_reporting(self, frame: FrameType, event: str, argument: object) -> Any:
        self._reporting = event != "return"
        return self._on_reporting

    def _on_spawner_line(self, frame: FrameType, event: str, argument: object) -> None:
        self._spawned |= frame.f_code.co_name in ("_execute_child", "start", "submit")

    def _recorder(self, filename: str) -> Recorder | None:
        path = self._project.relative(filename)
        if path is None and _SPAWNERS.search(filename):
            return self._on_spawner_line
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


def _is_for_a_report(frame: FrameType) -> bool:
    """A `__repr__` that runs only to word the failure had no part in it."""
    callers = islice(walk_stack(frame), 1, _REPORT_DEPTH)
    return any(str(caller.f_globals.get("__name__")).startswith(_REPORTERS) for caller, _ in callers)
