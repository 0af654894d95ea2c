"""Traces a test: which of the project's lines run and, on request, its calls."""

from __future__ import annotations

import dis
import inspect
import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, Callable, ClassVar

from . import templates
from .children.launches import Launcher
from .data_files import DataFiles
from .failures import shorten, show_variables
from .project_files import ProjectFiles
from .records import TEMPLATE_ENGINE, Limit, Place, Trace, TracedCall
from .safe_repr import show
from .system import Real
from .timeout import ring_now

Recorder = Callable[[FrameType, str, Any], Any]

MOST_EVENTS = 2_000_000
"""After this many lines, each call records only its first line, so that a heavy test still ends in time."""
_CALLS_BETWEEN_CHECKS = 5000
_ENOUGH_SECONDS = 1
"""After this time a test is traced no further, if it has reached all the awaited places."""
_MULTIPROCESSING = re.compile(r"[/\\]multiprocessing[/\\]popen_\w+\.py$")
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
KEPT_CALLS = 8
"""The number of calls kept for one function: its first, and its latest."""
_MOST_CALLS_IN_A_STEP = 100
"""The number of calls of one function that are recorded while the test stays on one line."""
_MOST_CALLS_WITH_VALUES = 10_000
"""After this many, only a function's first call is recorded."""
_STEPS_FOR_VALUES = 100
"""Showing the values of one call takes about as long as this many steps."""
_MOST_YIELDS = 6
_MOST_ARCS = 500_000
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
RETURNS = {code for name, code in dis.opmap.items() if name.startswith("RETURN_")}
_PAUSES = {code for name, code in dis.opmap.items() if name.startswith(("YIELD_", "RESUME"))}


def on_call_in_a_thread(frame: FrameType, event: str, argument: object) -> Any:
    """Pass a thread's call to the running tracer.

    A thread keeps the trace function that it began with, and may serve many tests.
    """
    tracer = Tracer.running
    return tracer._on_call(frame, event, argument) if tracer else None


def _trace_new_threads(function: Recorder | None) -> None:
    if threading := sys.modules.get("threading"):  # a child process is not made to import it
        threading.settrace(function)


def _on_multiprocessing_call(frame: FrameType, event: str, argument: object) -> None:
    if Launcher.current:
        Launcher.current.note_multiprocessing(frame)


class Tracer:
    """Records the project's lines that run between `start` and `stop`: in all files, or in those of `watch`.

    Tracing can make a test twenty times as slow, so it ends after `seconds` and lets the test run on. That is a safety
    net. All other limits are counts, so that a trace is the same on a busy machine.
    """

    running: ClassVar[Tracer | None] = None

    def __init__(
        self,
        project: ProjectFiles,
        watch: dict[str, list[int]] | None = None,
        seconds: float = math.inf,
        awaited: Sequence[Place] = (),
        data_files: DataFiles | None = None,
    ) -> None:
        self._project = project
        self._watch = watch
        self._seconds = seconds
        self._awaited = awaited
        self._started, self._most_steps = 0.0, math.inf
        self._lines: dict[str, dict[int, int]] = {}
        self._templates: set[str] = set()
        self._recorders: dict[str, Recorder | None] = {}
        self._test_file = ""
        self._time = self._call_count = 0
        self._limits: set[Limit] = set()
        self._reporting = False
        self._previous: Any = None
        is_data_wanted = watch is None or not all(path.endswith(".py") for path in watch)
        self._data_files = (data_files or DataFiles(project)) if is_data_wanted else None

    @property
    def time(self) -> int:
        """The number of the project's lines that have run."""
        return self._time

    @property
    def steps(self) -> int:
        return self._time + self._call_count

    def start(self, test_file: str = "", most_steps: float = math.inf) -> None:
        """Begin a trace. A test that goes beyond `most_steps` is interrupted, as if it had hung."""
        for lines in self._lines.values():
            lines.clear()
        self._test_file, self._most_steps, self._time, self._call_count = test_file, most_steps, 0, 0
        self._limits = set()
        if self._data_files:
            self._data_files.listen()
        self._previous, Tracer.running, self._started = sys.gettrace(), self, Real.clock()
        _trace_new_threads(on_call_in_a_thread)
        sys.settrace(self._on_call)

    def stop(self) -> Trace:
        sys.settrace(self._previous)
        _trace_new_threads(self._previous)
        Tracer.running = None
        ran = {file: lines.copy() for file, lines in self._lines.copy().items() if lines}
        if self._time > MOST_EVENTS:
            self._limits.add("lines")
        opened = self._data_files.list_opened() if self._data_files else {}
        for template in self._templates & ran.keys():
            opened.setdefault(template, set()).add(TEMPLATE_ENGINE)
        reused = self._data_files.list_reused(ran) if self._data_files else {}
        return Trace(
            {file: sorted(lines.items()) for file, lines in ran.items()},
            {file: sorted(readers) for file, readers in sorted({**reused, **opened}.items())},
            opened_earlier=sorted(reused.keys() - opened.keys()),
            limits=sorted(self._limits),
            steps=int(min(self.steps, self._most_steps)) if self._most_steps < math.inf else 0,
        )

    def _find_reason_to_end(self) -> Limit | None:
        if self.steps > self._most_steps:
            return "steps"
        seconds, seen = Real.clock() - self._started, self._lines.copy()
        reached = (any(line in seen.get(file, ()) for line in lines) for file, lines in self._awaited)
        is_enough = seconds > _ENOUGH_SECONDS and bool(self._awaited) and all(reached)
        return "time" if is_enough or seconds > self._seconds else None

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        self._call_count += 1
        if not self._call_count % _CALLS_BETWEEN_CHECKS and (limit := self._find_reason_to_end()):
            self._limits.add(limit)
            sys.settrace(None)
            if limit == "steps":
                ring_now()
            return None
        filename = frame.f_code.co_filename
        try:
            recorder = self._recorders[filename]
        except KeyError:
            recorder = self._recorders[filename] = self._make_recorder(filename, frame)
        if recorder is None:
            return None
        if not (file := self._project.relative(filename)) or file in self._templates:
            return recorder(frame, event, argument)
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

    def _on_django_call(self, frame: FrameType, event: str, argument: object) -> None:
        if (found := templates.find_django_line(frame)) and (path := self._project.relative(found[0])):
            self._record_template_line(path, found[1])

    def _on_jinja_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if (line := templates.find_jinja_line(frame)) and (path := self._project.relative(frame.f_code.co_filename)):
            self._record_template_line(path, line)
        return self._on_jinja_event if self._time <= MOST_EVENTS else None

    def _record_template_line(self, path: str, line: int) -> None:
        if self._watch is None or path in self._watch:
            self._templates.add(path)
            self._time = self._lines.setdefault(path, {})[line] = self._time + 1

    def _make_recorder(self, filename: str, frame: FrameType) -> Recorder | None:
        path = self._project.relative(filename)
        if path is None and _MULTIPROCESSING.search(filename):
            return _on_multiprocessing_call
        if path is None and self._data_files and filename.endswith(templates.DJANGO_RENDERER):
            return self._on_django_call
        if path is None or (self._watch is not None and path not in self._watch):
            return None
        if not path.endswith(".py") and templates.is_compiled_template(frame):
            self._templates.add(path)
            return self._on_jinja_event
        lines = self._lines.setdefault(path, {})

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line" and frame.f_lineno:
                self._time = lines[frame.f_lineno] = self._time + 1
                if self._time > MOST_EVENTS:
                    frame.f_trace_lines = False
            return on_line

        return on_line


