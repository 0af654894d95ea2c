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
from typing import Any, ClassVar

from . import templates
from .children.launches import Launcher
from .data_files import DataFiles
from .event_sources import SETTRACE, EventSource, choose_source
from .failures import shorten, show_variables
from .project_files import ProjectFiles
from .records import TEMPLATE_ENGINE, Limit, Place, Trace, TracedCall
from .safe_repr import show
from .system import Real
from .timeout import ring_now
from .traced_file import Recorder, TracedFile

_HOT_RUNS = 20_000
"""A line or a function that has run this often is hot, until the test comes to a new line of its own file."""
_LONG_TRACE = 500_000
_HOT_RUNS_IN_A_LONG_TRACE = 100
"""The number that applies once `_LONG_TRACE` lines have been recorded."""
_MOST_HOT_EVENTS = 2_000_000
"""After `sys.settrace` has reported this many hot lines, a frame that comes to one has its lines switched off."""
_HOT_EVENTS_TO_STOP = 100_000
"""After this many, a trace that `stops_when_hot` ends."""
_STEPS_BETWEEN_CHECKS = 5000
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
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
RETURNS = {code for name, code in dis.opmap.items() if name.startswith("RETURN_")}
_PAUSES = {code for name, code in dis.opmap.items() if name.startswith(("YIELD_", "RESUME"))}


def _on_multiprocessing_call(frame: FrameType, event: str, argument: object) -> None:
    if Launcher.current:
        Launcher.current.note_multiprocessing(frame)


