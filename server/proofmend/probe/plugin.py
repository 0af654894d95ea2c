"""The pytest plugin: runs the tests that the request selects, and reports each as it ends.

PYTEST_DONT_REWRITE: its bytecode is then the ordinary kind, which has been made already.
"""

from __future__ import annotations

import gc
import os
import sys
import sysconfig
import threading
import time
from collections.abc import Generator
from dataclasses import replace
from json import dumps, load
from os import write  # bound now, since tests patch these modules
from pathlib import Path
from typing import Any

import pytest

from . import forked_runs, records, selection
from .failures import failure_of, shorten, with_operands
from .project_files import ProjectFiles, file_of_module
from .records import Collected, Failure, Outcome, SessionEnded, TestId, TestResult, TestStarted, covers, file_of
from .timeout import alarm
from .tracer import CallTracer, LogpointTracer, Tracer, on_call_in_a_thread

HookWrapper = Generator[None, Any, None]
_MOST_CALL_TRACES = 6

# So far this is pytest itself, none of it garbage. Searching it again, above all at exit, takes a fifth of a short run.
gc.freeze()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # Taken out of the environment, so that a pytest started by a test does not report as this one.
    if path := os.environ.pop(records.REQUEST_VARIABLE, None):
        pluginmanager.register(Probe(path), "proofmend")


def _read_request(path: str) -> records.RunRequest:
    with open(path, encoding="utf-8") as file:
        fields = load(file)
    if wanted := fields["forked_runs"]:
        wanted["swaps"] = [patch and records.FunctionPatch(**patch) for patch in wanted["swaps"]]
        fields["forked_runs"] = records.ForkedRuns(**wanted)
    fields["logpoint"] = fields["logpoint"] and records.Logpoint(**fields["logpoint"])
    return records.RunRequest(**fields)