def _is_for_a_report(frame: FrameType) -> bool:
    """Return whether the call, such as a `__repr__`, only words the failure and so had no part in it."""
    callers = islice(walk_stack(frame), 1, _REPORT_DEPTH)
    return any(str(caller.f_globals.get("__name__")).startswith(_REPORTERS) for caller, _ in callers)


class CallTracer(Tracer):
    """A tracer that also records each function's arguments and results, and which line led to which."""

    @property
    def steps(self) -> int:
        return super().steps + _STEPS_FOR_VALUES * self._calls_with_values

    def start(self, test_file: str = "", most_steps: float = math.inf) -> None:
        self._calls: dict[tuple[str, CodeType], list[TracedCall]] = {}
        self._arcs: dict[str, dict[tuple[int, int], list[int]]] = {}
        self._in_this_step: Counter[CodeType] = Counter()
        self._calls_with_values = 0
        super().start(test_file, most_steps)

    def stop(self) -> Trace:
        trace, calls = super().stop(), dict[str, list[TracedCall]]()
        for (file, _), kept in self._calls.copy().items():
            calls.setdefault(file, []).extend(kept)
        return replace(trace, calls=calls, arcs=self.list_arcs())

    def list_arcs(self) -> dict[str, list[tuple[int, int, int, int]]]:
        by_file = self._arcs.copy().items()
        return {file: [(*arc, count, first) for arc, (count, first) in own.copy().items()] for file, own in by_file}

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        if frame.f_trace:  # a generator or a coroutine goes on
            return frame.f_trace
        if self._time > _MOST_ARCS:
            self._limits.add("values")
            return record_line
        arcs, call = self._arcs.setdefault(file, {}), self._begin(frame, file)
        previous, raised, yields, is_thrown = 0, "", list[str](), False
        suspends = frame.f_code.co_flags & _SUSPENDS

        def on_event(frame: FrameType, event: str, argument: Any) -> Recorder:
            nonlocal previous, raised, is_thrown
            record_line(frame, event, argument)
            line = frame.f_lineno if event == "line" else 0
            if event == "exception":
                raised, is_thrown = show(argument[1]) if call else "", True
                return on_event
            if line or not suspends:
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
        code = frame.f_code
        self._in_this_step[code] += 1
        kept = self._calls.setdefault((file, code), [])
        is_repeated = bool(kept) and self._in_this_step[code] > _MOST_CALLS_IN_A_STEP
        if is_repeated or code.co_name.startswith("<") or not code.co_flags & inspect.CO_OPTIMIZED:
            return None
        if kept and self._calls_with_values >= _MOST_CALLS_WITH_VALUES:
            self._limits.add("values")
            return None
        self._calls_with_values += 1
        starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
        kept.append(TracedCall(code.co_firstlineno, code.co_name, self._time, show_variables(frame, names)))
        del kept[1 : 1 - KEPT_CALLS]
        return kept[-1]

    def _end(
        self, call: TracedCall, frame: FrameType, value: object, raised: str, is_thrown: bool, yields: list[str]
    ) -> None:
        """Record how a call ended.

        Python reports an `await` as it does a return, and the closing of a generator as if it had yielded None.
        """
        code = frame.f_code
        call.ended, last = self._time, code.co_code[frame.f_lasti]
        has_yielded = value is not None or (last in _PAUSES and not is_thrown)
        if raised and value is None and last not in RETURNS and last not in _PAUSES:
            call.ending, call.result = "raised", shorten(raised)
        elif not code.co_flags & _SUSPENDS or (code.co_flags & inspect.CO_COROUTINE and last in RETURNS):
            call.ending, call.result = "returned", shorten(show(value))
        elif code.co_flags & inspect.CO_GENERATOR and has_yielded and len(yields) <= _MOST_YIELDS:
            yields.append(show(value, 60) if len(yields) < _MOST_YIELDS else "...")
            call.ending, call.result = "yielded", shorten(", ".join(yields))
