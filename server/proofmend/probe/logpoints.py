"""Evaluating expressions in a running test, each time that it reaches a line."""

from __future__ import annotations

from dataclasses import replace
from types import FrameType
from typing import Any

from .failures import shortened
from .project_files import ProjectFiles
from .records import Logpoint, LogpointHit, Trace
from .safe_repr import show
from .tracer import Recorder, Tracer

_LONGEST_VALUE = 600


class LogpointTracer(Tracer):
    def __init__(self, project: ProjectFiles, question: Logpoint) -> None:
        super().__init__(project, [question.file])
        self._question = question
        self._hits = 0
        self._answers: list[LogpointHit] = []

    def stop(self) -> Trace:
        answers, self._answers = self._answers, []
        return replace(super().stop(), answers=answers, hits=self._hits)

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        if frame.f_trace:  # a generator or a coroutine goes on
            return frame.f_trace
        question, previous = self._question, 0

        def on_event(frame: FrameType, event: str, argument: object) -> Recorder:
            nonlocal previous
            if event == "line":
                # A statement of several lines comes back to its first, and that is no new hit.
                if frame.f_lineno == question.line and not question.line < previous <= question.last_line:
                    self._hit(frame)
                previous = frame.f_lineno
            return on_event

        code = frame.f_code
        is_within_the_line = code.co_name.endswith(("comp>", "<genexpr>", "<lambda>"))
        return record_line if is_within_the_line and code.co_firstlineno >= question.line else on_event

    def _hit(self, frame: FrameType) -> None:
        question = self._question
        if question.condition and _value(f"bool({question.condition})", frame) == "False":
            return
        self._hits += 1
        if self._hits in question.hits:
            caller = frame.f_back
            called_from = f"{self._project.name(caller.f_code.co_filename)}:{caller.f_lineno}" if caller else ""
            values = [_value(expression, frame) for expression in question.expressions]
            self._answers.append(LogpointHit(self._hits, called_from, values))


def _value(expression: str, frame: FrameType) -> str:
    names: dict[str, Any] = {**frame.f_globals, **frame.f_locals}  # as one, or a comprehension could not see them
    try:
        return shortened(show(eval(expression, names), _LONGEST_VALUE))
    except Exception as error:
        return shortened(f"raised {show(error, _LONGEST_VALUE)}")
