"""Runs one unittest test at a time, with its class's and module's fixtures, and reports it to the probe's hooks."""

from __future__ import annotations

import unittest
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Callable

from ..system import Real
from .capture import OutputCapture
from .hooks import PluginManager
from .items import Item

_Problem = tuple[str, Any]
"""An exception as `("error", exception)`, or a skip as `("skip", reason)`."""


@dataclass
class Report:
    """The outcome of one phase of a test, with those fields of pytest's report that the probe reads."""

    when: str
    outcome: str = "passed"
    longrepr: object = None
    duration: float = 0
    sections: list[tuple[str, str]] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"

    @property
    def skipped(self) -> bool:
        return self.outcome == "skipped"

    @property
    def longreprtext(self) -> str:
        return type(self.longrepr).__name__


class SubtestReport(Report):
    context: SimpleNamespace


class UnexpectedSuccess(AssertionError):  # noqa: N818 (it is unittest's word)
    """A test that is marked with `expectedFailure` has passed, for which unittest fails the run."""


class SharedFixtures:
    """Has unittest's own code run `setUpModule`, `setUpClass` and their counterparts, one step at a time."""

    def __init__(self) -> None:
        self._suite: Any = unittest.TestSuite()
        self._module: type | None = None
        """A class of the module that is set up."""
        self._class: type | None = None
        self._module_problems: list[_Problem] = []
        self._class_problems: list[_Problem] = []

    def set_up(self, case: unittest.TestCase) -> list[_Problem]:
        """Set up what the test needs. Return what went wrong with that, now or for an earlier test that shares it."""
        self.teardown_exact(type(case))
        if self._module is None:
            self._module = type(case)
            self._module_problems = self._step(self._suite._handleModuleFixture, None, case)
        if self._class is None and not self._module_problems:
            self._class = type(case)
            self._class_problems = self._step(self._suite._handleClassSetUp, None, case)
        return self._module_problems or self._class_problems

    def teardown_exact(self, following: Item | type | None) -> list[_Problem]:
        """Tear down all that the following test, or a test of that class, does not share. The name is pytest's."""
        kind, problems = following.cls if isinstance(following, Item) else following, []
        if self._class and self._class is not kind:
            if not self._class_problems:
                problems += self._step(self._suite._tearDownPreviousClass, self._class, None)
            self._class, self._class_problems = None, []
        if self._module and (kind is None or kind.__module__ != self._module.__module__):
            if not self._module_problems:
                problems += self._step(self._suite._handleModuleTearDown, self._module)
            self._module, self._module_problems = None, []
        return problems

    def _step(self, method: Callable[..., None], previous: type | None, *case: object) -> list[_Problem]:
        problems: list[_Problem] = []
        result = SimpleNamespace(
            _previousTestClass=previous,
            _moduleSetUpFailed=False,
            addError=lambda holder, info: problems.append(("error", info[1])),
            addSkip=lambda holder, reason: problems.append(("skip", reason)),
        )
        try:
            method(*case, result)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # unittest catches no hang and no exit here
            problems.append(("error", error))
        return problems


