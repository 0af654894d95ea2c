"""Makes the test runs that a draft's verdict needs. What they mean is for `decision` to say.

The results come from the deciding run: the suite in a fresh process, as the user would run it. The other runs only
show what a test reaches, how it did without the draft, and whether its result is steady.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Self

from proofmend.analysis.discovery import is_test_code, is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Step, VerdictReached
from proofmend.core.failure_conditions import FailureConditions, Predecessors
from proofmend.core.verdict import ReasonCode, Status, Verdict, make_reasons
from proofmend.diagnosis.blockers import explain_by_sandbox
from proofmend.diagnosis.evidence import Evidence
from proofmend.probe.records import EVERYTHING, Failure, Place, RunRequest, TestId, covers
from proofmend.runners.changes import line_hunks
from proofmend.runners.flakiness import may_depend_on_hashes, repeat
from proofmend.runners.planning import plan_suite, prefer_reaching, without_essentials
from proofmend.runners.reach import is_known_to_be_short
from proofmend.runners.run import TestRun, is_flaky
from proofmend.runners.runner import TestRunner, request_for, with_predecessors
from proofmend.verification.added_packages import describe_added_packages
from proofmend.verification.broken_names import find_broken_names
from proofmend.verification.change_coverage import (
    all_traces,
    changed_code_ran,
    find_lines_run,
    lines_to_watch,
    list_awaited,
)
from proofmend.verification.changed_files import find_outputs
from proofmend.verification.cheat_detection import detect_cheating
from proofmend.verification.check_commands import format_failed_checks, run_check_commands
from proofmend.verification.comparison import compare_runs, find_other_results, passes_only_in_suite, sort_targets
from proofmend.verification.decision import decide, find_new_tests
from proofmend.verification.first_run import make_forecast, run_first
from proofmend.verification.flaky_runs import count_runs
from proofmend.verification.library_imports import confirm_broken_names
from proofmend.verification.observations import ChangedFiles, FailedCheck, Observations
from proofmend.verification.provisional import (
    decide_provisionally,
    plan_nearest,
    wait_for_results,
    wait_until_suite_is_long,
)
from proofmend.verification.rechecks import Rechecks
from proofmend.verification.suite import Suite
from proofmend.workspace.draft import Draft

_MOST_REPEATED = 20
_MOST_FROM_UNLOADED = 5
_TRACING_SECONDS = 10
"""The time for tracing the targets, and for looking for the rest of a change once a part is known to run."""

OnProvisional = Callable[[Verdict], None]
"""A function that is given a provisional verdict while a long suite runs on, and again after the suite's first run."""


@dataclass(frozen=True)
class Targets:
    """The tests that a draft must make pass, and what was known before the draft."""

    tests: tuple[str, ...]
    changes: Draft
    """The user's uncommitted changes."""
    failures: Mapping[str, Failure] = field(default_factory=dict)
    named: tuple[str, ...] = ()
    """Further tests that must run, whatever the time budget."""
    involved: frozenset[str] = frozenset()
    """The files whose code the targets ran."""
    passing_alone: frozenset[str] = frozenset()
    """The named tests that pass without the draft when they are run on their own."""
    unasked: Mapping[str, Failure] = field(default_factory=dict)
    """Other tests that fail without the draft. One becomes a target only if the draft turns out to fix it."""
    conditions: FailureConditions = field(default_factory=FailureConditions)
    """What an earlier runner had found out, for a draft that is tested again with another."""

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        failures = {str(r.id): r.failure for group in evidence.groups for r in group.results if r.failure}
        involved = frozenset(suspect.file for suspect in evidence.suspects)
        return cls(tuple(evidence.targets), evidence.changes, failures, involved=involved)


@dataclass(frozen=True)
class VerificationResult:
    """A draft's verdict, with the test run and the output that explain it."""

    verdict: Verdict
    run: TestRun
    """The deciding run."""
    check_output: str = ""
    """The output of the build and check commands that fail with the draft."""


