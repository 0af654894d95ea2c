"""The pytest plugin: runs the tests that the request selects, and reports each as it ends.

PYTEST_DONT_REWRITE: its bytecode is then the ordinary kind, which has been made already.
"""

from __future__ import annotations

import gc
import math
import os
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from json import JSONEncoder, load  # bound now, since tests patch the module
from pathlib import Path
from typing import Any

import pytest

from . import cwd_imports, forked_runs, records, selection
from .behaviour.records import Comparison
from .budget import NeighbourBudget, TimeBudget
from .children.collecting import Children
from .conditions import ConditionsPlugin
from .data_files import DataFiles
from .failures import failure_of, with_operands
from .logpoints import LogpointTracer
from .project_files import ProjectFiles, file_of_module
from .records import Collected, Failure, Outcome, SessionEnded, TestId, TestResult, TestStarted, covers, file_of
from .results import result_of, skip_of
from .system import Real
from .timeout import alarm
from .tracer import CallTracer, Tracer

HookWrapper = Generator[None, Any, None]
_encode = JSONEncoder(default=vars, check_circular=False).encode
_OBJECTS_BETWEEN_COLLECTIONS = 2_000_000
_TRACED_SHARE = 0.25
"""The share of a test's time limit for which it is traced."""

# So far this is pytest itself, none of it garbage. Searching it again, above all at exit, takes a fifth of a short run.
gc.freeze()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # Taken out of the environment, so that a pytest started by a test does not report as this one.
    if path := os.environ.pop(records.REQUEST_VARIABLE, None):
        pluginmanager.register(probe := Probe(path), "proofmend")
        for plugin in probe.companions:
            pluginmanager.register(plugin)


def _read_request(path: str) -> records.RunRequest:
    with open(path, encoding="utf-8") as file:
        fields = load(file)
    if wanted := fields["forked_runs"]:
        wanted["swaps"] = [patch and records.FunctionPatch(**patch) for patch in wanted["swaps"]]
        wanted["conditions"] = [records.Conditions(**each) for each in wanted["conditions"]]
        fields["forked_runs"] = records.ForkedRuns(**wanted)
    fields["conditions"] = fields["conditions"] and records.Conditions(**fields["conditions"])
    fields["leak_search"] = fields["leak_search"] and records.LeakSearch(**fields["leak_search"])
    fields["logpoint"] = fields["logpoint"] and records.Logpoint(**fields["logpoint"])
    fields["comparison"] = fields["comparison"] and Comparison.parse(fields["comparison"])
    return records.RunRequest(**fields)


