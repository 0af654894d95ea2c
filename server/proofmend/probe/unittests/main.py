"""Runs a project's own test command in this process, and takes over when it starts its suite.

Usage: python -m proofmend_probe.unittests MEMBER (-m MODULE | SCRIPT) ARGUMENT...
"""

from __future__ import annotations

import os
import runpy
import sys
import traceback
import unittest
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from json import dumps, loads  # bound now, since tests patch the module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

from ..failures import failure_of, shorten
from ..project_files import ProjectFiles
from ..records import REQUEST_VARIABLE, Skip, TestId, TestResult
from ..system import Real
from ..timeout import alarm
from .capture import OutputCapture
from .execution import Executor, SharedFixtures
from .hooks import PluginManager, standing_in_for_pytest
from .items import Item
from .loading import LoaderWatcher, flatten, is_under_django, replaced
from .records import SET_UP_LIMITS, FilesLoaded, NoSuiteRun, SuiteBypassed

with standing_in_for_pytest():
    from .. import plugin

_PROCESSES_VARIABLE = "DJANGO_TEST_PROCESSES"
_INTERNAL_STATUS, _USAGE_STATUS = 3, 4
"""The statuses with which pytest would exit, which is how the runner knows them."""
_ARGPARSE_STATUS = 2


class _ProbeError(BaseException):
    """Carries an exception of the probe's own past the command's handlers."""


class CommandRun:
    """One run of the command. To the probe's hooks, it is pytest's session."""

    def __init__(self, member: str, request: dict[str, Any], plugins: PluginManager) -> None:
        self.items: list[Item] = []
        self.config = SimpleNamespace(pluginmanager=plugins, option=Namespace(continue_on_collection_errors=True))
        self.config.known_args_namespace = self.config.option
        self._setupstate = SharedFixtures()
        self._member, self._timeout, self._plugins = member, request["timeout"], plugins
        self._forks = bool(request["forked_runs"])
        self._project = ProjectFiles(request["root"])
        self._report, self._pid = os.open(request["report"], os.O_WRONLY | os.O_APPEND), os.getpid()
        self._loader = LoaderWatcher(self._project, plugins, request["collect"], self._loading)
        self._capture = OutputCapture()
        self._patches, self._alarm = ExitStack(), ExitStack()
        self._processes = os.environ.get(_PROCESSES_VARIABLE)
        self._has_suite = self._has_failures = False

    def run(self, command: Sequence[str]) -> int:
        """Run the command, and return the status to exit with."""
        self._plugins.call("pytest_load_initial_conftests", early_config=self.config)
        status: int = self._plugins.call("pytest_cmdline_main", lambda: self._run(command), config=self.config)
        self._plugins.call("pytest_sessionfinish", session=self, exitstatus=status)
        return status

    def _run(self, command: Sequence[str]) -> int:
        error: BaseException | None = None
        os.environ[_PROCESSES_VARIABLE] = "1"  # or Django would copy the databases for workers that never start
        self._watch()
        try:
            with self._patches, self._alarm:
                _run_as_main(command)
        except _ProbeError:
            raise
        except BaseException as raised:
            error = raised
        status = _status_after(error)
        if self._has_suite:
            return 1 if self._has_failures else status
        if isinstance(error, SystemExit):
            if status == _ARGPARSE_STATUS and _is_raised_by_argparse(error):
                return _USAGE_STATUS
            error = error.__context__ if status else None  # Django exits while it handles a failed system check
        if error:
            self._fail(self._member, error)
        else:
            self._emit(NoSuiteRun())
        return status

    def _emit(self, record: object) -> None:
        if Real.getpid() == self._pid:
            Real.write(self._report, f"{type(record).__name__} {dumps(record, default=vars)}\n".encode())

    def _fail(self, path: str, error: BaseException) -> None:
        self._has_failures = True
        self._emit(TestResult(TestId(path), "failed", failure=failure_of(error, "collect", self._project)))

    def _watch(self) -> None:
        """Follow the command until it starts a suite. None of this is in place while tests run."""
        for patch in self._loader.patches():
            self._patches.enter_context(patch)
        self._patches.enter_context(replaced(unittest.BaseTestSuite, "__call__", self._call_suite))
        self._patches.enter_context(replaced(unittest.TestSuite, "run", self._run_suite))
        self._alarm.enter_context(alarm(self._timeout, "loading"))

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Leave the time limit to the probe's hook, which gives one to each file."""
        self._alarm.close()
        try:
            yield
        finally:
            self._emit(FilesLoaded())
            self._alarm.enter_context(alarm(SET_UP_LIMITS * self._timeout, "setting up"))

    def _call_suite(self, original: Callable[..., Any], suite: Any, *arguments: Any, **options: Any) -> Any:
        """Let a suite's own `run` do its work if that ends in unittest's, where we take over."""
        names = getattr(getattr(type(suite).run, "__code__", None), "co_names", ())
        if _has_own_run(suite) and not {"super", "TestSuite"}.isdisjoint(names):
            return original(suite, *arguments, **options)
        self._note_bypassed([suite])
        return self._run_suite(original, suite, *arguments, **options)

    def _run_suite(self, original: Callable[..., Any], suite: Any, result: Any, *more: Any, **options: Any) -> Any:
        if self._loader.is_loading:  # a file runs some tests as it is imported
            return original(suite, result, *more, **options)
        self._has_suite, is_django = True, is_under_django()
        if not is_django:  # Django has set up its test databases by now, and only for the tests that it knows
            with self._loading():
                named = self._loader.load_unreached(unittest.defaultTestLoader, self._project.root)
            suite.addTests(named)
        self._patches.close()
        self._alarm.close()
        os.environ.pop(_PROCESSES_VARIABLE, None)
        os.environ.update({} if self._processes is None else {_PROCESSES_VARIABLE: self._processes})
        try:
            self._collect(suite, is_django)
            if is_django and self._forks:  # or each would find the transaction that the last one left open
                sys.modules["django.db"].connections.close_all()
            executor = Executor(self._plugins, self._setupstate, self._capture, result)
            self.config.hook = SimpleNamespace(pytest_runtest_protocol=executor.run)
            with self._capture.capturing():
                self._plugins.call("pytest_runtestloop", session=self)
                self._setupstate.teardown_exact(None)
        except Exception as error:
            raise _ProbeError from error
        self._has_failures |= executor.has_failures
        self._watch()  # a runner may have further suites
        return result

    def _collect(self, suite: Any, is_django: bool) -> None:
        """Turn the suite into items, and report the files that could not be loaded or were skipped."""
        self._note_bypassed(_list_inner_suites(suite))
        cases, self.items = list(flatten(suite)), []
        for case in cases:
            if item := self._make_item(case, is_django):
                self.items.append(item)
                self._plugins.call("pytest_itemcollected", item=item)
        kept = set(map(id, cases))
        dropped = [case for key, (case, _) in self._loader.loaded.items() if key not in kept and is_django]
        known = {(item.path, item.nodeid) for item in self.items}
        left_out = filter(None, (self._make_item(case, is_django) for case in dropped))
        self._plugins.call("pytest_deselected", items=[i for i in left_out if (i.path, i.nodeid) not in known])
        self._loader.loaded.clear()
        for each in (suite, *_list_inner_suites(suite)):  # unittest too lets go of each test once it has run
            for index in range(len(each._tests) if getattr(each, "_cleanup", False) else 0):
                each._removeTestAtIndex(index)
        self._plugins.call("pytest_collection_finish", session=self)

    def _make_item(self, case: Any, is_django: bool) -> Item | None:
        path = self._loader.path_of(case, prefers_definition=is_django)
        whole = self._project.as_named(path).removesuffix("/__init__.py") if path else self._member
        if error := self._loader.error_of(case):
            self._fail(whole, error)
        elif (type(case).__module__, type(case).__name__) == ("unittest.loader", "ModuleSkipped"):
            reason = getattr(case, case._testMethodName).__unittest_skip_why__
            self._emit(TestResult(TestId(whole), "skipped", skip=Skip(shorten(str(reason)), whole, 1)))
        elif self._loader.is_wanted(path := path or os.path.abspath(sys.argv[0])):
            return Item(case, Path(path), self)
        return None

    def _note_bypassed(self, suites: Sequence[Any]) -> None:
        for kind in dict.fromkeys(type(suite) for suite in suites if _has_own_run(suite)):
            self._emit(SuiteBypassed(f"{kind.__module__}.{kind.__qualname__}"))


