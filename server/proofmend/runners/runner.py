"""Runs pytest on a draft: in the sandbox, in the user's interpreter, through the probe."""

import asyncio
import json
import os
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from proofmend.core.cancel import uninterruptible
from proofmend.core.events import Emit, PytestStarted
from proofmend.core.text import truncate_middle
from proofmend.probe.records import REQUEST_VARIABLE, Failure, RunRequest, TestId, TestResult, covers, file_of
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.report import ReportReader
from proofmend.runners.run import TestRun
from proofmend.sandbox.probe_install import PROBE
from proofmend.sandbox.process import ProcessResult
from proofmend.sandbox.warm import WarmRunner
from proofmend.workspace.draft import Draft

CRASH = "Crash"
USAGE_ERROR = "UsageError"
_CAN_FORK = sys.platform == "linux"  # macOS's own libraries are not safe to fork
_USAGE_STATUS = 4
_MOST_RESTARTS = 5
_MOST_NAMED_FILES = 200
# Snapshot plugins refuse to update when they find these set.
_NOT_IN_CI = dict.fromkeys(("CI", "GITHUB_ACTIONS", "BUILD_ID", "BUILD_NUMBER"), "")


def request_for(selectors: Iterable[str]) -> RunRequest:
    """Return a request to run these tests that collects no more than their files."""
    chosen = list(selectors)
    return RunRequest(collect=list(dict.fromkeys(map(file_of, chosen))), select=chosen)


class TestRunner:
    """Runs pytest on a draft in a `TestEnvironment`, and returns what it reported. It decides nothing."""

    def __init__(self, environment: TestEnvironment, emit: Emit) -> None:
        self.environment = environment
        self._emit = emit
        self._emit_progress = emit
        self._baselines: dict[tuple[str, ...], TestRun] = {}
        self._prestarted: dict[tuple[str, bool], WarmRunner] = {}

    async def close(self) -> None:
        await uninterruptible(asyncio.gather(*(each.close() for each in self._prestarted.values())))

    @property
    def baseline(self) -> TestRun | None:
        """The whole suite on the snapshot, if it has been run with the environment's present members."""
        return self._baselines.get(tuple(self.environment.members))

    def remember_baseline(self, run: TestRun) -> None:
        self._baselines[tuple(self.environment.members)] = run

    async def prestart(self, warm: bool, member: str | None = None) -> None:
        """Have pytest loading, on another core, for runs that are to come: the warm runner, or one fresh process."""
        sandbox, member = self.environment.sandbox, member or self.environment.members[0]
        if _CAN_FORK and not sandbox.backend.image:  # in a container, we could not end what a run leaves
            python = await self.environment.python(member)
            made = WarmRunner(sandbox, python, member, self._exchange(member, warm), forks=warm)
            await self._prestarted.setdefault((member, warm), made).start()

    @property
    def is_warm(self) -> bool:
        return any(warm and runner.is_safe for (_, warm), runner in self._prestarted.items())

    @contextmanager
    def progress_to(self, emit: Emit) -> Iterator[None]:
        """Send progress elsewhere during many short runs, whose own counts say nothing of the whole."""
        self._emit_progress = emit
        try:
            yield
        finally:
            self._emit_progress = self._emit

    async def run(
        self,
        draft: Draft,
        request: RunRequest,
        run: TestRun | None = None,
        env: Mapping[str, str] | None = None,
        updating: Sequence[str] = (),
        warm: bool = False,
    ) -> TestRun:
        """Run pytest on the draft, adding to `run` if one is given.

        With `updating` options, what pytest rewrites joins the shadow's draft.
        A `warm` run starts several times sooner, and is for anything but a verdict.
        """
        await self.environment.shadow.set(draft)
        run, started = run or TestRun(), time.monotonic()
        for member in self.environment.members:
            own = [path for path in request.collect if self.environment.member_for(path) == member]
            own = [path for path in own if (self.environment.shadow.path / path).exists()]
            if request.collect and not own:
                continue
            inner = [other for other in self.environment.members if other != member and covers(member, other)]
            # The member's own folder stands for what its settings collect, which may be less than all of it.
            part = replace(request, collect=[] if own == [member] else own, skip=[*request.skip, *inner])
            for _ in range(_MOST_RESTARTS):
                if request.budget is not None:
                    part = replace(part, budget=request.budget - (time.monotonic() - started))
                async with self.environment.sandbox.service_lock():
                    if await self._run_process(member, part, run, env or {}, updating, warm):
                        break
                part = replace(part, skip=[*part.skip, *run.results])
            else:
                run.gave_up = True
        return run

    async def _run_process(
        self, member: str, part: RunRequest, run: TestRun, env: Mapping[str, str], updating: Sequence[str], warm: bool
    ) -> bool:
        """Run one process. Return False if a test or a file ended it, and a new one can go on without that."""
        python = await self.environment.python(member)
        named = [os.path.relpath(path, member) for path in part.collect[:_MOST_NAMED_FILES]]
        arguments = ["-p", f"{PROBE}.plugin", *self.environment.settings_for(member).pytest_args, *updating]
        arguments += [f"./{path}" if path.startswith(("-", "@")) else path for path in named]
        argv = [str(python.executable), "-m", "pytest", *arguments]
        self._emit(PytestStarted(("" if member == "." else f"cd {shlex.quote(member)} && ") + shlex.join(argv)))
        exchange = request_file, report_file = self._exchange(member, warm)
        timeout = min(part.timeout, self.environment.settings.test_timeout)
        request = replace(part, root=str(self.environment.shadow.seen_at), report=str(report_file), timeout=timeout)
        request_file.write_text(json.dumps(request, default=vars))
        report_file.write_bytes(b"")
        variables = {**env, **(_NOT_IN_CI if updating else {}), REQUEST_VARIABLE: str(request_file)}
        known = len(run.results)
        with report_file.open("rb") as file:
            report = ReportReader(file, request, run, self.environment.sandbox.redact, self._emit_progress)
            if warm and not (env or updating):
                await self.prestart(warm, member)
            started = None if env or updating else self._prestarted.get((member, warm))
            finished = await started.run(arguments, variables, report.watch) if started else None
            finished = finished or await self.environment.sandbox.run_tests(
                argv, python, member, env=variables, exchange=exchange, watch=report.watch, keep=bool(updating)
            )
            report.read()
        if report.pending and finished.status != _USAGE_STATUS and not request.parallel:
            run.add(_crash_result(report.pending.id, finished))
            return False
        if not report.collected and len(run.results) == known:
            run.add(_crash_result(member, finished))
        return True

    def _exchange(self, member: str, warm: bool) -> tuple[Path, Path]:
        """Return the request and report files. The warm runner outlives its runs, so it never sees a verdict's."""
        name = f"{'warm' if warm else 'cold'}-{self.environment.members.index(member)}"
        return self.environment.shadow.home / f"{name}.json", self.environment.shadow.home / f"{name}.jsonl"


def _crash_result(culprit: str, finished: ProcessResult) -> TestResult:
    output = truncate_middle(finished.output.strip(), 4000)
    kind = USAGE_ERROR if finished.status == _USAGE_STATUS else CRASH
    failure = Failure("crash", kind, f"pytest {finished.ending}", output=output)
    return TestResult(TestId(culprit), "failed", failure=failure)
