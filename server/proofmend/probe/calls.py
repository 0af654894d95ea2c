"""A closer trace: each function's arguments and results, and which way each line led."""

from __future__ import annotations

import dis
import inspect
import time
from collections import Counter
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any

from .failures import shortened, shown_variables
from .project_files import ProjectFiles
from .records import Trace, TracedCall
from .safe_repr import show
from .tracer import Recorder, Tracer

_KEPT = 8
"""Calls of one function: its first, and its latest."""
_IN_ONE_STEP = 100
"""Calls of one function that are looked at while the test stays on one line."""
_SHOWING_SECONDS = 1.0
_MOST_YIELDS = 6
_MOST_ARCS = 500_000
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RETURNS = {code for name, code in dis.opmap.items() if name.startswith("RETURN_")}
_PAUSES = {code for name, code in dis.opmap.items() if name.startswith(("YIELD_", "RESUME"))}


class CallTracer(Tracer):
    def __init__(self, project: ProjectFiles) -> None:
        super().__init__(project, None)
        self._clock = time.perf_counter  # an attribute, where libraries that freeze time do not look

    def start(self, test_file: str = "") -> None:
        self._calls: dict[tuple[str, CodeType], list[TracedCall]] = {}
        self._arcs: dict[str, dict[tuple[int, int], list[int]]] = {}
        self._in_this_step: Counter[CodeType] = Counter()
        self._showing = 0.0
        super().start(test_file)

    def stop(self) -> Trace:
        trace, calls = super().stop(), dict[str, list[TracedCall]]()
        for (file, _), kept in self._calls.copy().items():
            calls.setdefault(file, []).extend(kept)
        arcs = {file: [(*arc, *seen) for arc, seen in own.copy().items()] for file, own in self._arcs.copy().items()}
        return replace(trace, calls=calls, arcs=arcs)  # type: ignore[arg-type]

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        if frame.f_trace:  # a generator or a coroutine goes on
            return frame.f_trace
        if self._time > _MOST_ARCS:
            return record_line
        arcs, call = self._arcs.setdefault(file, {}), self._begin(frame, file)
        previous, raised, yields, is_thrown = 0, "", list[str](), False

        def on_event(frame: FrameType, event: str, argument: Any) -> Recorder:
            nonlocal previous, raised, is_thrown
            record_line(frame, event, argument)
            line = frame.f_lineno if event == "line" else 0
            if event == "exception":
                raised, is_thrown = show(argument[1]) if call else "", True
                return on_event
            if line or not frame.f_code.co_flags & _SUSPENDS:
                arcs.setdefault((previous, line), [0, self._time])[0] += 1
                previous = line
            if line and file == self._test_file:
                self._in_this_step.clear()
            if event == "return" and call:
                self._end(call, frame, argument, raised, is_thrown, yields)
            is_thrown = False
            return on_event

        return on_event

    def _begin(self, frame: FrameType, file: str) -> TracedCall | None:
        code, started = frame.f_code, self._clock()
        self._in_this_step[code] += 1
        kept = self._calls.setdefault((file, code), [])
        is_over = self._in_this_step[code] > _IN_ONE_STEP or self._showing > _SHOWING_SECONDS
        if code.co_name.startswith("<") or not code.co_flags & inspect.CO_OPTIMIZED or (kept and is_over):
            return None
        starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
        kept.append(TracedCall(code.co_firstlineno, code.co_name, self._time, shown_variables(frame, names)))
        del kept[1 : 1 - _KEPT]
        self._showing += self._clock() - started
        return kept[-1]

    def _end(
        self, call: TracedCall, frame: FrameType, value: object, raised: str, is_thrown: bool, yields: list[str]
    ) -> None:
        """Python tells of an `await` as it does of a return, and of closing a generator as of its yielding None."""
        code, started = frame.f_code, self._clock()
        call.ended, last = self._time, code.co_code[frame.f_lasti]
        has_yielded = value is not None or (last in _PAUSES and not is_thrown)
        if raised and value is None and last not in _RETURNS and last not in _PAUSES:
            call.ending, call.result = "raised", shortened(raised)
        elif not code.co_flags & _SUSPENDS or (code.co_flags & inspect.CO_COROUTINE and last in _RETURNS):
            call.ending, call.result = "returned", shortened(show(value))
        elif code.co_flags & inspect.CO_GENERATOR and has_yielded and len(yields) <= _MOST_YIELDS:
            yields.append(show(value, 60) if len(yields) < _MOST_YIELDS else "...")
            call.ending, call.result = "yielded", shortened(", ".join(yields))
        self._showing += self._clock() - started
