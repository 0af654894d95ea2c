"""Runs the tests on a draft, with pytest or the project's own command: in the sandbox, through the probe."""

import asyncio
import json
import sys
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from proofmend.core.cancel import uninterruptible
from proofmend.core.events import Emit, Event, Notice, PytestStarted
from proofmend.core.failure_conditions import FailureConditions, Flakiness, Predecessors
from proofmend.probe.records import (
    EVERYTHING,
    REQUEST_VARIABLE,
    RunRequest,
    covers,
    file_of,
    matcher,
)
from proofmend.runners.bare_functions import describe_new_functions
from proofmend.runners.build import Builder
from proofmend.runners.crashes import (
    USAGE_STATUS,
    NoSuiteError,
    crash_result,
    describe_bad_ending,
    raise_if_probe_crashed,
)
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.invocation import Invocation, check_command, choose_invocation
from proofmend.runners.reach import FirstRun, is_known_to_be_short, remember_reach
from proofmend.runners.report import ReportReader
from proofmend.runners.run import TestRun
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.warm import WarmProcess, WarmRunner
from proofmend.workspace.draft import Draft

_CAN_FORK = sys.platform == "linux"  # macOS's own libraries are not safe to fork
_MOST_RESTARTS = 5
_MOST_NAMED_FILES = 200
# Snapshot plugins refuse to update when they find these set.
_NOT_IN_CI = dict.fromkeys(("CI", "GITHUB_ACTIONS", "BUILD_ID", "BUILD_NUMBER"), "")


def request_for(selectors: Iterable[str]) -> RunRequest:
    """Return a request to run these tests that collects no more than their files."""
    chosen = list(selectors)
    return RunRequest(collect=list(dict.fromkeys(map(file_of, chosen))), select=chosen)


def with_predecessors(request: RunRequest, needed: Mapping[str, Predecessors]) -> RunRequest:
    files = (file for each in needed.values() for file in (*map(file_of, each.tests), *each.files))
    before = {test: list(each.tests) for test, each in needed.items()}
    return replace(request, before=before, collect=list(dict.fromkeys([*files, *request.collect])))


@dataclass(frozen=True)
class _ProcessOptions:
    env: Mapping[str, str]
    updating: Sequence[str] = ()
    warm: bool = False
    may_be_prestarted: bool = False