def _has_own_run(suite: object) -> bool:
    """Return whether a suite's class runs tests in a way of its own. Django's only spreads them over processes."""
    owner = next(kind for kind in type(suite).__mro__ if "run" in vars(kind))
    return owner.__module__ not in ("unittest.suite", "django.test.runner")


def _list_inner_suites(suite: Any) -> list[Any]:
    inner = [each for each in suite if isinstance(each, unittest.BaseTestSuite)]
    return [found for each in inner for found in (each, *_list_inner_suites(each))]


def _run_as_main(command: Sequence[str]) -> None:
    """Run a module or a script as the interpreter would."""
    is_module = command[0] == "-m"
    sys.argv[:] = command[1:] if is_module else command
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(command[0]))
    if is_module:
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(command[0]), run_name="__main__")


def _status_after(error: BaseException | None) -> int:
    """Return the status that the interpreter would exit with, and print what it would."""
    if error is None:
        return 0
    if not isinstance(error, SystemExit):
        traceback.print_exception(type(error), error, error.__traceback__)
    elif error.code is None or isinstance(error.code, int):
        return int(error.code or 0)
    else:
        print(error.code, file=sys.stderr)
    return 1


def _is_raised_by_argparse(error: BaseException) -> bool:
    return any(frame.f_globals.get("__name__") == "argparse" for frame, _ in traceback.walk_tb(error.__traceback__))


def main(arguments: Sequence[str], plugins: Sequence[object] = ()) -> int:
    member, *command = arguments
    request, manager = loads(Path(os.environ[REQUEST_VARIABLE]).read_bytes()), PluginManager()
    for each in plugins:
        manager.register(each)
    with standing_in_for_pytest():
        if request["comparison"]:  # the probe would import it only when the project can see what it imports
            import_module("..behaviour.driver", __package__)
        plugin.pytest_addoption(manager)  # type: ignore[arg-type]
    try:
        return CommandRun(member, request, manager).run(command)
    except _ProbeError as carrier:
        error = carrier.__cause__ or carrier
        for line in "".join(traceback.format_exception(type(error), error, error.__traceback__)).splitlines():
            print(f"INTERNALERROR> {line}", file=sys.stderr)
        return _INTERNAL_STATUS
