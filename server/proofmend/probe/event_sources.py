"""The two ways in which Python tells a tracer what runs: `sys.monitoring` since 3.12, and `sys.settrace`.

Both pass on the same events, in the form that `sys.settrace` gives them. They differ in what is free: `sys.monitoring`
can stop reporting a library, a hot line or a hot function, whereas a trace function is called for all of them.
"""

from __future__ import annotations

import sys
from functools import cache
from sys import _getframe
from types import CodeType, FrameType
from typing import Any, Protocol

from .monitoring import claim_tool
from .traced_file import Recorder, TracedFile


class Listener(Protocol):
    """The part of a tracer that a source of events uses."""

    files: dict[str, TracedFile | None]
    """By the name that Python has for it, each file that has been called. It is None for one of no interest."""
    counts_all_calls: bool

    def on_call(self, frame: FrameType, event: str, argument: object) -> Recorder | None:
        """Take note that a frame begins or goes on, and return the recorder of its events."""


class EventSource(Protocol):
    """Tells one listener at a time of the calls in all threads, and each call's recorder of its events."""

    def prepare(self) -> None:
        """See to it that a thread which starts before the first trace can be traced."""

    def start(self, listener: Listener) -> None: ...

    def stop(self) -> None: ...

    def give_up(self) -> None:
        """Let the test run on at full speed. `stop` is still to be called."""

    def was_replaced(self) -> bool:
        """Return whether the listener no longer hears of this thread. Python does that after a `RecursionError`."""

    def report_again(self) -> None:
        """Report the lines and the functions that were hot, and are no longer."""

    def find_recorder(self, frame: FrameType) -> Recorder | None:
        """Return the recorder that a generator or a coroutine had when it paused."""


class SettraceSource:
    """Makes the listener the trace function, in place of any other while it listens."""

    def __init__(self) -> None:
        self._listener: Listener | None = None
        self._previous: Any = None

    def on_call_in_a_thread(self, frame: FrameType, event: str, argument: object) -> Any:
        """Pass a call on. A thread keeps the trace function that it began with, and may serve many tests."""
        listener = self._listener
        return listener.on_call(frame, event, argument) if listener else None

    def prepare(self) -> None:
        _trace_new_threads(self.on_call_in_a_thread)

    def start(self, listener: Listener) -> None:
        self._listener, self._previous = listener, sys.gettrace()
        self.prepare()
        sys.settrace(listener.on_call)

    def stop(self) -> None:
        sys.settrace(self._previous)
        _trace_new_threads(self._previous)
        self._listener = None

    def give_up(self) -> None:
        sys.settrace(None)

    def was_replaced(self) -> bool:
        return getattr(sys.gettrace(), "__self__", None) is not self._listener

    def report_again(self) -> None:
        pass

    def find_recorder(self, frame: FrameType) -> Recorder | None:
        return frame.f_trace


def _trace_new_threads(function: Recorder | None) -> None:
    if threading := sys.modules.get("threading"):  # a child process is not made to import it
        threading.settrace(function)