class TestRunner:
    """Runs pytest on a draft in a `TestEnvironment`, and returns what it reported. It decides nothing."""

    def __init__(self, environment: TestEnvironment, emit: Emit, kept: dict[Path, WarmProcess]) -> None:
        """`kept` holds the processes that earlier turns have left waiting, by their request files."""
        self.environment = environment
        self._kept = kept
        self.builder = Builder(environment, emit)
        self.predecessors: dict[str, Predecessors] = {}
        """Whenever one of these tests is run by name, its predecessors run first, unreported."""
        self.flaky: dict[str, Flakiness] = {}
        """Whenever one of these tests is run by name, that is under conditions that make it fail, if any are known."""
        self.early_runs: dict[Hashable, FirstRun] = {}
        """The first runs that this task has made ahead of their verdicts."""
        self._emit = emit
        self._emit_progress = emit
        self._baselines: dict[Hashable, TestRun] = {}
        self._invocations: dict[str, Invocation] = {}
        self._has_named_cwd_import = False
        self._prestarted: dict[tuple[str, bool, Path], WarmRunner] = {}

    @property
    def failure_conditions(self) -> FailureConditions:
        return FailureConditions(dict(self.flaky), dict(self.predecessors))

    def adopt(self, known: FailureConditions) -> None:
        """Take over what an earlier runner has found out about its targets."""
        self.flaky, self.predecessors = {**known.flaky, **self.flaky}, {**known.predecessors, **self.predecessors}

    def emit(self, event: Event) -> None:
        """Pass an event to the turn, for work that is given only the runner."""
        self._emit(event)

    async def close(self) -> None:
        await uninterruptible(asyncio.gather(*(each.close() for each in self._prestarted.values())))

    async def hand_on_processes(self) -> None:
        """Leave the warm runners waiting for the next turn, and beside each a fresh process for its deciding run."""
        lasting = [key for key, each in self._prestarted.items() if each.is_safe and not each.python.underlying]
        if lasting:
            await self.environment.shadow.set(Draft())
        for member, _, executable in lasting:
            python = await self.environment.own_python(member)
            if executable == python.executable:
                await self._prestart(False, member, python)
        # After a change of interpreter, two share a request file. The earlier one is left to `close`.
        latest = {each.exchange[0]: key for key, each in self._prestarted.items() if not each.python.underlying}
        for request_file, key in latest.items():
            if process := self._prestarted.pop(key).process:
                self._kept[request_file] = process

    def recall_baseline(self, part: Hashable = None) -> TestRun | None:
        """Return an earlier run of the whole suite on the snapshot, or of the `part` that it was remembered as."""
        return self._baselines.get((*self.environment.members, self.environment.fingerprint, part))

    def remember_baseline(self, run: TestRun, part: Hashable = None) -> None:
        self._baselines[*self.environment.members, self.environment.fingerprint, part] = run

    async def prestart(self, warm: bool, member: str | None = None, draft: Draft | None = None) -> None:
        """Have pytest loading, on another core, for runs that are to come: the warm runner, or one fresh process."""
        member = member or self.environment.members[0]
        if _CAN_FORK and not self.environment.sandbox.backend.image:  # there, we could not end what a run leaves
            await self._prestart(warm, member, await self.environment.python(member, draft))

    async def _prestart(self, warm: bool, member: str, python: Interpreter) -> None:
        sandbox, invocation = self.environment.sandbox, await self._invocation(member)
        if (key := (member, warm, python.executable)) not in self._prestarted:
            folder = invocation.find_folder(self.environment.working_folder(member))
            exchange = self._exchange(member, warm, python)
            kept = self._kept.pop(exchange[0], None)
            self._prestarted[key] = WarmRunner(sandbox, python, folder, invocation.launch, exchange, warm, kept)
        await self._prestarted[key].start()

    @property
    def is_warm(self) -> bool:
        return any(warm and runner.is_safe for (_, warm, _), runner in self._prestarted.items())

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
        as_command: bool = False,
    ) -> TestRun:
        """Run pytest on the draft, adding to `run` if one is given.

        With `updating` options, what pytest rewrites joins the shadow's draft.
        A `warm` run starts several times sooner, and is for anything but a verdict's results.
        With `as_command`, pytest is started as `pytest`, even where `python -m pytest` works.
        """
        environment, run = self.environment, run or TestRun()
        if not environment.fingerprint:
            await environment.refresh()
        request = self._as_it_fails(request)
        is_suite = request.records_reach and not request.collect
        request = replace(request, records_reach=is_suite and not is_known_to_be_short(environment))
        if request.conditions and request.conditions.hash_seed is not None:
            env = {"PYTHONHASHSEED": str(request.conditions.hash_seed), **(env or {})}
        selected = [*filter(None, (self._part_for(member, request) for member in environment.members))]
        invocations = {member: await self._invocation(member) for member, _ in selected}
        if (build := await self.builder.build_for_tests(draft)).failure:
            who = f"the build command `{build.failed_command}`"
            run.add(crash_result(EVERYTHING, build.failure, who, runs_tests=False))
            return run
        await environment.shadow.set(draft, build.outputs)
        options = _ProcessOptions(env or {}, updating, warm, may_be_prestarted=not (env or updating or as_command))
        started = time.monotonic() - request.spent
        for member, part in selected:
            invocation = replace(invocations[member], as_command=True) if as_command else invocations[member]
            if command := invocation.command:
                run.command = str(command)
                run.notes |= dict.fromkeys([*command.notes, *describe_new_functions(draft, member, command)])
            await self._run_member(member, invocation, replace(part, spent=time.monotonic() - started), run, options)
        if is_suite:
            await remember_reach(environment, draft, run)
        if not draft:
            self._name_cwd_import(run)
        return run

    def _as_it_fails(self, request: RunRequest) -> RunRequest:
        """Add to a request for certain tests what those need in order to fail: earlier tests, or certain conditions."""
        if not request.collect or request.until is not None or EVERYTHING in request.select:
            return request
        is_selected = matcher([request.focus_test] if request.focus_test else request.select)
        failing = (seen.failing[0] for test, seen in self.flaky.items() if seen.causes and is_selected(test))
        if not (request.conditions or request.comparison):
            request = replace(request, conditions=next(failing, None))
        needed = {test: each for test, each in self.predecessors.items() if is_selected(test) and not each.is_slow}
        return request if request.before else with_predecessors(request, needed)

    def _part_for(self, member: str, request: RunRequest) -> tuple[str, RunRequest] | None:
        """Return the member with its share of the request, if it has one."""
        own = [path for path in request.collect if self.environment.member_for(path) == member]
        if request.collect and not own:
            return None
        inner = [other for other in self.environment.members if other != member and covers(member, other)]
        # The member's own folder stands for what its settings collect, which may be less than all of it.
        return member, replace(request, collect=[] if own == [member] else own, skip=[*request.skip, *inner])

    async def _invocation(self, member: str) -> Invocation:
        environment = self.environment

        async def collect(invocation: Invocation, skip: Sequence[str] = ()) -> TestRun:
            await environment.shadow.set(Draft())
            budget = environment.settings.regression_budget
            listing = RunRequest(select=[], skip=skip, budget=budget, limits_collection=True)
            _, part = self._part_for(member, listing) or (member, listing)
            await self._run_member(member, invocation, part, run := TestRun(), _ProcessOptions({}))
            return run

        if member not in self._invocations:
            shadow, python = environment.shadow, await environment.python(member)
            draft = shadow.draft
            if command := await environment.command(member):
                chosen = await check_command(command, shadow.snapshot.paths, shadow.original, collect, self._emit)
            else:
                chosen = await choose_invocation(member, shadow.snapshot.paths, python, collect, self._emit)
            self._invocations[member] = chosen
            await shadow.set(draft)
        return self._invocations[member]

    async def _run_member(
        self, member: str, invocation: Invocation, request: RunRequest, run: TestRun, options: _ProcessOptions
    ) -> None:
        started = time.monotonic() - request.spent
        for paths in invocation.split(request.collect):
            part = replace(request, collect=[path for path in paths if (self.environment.shadow.path / path).exists()])
            if paths and not part.collect:
                continue
            for _ in range(_MOST_RESTARTS):
                part = replace(part, spent=time.monotonic() - started)
                async with self.environment.sandbox.service_lock():
                    if await self._run_process(member, invocation, part, run, options):
                        break
                part = replace(part, skip=[*part.skip, *run.results, *run.uncollected])
            else:
                run.gave_up = True

    async def _run_process(
        self, member: str, invocation: Invocation, part: RunRequest, run: TestRun, options: _ProcessOptions
    ) -> bool:
        """Run one process. Return False if a test or a file ended it, and a new one can go on without that."""
        environment, command, updating = self.environment, invocation.command, options.updating
        python, own_arguments = await environment.python(member), environment.settings_for(member).pytest_args
        folder = invocation.find_folder(environment.working_folder(member))
        paths = part.collect if command else part.collect[:_MOST_NAMED_FILES] or environment.default_paths(member)
        arguments, shown = invocation.make_arguments(python, folder, member, paths, [*own_arguments, *updating])
        self._emit(PytestStarted(shown))
        exchange = request_file, report_file = self._exchange(member, options.warm, python)
        request = replace(part, arguments=own_arguments, timeout=min(part.timeout, environment.settings.test_timeout))
        request = replace(request, root=str(environment.shadow.seen_at), report=str(report_file))
        request_file.write_text(json.dumps(request, default=vars))
        report_file.write_bytes(b"")
        variables = {**dict(command.variables if command else ()), **options.env, REQUEST_VARIABLE: str(request_file)}
        variables |= _NOT_IN_CI if updating else {}
        known = len(run.results)
        with report_file.open("rb") as file:
            report = ReportReader(file, request, run, environment.sandbox.redact, self._emit_progress)
            if options.may_be_prestarted and (options.warm or request_file in self._kept):
                await self.prestart(options.warm, member)
            key = member, options.warm, python.executable
            started = self._prestarted.get(key) if options.may_be_prestarted else None
            finished = await started.run(arguments, variables, report.watch) if started else None
            finished = finished or await environment.sandbox.run_tests(
                arguments,
                python,
                folder,
                launch=invocation.launch,
                env=variables,
                exchange=exchange,
                watch=report.watch,
                keep=bool(updating),
            )
            report.read()
        raise_if_probe_crashed(finished)
        who = f"`{command}`" if command else "pytest"
        if report.ran_no_suite and not environment.shadow.draft:
            raise NoSuiteError(who, finished)
        if report.pending and finished.status != USAGE_STATUS and not request.parallel:
            run.add(crash_result(report.pending.id, finished, who, report.timed_out))
            return False
        if not report.collected and len(run.results) == known:
            place = part.collect[0] if invocation.parts and len(part.collect) == 1 else member
            run.add(crash_result(place, finished, who, report.timed_out))
        elif report.collected and not (report.ended or request.parallel):
            run.gave_up |= any(test not in run.results for test in run.selected)
        elif report.ended and (finished.stopped or run.is_complete):  # a plugin may well object to half a suite
            run.bad_ending = run.bad_ending or describe_bad_ending(finished, report.has_failures, report.has_threads)
        return True

    def _name_cwd_import(self, run: TestRun) -> None:
        """Say, once, that the snapshot's tests work with only one way of starting pytest."""
        found = next((each for each in run.cwd_imports.values() if each.otherwise != "other-module"), None)
        if found and not self._has_named_cwd_import:
            self._has_named_cwd_import = True
            does = "cannot import" if found.otherwise == "nothing" else "imports an installed copy of"
            text = f"The tests run as with `python -m pytest`, since plain `pytest` {does} {found.module}."
            advice = 'For both to work, add `pythonpath = ["."]` to pytest\'s settings.'
            self._emit(Notice(f"{text} {advice}", is_about_set_up=True))

    def _exchange(self, member: str, warm: bool, python: Interpreter) -> tuple[Path, Path]:
        """Return the request and report files. The warm runner outlives its runs, so it never sees a verdict's."""
        name = f"{'warm' if warm else 'cold'}-{self.environment.members.index(member)}"
        if python.underlying:  # each overlay has processes of its own
            name += f"-{python.prefix.parent.name}"
        return self.environment.shadow.home / f"{name}.json", self.environment.shadow.home / f"{name}.jsonl"
