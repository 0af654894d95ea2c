"""The first step of a fix: runs the tests, checks that their failures are not flaky, and gathers the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import locate_test
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import format_list, pluralize
from proofmend.diagnosis.blockers import blocker
from proofmend.diagnosis.blockers.environment import django_advice
from proofmend.diagnosis.deep_trace import record_deep_trace
from proofmend.diagnosis.evidence import Evidence, collect_evidence, original_sources, rerank
from proofmend.probe.records import EVERYTHING, RunRequest, TestId, TestResult, covers
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.flakiness import may_depend_on_hashes, repeat
from proofmend.runners.run import TestRun, is_flaky
from proofmend.runners.runner import TestRunner, request_for
from proofmend.runners.selectors import check_exists, check_found
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_MOST_TRACED = 200
_MOST_REPEATED = 20
_MOST_DEEP_TRACES = 3


@dataclass(frozen=True)
class Reproduction:
    """The run that showed the failures, and the evidence that was gathered from it."""

    run: TestRun
    evidence: Evidence
    """The evidence about the failures that are not flaky. It has no groups if there are none."""
    flaky: tuple[str, ...] = ()
    """The tests that both failed and passed."""


async def run_selected(runner: TestRunner, selectors: Sequence[str], emit: Emit, trace: bool = False) -> TestRun:
    """Run the named tests on the snapshot, or all tests if none is named."""
    for selector in selectors:
        await run_in_thread(check_exists, runner.environment.shadow, selector)
    emit(Step(f"Running {format_list(selectors, 2) if selectors else 'the tests'}"))
    request = request_for(selectors) if selectors and EVERYTHING not in selectors else RunRequest()
    # A run of everything is the baseline of later verdicts.
    run = await runner.run(Draft(), replace(request, trace=request.select if trace else []), warm=bool(request.collect))
    if not (run.results or run.collected or run.deselected):
        python = await runner.environment.python()
        if advice := django_advice(runner, runner.environment.members[0], python):
            raise advice
    for selector in selectors or [EVERYTHING]:
        check_found(run, selector)
    if not request.collect and run.collected:
        runner.remember_baseline(run)
    return run


async def reproduce(runner: TestRunner, selectors: Sequence[str], emit: Emit) -> Reproduction:
    """Run the tests, trace those that fail, and collect the evidence."""
    # Tracing slows a run, so a file or a suite first runs without, to find which tests need it.
    named = bool(selectors) and all(TestId(selector).name for selector in selectors)
    await runner.prestart(warm=True)
    run = await run_selected(runner, selectors, emit, trace=named)
    failed, flaky = _selected_failures(run, selectors), []
    if not named and (again := [result.id for result in failed if _can_rerun(result)][:_MOST_TRACED]):
        emit(Step(f"Tracing {pluralize(len(again), 'failing test')}"))
        traced = await runner.run(Draft(), replace(request_for(again), trace=again), warm=True)
        if runner.is_warm and (passed := [test for test in again if traced.passed(test)]):
            # A surprise must not be the warm runner's doing.
            traced.results |= (await runner.run(Draft(), replace(request_for(passed), trace=passed))).results
        flaky = [test for test in again if traced.passed(test)]
        failed = [traced.results.get(result.id, result) for result in failed]
        failed = [result for result in failed if result.failure]
    changes = await run_in_thread(uncommitted_changes, runner.environment.shadow)
    sources = original_sources(runner.environment.shadow)
    evidence = await run_in_thread(collect_evidence, failed, run.modules, changes, sources)
    ran = {file for result in failed if result.trace for file in result.trace.lines if file.endswith(".py")}
    if unread := await run_in_thread(lambda: [file for file in sorted(ran) if sources(file).syntax_error]):
        files = format_list(unread)
        emit(Notice(f"{files} has syntax that is newer than Proofmend's own Python, so less is known of it."))
    return Reproduction(run, evidence, tuple(flaky))


async def drop_blocked_or_raise(reproduction: Reproduction, runner: TestRunner, emit: Emit) -> Reproduction:
    """Leave out the failures that no edit can fix. If that is all of them, raise the error of the first."""
    evidence = reproduction.evidence
    errors = [await blocker(group, evidence, runner) for group in evidence.groups]
    if errors and errors[0] and all(errors):
        raise errors[0]
    for error in filter(None, errors):
        emit(Notice(f"Left out: {error}"))
    groups = (group for group, error in zip(evidence.groups, errors, strict=True) if not error)
    return replace(reproduction, evidence=evidence.with_groups(groups))


async def rerun_and_drop_flaky(reproduction: Reproduction, runner: TestRunner, emit: Emit) -> Reproduction:
    """Rerun each group's first test, or a few passing tests if none failed, and leave out those that are flaky."""
    evidence, run = reproduction.evidence, reproduction.run
    tests = [group.test for group in evidence.groups if _can_rerun(group.results[0])][:_MOST_REPEATED]
    if not run.failed and len(run.selected) <= _MOST_REPEATED:
        tests = [TestId(test) for test in run.selected if run.passed(test)]
    if not tests:
        return reproduction
    emit(Step("Checking for flakiness"))
    hashes = may_depend_on_hashes(await run_in_thread(_code_that_ran, evidence, tests, runner.environment.shadow))
    outcomes = await repeat(runner, Draft(), tests, should_pass=not run.failed, hashes=hashes)
    flaky = [test for test in tests if is_flaky([run.results[test].outcome, *outcomes.get(test, ())])]
    slowed: list[str] = [t for t in flaky if run.results[t].trace and "failed" not in outcomes[t] and not run.passed(t)]
    if slowed:  # it fails whenever it is traced and never otherwise, as a test with a time limit may
        traced = await runner.run(Draft(), replace(request_for(slowed), trace=slowed))
        slowed = [test for test in slowed if not traced.passed(test)]
        run.results |= {test: replace(run.results[test], outcome="passed", failure=None) for test in slowed}
    groups = [replace(group, results=tuple(r for r in group.results if r.id not in flaky)) for group in evidence.groups]
    evidence = evidence.with_groups(group for group in groups if group.results)
    return Reproduction(run, evidence, (*reproduction.flaky, *(test for test in flaky if test not in slowed)))