class Tracer:
    """Records the project's lines that run between `start` and `stop`: in all files, or in those of `watch`.

    A heavy test repeats itself, so hot lines and functions are passed over. That loses their latest times and values,
    but no line that runs for the first time. A trace ends after `seconds`, and lets the test run on. That is a safety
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
        self.source: EventSource = self._choose_source()
        self.files: dict[str, TracedFile | None] = {}
        self.counts_all_calls = False
        self.stops_when_hot = False
        self._unslowed_since = math.inf
        """The processor time from which the test has run at about its usual speed."""
        self._project = project
        self._watch = watch
        self._seconds = seconds
        self._awaited = awaited
        self._started, self._most_steps = 0.0, math.inf
        self._lines: dict[str, dict[int, int]] = {}
        self._templates: set[str] = set()
        self._test_file = ""
        self._time = self._call_count = 0
        self._limits: set[Limit] = set()
        self._reporting = False
        self._hot_runs: float = _HOT_RUNS
        self._hot_events = 0
        self._last_passed_over: CodeType | None = None
        """The latest function that was called with all its lines hot. It is likely to be the next, too."""
        self._ignored: dict[int, object] = {}
        """By their first lines, the globals of functions whose calls need no recorder.

        That tells them apart without asking a frame for its code, which calls the audit hook and so is slow.
        """
        self._switched_off: dict[tuple[str, CodeType], set[int]] = {}
        """The functions that have run with their lines switched off, each with all its lines."""
        is_data_wanted = watch is None or not all(path.endswith(".py") for path in watch)
        self._data_files = (data_files or DataFiles(project)) if is_data_wanted else None

    def _choose_source(self) -> EventSource:
        return choose_source()

    @property
    def time(self) -> int:
        """The number of the project's lines that have been recorded."""
        return self._time

    @property
    def steps(self) -> int:
        return self._time + self._call_count

    def start(self, test_file: str = "", most_steps: float = math.inf) -> None:
        """Begin a trace. A test that goes beyond `most_steps` is interrupted, as if it had hung."""
        self._test_file, self._most_steps, self._call_count = test_file, most_steps, 0
        self.counts_all_calls, self._limits, self._reporting = most_steps < math.inf, set(), False
        self._forget_lines()
        if self._data_files:
            self._data_files.listen()
        Tracer.running, self._started = self, Real.clock()
        self._unslowed_since = math.inf if self.source is SETTRACE else Real.cpu_clock()
        self.source.start(self)

    def _forget_lines(self) -> None:
        for lines in list(self._lines.values()):
            lines.clear()
        if self._switched_off:
            self._switch_running_frames_on()
        self._time, self._hot_events, self._switched_off = 0, 0, {}
        self._hot_runs = self._choose_hot_runs()
        self._forget_counts()

    def _choose_hot_runs(self) -> float:
        if self.counts_all_calls:
            return math.inf
        return _HOT_RUNS if self._time < _LONG_TRACE else _HOT_RUNS_IN_A_LONG_TRACE

    def _forget_counts(self) -> None:
        self._last_passed_over, self._ignored = None, {}
        were_hot = [file.forget_counts() for file in list(self.files.values()) if file]
        if any(were_hot):
            self.source.report_again()

    def stop(self) -> Trace:
        if not self._limits.intersection(("time", "steps", "hot")) and self.source.was_replaced():
            self._limits.add("replaced")
        self.source.stop()
        Tracer.running, self._ignored = None, {}
        ran = {file: lines.copy() for file, lines in self._lines.copy().items() if lines}
        if any(lines.difference(ran.get(path, ())) for (path, _), lines in self._switched_off.copy().items()):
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
            cpu_seconds=max(0, Real.cpu_clock() - self._unslowed_since) if self.stops_when_hot else 0,
        )

    def _find_reason_to_end(self) -> Limit | None:
        if self.steps > self._most_steps:
            return "steps"
        if self.stops_when_hot and self._hot_events > _HOT_EVENTS_TO_STOP:
            return "hot"
        seconds, seen = Real.clock() - self._started, self._lines.copy()
        reached = (any(line in seen.get(file, ()) for line in lines) for file, lines in self._awaited)
        is_enough = seconds > _ENOUGH_SECONDS and bool(self._awaited) and all(reached)
        return "time" if is_enough or seconds > self._seconds else None

    def _end_if_due(self) -> bool:
        self._hot_runs = self._choose_hot_runs()
        if limit := self._find_reason_to_end():
            self._limits.add(limit)
            self.source.give_up()
            self._unslowed_since = min(self._unslowed_since, Real.cpu_clock())
            if limit == "steps":
                ring_now()
        return bool(limit)

    def on_call(self, frame: FrameType, event: str, argument: object) -> Recorder | None:
        """Take note that a frame begins or goes on, and return the recorder of its events."""
        self._call_count = count = self._call_count + 1
        if not count % _STEPS_BETWEEN_CHECKS and self._end_if_due():
            return None
        if self._ignored.get(frame.f_lineno) is frame.f_globals:
            return None
        if (code := frame.f_code) is self._last_passed_over:
            return None
        try:
            file = self.files[code.co_filename]
        except KeyError:
            file = self.files[code.co_filename] = self._make_file(code.co_filename, frame)
        if file is None:
            self._ignore(frame, code)
            return None
        if not file.hot_functions or code not in file.hot_functions:
            return self._on_recorded_call(frame, code, file)
        recorder = file.hot_functions.get(code, file.record)
        if frame.f_trace and self.source is SETTRACE:  # a generator would keep its recorder
            frame.f_trace = None
        elif recorder is None:
            self._last_passed_over = code
            self._ignore(frame, code)
        return recorder

    def _ignore(self, frame: FrameType, code: CodeType) -> None:
        """Let a function's next calls be passed over sooner, if its first line and its module identify it."""
        is_function = _is_function_or_lambda(code) and code.co_name != "<lambda>"
        if is_function and not code.co_flags & _SUSPENDS and dict.get(frame.f_globals, "__file__") == code.co_filename:
            self._ignored[code.co_firstlineno] = frame.f_globals

    def _on_recorded_call(self, frame: FrameType, code: CodeType, file: TracedFile) -> Recorder | None:
        if not file.path:
            return file.record(frame, "call", None)  # type: ignore[no-any-return]
        if self._reporting:
            return None
        caller = frame.f_back
        if caller and self._project.relative(caller.f_code.co_filename) is None and _is_for_a_report(frame):
            self._reporting, frame.f_trace_lines = True, False
            return self._on_reporting
        if self._switched_off and caller and self._catch_up(caller):
            caller.f_trace_lines = True
        frame.f_trace_lines = True  # a generator may have been switched off in an earlier test
        file.calls[code] = calls = file.calls.get(code, 0) + 1
        if calls == 1 and self._watch is not None and _is_function_or_lambda(code):
            self._record_first_call(file.path, -code.co_firstlineno)
        if calls > self._hot_runs:
            self._note_hot_function(file, code)
            return file.record
        return self._follow(frame, file.path, file.record)

    def _record_first_call(self, path: str, negated_line: int) -> None:
        """Record a call among the lines. A lambda's own line proves nothing, since it runs when that is defined."""
        self._lines[path][negated_line] = self._time

    def _note_hot_function(self, file: TracedFile, code: CodeType) -> None:
        file.add_hot_function(code)

    def _switch_off(self, frame: FrameType, file: TracedFile) -> None:
        """Stop paying for a frame's hot lines, and for its function's if that is hot. A new line may then be missed."""
        frame.f_trace_lines, code = False, frame.f_code
        self._switched_off[file.path, code] = file.find_lines(code)
        if code in file.hot_functions:
            file.hot_functions[code] = None

    def _switch_running_frames_on(self) -> None:
        """Have the lines of a thread's long loop reported again, since it may serve the next test too."""
        codes = {code for _, code in self._switched_off.copy()}
        for innermost in sys._current_frames().values():
            for frame, _ in walk_stack(innermost):
                frame.f_trace_lines |= frame.f_code in codes

    def _catch_up(self, frame: FrameType) -> bool:
        """Record the line that a frame has come to, if it was switched off. Return whether it was."""
        if frame.f_trace_lines or not frame.f_trace:
            return False
        path = self._project.relative(frame.f_code.co_filename) or ""
        if (path, frame.f_code) in self._switched_off and frame.f_lineno not in self._lines[path]:
            frame.f_trace(frame, "line", None)
        return (path, frame.f_code) in self._switched_off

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
        return self._on_jinja_event if self._time <= _MOST_HOT_EVENTS else None

    def _record_template_line(self, path: str, line: int) -> None:
        if self._watch is None or path in self._watch:
            self._templates.add(path)
            self._time = self._lines.setdefault(path, {})[line] = self._time + 1

    def _make_file(self, filename: str, frame: FrameType) -> TracedFile | None:
        path = self._project.relative(filename)
        if path is None and _MULTIPROCESSING.search(filename):
            return TracedFile(_on_multiprocessing_call)
        if path is None and self._data_files and filename.endswith(templates.DJANGO_RENDERER):
            return TracedFile(self._on_django_call)
        if path is None or (self._watch is not None and path not in self._watch):
            return None
        if not path.endswith(".py") and templates.is_compiled_template(frame):
            self._templates.add(path)
            return TracedFile(self._on_jinja_event)
        lines = self._lines.setdefault(path, {})

        def on_line(frame: FrameType, event: str, argument: object) -> Recorder | None:
            """Record a line. Return None if it is hot, which leaves the frame's trace function as it is."""
            if event != "line":
                if self._switched_off:
                    self._catch_up(frame)
            elif (line := frame.f_lineno) in hot_lines:
                self._hot_events += 1
                if self._hot_events > _MOST_HOT_EVENTS:
                    self._switch_off(frame, file)
                elif self.stops_when_hot and self._hot_events > _HOT_EVENTS_TO_STOP:
                    self._end_if_due()
                return None
            elif line:
                if line not in lines and path == self._test_file:
                    self._forget_counts()
                self._time = lines[line] = time = self._time + 1
                line_runs[line] = runs = line_runs.get(line, 0) + 1
                if runs > self._hot_runs:
                    file.add_hot_line(line)
                if not time % _STEPS_BETWEEN_CHECKS:
                    self._end_if_due()
            return file.record

        file = TracedFile(on_line, path)
        hot_lines, line_runs = file.hot_lines, file.line_runs
        return file


def _is_function_or_lambda(code: CodeType) -> bool:
    """Return whether this is not the code of a module, a class, a comprehension or annotations."""
    is_made_by_python = code.co_name == "__annotate__" or (code.co_name.startswith("<") and code.co_name != "<lambda>")
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and not is_made_by_python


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
        if earlier := self.source.find_recorder(frame):  # a generator or a coroutine goes on
            return earlier
        arcs, call = self._arcs.setdefault(file, {}), self._begin(frame, file)
        previous, raised, yields, is_thrown = 0, "", list[str](), False
        suspends = frame.f_code.co_flags & _SUSPENDS

        def on_event(frame: FrameType, event: str, argument: Any) -> Recorder:
            nonlocal previous, raised, is_thrown
            if not record_line(frame, event, argument):
                return on_event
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

    def _note_hot_function(self, file: TracedFile, code: CodeType) -> None:
        super()._note_hot_function(file, code)
        self._limits.add("values")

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