class _PausedRecorder:
    """Holds the recorder of a paused frame in its `f_trace`, the one place that ends with the frame.

    It does nothing if a debugger has Python call it there.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        pass


class MonitoringSource:
    """Listens to `sys.monitoring`, beside any debugger or coverage tool.

    Calls and exceptions are reported everywhere, and lines and returns only in the code that the listener follows.
    """

    def __init__(self, monitoring: Any, tool: int) -> None:
        self._monitoring, self._tool, self._disable = monitoring, tool, monitoring.DISABLE
        self._listener: Listener | None = None
        self._recorders: dict[FrameType, Recorder | None] = {}
        """The frames that are running and have begun with a call of the listener. None stands for an ignored one."""
        self._followed: dict[CodeType, int] = {}
        """For each function, how many of those frames have a recorder that wants to hear of their end."""
        self._recursing: CodeType | None = None
        """The latest function of which one frame has ended unheard, while another was followed."""
        events = monitoring.events
        everywhere = {
            events.PY_START: self._on_start,
            events.PY_RESUME: self._on_start,
            events.PY_THROW: self._on_throw,
            events.RAISE: self._on_raise,
            events.PY_UNWIND: self._on_unwind,
        }
        in_followed_code = {
            events.LINE: self._on_line,
            events.JUMP: self._on_jump,
            events.PY_RETURN: self._on_return,
            events.PY_YIELD: self._on_yield,
        }
        self._global_events, self._local_events = sum(everywhere), sum(in_followed_code)
        for event, callback in {**everywhere, **in_followed_code}.items():
            monitoring.register_callback(tool, event, callback)

    def prepare(self) -> None:
        pass

    def start(self, listener: Listener) -> None:
        self._listener = listener
        self._monitoring.set_events(self._tool, self._global_events)
        self.report_again()

    def stop(self) -> None:
        self._listener = None
        self._monitoring.set_events(self._tool, 0)
        self._recorders, self._followed, self._recursing = {}, {}, None

    give_up = stop

    def was_replaced(self) -> bool:
        return bool(self._monitoring.get_events(self._tool) != self._global_events)

    def report_again(self) -> None:
        self._monitoring.restart_events()

    def find_recorder(self, frame: FrameType) -> Recorder | None:
        return frame.f_trace.recorder if isinstance(frame.f_trace, _PausedRecorder) else None

    def _find_file(self, code: CodeType) -> TracedFile | None:
        listener = self._listener
        return listener.files.get(code.co_filename) if listener else None

    def _may_be_wanted(self, code: CodeType) -> bool:
        """Return whether the listener has yet to see this file, of which an older thread may be running a frame."""
        listener = self._listener
        return listener is not None and code.co_filename not in listener.files

    def _on_start(self, code: CodeType, offset: int) -> object:
        return None if self._enter(code, _getframe(1)) else self._disable

    def _on_throw(self, code: CodeType, offset: int, error: BaseException) -> None:
        self._enter(code, _getframe(1))

    def _enter(self, code: CodeType, frame: FrameType) -> bool:
        """Tell the listener of a call. Return whether it wants to hear of this function's next one."""
        if not (listener := self._listener):
            return False
        recorder = listener.on_call(frame, "call", None)
        if not (file := listener.files.get(code.co_filename)):
            return listener.counts_all_calls
        if recorder or file.path:
            self._monitoring.set_local_events(self._tool, code, self._local_events)
            if code in file.hot_functions:
                return False
            self._recorders[frame] = recorder
            if recorder is not file.record:
                self._followed[code] = self._followed.get(code, 0) + 1
        return True

    def _on_line(self, code: CodeType, line: int) -> object:
        return self._pass_line(code, line, _getframe(1))

    def _on_jump(self, code: CodeType, offset: int, destination: int) -> object:
        """Report each round of a loop that is all on one line, as `sys.settrace` does."""
        if destination > offset or (line := _find_line(code, offset)) != _find_line(code, destination):
            return self._disable
        return self._pass_line(code, line, _getframe(1))

    def _pass_line(self, code: CodeType, line: int, frame: FrameType) -> object:
        if not (file := self._find_file(code)):
            return None if self._may_be_wanted(code) else self._disable
        if line in file.hot_lines:
            return self._disable
        if (recorder := self._recorders.get(frame, file.record)) and frame.f_trace_lines:
            recorder(frame, "line", None)
        return None

    def _on_raise(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._find_file(code) and (recorder := self._recorders.get(frame := _getframe(1))):
            recorder(frame, "exception", (type(error), error, error.__traceback__))

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        if self._find_file(code):
            self._leave(code, _getframe(1), None)

    def _on_return(self, code: CodeType, offset: int, value: object) -> object:
        frame = _getframe(1)
        if code is self._recursing and frame not in self._recorders:
            return None
        return None if self._leave(code, frame, value) else self._disable

    def _on_yield(self, code: CodeType, offset: int, value: object) -> object:
        frame = _getframe(1)
        if (recorder := self._recorders.get(frame)) and frame.f_trace is None:
            frame.f_trace = _PausedRecorder(recorder)
        return None if self._leave(code, frame, value) else self._disable

    def _leave(self, code: CodeType, frame: FrameType, value: object) -> bool:
        """Tell the frame's recorder that it ends or pauses. Return whether that is wanted for other frames too."""
        if not (file := self._find_file(code)):
            return self._may_be_wanted(code)
        if frame in self._recorders:
            if (recorder := self._recorders.pop(frame, None)) is not file.record:
                self._followed[code] = self._followed.get(code, 1) - 1
                self._recursing = None
            if recorder:
                recorder(frame, "return", value)
            return True
        if self._followed.get(code):
            self._recursing = code
            return True
        return code not in file.hot_functions


def _find_line(code: Any, offset: int) -> int:
    return next((line or 0 for start, end, line in code.co_lines() if start <= offset < end), 0)


SETTRACE = SettraceSource()


@cache
def choose_source() -> EventSource:
    """Return the cheapest source that this Python has. All the tracers of a process share it."""
    claimed = claim_tool()
    return MonitoringSource(*claimed) if claimed else SETTRACE