class Probe:
    """The hooks that carry out one `RunRequest`, and append a line of JSON to its report file for each record."""

    def __init__(self, request_file: str) -> None:
        self._request_file = request_file
        self._request = request = _read_request(request_file)
        sys.argv[1:] = request.arguments  # pytest has its copy by now
        if request.only_lists:  # much of that time would go to looking for garbage
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._skipped = set(request.skip)
        self._project = ProjectFiles(request.root)
        self._report = os.open(request.report, os.O_WRONLY | os.O_APPEND)
        self._pid, self._created = os.getpid(), Real.clock()
        self._standard_library = sysconfig.get_path("stdlib")
        self._budget = TimeBudget(request)
        self._is_traced = records.matcher(request.trace)
        self._neighbours = NeighbourBudget(request)
        self._data_files = DataFiles(self._project, remembers=request.watch is None)
        self._tracer: Tracer | None = None
        seconds = _TRACED_SHARE * request.timeout
        if request.logpoint:
            self._tracer = LogpointTracer(self._project, request.logpoint)
        elif request.trace or request.trace_imports:
            kind = CallTracer if request.traces_calls else Tracer
            self._tracer = kind(self._project, request.watch, seconds, request.awaited, self._data_files)
        self._children = Children(request, self._project, seconds) if self._tracer else None
        self._unreached = list(request.awaited)
        self._may_hand_over: records.Handover = ""
        self._handed_over: records.Handover = ""
        self._switched_off: list[records.SwitchedOff] = []
        self._times_collected: Counter[str] = Counter()
        self._namesakes: dict[pytest.Item | pytest.Collector, TestId] = {}
        """The ids of the tests to which pytest has given an earlier test's id."""
        self._ids: dict[pytest.Item | pytest.Collector, TestId] = {}
        """The ids of all the tests, once no plugin can rename them any more."""
        self._deselected: list[str] = []
        self._uncollected: list[str] = []
        self._current = ""
        """The file that is being collected, or the test that is running."""
        self._is_reporting = True
        self._outcome: Outcome = "skipped"
        self._reports: list[pytest.TestReport] = []
        self._failure: Failure | None = None
        self._compared: list[object] = []
        self._conditions = ConditionsPlugin(request)
        self.companions: list[object] = [self._conditions] if request.conditions or request.forked_runs else []
        """The further plugins that this request needs."""
        if request.leak_search:
            from .leaks import LeakPlugin  # most runs have no use for it

            self.companions.append(LeakPlugin(request.leak_search, self._project, self._id, self._emit))
        if request.records_reach and not self._tracer:
            from .reach import make_plugins

            self.companions += make_plugins(self._project, self._id, self._emit)

    def _emit(self, record: object) -> None:
        if Real.getpid() != self._pid:  # a test's own fork may fall back into pytest
            return
        while cwd_imports.differences:
            self._write(records.CwdImport(*cwd_imports.differences.pop(0), self._current))  # type: ignore[arg-type]
        self._write(record)
        if isinstance(record, TestStarted):
            self._current = record.id

    def _write(self, record: object) -> None:
        Real.write(self._report, f"{type(record).__name__} {_encode(vars(record))}\n".encode())

    def _id(self, node: pytest.Item | pytest.Collector) -> TestId:
        if known := self._ids.get(node):
            return known
        own = TestId.of(self._project.as_named(str(node.path)), TestId(node.nodeid).name)
        return self._namesakes.get(node, own)

    # Start-up and collection

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> HookWrapper:
        selection.override_options(early_config.known_args_namespace)
        folder = self._project.name(os.getcwd())
        if self._tracer and self._request.trace_imports:
            self._start_trace(self._tracer)
        elif self._tracer:  # a thread that starts at import may do a test's work
            self._tracer.source.prepare()
            if self._request.watch is None:
                self._data_files.listen()
        with alarm(self._request.timeout, "loading"):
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
        self._switched_off = selection.find_switched_off(config.option)
        if request.may_switch_to_xdist and selection.xdist_workers(config.option):
            self._may_hand_over = "as-asked" if config.option.numprocesses else "for-time"
        xdist_options = selection.xdist_options(config.option) if request.parallel and not is_worker else {}
        selection.override_options(config.option, **xdist_options)
        if xdist_options:
            os.environ[records.REQUEST_VARIABLE] = self._request_file
        if is_worker:
            config.pluginmanager.register(selection.XdistWorkerPlugin(request, self._id, self._budget))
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
        # Before pytest 8 a package is a file too, and holds all the files in its folder.
        if not isinstance(collector, pytest.Package) and not self._budget.may_collect(name):
            self._uncollected.append(name)
            self._skipped.add(name)
        if name in self._skipped:  # named, so not to be ignored
            collector.collect = list  # type: ignore[method-assign]
        self._emit(TestStarted(name))
        with alarm(self._request.timeout, "loading"):
            outcome = yield
        if not outcome.excinfo and (report := outcome.get_result()).skipped:
            self._emit(TestResult(name, "skipped", skip=skip_of(report, self._project)))

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            failure = failure_of(call.excinfo.value, "collect", self._project)
            self._emit(TestResult(self._id(node), "failed", failure=failure))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        test = self._id(item)
        self._times_collected[test] += 1
        if (number := self._times_collected[test]) > 1:
            opening = f"{test[:-1]} " if test.has_parameters else f"{test}["
            self._namesakes[item] = TestId(f"{opening}#{number}]")

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._deselected += map(self._id, items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Stop pytest from working out a path and a percentage for each test, for output that nobody reads."""
        if session.config.pluginmanager.hasplugin("terminalreporter"):
            reporter: Any = session.config.pluginmanager.get_plugin("terminalreporter")
            reporter.showfspath = reporter._show_progress_info = False

    # Running

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        request = self._request
        trace = self._stop_trace(self._tracer) if self._tracer and request.trace_imports else None
        if self._tracer:
            threading.settrace(sys.gettrace())
        self._note_reached(trace)
        self._ids = {item: self._id(item) for item in session.items}
        items: dict[str, pytest.Item] = {self._id(item): item for item in session.items}
        tests = selection.select_tests(list(items), request)
        if self._tracer:
            self._tracer.stops_when_hot = request.stops_when_hot and len(tests) == 1
        self._emit(Collected(list(items), tests, self._deselected, trace, self._uncollected))
        if hasattr(session.config, "workerinput") or session.config.pluginmanager.hasplugin("dsession"):
            return None
        if request.comparison:
            from .behaviour.driver import compare_tests  # most runs have no use for all that it imports

            compare_tests({test: items[test] for test in tests}, request, self._project, Real.clock() - self._created)
            return True
        preceding = selection.find_preceding(list(items), tests, request)
        successors = selection.find_successors(list(items), tests, request)

        def steps_of(test: str) -> list[pytest.Item]:
            return [items[each] for each in (*preceding.get(test, ()), test)]

        def announced_after(test: str) -> pytest.Item | None:
            return steps_of(successors[test])[0] if test in successors else None

        def run(index: int) -> Outcome:
            steps = steps_of(tests[index])
            for item, next_item in zip(steps, [*steps[1:], announced_after(tests[index])]):
                self._is_reporting = item is steps[-1]
                session.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            return self._outcome

        if request.forked_runs:
            forked_runs.skip_failure_reports(item for test in tests for item in steps_of(test))
            for result in forked_runs.run_in_forks(request.forked_runs, tests, run, self._project, self._conditions):
                self._emit(result)
            return True
        announced = None
        for index in self._choose_in_turn(tests):
            if announced is not (first := steps_of(tests[index])[0]):
                self._tear_down_unreported(session, first)
            run(index)
            announced = announced_after(tests[index])
        self._tear_down_unreported(session, None)
        return True

    def _tear_down_unreported(self, session: pytest.Session, next_item: pytest.Item | None) -> None:
        """Tear down the fixtures that pytest has kept for a test that was then left out."""
        with suppress(BaseException), alarm(self._request.timeout):  # `pytest.fail` raises no ordinary exception
            session._setupstate.teardown_exact(next_item)

    def _choose_in_turn(self, tests: list[str]) -> Iterator[int]:
        """Yield the place of each test that is to run. The caller runs it before it asks for the next."""
        request, budget, start_up = self._request, self._budget, Real.clock() - self._created
        budget.plan(tests)
        unfailed = set(request.targets)
        for index, test in enumerate(tests):
            if self._neighbours.is_spent or (request.stops_when_reached and not self._unreached):
                return
            if self._may_hand_over and index and file_of(tests[index - 1]) != file_of(test) != file_of(tests[-1]):
                self._consider_handing_over(len(tests) - index, start_up)
            if (self._handed_over and budget.may_hand_over(test)) or not budget.may_run(test):
                continue
            yield index
            if test == request.focus_test:
                budget.restart()  # the budget is for its neighbours
            if test in unfailed and self._outcome == "failed":
                unfailed.remove(test)
                if not unfailed:
                    budget.cut_short()
                    self._may_hand_over = ""
        if request.leaves_rest:
            self._handed_over = self._handed_over or self._may_hand_over

    def _consider_handing_over(self, tests_left: int, start_up: float) -> None:
        """Unasked, workers would change the project's order. So they only get a suite that cannot fit the budget."""
        is_wanted = self._may_hand_over == "as-asked" or self._budget.will_run_out(tests_left)
        if is_wanted and selection.is_xdist_worthwhile(self._budget.seconds_per_test * tests_left, start_up):
            self._handed_over, self._may_hand_over = self._may_hand_over, ""

    def _note_reached(self, trace: records.Trace | None) -> None:
        if trace:
            self._unreached = trace.find_unreached(self._unreached)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> HookWrapper:
        self._emit(TestStarted(test := self._id(item)))
        self._reports, self._failure, self._compared = [], None, []
        tracer = self._choose_tracer(test) if self._is_reporting else None
        if tracer:
            self._start_trace(tracer, test)
        outcome = yield
        trace = self._stop_trace(tracer) if tracer else None
        self._neighbours.charge(trace.steps if trace else 0)
        is_passed_over = self._request.parallel and not self._reports
        if outcome.excinfo or is_passed_over or not self._is_reporting:
            return
        result = result_of(test, item, self._reports, self._failure, self._project)
        if trace and result.failure and self._children and (failed := self._children.list_failed()):
            result = replace(result, failure=replace(result.failure, children=failed))
        if trace or result.seconds > self._request.timeout:
            result = replace(result, seconds=min(result.seconds, self._request.timeout), trace=trace)
        self._emit(result)
        self._outcome = result.outcome
        if result.outcome == "passed":
            self._note_reached(trace)

    def _start_trace(self, tracer: Tracer, test: str = "") -> None:
        assert self._children
        self._children.begin(tracer)
        tracer.start(file_of(test), self._neighbours.most_steps(test) if test else math.inf)

    def _stop_trace(self, tracer: Tracer) -> records.Trace:
        assert self._children
        return self._children.join(tracer.stop())

    def _choose_tracer(self, test: str) -> Tracer | None:
        if self._neighbours.take_call_trace():
            return CallTracer(self._project, data_files=self._data_files)
        return self._tracer if self._is_traced(test) else None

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
            # The test's patches are still in place. If they break this, pytest's own text describes the failure.
            with suppress(Exception):
                self._failure = failure_of(error, call.when, self._project)
                self._failure = with_operands(self._failure, error, self._compared, as_source, self._project)

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        self._compared = [left, right]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        files = {file_of_module(module) for module in list(sys.modules.values())}
        standard = self._standard_library
        kept = [file for file in files if file and ("site-packages" in file or not file.startswith(standard))]
        has_threads = sum(not thread.daemon for thread in threading.enumerate()) > 1
        modules = sorted(map(self._project.name, kept))
        if self._children and Real.getpid() == self._pid:
            modules += sorted(self._children.files.difference(modules))
            self._children.close()
        self._emit(SessionEnded(modules, self._handed_over, self._switched_off, has_threads))
        if self._request.only_lists:
            gc.freeze()  # or pytest would search it all, to warn of what tests have left open
