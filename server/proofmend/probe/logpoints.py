"""Evaluates expressions at one line of a running test."""

from __future__ import annotations

import math
from dataclasses import replace
from types import FrameType
from typing import Any

from .failures import shorten
from .project_files import ProjectFiles
from .records import Logpoint, LogpointHit, Trace
from .safe_repr import show
from .traced_file import Recorder
from .tracer import Tracer

_LONGEST_VALUE = 600


class LogpointTracer(Tracer):
    """A tracer that evaluates a logpoint's expressions when the test reaches its line."""

    def __init__(self, project: ProjectFiles, logpoint: Logpoint) -> None:
        super().__init__(project, {logpoint.file: []})
        self._logpoint = logpoint
        self._hits = 0
        self._reported: list[LogpointHit] = []

    def stop(self) -> Trace:
        answers, self._reported = self._reported, []
        return replace(super().stop(), answers=answers, hits=self._hits)

    def _choose_hot_runs(self) -> float:
        return math.inf  # every arrival at the line counts

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        if earlier := self.source.find_recorder(frame):  # a generator or a coroutine goes on
            return earlier
        logpoint, previous = self._logpoint, 0

        def on_event(frame: FrameType, event: str, argument: object) -> Recorder:
            nonlocal previous
            if event == "line":
                # A statement of several lines comes back to its first, and that is no new hit.
                if frame.f_lineno == logpoint.line and not logpoint.line < previous <= logpoint.last_line:
                    self._on_hit(frame)
                previous = frame.f_lineno
            return on_event

        code = frame.f_code
        is_within_the_line = code.co_name.endswith(("comp>", "<genexpr>", "<lambda>"))
        return record_line if is_within_the_line and code.co_firstlineno >= logpoint.line else on_event

    def _on_hit(self, frame: FrameType) -> None:
        logpoint = self._logpoint
        if logpoint.condition and _evaluate(f"bool({logpoint.condition})", frame) == "False":
            return
        self._hits += 1
        if self._hits in logpoint.hits:
            caller = frame.f_back
            called_from = f"{self._project.name(caller.f_code.co_filename)}:{caller.f_lineno}" if caller else ""
            values = [_evaluate(expression, frame) for expression in logpoint.expressions]
            self._reported.append(LogpointHit(self._hits, called_from, values))


def _evaluate(expression: str, frame: FrameType) -> str:
    names: dict[str, Any] = {**frame.f_globals, **frame.f_locals}  # as one, or a comprehension could not see them
    try:
        return shorten(show(eval(expression, names), _LONGEST_VALUE, calls_repr=True))
    except Exception as error:
        return shorten(f"raised {show(error, _LONGEST_VALUE)}")
