"""The tracers of a child process, which log what they see at once.

A new interpreter gets private copies of the standard modules that are imported here. `threading` and `subprocess` must
not be among them: it is the child's own copies that have to be told of the tracer.
"""

from __future__ import annotations

import atexit
import mmap
import os
import sys
from contextlib import suppress
from inspect import CO_OPTIMIZED
from json import loads
from traceback import walk_stack
from types import FrameType
from typing import Any

from ..data_files import DataFiles
from ..event_sources import SETTRACE, EventSource
from ..failures import list_frames
from ..logpoints import LogpointTracer
from ..project_files import ProjectFiles
from ..records import Frame, Limit, Logpoint, LogpointHit, TracedCall
from ..system import Real
from ..traced_file import Recorder, TracedFile
from ..tracer import RETURNS, CallTracer, Tracer
from .folder import SETTINGS, STATE, STDERR, SharedFolder
from .launches import Launch, Launcher

_MOST_SUMMARIES = 1000
_MOST_ERRORS = 1000
_MOST_STDERR = 2**22
_AWAITED_MODULES = (f"{os.sep}threading.py", f"{os.sep}subprocess.py")


def trace_this_process(path: str) -> None:
    """Trace a new interpreter, unless something else does so already."""
    if sys.gettrace() is not None:
        return
    with suppress(OSError, ValueError):  # the test's process has ended, and taken the folder with it
        reporter = Reporter(SharedFolder(path), is_new_interpreter=True)
        reporter.launcher.install()
        if subprocess := sys.modules.get("subprocess"):
            reporter.launcher.patch_subprocess(subprocess.Popen)
        reporter.folder.log("started")
        atexit.register(reporter.end)
        reporter.begin()


class Reporter:
    """Starts the tracer in a child, and again in each fork. The test's process has one too, for its own forks."""

    def __init__(self, folder: SharedFolder, is_new_interpreter: bool = False) -> None:
        self.folder = folder
        self._is_new_interpreter = is_new_interpreter
        self.launcher = Launcher(folder, self._log_launch, keeps_stderr=False)
        self._settings = loads(folder.read(SETTINGS))
        self._project = ProjectFiles(self._settings["root"])
        self._stderr_size = 0
        with open(folder.file(STATE), "rb") as file:
            self.state = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._begin_in_fork)

    def begin(self) -> ChildTracer:
        self.launcher.on_launch, self.launcher.keeps_stderr = self._log_launch, False
        self.folder.log("parent", Real.getppid(), self._is_new_interpreter)
        watch, logpoint = self._settings["watch"], self._settings["logpoint"]
        if watch is None:
            self._copy_stderr()
        data_files = DataFiles(self._project, on_read=lambda *reading: self.folder.log("opened", *reading))
        tracer: ChildTracer
        if logpoint:
            tracer = ChildLogpointTracer(self._project, Logpoint(**logpoint))
        else:
            kind = ChildCallTracer if self.state[1] else ChildTracer
            tracer = kind(self._project, watch, self._settings["seconds"], data_files=data_files)
        tracer.start_reporting(self)
        return tracer

    def _begin_in_fork(self) -> None:
        if Tracer.running:
            Tracer.running.source.give_up()
        sys.settrace(None)
        frames = [frame for frame, _ in walk_stack(sys._getframe())]
        for frame in frames:
            frame.f_trace = None
        self.begin().take_over(frames)

    def end(self) -> None:
        """Stop tracing before Python takes its modules apart."""
        if getattr(sys.gettrace(), "__self__", None) is not Tracer.running:  # a debugger, or coverage.py
            self.folder.log("launched", 0)  # what has run since it took over counts as a program that was not traced
        else:
            sys.settrace(None)

    def _log_launch(self, launch: Launch) -> None:
        # A process of `multiprocessing` has no id yet. It is this Python, in this environment, so it is traced.
        if not launch.handle:
            self.folder.log("launched", launch.pid)

    def _copy_stderr(self) -> None:
        """Keep a copy of what Python writes to stderr, wherever the test sends that."""
        with suppress(AttributeError, TypeError):  # it may be None, or not a file
            buffer = sys.stderr.buffer
            write = buffer.write

            def write_and_copy(data: Any) -> int:
                size = write(data)
                if self._stderr_size < _MOST_STDERR:
                    self._stderr_size += len(data)
                    self.folder.write(f"{Real.getpid()}{STDERR}", data)
                return size

            vars(buffer).setdefault("write", write_and_copy)