async def add_deep_traces(evidence: Evidence, runner: TestRunner, emit: Emit) -> Evidence:
    """Record a deep trace for each of the first few groups, and rank their suspects again with it."""
    groups, sources = list(evidence.groups), original_sources(runner.environment.shadow)
    for index, group in enumerate(groups[:_MOST_DEEP_TRACES]):
        if _can_rerun(group.results[0]):
            emit(Step("Looking into the suspects"))
            deep_trace = await record_deep_trace(runner, group.results[0])
            groups[index] = await run_in_thread(rerank, group, deep_trace, evidence, sources)
    return evidence.with_groups(groups)


def _code_that_ran(evidence: Evidence, tests: Sequence[TestId], shadow: Shadow) -> list[str]:
    sources = original_sources(shadow)
    lines = [sources(s.file).line(line) for s in evidence.suspects[:5] for line in s.executed]
    located = ((source := sources(test.file), locate_test(source, test)) for test in tests)
    return lines + [source.text(found.lines) for source, found in located if found]


def _selected_failures(run: TestRun, selectors: Sequence[str]) -> list[TestResult]:
    """Return the selected tests' failures. A file that could not be collected fails each test asked for in it."""
    failed = []
    for result in run.failed:
        inside = [selector for selector in selectors if covers(result.id, selector)]
        if inside or any(covers(selector, result.id) for selector in selectors or [EVERYTHING]):
            failed += [replace(result, id=TestId(test)) for test in inside or [result.id]]
    return failed


def _can_rerun(result: TestResult) -> bool:
    """Return whether a rerun is worthwhile: not after an error at collection, a crash or a hang."""
    failure = result.failure
    return failure is not None and failure.phase not in ("collect", "crash") and failure.kind != "Hang"
