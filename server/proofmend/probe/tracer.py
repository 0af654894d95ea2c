"""Traces a test: which of the project's lines run and, on request, its calls or the values at one line."""

from __future__ import annotations

import dis
import inspect
import math
import re
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, Callable, ClassVar

from .failures import shorten, show_variables
from .project_files import ProjectFiles, seen_from
from .records import TEMPLATE_ENGINE, Logpoint, LogpointHit, Place, Trace, TracedCall
from .safe_repr import show
from .system import Real

Recorder = Callable[[FrameType, str, Any], Any]

_MOST_EVENTS = 2_000_000
"""After this many lines, each call records only its first line, so that a heavy test still ends in time."""
_CALLS_BETWEEN_CHECKS = 5000
_ENOUGH_SECONDS = 1
"""After this time a test is traced no further, if it has reached all the awaited places."""
_TEMPLATE_ENGINES = ("jinja2.", "django.template.", "mako.", "chameleon.", "tornado.template")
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
_KEPT_CALLS = 8
"""The number of calls kept for one function: its first, and its latest."""
_MOST_CALLS_IN_A_STEP = 100
"""The number of calls of one function that are recorded while the test stays on one line."""
_MOST_REPR_SECONDS = 1.0
_MOST_YIELDS = 6
_MOST_ARCS = 500_000
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RETURNS = {code for name, code in dis.opmap.items() if name.startswith("RETURN_")}
_PAUSES = {code for name, code in dis.opmap.items() if name.startswith(("YIELD_", "RESUME"))}
_LONGEST_VALUE = 600


def on_call_in_a_thread(frame: FrameType, event: str, argument: object) -> Any:
    """Pass a thread's call to the running tracer.

    A thread keeps the trace function that it began with, and may serve many tests.
    """
    tracer = Tracer.running
    return tracer._on_call(frame, event, argument) if tracer else None


class Tracer:
    """Records the project's lines that run between `start` and `stop`: in all files, or in those of `watch`.

    Tracing can make a test twenty times as slow, so it ends after `seconds` and lets the test run on.
    """

    running: ClassVar[Tracer | None] = None

    def __init__(
        self,
        project: ProjectFiles,
        watch: dict[str, list[int]] | None = None,
        seconds: float = math.inf,
        awaited: Sequence[Place] = (),
    ) -> None:
        self._project = project
        self._watch = watch
        self._seconds = seconds
        self._awaited = awaited
        self._started, self._calls_until_check = 0.0, _CALLS_BETWEEN_CHECKS
        self._lines: dict[str, dict[int, int]] = {}
        self._opened: dict[str, set[str]] | None = None
        self._recorders: dict[str, Recorder | None] = {}
        self._test_file = ""
        self._time = 0
        self._spawned = self._reporting = self._is_partial = False
        self._previous: Any = None
        self._children_time = 0.0
        if watch and not all(path.endswith(".py") for path in watch):
            sys.addaudithook(self._audit)  # it slows everything and cannot be removed, so only when data has changed

    def start(self, test_file: str = "") -> None:
        for lines in self._lines.values():
            lines.clear()
        self._test_file, self._time, self._spawned, self._is_partial = test_file, 0, False, False
        self._opened, self._children_time = {}, sum(Real.times()[2:4])
        self._previous, Tracer.running, self._started = sys.gettrace(), self, Real.clock()
        threading.settrace(on_call_in_a_thread)
        sys.settrace(self._on_call)

    def stop(self) -> Trace:
        sys.settrace(self._previous)
        threading.settrace(self._previous)
        Tracer.running = None
        spawned = self._spawned or sum(Real.times()[2:4]) > self._children_time
        lines = {file: sorted(lines.copy().items()) for file, lines in self._lines.copy().items() if lines}
        opened, self._opened = self._opened or {}, None
        readers = {file: sorted(own) for file, own in opened.items()}
        return Trace(lines, readers, spawned, is_partial=self._is_partial or self._time > _MOST_EVENTS)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._opened is not None and type(arguments[0]) is not int:
            with suppress(Exception):  # an error here would be raised by the test's own `open`
                self._record_opened(self._opened, seen_from(Real.getcwd(), _as_text(arguments[0])))

    def _record_opened(self, opened: dict[str, set[str]], filename: str) -> None:
        if not filename.endswith((".py", ".pyc")) and (path := self._project.relative(filename)):
            opened.setdefault(path, set()).add(self._find_reader())

    def _find_reader(self) -> str:
        for frame, _ in walk_stack(sys._getframe()):
            if str(frame.f_globals.get("__name__")).startswith(_TEMPLATE_ENGINES):
                return TEMPLATE_ENGINE
            if path := self._project.relative(frame.f_code.co_filename):
                return path
        return ""

    def _has_traced_enough(self) -> bool:
        seconds, seen = Real.clock() - self._started, self._lines.copy()
        reached = (any(line in seen.get(file, ()) for line in lines) for file, lines in self._awaited)
        return seconds > self._seconds or (seconds > _ENOUGH_SECONDS and bool(self._awaited) and all(reached))

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        self._calls_until_check -= 1
        if self._calls_until_check <= 0:
            self._calls_until_check = _CALLS_BETWEEN_CHECKS
            if self._has_traced_enough():
                self._is_partial = True
                sys.settrace(None)
                return None
        filename = frame.f_code.co_filename
        try:
            recorder = self._recorders[filename]
        except KeyError:
            recorder = self._recorders[filename] = self._make_recorder(filename)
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
        """Return the trace function for one call of a project's function. Subclasses record more through it."""
        return record_line

    def _on_reporting(self, frame: FrameType, event: str, argument: object) -> Any:
        self._reporting = event != "return"
        return self._on_reporting

    def _on_spawner_line(self, frame: FrameType, event: str, argument: object) -> None:
        self._spawned |= frame.f_code.co_name in ("_execute_child", "start", "submit")

    def _make_recorder(self, filename: str) -> Recorder | None:
        path = self._project.relative(filename)
        if path is None and _SPAWNERS.search(filename):
            return self._on_spawner_line
        if path is None or (self._watch is not None and path not in self._watch):
            return None
        lines = self._lines.setdefault(path, {})

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line" and frame.f_lineno:
                self._time = lines[frame.f_lineno] = self._time + 1
                if self._time > _MOST_EVENTS:
                    frame.f_trace_lines = False
            return on_line

        return on_line