class Verifier:
    """Verifies drafts against one set of targets: it gathers `Observations`, and has `decide` give the verdict."""

    def __init__(self, runner: TestRunner, targets: Targets, emit: Emit) -> None:
        self._runner = runner
        self._environment = runner.environment
        self._shadow = runner.environment.shadow
        self._targets = targets
        self._emit = emit
        self._tracing_seconds = min(_TRACING_SECONDS, self._environment.settings.regression_budget)

    async def verify(self, draft: Draft, on_provisional: OnProvisional | None = None) -> VerificationResult:
        seen = await self.observe(draft, on_provisional)
        verdict = await run_in_thread(decide, seen)
        self._emit(VerdictReached(verdict))
        return VerificationResult(verdict, seen.after, format_failed_checks({**seen.files.failed_build, **seen.checks}))

    async def observe(self, draft: Draft, on_provisional: OnProvisional | None = None) -> Observations:
        self._emit(Step("Testing the draft"))
        await self._environment.refresh()
        await self._runner.prestart(warm=False, draft=draft)
        targets = self._targets
        tests, files = tuple(map(TestId, targets.tests)), await self._build(draft)
        seen = Observations(
            draft, tests, targets.failures, targets.changes, targets.named, targets.passing_alone, files
        )
        if files.failed_build:
            return seen
        seen = replace(seen, packages=await describe_added_packages(self._environment, draft))
        seen = await self._run_as_they_failed(seen)
        seen = await self._try_alone(seen, await self._choose_sample(draft, tests))
        suite, seen = await self._run_suite(seen, on_provisional)
        rechecks = Rechecks(suite)
        seen = await self._adopt_fixed_tests(seen, rechecks)
        with rechecks.paused():
            seen = replace(seen, before=await suite.run_baseline(seen.after, _find_needed_in_baseline(seen)))

        found = compare_runs(seen)
        if (added := find_new_tests(seen, found)) and not (found.failing or found.broken):
            seen = await self._run_new_tests(seen, added, rechecks)
        seen = replace(seen, reruns=await rechecks.rerun_doubtful(seen))
        seen = await self._describe_files_and_sandbox(seen)
        if (found := compare_runs(seen)).failing or found.broken:
            return await self._trace_other_tests(seen, suite, min(rechecks.seconds_left, _TRACING_SECONDS))
        seen = replace(seen, plain_pytest=await rechecks.run_plain_pytest(seen, "".join(_added_lines(draft))))
        if may_depend_on_hashes(_added_lines(draft)):
            seen = replace(seen, other_seed=await rechecks.try_other_seeds(seen))
        seen = await self._trace_other_tests(seen, suite, rechecks.seconds_left)
        seen = await self._find_broken_names(seen)
        if replaced := found.replaced_cases(draft):
            for side in (Draft(), draft):
                await self._runner.run(side, replace(request_for(replaced), select=[]), seen.collected_again)
        return replace(seen, checks=await run_check_commands(self._environment, draft, self._emit))

    async def _build(self, draft: Draft) -> ChangedFiles:
        build = await self._runner.builder.build(draft)
        if failure := build.failure:
            passes_without_draft = not (await self._runner.builder.build(Draft())).failure
            failed = FailedCheck(failure.ending, failure.output.strip(), passes_without_draft)
            return ChangedFiles(failed_build={build.failed_command: failed})
        ignored = await run_in_thread(self._shadow.snapshot.ignores.among, list(draft))
        return ChangedFiles(
            frozenset(ignored), built=frozenset(build.outputs) if self._environment.settings.build else None
        )

    async def _run_as_they_failed(self, seen: Observations) -> Observations:
        """Count the runs of the flaky targets, and run the order-dependent ones in orders that the suite lacks."""
        runner = self._runner
        runner.adopt(self._targets.conditions)
        flaky = {test: each for test, each in runner.flaky.items() if test in seen.targets}
        earlier = {test: each for test, each in runner.predecessors.items() if test in seen.targets}
        if shuffled := {test: each for test, each in earlier.items() if not each.is_usual_order}:
            await runner.run(seen.draft, with_predecessors(request_for(shuffled), shuffled), seen.in_other_orders)
        whole = {test: Predecessors(each.whole_order) for test, each in shuffled.items() if each.whole_order}
        if whole and not seen.in_other_orders.failed:
            run = await runner.run(seen.draft, with_predecessors(request_for(whole), whole))
            seen = replace(seen, in_other_orders=run)
        return replace(seen, predecessors=earlier, flaky_counts=await count_runs(runner, seen.draft, flaky, self._emit))

    async def _choose_sample(self, draft: Draft, targets: tuple[TestId, ...]) -> list[TestId]:
        """A file or folder that could not be loaded may hold the whole suite, so a few of its tests stand for it."""
        if not (paths := [target for target in targets if target.is_path]):
            return list(targets)
        listing = replace(request_for(paths), select=[], budget=self._tracing_seconds, limits_collection=True)
        listed = await self._runner.run(draft, listing, warm=self._runner.is_warm)
        inside = {path: [test for test in listed.collected if covers(path, test)] for path in paths}
        share = max(1, _MOST_FROM_UNLOADED // len(paths))
        return [test for target in targets for test in (inside[target][:share] if target.is_path else [target])]

    async def _try_alone(self, seen: Observations, tests: Sequence[TestId]) -> Observations:
        """Repeat the tests, to see whether they are steady, and trace them, to see which changed code they reach."""
        if not tests:
            return seen
        draft, sample = seen.draft, tests[:_MOST_REPEATED]
        hashes = may_depend_on_hashes(_added_lines(draft))
        steady = [test for test in sample if test not in seen.flaky_counts]
        repeats = await repeat(self._runner, draft, steady, should_pass=True, hashes=hashes) if steady else {}
        request = replace(request_for(tests), essential=list(sample[:1]), budget=self._tracing_seconds)
        await self._trace(seen, request, await run_in_thread(list_awaited, seen))
        return replace(seen, repeats={**seen.repeats, **repeats})

    async def _trace(self, seen: Observations, request: RunRequest, awaited: list[Place]) -> TestRun:
        watch = lines_to_watch(seen.draft)
        request = replace(request, watch=watch, awaited=awaited, trace=[EVERYTHING], trace_imports=True)
        run = await self._runner.run(seen.draft, request, warm=self._runner.is_warm)
        seen.import_traces.extend(run.import_traces)
        seen.traces.extend((result.id, result.trace) for result in run.results.values() if result.trace)
        return run

    async def _run_suite(self, seen: Observations, on_provisional: OnProvisional | None) -> tuple[Suite, Observations]:
        self._emit(Step("Running the other tests"))
        await self._shadow.set(seen.draft)
        environment, targets = self._environment, list(self._targets.tests)
        earlier = (test for each in seen.predecessors.values() for test in each.tests or each.files)
        request = await run_in_thread(plan_suite, environment, seen.draft, [*targets, *seen.named, *earlier])
        left_out = await environment.add_members_for(list(seen.draft))
        notes = (*left_out.notes, *await environment.describe_narrowing(request.essential))
        forecast = await make_forecast(self._runner, seen.draft)
        request = prefer_reaching(request, forecast)
        suite = Suite(self._runner, replace(request, targets=[] if environment.settings.full else targets))
        seen = replace(seen, members=tuple(environment.members), left_out_files=left_out.files, notes=notes)
        unrelated = frozenset(forecast.unrelated) if forecast else None
        seen = replace(seen, essential_files=tuple(request.essential), unrelated=unrelated)
        is_in_doubt = seen.in_other_orders.failed or not all(each.is_proof for each in seen.flaky_counts.values())
        if is_in_doubt or any("failed" in outcomes for outcomes in seen.repeats.values()):
            await suite.run_deciding(seen.draft, into=seen.after)
            return suite, seen
        nearest, first = TestRun(), None
        plan = plan_nearest(request, [*seen.repeats, *seen.flaky_counts])
        if on_provisional and plan.collect and not is_known_to_be_short(environment):
            await self._runner.run(seen.draft, plan, nearest, warm=self._runner.is_warm)
        if forecast:
            early = TestRun()
            with self._reporting_provisional(seen, nearest, early, on_provisional):
                first = await run_first(self._runner, seen.draft, suite.request, forecast, into=early)
        if first:
            if on_provisional:
                await self._report_provisional(seen, nearest, first.run, on_provisional, counts_reach=True)
            on_provisional = None
        with self._reporting_provisional(seen, nearest, seen.after, on_provisional):
            await suite.run_deciding(seen.draft, seen.after, first)
        return suite, seen

    @contextmanager
    def _reporting_provisional(
        self, seen: Observations, nearest: TestRun, run: TestRun, report: OnProvisional | None
    ) -> Iterator[None]:
        """Report a provisional verdict if the block, which adds to `run`, turns out to be long."""

        async def report_when_long(report: OnProvisional) -> None:
            await wait_until_suite_is_long(run)
            if not nearest.results:
                await wait_for_results(run, seen.targets)
            await self._report_provisional(seen, nearest, run, report)

        reporting = asyncio.create_task(report_when_long(report)) if report else None
        try:
            yield
        finally:
            if reporting and not reporting.cancel():
                reporting.result()

    async def _report_provisional(
        self, seen: Observations, nearest: TestRun, after: TestRun, report: OnProvisional, counts_reach: bool = False
    ) -> None:
        """Report a provisional verdict from these two runs, if there is one."""
        draft = seen.draft
        so_far = TestRun(nearest.results | after.results, nearest.collected | after.collected, modules=nearest.modules)
        unloaded = after.uncollected if after.collected else filter(is_test_file, self._shadow.paths)
        so_far.uncollected = set(unloaded) - so_far.files
        found = sort_targets(seen.targets, so_far)
        originals = await asyncio.to_thread(self._read_originals, draft, found.fixed)
        seen = replace(seen, before=so_far, after=so_far, originals=originals)
        cheats = await asyncio.to_thread(detect_cheating, seen, found.fixed)
        failed_before = {*self._targets.unasked, *(r.id for r in (self._runner.recall_baseline() or TestRun()).failed)}
        is_fixed = not (found.failing or found.undecided)
        if is_fixed and (verdict := decide_provisionally(so_far, draft, found.fixed, failed_before)):
            if counts_reach and not seen.left_out_files:
                verdict = replace(verdict, reach=after.count_reach(seen.unrelated or ()))
            verdict = verdict.with_notes(*seen.packages.notes)
            report(verdict.downgrade(Status.NEEDS_REVIEW, make_reasons(ReasonCode.SUSPICIOUS_EDIT, cheats)))

    async def _adopt_fixed_tests(self, seen: Observations, rechecks: Rechecks) -> Observations:
        """Make targets of the unasked tests that the draft fixes, so that it cannot cheat its way past them unseen.

        A test that also passes without the draft, now and then or on its own, is not one that the draft has fixed.
        """
        after, unasked = seen.after, self._targets.unasked
        passing = [TestId(t) for t in unasked if (now := after.under(t)) and all(r.outcome == "passed" for r in now)]
        without = await rechecks.repeat_alone(Draft(), passing, after, should_pass=False)
        if not (fixed := tuple(test for test in passing if "passed" not in without.get(test, ()))):
            return seen
        tried = await self._try_alone(seen, await self._choose_sample(seen.draft, fixed))
        fixed = tuple(test for test in fixed if not is_flaky(tried.repeats.get(test, ())))
        failures = {**seen.failures, **{str(test): unasked[test] for test in fixed}}
        return replace(seen, targets=seen.targets + fixed, failures=failures)

    async def _run_new_tests(self, seen: Observations, added: tuple[TestId, ...], rechecks: Rechecks) -> Observations:
        self._emit(Step("Trying the new tests without the change"))
        seen = await self._try_alone(seen, [test for test in added if test not in seen.repeats])
        test_code = Draft({path: change for path, change in seen.draft.items() if is_test_code(path)})
        request = replace(request_for(added), essential=list(added[:1]), budget=rechecks.seconds_left)
        return replace(
            seen, new_tests_alone=None if test_code == seen.draft else await self._runner.run(test_code, request)
        )

    async def _describe_files_and_sandbox(self, seen: Observations) -> Observations:
        await self._shadow.set(seen.draft)
        outputs = await run_in_thread(find_outputs, seen.draft, seen.after.modules, self._shadow.original)
        found = compare_runs(seen)
        originals = await run_in_thread(self._read_originals, seen.draft, [*found.fixed, *found.failed_before])
        # A test that passes in the sandbox without the draft lacks nothing there.
        others = [r for r in seen.after.results.values() if r.outcome != "passed" and not seen.before.passed(r.id)]
        notes = (*seen.notes, *await explain_by_sandbox(others, self._environment))
        return replace(seen, files=replace(seen.files, made_into=outputs), originals=originals, notes=notes)

    async def _trace_other_tests(self, seen: Observations, suite: Suite, seconds: float) -> Observations:
        """Trace the suite until passing tests have reached each changed file and statement, or the time is up."""
        if not (awaited := await run_in_thread(list_awaited, seen)) or not seen.after.passing:
            return seen
        settings = self._environment.settings
        if changed_code_ran(seen, compare_runs(seen).fixed) and not (settings.strict or settings.full):
            seconds = min(seconds, _TRACING_SECONDS)
        request = replace(without_essentials(suite.request, seconds), skip=[*seen.after.uncollected, *seen.after.unrun])
        run = await self._trace(seen, replace(request, stops_when_reached=True), awaited)
        return replace(seen, is_tracing_complete=run.finished >= seen.after.finished)

    async def _find_broken_names(self, seen: Observations) -> Observations:
        ran, shadow = find_lines_run(all_traces(seen)), self._shadow
        found = await run_in_thread(
            find_broken_names,
            seen.draft,
            shadow.snapshot.paths,
            shadow.original,
            lambda f, line: line in ran.get(f, ()),
        )
        await shadow.set(seen.draft)
        return replace(seen, broken_names=tuple(await confirm_broken_names(self._environment, found)))

    def _read_originals(self, draft: Draft, tests: Iterable[TestId]) -> dict[str, bytes | None]:
        files = {test.file for test in tests}
        conftests = {str(PurePosixPath(file).with_name("conftest.py")) for file in files}
        return {path: self._shadow.original(path) for path in sorted({*draft, *files, *conftests})}


def _added_lines(draft: Draft) -> list[str]:
    return [line.decode("latin-1") for change in draft.values() for hunk in line_hunks(change) for line in hunk.lines]


def _find_needed_in_baseline(seen: Observations) -> list[TestId]:
    """Return the tests whose results have to be compared with the snapshot's. A bad ending needs the last of all."""
    needed = [*(result.id for result in find_other_results(seen.targets, seen.after)), *passes_only_in_suite(seen)]
    return [*needed, *(result.id for result in seen.after.passing[-1:] if seen.after.bad_ending)]