class Executor:
    """Runs tests for the probe. The command's own `result` hears of each too, since it may act between tests."""

    def __init__(self, plugins: PluginManager, fixtures: SharedFixtures, capture: OutputCapture, result: Any) -> None:
        self.has_failures = False
        self._plugins, self._fixtures, self._capture, self._result = plugins, fixtures, capture, result
        # These would stop a test at its first failed subtest, keep its output from us, or add to it.
        vars(result).update(failfast=False, buffer=False, dots=False, showAll=False)

    def run(self, item: Item, nextitem: Item | type | None) -> None:
        self._plugins.call("pytest_runtest_protocol", lambda: self._run(item, nextitem), item=item, nextitem=nextitem)

    def _run(self, item: Item, nextitem: Item | type | None) -> None:
        self._capture.take()
        self._plugins.call("pytest_runtest_logstart", nodeid=item.nodeid)
        case, reports = item.take_case(), list[Report]()

        def run_phase(when: str, action: Callable[[Report], list[_Problem]]) -> bool:
            report, started = Report(when), Real.clock()
            try:
                problems = self._plugins.call(
                    f"pytest_runtest_{when}", lambda: action(report), item=item, nextitem=nextitem
                )
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                problems = [("error", error)]
            for problem in problems:
                self._note(item, report, problem)
            if not report.failed:
                self._make_report(item, report, None)
            report.duration = Real.clock() - started
            reports.append(report)
            return report.passed

        def call(report: Report) -> list[_Problem]:
            result = _Result(self._result, report, lambda to, problem: self._note(item, to, problem))
            case(result)  # type: ignore[arg-type]
            reports.extend(result.subtests)
            return result.find_skipped_subtests()

        if run_phase("setup", lambda report: self._fixtures.set_up(case)):
            run_phase("call", call)
        run_phase("teardown", lambda report: self._fixtures.teardown_exact(nextitem))
        sections = [("Captured output", self._capture.take())]
        for report in reports:
            report.sections = sections
            self._plugins.call("pytest_runtest_logreport", report=report)

    def _note(self, item: Item, report: Report, problem: _Problem) -> None:
        kind, value = problem
        if report.failed:
            return
        if kind == "skip":
            file, line, _ = item.location
            report.outcome, report.longrepr = "skipped", (file, (line or 0) + 1, str(value))
        else:
            report.outcome, report.longrepr, self.has_failures = "failed", value, True
            self._make_report(item, report, value)

    def _make_report(self, item: Item, report: Report, error: BaseException | None) -> None:
        call = SimpleNamespace(when=report.when, excinfo=None if error is None else SimpleNamespace(value=error))
        self._plugins.call("pytest_runtest_makereport", lambda: report, item=item, call=call)


class _Result:
    """The result that a test reports to. It notes each event, and then passes it on to the command's own result.

    That order matters, since unittest's result cuts the traceback short.
    """

    def __init__(self, own: Any, report: Report, note: Callable[[Report, _Problem], None]) -> None:
        self.subtests: list[Report] = []
        self._own, self._report, self._note = own, report, note
        self._subtest_skips: list[_Problem] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def find_skipped_subtests(self) -> list[_Problem]:
        """Return a skip if the test has subtests, and all of them were skipped."""
        return [] if self.subtests else self._subtest_skips[:1]

    def addError(self, test: object, info: Any) -> None:  # noqa: N802
        self._note(self._report, ("error", _exception_in(info)))
        self._own.addError(test, info)

    def addFailure(self, test: object, info: Any) -> None:  # noqa: N802
        self._note(self._report, ("error", _exception_in(info)))
        self._own.addFailure(test, info)

    def addSkip(self, test: object, reason: str) -> None:  # noqa: N802
        if type(test).__name__ == "_SubTest":
            self._subtest_skips.append(("skip", reason))
        else:
            self._note(self._report, ("skip", reason))
        self._own.addSkip(test, reason)

    def addExpectedFailure(self, test: object, *details: object) -> None:  # noqa: N802
        self._note(self._report, ("skip", ""))
        vars(self._report)["wasxfail"] = ""
        self._own.addExpectedFailure(test, *details)

    def addUnexpectedSuccess(self, test: object, *details: object) -> None:  # noqa: N802
        self._note(self._report, ("error", UnexpectedSuccess("It is marked as an expected failure, but it passed.")))
        self._own.addUnexpectedSuccess(test, *details)

    def addSubTest(self, test: object, subtest: Any, info: Any) -> None:  # noqa: N802
        self.subtests.append(report := SubtestReport("call"))
        message = None if type(subtest._message) is object else subtest._message  # unittest's mark for no message
        report.context = SimpleNamespace(msg=message, kwargs=dict(subtest.params))
        if info:
            self._note(report, ("error", _exception_in(info)))
        self._own.addSubTest(test, subtest, info)


def _exception_in(info: Any) -> BaseException:
    """Return the exception of an `exc_info` tuple, or of the `Failure` that Twisted passes in its place."""
    error: BaseException = info[1] if isinstance(info, tuple) else info.value
    return error