def _is_script(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"


class ChildTracer(Tracer):
    """Logs each line when it first runs in a test, and a summary whenever the project's outermost frame ends."""

    def _choose_source(self) -> EventSource:
        """Only a trace function is called for hot code too, and so can notice there that the next test has begun."""
        return SETTRACE

    def on_call(self, frame: FrameType, event: str, argument: object) -> Recorder | None:
        if self._state[0] != self._test_number:  # `_notice_next_test`, without the cost of a call
            self._forget()
        return super().on_call(frame, event, argument)

    def start_reporting(self, reporter: Reporter) -> None:
        self._reporter, self._log, self._state = reporter, reporter.folder.log, reporter.state
        self._test_number = self._state[0]
        self._outermost: FrameType | None = None
        self._errors = self._summaries = self._summarised_time = self._summarised_steps = 0
        self.start()

    def take_over(self, frames: list[FrameType]) -> None:
        """Trace the frames that a fork has inherited."""
        for frame in frames:
            if self._project.relative(filename := frame.f_code.co_filename) and filename.endswith(".py"):
                file = self.files[filename] = self.files.get(filename) or self._make_file(filename, frame)
                frame.f_trace = file.record if file else None

    def _notice_next_test(self) -> None:
        """Forget what has run, so that a child that serves several tests reports to each."""
        if self._state[0] != self._test_number:
            self._forget()

    def _forget(self) -> None:
        self._test_number, self._started = self._state[0], Real.clock()
        self._errors = self._summaries = self._summarised_time = 0
        self._forget_lines()
        self._summarised_steps = self.steps

    def _find_reason_to_end(self) -> Limit | None:
        self._notice_next_test()
        if limit := super()._find_reason_to_end():
            self._log("limit", limit)
        return limit

    def _switch_off(self, frame: FrameType, file: TracedFile) -> None:
        if not self._switched_off:
            self._log("limit", "lines")
        super()._switch_off(frame, file)

    def _make_file(self, filename: str, frame: FrameType) -> TracedFile | None:
        if filename.endswith(_AWAITED_MODULES) and self._project.relative(filename) is None:
            return TracedFile(self._on_awaited_module)
        file = super()._make_file(filename, frame)
        if file is None or not (path := file.path):
            return file
        self._log("script" if _is_script(frame) else "module", path)
        lines, record = self._lines[path], file.record

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            if event == "line" and frame.f_lineno and frame.f_lineno not in lines:
                self._log("line", path, frame.f_lineno, self._time + 1)
            return record(frame, event, argument)

        file.record = on_line
        return file

    def _record_first_call(self, path: str, negated_line: int) -> None:
        if negated_line not in self._lines[path]:
            self._log("line", path, negated_line, self._time)
        super()._record_first_call(path, negated_line)

    def _record_template_line(self, path: str, line: int) -> None:
        self._notice_next_test()
        if line not in self._lines.get(path, ()) and (self._watch is None or path in self._watch):
            self._log("template", path, line, self._time + 1)
        super()._record_template_line(path, line)

    def _on_awaited_module(self, frame: FrameType, event: str, argument: object) -> Any:
        """Tell `threading` and `subprocess` of the tracer, as soon as the child has imported them."""
        if frame.f_code.co_name != "<module>":
            return None
        names = frame.f_globals
        if event == "return" and names["__name__"] == "threading" and "settrace" in names:
            names["settrace"](SETTRACE.on_call_in_a_thread)
        elif event == "return" and names["__name__"] == "subprocess" and "Popen" in names:
            self._reporter.launcher.patch_subprocess(names["Popen"])
        return self._on_awaited_module

    def _follow(self, frame: FrameType, file: str, record_line: Recorder) -> Recorder:
        is_resumed, follow = frame.f_trace is not None, super()._follow(frame, file, record_line)
        if self._watch is None and not (frame.f_code.co_flags & CO_OPTIMIZED or _is_script(frame)):
            frame.f_trace_lines = False  # as in the test's own process, defining a function is no evidence against it
        if self._outermost is not None or is_resumed:
            return follow
        self._outermost = frame
        raised: list[Frame] = []

        def on_event(frame: FrameType, event: str, argument: Any) -> Recorder:
            follow(frame, event, argument)
            if event == "exception" and self._watch is None and isinstance(argument[1], Exception):
                # Only the values are kept. Keeping the exception would keep the child's objects alive.
                raised[:] = list_frames(argument[2], self._project) if self._errors < _MOST_ERRORS else []
                self._errors += 1
            elif event == "return":
                self._outermost = None
                if raised and frame.f_code.co_code[frame.f_lasti] not in RETURNS:
                    self._log("error", raised)
                self._summarise()
            return on_event

        return on_event

    def _summarise(self) -> None:
        self._summaries += 1
        if self._summaries == _MOST_SUMMARIES:
            self._log("limit", "values")
        if self._summaries >= _MOST_SUMMARIES or self._watch is not None:
            return
        since, steps = self._summarised_time, self.steps - self._summarised_steps
        self._summarised_time, self._summarised_steps = self._time, self.steps
        by_file = self._lines.copy().items()
        lines = {file: [ran for ran in own.copy().items() if ran[1] > since] for file, own in by_file}
        self._log("summary", {file: ran for file, ran in lines.items() if ran}, self._take_arcs(), steps)

    def _take_arcs(self) -> object:
        return {}


class ChildCallTracer(ChildTracer, CallTracer):
    """Also logs each call as it ends."""

    def _end(self, call: TracedCall, frame: FrameType, *how: Any, **more: Any) -> None:
        super()._end(call, frame, *how, **more)
        self._log("call", self._project.relative(frame.f_code.co_filename), call)

    def _forget(self) -> None:
        self._in_this_step.clear()
        self._calls_with_values = 0
        super()._forget()

    def _take_arcs(self) -> object:
        arcs = self.list_arcs()
        for own in list(self._arcs.values()):
            own.clear()
        if "values" in self._limits:
            self._log("limit", "values")
        return arcs


class ChildLogpointTracer(ChildTracer, LogpointTracer):
    """Also logs each arrival at the logpoint."""

    def _on_hit(self, frame: FrameType) -> None:
        before = self._hits
        super()._on_hit(frame)
        if self._hits > before:
            answers: list[LogpointHit] = self._reported
            self._log("hit", self._hits, answers.pop() if answers else None)
