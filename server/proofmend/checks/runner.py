"""Running pytest on a draft: in the sandbox, in the user's interpreter, through the probe."""

import json
import os
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from proofmend.checks.interpreter import find_python
from proofmend.checks.report import Report
from proofmend.checks.run import Run
from proofmend.core.events import Emit, PytestStarted
from proofmend.core.settings import Settings
from proofmend.core.words import cut
from proofmend.probe.records import REQUEST_VARIABLE, Failure, Outcome, Request, Result, Trials, covers, file_of
from proofmend.sandbox.process import Finished
from proofmend.sandbox.python import Python
from proofmend.sandbox.sandbox import Sandbox
from proofmend.sandbox.support import PROBE
from proofmend.workspace.draft import Draft

CRASH = "Crash"
USAGE_ERROR = "UsageError"
_USAGE_STATUS = 4
_MOST_RESTARTS = 5
_FORKED_REPEATS = 20
_FEWEST_REPEATS = 2
_REPEAT_SECONDS = 0.5
_MOST_NAMED_FILES = 200


def request_for(selectors: Iterable[str]) -> Request:
    """Run these tests, collecting no more than their files."""
    chosen = list(selectors)
    return Request(collect=list(dict.fromkeys(map(file_of, chosen))), select=chosen)


class Runner:
    def __init__(self, sandbox: Sandbox, settings: Settings, members: Sequence[str], emit: Emit) -> None:
        self.sandbox = sandbox
        self.shadow = sandbox.shadow
        self.settings = settings
        self.members = list(members)
        """The folders that pytest is run from, the most important first."""
        self._emit = emit
        self._pythons: dict[str, Python] = {}

    def member_for(self, path: str) -> str:
        holders = [member for member in self.members if covers(member, path)]
        return max(holders, key=len, default=self.members[0])

    async def python(self, member: str | None = None) -> Python:
        member = member or self.members[0]
        if member not in self._pythons:
            self._pythons[member] = await find_python(self.sandbox, self.settings.python, member, self._emit)
        return self._pythons[member]

    async def run(self, draft: Draft, request: Request, run: Run | None = None) -> Run:
        """Adds to `run`, if one is given."""
        await self.shadow.set(draft)
        run, started = run or Run(), time.monotonic()
        for member in self.members:
            own = [path for path in request.collect if self.member_for(path) == member]
            own = [path for path in own if (self.shadow.path / path).exists()]
            if request.collect and not own:
                continue
            inner = [other for other in self.members if other != member and covers(member, other)]
            # The member's own folder stands for what its settings collect, which may be less than all of it.
            part = replace(request, collect=[] if own == [member] else own, skip=[*request.skip, *inner])
            for _ in range(_MOST_RESTARTS):
                if request.budget is not None:
                    part = replace(part, budget=request.budget - (time.monotonic() - started))
                if await self._run_process(member, part, run):
                    break
                part = replace(part, skip=[*part.skip, *run.results])
        return run

    async def repeat(self, draft: Draft, selectors: Iterable[str]) -> dict[str, list[Outcome]]:
        """Each test's outcomes over several runs: many quick forks where that is safe, or else a few processes."""
        request = request_for(selectors)
        trials = Trials([None] * _FORKED_REPEATS, self.settings.test_timeout, _REPEAT_SECONDS)
        run = await self.run(draft, replace(request, trials=trials))
        outcomes: dict[str, list[Outcome]] = defaultdict(list)
        for tried in run.tried:
            for test in (*tried.passed, *tried.failed):
                outcomes[test].append("passed" if test in tried.passed else "failed")
        for _ in range(_FEWEST_REPEATS - len(run.tried) if run.selected else 0):
            for result in (await self.run(draft, request)).results.values():
                outcomes[result.id].append(result.outcome)
        return dict(outcomes)

    async def _run_process(self, member: str, request: Request, run: Run) -> bool:
        """False if a test or a file ended the process, and a new one can go on without it."""
        python = await self.python(member)
        named = [os.path.relpath(path, member) for path in request.collect[:_MOST_NAMED_FILES]]
        argv = [str(python.executable), "-m", "pytest", "-p", f"{PROBE}.plugin", *self.settings.pytest_args]
        argv += [f"./{path}" if path.startswith(("-", "@")) else path for path in named]
        self._emit(PytestStarted(("" if member == "." else f"cd {shlex.quote(member)} && ") + shlex.join(argv)))
        request_file, report_file = self.shadow.home / "request.json", self.shadow.home / "report.jsonl"
        request = replace(
            request,
            root=str(self.shadow.seen_at),
            report=str(report_file),
            timeout=min(request.timeout, self.settings.test_timeout),
        )
        request_file.write_text(json.dumps(asdict(request)))
        report_file.write_bytes(b"")
        known = len(run.results)
        with report_file.open("rb") as file:
            report = Report(file, request, run, self._emit)
            finished = await self.sandbox.run(
                argv,
                python,
                member,
                env={REQUEST_VARIABLE: str(request_file)},
                exchange=(request_file, report_file),
                watch=report.watch,
            )
            report.read()
        if report.pending and finished.status != _USAGE_STATUS:
            run.add(_crash(report.pending.id, finished))
            return False
        if not report.collected and len(run.results) == known:
            run.add(_crash(member, finished))
        return True


def _crash(culprit: str, finished: Finished) -> Result:
    output = cut(finished.output.strip(), 4000)
    kind = USAGE_ERROR if finished.status == _USAGE_STATUS else CRASH
    return Result(culprit, "failed", failure=Failure("crash", kind, f"pytest {finished.ending}", output=output))
