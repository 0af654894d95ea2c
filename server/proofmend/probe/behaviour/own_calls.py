"""Records the calls of watched functions that a test makes as it runs in the ordinary way.

Only the outermost such call counts. A changed function and its changed caller may have agreed on new terms.
"""

from __future__ import annotations

import copy
import dis
import inspect
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any

from ..system import Real
from .callee import Callee, find_callee
from .observer import Observer, find_secrets
from .records import OWN, Detail, Observation, WatchedFunction
from .values import type_name
from .watcher import TraceFunction

_MOST_EXAMINED = 100
_MOST_ALIKE = 3
_MOST_YIELDS = 50
_COPYING_SECONDS = 0.01
_RETURNS = {code for name, code in dis.opmap.items() if name.startswith("RETURN_")}
_PAUSES = {code for name, code in dis.opmap.items() if name.startswith(("YIELD_", "RESUME"))}


def copy_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy. An argument that cannot be copied, as it holds a lock or a connection, is shared."""
    with suppress(Exception):
        return copy.deepcopy(dict(arguments))
    copied = dict(arguments)
    for name, value in arguments.items():
        with suppress(Exception):
            copied[name] = copy.deepcopy(value)
    return copied


class OwnCall:
    """One call. Its name holds a digest of its arguments, so only calls with equal inputs are ever compared."""

    def __init__(self, name: str, callee: Callee, arguments: dict[str, Any], secrets: Collection[str]) -> None:
        self.name, self.callee, self.arguments, self.secrets = name, callee, arguments, secrets
        self.hits: set[int] = set()
        self.copied: dict[str, Any] | None = None
        """The arguments as they were before the call, if it may be made again."""
        self.observation: Observation | None = None
        self.detail: Detail | None = None


class CallRecorder:
    """Collects the `OwnCall`s of one test. `follow` is for the watcher."""

    def __init__(self, observer: Observer, wanted: Mapping[str, bool] | None) -> None:
        """`wanted` names the calls to keep in a replay, and says for each whether to describe it in detail."""
        self.calls: list[OwnCall] = []
        self._observer, self._wanted = observer, wanted
        self._active: FrameType | None = None
        self._counts: Counter[str] = Counter()
        self._examined = 0
        self._copying_seconds = 0.0

    def follow(self, frame: FrameType, function: WatchedFunction, on_line: TraceFunction) -> Any:
        if self._active is not None:
            return frame.f_trace or on_line
        follower = getattr(frame.f_trace, "__self__", None)
        if not isinstance(follower, _Follower):  # otherwise a generator or a coroutine goes on
            if self._examined >= _MOST_EXAMINED:
                return None
            call = None
            with suppress(Exception):  # an error here would be raised in the test
                call = None if frame.f_trace else self._begin(frame, function)
            follower = _Follower(self, call, on_line)
        self._active = frame
        self._observer.watcher.hits = follower.call.hits if follower.call else set()
        return follower.on_event

    def _begin(self, frame: FrameType, function: WatchedFunction) -> OwnCall | None:
        code, observer = frame.f_code, self._observer
        if code.co_name.startswith("<") or code.co_flags & inspect.CO_ASYNC_GENERATOR:
            return None
        self._examined += 1
        callee = find_callee(frame, function)
        arguments = callee.read_arguments(frame)
        alike = f"{callee.key}:{observer.describer.digest([observer.describer.digest(a) for a in arguments.values()])}"
        self._counts[alike] += 1
        name = f"{alike}:{self._counts[alike]}"
        if self._counts[alike] > _MOST_ALIKE or (self._wanted is not None and name not in self._wanted):
            return None
        call = OwnCall(name, callee, arguments, find_secrets(frame))
        if self._wanted and self._wanted[name]:
            examples, state_examples = callee.write_examples(arguments, call.secrets, callee.is_generator)
            call.detail = Detail([], examples, [], state_examples)
        has_time = self._wanted is not None or self._copying_seconds < _COPYING_SECONDS
        if observer.comparison.may_vary and callee.can_vary(arguments) and has_time:
            started = Real.clock()
            call.copied = copy_arguments(arguments)
            self._copying_seconds += Real.clock() - started
        self.calls.append(call)
        return call

    def _end(self, call: OwnCall, result: object, is_raised: bool) -> None:
        observer, arguments = self._observer, call.callee.name_arguments(call.arguments)
        points = observer.watcher.points_of(call.hits)
        result = result if is_raised else call.callee.find_result(result, call.arguments)
        call.observation = observer.observe(
            OWN, result, is_raised, [*arguments.values()], points, call.callee.is_public
        )
        if call.detail:
            call.detail = observer.describe(result, arguments, call.detail.examples, call.detail.state_examples)


class _Follower:
    """The trace function of one outermost frame."""

    def __init__(self, recorder: CallRecorder, call: OwnCall | None, on_line: TraceFunction) -> None:
        self.call = call
        self._recorder, self._on_line = recorder, on_line
        self._error: BaseException | None = None
        self._is_thrown = False
        self._yields: list[object] = []

    def on_event(self, frame: FrameType, event: str, argument: Any) -> TraceFunction:
        if event == "line":
            self._on_line(frame, event, argument)
        elif event == "exception" and isinstance(argument[1], BaseException):
            self._error = argument[1].with_traceback(argument[2])
        elif event == "return":
            if self._recorder._active is frame:
                self._recorder._active = None
            if self.call:
                with suppress(Exception):
                    self._on_return(self.call, frame, argument)
        self._is_thrown = event == "exception"
        return self.on_event

    def _on_return(self, call: OwnCall, frame: FrameType, value: object) -> None:
        """Python reports a `yield`, an `await` and an exception as returns too. The last instruction tells which."""
        code = frame.f_code
        last = code.co_code[frame.f_lasti]
        is_generator = code.co_flags & inspect.CO_GENERATOR
        if last in _RETURNS:
            self._recorder._end(call, self._yields if is_generator else value, is_raised=False)
        elif code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE) and not self._is_ending(last, value):
            if is_generator and len(self._yields) < _MOST_YIELDS:
                self._yields.append(value)
        elif self._error and type_name(self._error) != "GeneratorExit":
            self._recorder._end(call, self._error, is_raised=True)

    def _is_ending(self, last: int, value: object) -> bool:
        return value is None and self._error is not None and (self._is_thrown or last not in _PAUSES)
