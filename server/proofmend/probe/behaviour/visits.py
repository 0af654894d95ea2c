"""The pytest hooks that run one test for a comparison, so that its seeds are tried while its fixtures are alive."""

from __future__ import annotations

import random
import sys
import traceback
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import FrameType, FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Callable

import pytest

from ..system import Real
from ..timeout import alarm
from .body_seeds import BodySeeds
from .call_seeds import CallSeeds
from .fixtures import Surroundings
from .instrument import RECORDER, UnreadableError
from .observer import Observer, SeedSource, find_secrets
from .own_calls import CallRecorder
from .program import Program, find_test_function
from .records import BODY, CALL, OWN, ComparisonFailed, ComparisonRecord, Replay, Trial

if TYPE_CHECKING:
    from .explorer import Explorer

_BODY_SHARE = 0.75


@dataclass
class _Visit:
    test: str
    item: pytest.Item
    deadline: float
    replays: Sequence[Replay] | None
    repeat: int
    recorder: CallRecorder

    def replays_of(self, kind: str) -> list[Replay]:
        return [replay for replay in self.replays or () if replay.seed.startswith(kind)]


class Visitor:
    """A pytest plugin that runs single tests on request, in any order and any number of times."""

    def __init__(self, observer: Observer, emit: Callable[[ComparisonRecord], None]) -> None:
        self._observer, self._emit = observer, emit
        self._explorer: Explorer | None = None
        if observer.comparison.may_vary and sys.platform != "win32":
            from . import explorer  # it needs signals that Windows lacks

            self._explorer = explorer.Explorer(observer, emit)
        self._visit: _Visit | None = None
        self._limit = 0.0
        self._programs: dict[tuple[object, ...], Program | None] = {}

    def has_more(self, test: str) -> bool:
        return bool(self._explorer and self._explorer.has_more(test))

    def count_started(self, test: str) -> int:
        """Return how many of the test's variations have been started."""
        return self._explorer.count_started(test) if self._explorer else 0

    def trace(self, item: pytest.Item, seconds: float) -> set[int]:
        """Run a test for at most `seconds`, and return the watched lines that it ran."""
        hits = self._observer.watcher.hits = set()
        self._run(item, seconds)
        return hits

    def visit(
        self,
        test: str,
        item: pytest.Item,
        deadline: float,
        patience: float,
        replays: Sequence[Replay] | None = None,
        repeat: int = 0,
    ) -> None:
        """Report a test's own calls, and try its seeds until the deadline. The test itself gets `patience` seconds."""
        wanted: dict[str, bool] = {}
        for seed, _, focus in replays or ():
            kind, _, name = seed.partition(":")
            wanted[name] = wanted.get(name, False) or (kind == OWN and bool(focus) and not repeat)
        recorder = CallRecorder(self._observer, None if replays is None else wanted)
        self._visit = _Visit(test, item, deadline, replays, repeat, recorder)
        try:
            self._run(item, patience)
        finally:
            self._visit = None
        focus = OWN if self._observer.comparison.is_confirming else ""
        for call in recorder.calls:
            if call.observation:
                self._emit(Trial(test, f"{OWN}:{call.name}", (), [call.observation], 0, focus, call.detail))

    def _run(self, item: pytest.Item, seconds: float) -> None:
        # The next test is not known yet, so shared fixtures stay until one comes that does not need them.
        with suppress(Exception):
            item.session._setupstate.teardown_exact(item)
        self._limit = seconds
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        with self._observer.watcher.watching(self._visit.recorder.follow if self._visit else None):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        visit = self._visit
        random.seed(visit.repeat if visit else 0)
        with ExitStack() as stack:
            if visit:
                with self._reporting_faults(visit):
                    stack.enter_context(self._intercepting(visit))
            stack.enter_context(alarm(self._limit + (max(0, visit.deadline - Real.clock()) if visit else 0)))
            stack.enter_context(self._observer.watcher.watching(visit.recorder.follow if visit else None))
            yield
        if visit and (seeds := CallSeeds(self._observer, visit.recorder.calls)):
            self._explore(visit, CALL, seeds, visit.deadline)

    @contextmanager
    def _reporting_faults(self, visit: _Visit) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._emit(ComparisonFailed(visit.test, traceback.format_exc()))

    @contextmanager
    def _intercepting(self, visit: _Visit) -> Iterator[None]:
        """Get control when the test's own function is called: after `setUp`, and inside all of its decorators."""
        function = find_test_function(visit.item)
        is_wanted = self._explorer and (visit.replays is None or visit.replays_of(BODY))
        if not (is_wanted and function and (program := self._find_program(visit.item, function))):
            yield
            return
        code = function.__code__

        def intercept() -> Any:
            function.__code__, frame = code, sys._getframe(1)
            arguments = {name: frame.f_locals[name] for name in program.test.parameters}
            with self._observer.watcher.watching(is_on=False), self._reporting_faults(visit):
                self._explore_body(visit, program, arguments, frame)
            random.seed(visit.repeat)
            return function(**arguments)

        function.__code__ = program.forwarder
        function.__globals__[RECORDER] = SimpleNamespace(intercept=intercept)
        try:
            yield
        finally:
            function.__code__ = code

    def _find_program(self, item: pytest.Item, function: FunctionType) -> Program | None:
        key = (function, item.parent)
        if key not in self._programs:
            self._programs[key] = None
            with suppress(UnreadableError, SyntaxError, RecursionError):
                self._programs[key] = Program(item, function, self._observer.project, self._observer.comparison.names)
        return self._programs[key]

    def _explore_body(self, visit: _Visit, program: Program, arguments: dict[str, Any], frame: FrameType) -> None:
        surroundings, now = Surroundings(visit.item, arguments, self._observer.describer), Real.clock()
        seeds = BodySeeds(self._observer, program, surroundings, arguments, find_secrets(frame))
        deadline = visit.deadline if visit.replays else now + _BODY_SHARE * (visit.deadline - now)
        self._explore(visit, BODY, seeds, deadline)
        surroundings.reset()

    def _explore(self, visit: _Visit, kind: str, source: SeedSource, deadline: float) -> None:
        if self._explorer and visit.replays is None:
            self._explorer.search(visit.test, kind, source, deadline)
        elif self._explorer and (replays := visit.replays_of(kind)):
            self._explorer.replay(visit.test, source, replays, deadline, visit.repeat)
