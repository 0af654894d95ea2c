"""Records which of the project's functions the tests call, cheaply enough for a run of the whole suite.

It sets no trace function, so the tests run as they do for the user.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Generator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Callable

import pytest

from .monitoring import claim_tool
from .project_files import ProjectFiles
from .records import Reach, TestId
from .system import Real

HookWrapper = Generator[None, Any, None]

_GROUP_SECONDS = 0.1
"""Quick tests share one record until they have taken this long together."""
_MOST_EVENTS = 50_000
_EVENTS_PER_SECOND = 100_000
"""The calls and returns that a profile function may follow. So many take a few hundredths of the second."""
STARTS_A_PROCESS = re.compile(r"[/\\](subprocess|multiprocessing[/\\](popen_\w+|connection))\.py$")


@dataclass
class _Calls:
    """The functions that were called in some stretch of time, each as its file and its name."""

    functions: set[tuple[str, str]] = field(default_factory=set)
    is_whole: bool = True

    def add(self, other: _Calls) -> None:
        self.functions |= other.functions
        self.is_whole &= other.is_whole


class _MonitoringRecorder:
    """Has `sys.monitoring` report each function once, in all threads."""

    def __init__(self, monitoring: Any, tool: int) -> None:
        self._monitoring, self._tool, self._calls = monitoring, tool, _Calls()
        self._events = monitoring.events.PY_START | monitoring.events.PY_RESUME
        for event in (monitoring.events.PY_START, monitoring.events.PY_RESUME):
            monitoring.register_callback(tool, event, self._on_call)
        monitoring.set_events(tool, self._events)

    def _on_call(self, code: CodeType, offset: int) -> object:
        self._calls.functions.add((code.co_filename, code.co_name))
        return self._monitoring.DISABLE

    def take(self) -> _Calls:
        calls, self._calls = self._calls, _Calls()
        self._monitoring.restart_events()
        return _Calls(calls.functions.copy(), self._monitoring.get_events(self._tool) == self._events)


class _ProfileRecorder:
    """Follows calls with a profile function, for as long as that adds little to the time that the tests take.

    It is a plugin too, since it is switched on only where the project's code can run.
    """

    def __init__(self) -> None:
        self._calls, self._events_left, self._credited_at = _Calls(), float(_MOST_EVENTS), Real.clock()
        self._function = self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        self._events_left -= 1
        if event == "call":
            self._calls.functions.add((frame.f_code.co_filename, frame.f_code.co_name))
            if self._events_left < 0:
                sys.setprofile(None)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> HookWrapper:
        now = Real.clock()
        self._events_left = min(_MOST_EVENTS, self._events_left + (now - self._credited_at) * _EVENTS_PER_SECOND)
        self._credited_at = now
        if sys.getprofile() is None:
            sys.setprofile(self._function)
        yield
        if sys.getprofile() is self._function:
            sys.setprofile(None)
        else:
            self._calls.is_whole = False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> HookWrapper:
        if getattr(item, "fixturenames", True):
            yield from self.pytest_runtest_call()
        else:
            yield

    pytest_runtest_teardown = pytest_runtest_setup

    def take(self) -> _Calls:
        calls, self._calls = self._calls, _Calls()
        has_threads = (threading.__file__, "start") in calls.functions or threading.active_count() > 1
        return _Calls(calls.functions.copy(), calls.is_whole and not has_threads)


def make_plugins(
    project: ProjectFiles, id_of: Callable[[pytest.Item], TestId], emit: Callable[[Reach], None]
) -> list[object]:
    """Return the plugins that report a `Reach` for the tests. There are none before Python 3.11.

    There a profile function keeps the values of variables alive, and can undo another thread's assignments.
    """
    if claimed := claim_tool():
        return [_ReachPlugin(_MonitoringRecorder(*claimed), project, id_of, emit)]
    if sys.version_info < (3, 11):
        return []
    recorder = _ProfileRecorder()
    return [recorder, _ReachPlugin(recorder, project, id_of, emit)]


class _ReachPlugin:
    """Reports the calls of each group of tests, with those of the shared fixtures that the tests use."""

    def __init__(
        self,
        recorder: _MonitoringRecorder | _ProfileRecorder,
        project: ProjectFiles,
        id_of: Callable[[pytest.Item], TestId],
        emit: Callable[[Reach], None],
    ) -> None:
        self._recorder, self._project, self._id_of, self._emit = recorder, project, id_of, emit
        self._tests: list[str] = []
        self._file, self._started = "", 0.0
        self._used_fixtures: set[str] = set()
        self._by_fixture: dict[str, _Calls] = {}
        self._open = [_Calls()]
        """The calls of the group, and of each shared fixture that is being set up."""
        self._has_forked, self._children_time = False, 0.0
        if sys.platform != "win32":
            os.register_at_fork(before=self._note_fork)

    def _note_fork(self) -> None:
        self._has_forked = True

    def _take_calls(self) -> None:
        calls, children_time = self._recorder.take(), sum(Real.times()[2:4])
        files = {file for file, _ in calls.functions}
        if self._has_forked or children_time > self._children_time or any(map(STARTS_A_PROCESS.search, files)):
            calls.is_whole = False
        self._has_forked, self._children_time = False, children_time
        paths = {file: path for file in files if (path := self._project.relative(file))}
        calls.functions = {(paths[file], name) for file, name in calls.functions if file in paths}
        for each in self._open:
            each.add(calls)

    def _report_group(self) -> None:
        self._take_calls()
        calls, functions = self._open[0], dict[str, list[str]]()
        for fixture in self._used_fixtures & self._by_fixture.keys():
            calls.add(self._by_fixture[fixture])
        for file, name in sorted(calls.functions):
            functions.setdefault(file, []).append(name)
        if self._tests:
            self._emit(Reach(self._tests, functions, calls.is_whole))
        elif isinstance(self._recorder, _MonitoringRecorder):  # it alone sees what is called before the first test
            self._emit(Reach([], functions, is_whole=True))
        self._tests, self._used_fixtures, self._open, self._started = [], set(), [_Calls()], Real.clock()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> HookWrapper:
        test, fixtures = self._id_of(item), getattr(item, "fixturenames", None)
        # Without pytest's fixtures, nothing tells which of a file's tests share a set-up. So they stay together.
        if test.file != self._file or (fixtures is not None and Real.clock() - self._started > _GROUP_SECONDS):
            self._file = test.file
            self._report_group()
        self._tests.append(test)
        self._used_fixtures.update(fixtures or ())
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> HookWrapper:
        # Only the request knows of those that were asked for by `getfixturevalue`, as pytest-django's database is.
        self._used_fixtures.update(getattr(getattr(item, "_request", None), "fixturenames", ()))
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> HookWrapper:
        if fixturedef.scope == "function":
            yield
            return
        self._take_calls()
        self._open.append(self._by_fixture.setdefault(fixturedef.argname, _Calls()))
        yield
        self._take_calls()
        self._open.pop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._report_group()
