"""A project of one module and one test file that is run inside this process, so that a search takes milliseconds.

Ranking, screening and choosing are the real code. Only pytest and the verifier are replaced.
"""

import asyncio
import sys
import traceback
import warnings
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from unittest import mock

from proofmend.analysis.source import source_of
from proofmend.core.settings import Settings
from proofmend.core.verdict import Status, TestCounts, Verdict
from proofmend.diagnosis.evidence import collect_evidence
from proofmend.probe.records import Collected, Failure, Frame, TestResult, Trace, covers
from proofmend.repair import verdicts
from proofmend.repair.search import search
from proofmend.repair.upgrades.libraries import Libraries
from proofmend.runners.run import TestRun
from proofmend.runners.runner import request_for
from proofmend.workspace.draft import Change, Draft

_MOST_STEPS = 2000


def files_with(code, *checks):
    """Return `lib.py`, and a test file with one test for each check, so that some can pass while others fail."""
    tests = "".join(f"def test_{number}():\n    assert {check}\n" for number, check in enumerate(checks))
    return {"lib.py": code.rstrip("\n") + "\n", "test_lib.py": f"import asyncio\nfrom lib import *\n{tests}"}


class Hang(BaseException):
    """Ends a candidate that loops for ever."""


class InMemoryRunner:
    """Stands in for a `TestRunner`. It cannot fork, so the search tries each candidate as a draft."""

    def __init__(self, code, *checks, committed=None):
        self.files = {path: text.encode() for path, text in files_with(code, *checks).items()}
        self.tests = {f"test_lib.py::test_{number}": f"test_{number}" for number in range(len(checks))}
        self.changes = Draft({"lib.py": Change(committed.encode(), self.files["lib.py"])} if committed else {})
        read = self.files.get
        shadow = SimpleNamespace(paths=list(self.files), original=read, read=read, set=mock.AsyncMock())
        self.environment = SimpleNamespace(
            shadow=shadow, settings=Settings(compare_budget=0), member_for=lambda test: "."
        )

    async def prestart(self, warm):
        pass

    def progress_to(self, emit):
        return nullcontext()

    async def run(self, draft, request, warm=False):
        # In a thread, since a check may start an event loop of its own.
        return TestRun() if request.forked_runs else await asyncio.to_thread(self.run_tests, draft, request.select)

    def run_tests(self, draft, selectors):
        selected = [test for test in self.tests if any(covers(selector, test) for selector in selectors)]
        files = self.files | {path: change.new for path, change in draft.items()}
        (run := TestRun()).add(Collected(list(self.tests), selected, []))
        for test in selected:
            run.add(_run_test(files, test, self.tests[test]))
        return run

    def evidence(self):
        failed = self.run_tests(Draft(), self.tests).failed
        return collect_evidence(failed, set(self.files), self.changes, lambda path: source_of(self.files.get(path)))

    async def search(self):
        no_answer = mock.patch.object(Libraries, "_ask", mock.AsyncMock(return_value=[]))
        with mock.patch.object(verdicts, "Verifier", _Verifier), no_answer:
            return await search(self, await asyncio.to_thread(self.evidence), lambda event: None, mock.AsyncMock())


class _Verifier:
    """Passes a draft that fixes its targets and breaks no other test."""

    def __init__(self, runner, targets, emit):
        self._runner, self._targets = runner, targets.tests

    async def verify(self, draft, on_provisional):
        request = request_for(self._runner.tests)
        before, after = await self._runner.run(Draft(), request), await self._runner.run(draft, request)
        others = [result.id for result in after.failed if result.id not in self._targets]
        counts = TestCounts(
            fixed=tuple(filter(after.passed, self._targets)),
            broken=tuple(filter(before.passed, others)),
            failed_before=tuple(test for test in others if not before.passed(test)),
        )
        status = Status.VERIFIED if counts.fixed == self._targets and not counts.broken else Status.FAILED
        return SimpleNamespace(verdict=Verdict(status, tests=counts), run=after)


def _run_test(files, test, function):
    steps, namespace, phase, failure, tracer = [], {}, "collect", None, sys.gettrace()

    def trace(frame, event, argument):
        if len(steps) > _MOST_STEPS:
            raise Hang
        if event == "line":
            steps.append((frame.f_code.co_filename, frame.f_lineno))
        return trace if frame.f_code.co_filename in files else None

    sys.modules["lib"] = lib = ModuleType("lib")
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(compile(files["lib.py"], "lib.py", "exec"), vars(lib))
            exec(compile(files["test_lib.py"], "test_lib.py", "exec"), namespace)
            phase = "call"
            sys.settrace(trace)
            namespace[function]()
    except (Exception, Hang) as error:
        failure = _describe(error, phase, files)
    finally:
        sys.settrace(tracer)
        del sys.modules["lib"]
    lines = {}
    for (file, line), time in {step: time for time, step in enumerate(steps)}.items():
        lines.setdefault(file, []).append((line, time))
    return TestResult(test, "failed" if failure else "passed", failure=failure, trace=Trace(lines))


def _describe(error, phase, files):
    frames = [Frame(each.filename, each.lineno, each.name) for each in traceback.extract_tb(error.__traceback__)]
    return Failure(
        phase,
        type(error).__name__,
        str(error),
        [frame for frame in frames if frame.file in files],
        missing_module=error.name if isinstance(error, ModuleNotFoundError) else None,
        attributes=dir(error.obj) if isinstance(error, AttributeError) else [],
    )