class Probe:
    """The hooks that carry out one `RunRequest`, and append a line of JSON to its report file for each record."""

    def __init__(self, request_file: str) -> None:
        self._request_file = request_file
        self._request = request = _read_request(request_file)
        self._skipped = set(request.skip)
        self._project = ProjectFiles(request.root)
        self._report = os.open(request.report, os.O_WRONLY | os.O_APPEND)
        self._pid = os.getpid()
        self._clock = time.monotonic  # an attribute, where libraries that freeze time do not look
        self._tracer = Tracer(self._project, request.watch) if request.trace or request.watch is not None else None
        if request.logpoint:
            self._tracer = LogpointTracer(self._project, request.logpoint)
        self._call_traces_left = _MOST_CALL_TRACES if request.focus_test else 0
        self._watching = request.watch is not None
        self._created = self._started = self._clock()
        self._may_switch_to_xdist = self._handed_over = False
        self._outcome: Outcome = "skipped"
        self._deselected: list[str] = []
        self._reports: list[pytest.TestReport] = []
        self._failure: Failure | None = None
        self._compared: list[object] = []

    def _emit(self, record: TestStarted | Collected | TestResult | records.ForkResult | SessionEnded) -> None:
        if os.getpid() == self._pid:  # a test's own fork may fall back into pytest
            write(self._report, f"{type(record).__name__} {dumps(record, default=vars)}\n".encode())

    def _id(self, node: pytest.Item | pytest.Collector) -> TestId:
        return TestId.of(self._project.as_named(str(node.path)), TestId(node.nodeid).name)

    # Start-up and collection

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> HookWrapper:
        selection.override_options(early_config.known_args_namespace)
        folder = self._project.name(os.getcwd())
        if self._tracer and self._request.trace_imports:
            self._tracer.start()
        elif self._tracer:  # a thread that starts at import may do a test's work
            threading.settrace(on_call_in_a_thread)
        with alarm(self._request.timeout):
            outcome = yield
        if outcome.excinfo:
            error = outcome.excinfo[1]
            if type(error).__name__ == "ConftestImportFailure":
                own = self._project.name(os.path.dirname(error.path))
                folder = own if covers(folder, own) and not os.path.isabs(own) else folder
            self._emit(TestResult(TestId(folder), "failed", failure=failure_of(error, "collect", self._project)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> HookWrapper:
        request, is_worker = self._request, hasattr(config, "workerinput")
        self._may_switch_to_xdist = request.may_switch_to_xdist and bool(selection.xdist_workers(config.option))
        xdist_options = selection.xdist_options(config.option) if request.parallel and not is_worker else {}
        selection.override_options(config.option, **xdist_options)
        if xdist_options:
            os.environ[records.REQUEST_VARIABLE] = self._request_file
        if is_worker:
            config.pluginmanager.register(selection.XdistWorkerPlugin(request, self._id, self._is_late))
        if self._request.collect:  # in place of any paths among the user's own arguments
            config.args = [os.path.join(self._project.root, path) for path in self._request.collect]
        yield

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return self._project.as_named(str(collection_path)) in self._skipped or None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> HookWrapper:
        name = self._id(collector)
        if not isinstance(collector, pytest.File):
            yield
            return
        if name in self._skipped:  # named, so not to be ignored
            collector.collect = list  # type: ignore[method-assign]
        self._emit(TestStarted(name))
        with alarm(self._request.timeout):
            outcome = yield
        if not outcome.excinfo and outcome.get_result().skipped:
            self._emit(TestResult(name, "skipped"))

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            failure = failure_of(call.excinfo.value, "collect", self._project)
            self._emit(TestResult(self._id(node), "failed", failure=failure))

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += map(self._id, items)

    # Running

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        request, self._started = self._request, self._clock()
        trace = self._tracer.stop() if self._tracer and request.trace_imports else None
        if self._tracer:
            threading.settrace(sys.gettrace())
        items: dict[str, pytest.Item] = {self._id(item): item for item in session.items}
        tests = selection.select_tests(list(items), request)
        self._emit(Collected(list(items), tests, self._deselected, trace))
        if hasattr(session.config, "workerinput") or session.config.pluginmanager.hasplugin("dsession"):
            return None
        order = [*(items[test] for test in tests), None]

        def run(index: int) -> Outcome:
            session.config.hook.pytest_runtest_protocol(item=order[index], nextitem=order[index + 1])
            return self._outcome

        if request.forked_runs is None:
            for index, test in enumerate(tests):
                is_optional = file_of(test) not in request.essential
                if is_optional and (self._is_late() or self._should_switch_to_xdist(tests, index)):
                    break
                run(index)
        else:
            forked_runs.skip_failure_reports(filter(None, order))
            for result in forked_runs.run_in_forks(request.forked_runs, tests, run, self._project):
                self._emit(result)
        return True

    def _is_late(self, share: float = 1) -> bool:
        """Return whether this share of the request's time budget has been used."""
        return self._request.budget is not None and self._clock() - self._started > share * self._request.budget

    def _should_switch_to_xdist(self, tests: list[str], done: int) -> bool:
        """Return whether to leave the rest to a parallel run: only between files, with more than one left."""
        may_switch = self._may_switch_to_xdist and done > 0
        if may_switch and file_of(tests[done - 1]) != file_of(tests[done]) != file_of(tests[-1]):
            left = (self._clock() - self._started) / done * (len(tests) - done)
            self._handed_over = selection.is_xdist_worthwhile(left, self._started - self._created)
        return self._handed_over

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> HookWrapper:
        self._emit(TestStarted(test := self._id(item)))
        self._reports, self._failure, self._compared = [], None, []
        wanted = self._watching or any(covers(selector, test) for selector in self._request.trace)
        tracer = self._tracer if wanted else None
        if self._call_traces_left and not self._is_late(share=0.25):
            self._call_traces_left -= 1
            tracer = CallTracer(self._project)
        if tracer:
            tracer.start(file_of(test))
        outcome = yield
        trace = tracer.stop() if tracer else None
        if test == self._request.focus_test:
            self._started = self._clock()  # the budget is for its neighbours
        if outcome.excinfo or (self._request.parallel and not self._reports):  # a worker has passed it over
            return
        result, watch = self._result(test, item, trace), self._request.watch or {}
        if trace and result.outcome == "passed" and (trace.reaches(watch) or not any(watch.values())):
            self._watching = False
        self._emit(result)
        self._outcome = result.outcome

    def _result(self, test: TestId, item: pytest.Item, trace: records.Trace | None) -> TestResult:
        seconds = min(sum(report.duration for report in self._reports), self._request.timeout)
        line = None if item.location[1] is None else item.location[1] + 1
        if failed := next((report for report in self._reports if report.failed), None):
            failure = self._failure or Failure("call", "Failed", shorten(failed.longreprtext))
            output = shorten("\n".join(text for _, text in failed.sections))
            return TestResult(test, "failed", seconds, line, replace(failure, output=output), trace)
        passed = any(report.when == "call" and report.passed for report in self._reports)
        return TestResult(test, "passed" if passed else "skipped", seconds, line, None, trace)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> HookWrapper:
        with alarm(self._request.timeout):
            yield

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> HookWrapper:
        outcome = yield
        if self._failure or self._request.forked_runs or outcome.excinfo:
            return
        if call.excinfo and outcome.get_result().failed:
            error, as_source = call.excinfo.value, self._request.capture_operands
            failure = failure_of(error, call.when, self._project)
            self._failure = with_operands(failure, error, self._compared, as_source, self._project)

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        self._compared = [left, right]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        files = {file_of_module(module) for module in list(sys.modules.values())}
        standard = sysconfig.get_path("stdlib")
        kept = [file for file in files if file and ("site-packages" in file or not file.startswith(standard))]
        self._emit(SessionEnded(sorted(map(self._project.name, kept)), self._handed_over))