def _as_text(path: Any) -> str:
    return path.decode(errors="surrogateescape") if isinstance(path, bytes) else str(path)


def _is_for_a_report(frame: FrameType) -> bool:
    """Return whether the call, such as a `__repr__`, only words the failure and so had no part in it."""
    callers = islice(walk_stack(frame), 1, _REPORT_DEPTH)
    return any(str(caller.f_globals.get("__name__")).startswith(_REPORTERS) for caller, _ in callers)


class CallTracer(Tracer):
    """A tracer that also records each function's arguments and results, and which line led to which."""

    def start(self, test_file: str = "") -> None:
        self._calls: dict[tuple[str, CodeType], list[TracedCall]] = {}
        self._arcs: dict[str, dict[tuple[int, int], list[int]]] = {}
        self._in_this_step: Counter[CodeType] = Counter()
        self._repr_seconds = 0.0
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
        code, started = frame.f_code, Real.clock()
        self._in_this_step[code] += 1
        kept = self._calls.setdefault((file, code), [])
        is_over = self._in_this_step[code] > _MOST_CALLS_IN_A_STEP or self._repr_seconds > _MOST_REPR_SECONDS
        if code.co_name.startswith("<") or not code.co_flags & inspect.CO_OPTIMIZED or (kept and is_over):
            return None
        starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
        kept.append(TracedCall(code.co_firstlineno, code.co_name, self._time, show_variables(frame, names)))
        del kept[1 : 1 - _KEPT_CALLS]
        self._repr_seconds += Real.clock() - started
        return kept[-1]

    def _end(
        self, call: TracedCall, frame: FrameType, value: object, raised: str, is_thrown: bool, yields: list[str]
    ) -> None:
        """Record how a call ended.

        Python reports an `await` as it does a return, and the closing of a generator as if it had yielded None.
        """
        code, started = frame.f_code, Real.clock()
        call.ended, last = self._time, code.co_code[frame.f_lasti]
        has_yielded = value is not None or (last in _PAUSES and not is_thrown)
        if raised and value is None and last not in _RETURNS and last not in _PAUSES:
            call.ending, call.result = "raised", shorten(raised)
        elif not code.co_flags & _SUSPENDS or (code.co_flags & inspect.CO_COROUTINE and last in _RETURNS):
            call.ending, call.result = "returned", shorten(show(value))
        elif code.co_flags & inspect.CO_GENERATOR and has_yielded and len(yields) <= _MOST_YIELDS:
            yields.append(show(value, 60) if len(yields) < _MOST_YIELDS else "...")
            call.ending, call.result = "yielded", shorten(", ".join(yields))
        self._repr_seconds += Real.clock() - started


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

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        if frame.f_trace:  # a generator or a coroutine goes on
            return frame.f_trace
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
        return shorten(show(eval(expression, names), _LONGEST_VALUE))
    except Exception as error:
        return shorten(f"raised {show(error, _LONGEST_VALUE)}")
