"""The first step of a fix: see the failure, make sure that it is steady, and gather the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import locate_test
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import format_list, pluralize
from proofmend.diagnosis.blockers import blocker
from proofmend.diagnosis.blockers.environment import django_advice
from proofmend.diagnosis.deep_trace import record_deep_trace
from proofmend.diagnosis.evidence import Evidence, collect_evidence, original_sources, studied_scene
from proofmend.diagnosis.suspects import rank_suspects
from proofmend.probe.records import EVERYTHING, RunRequest, TestResult, covers, file_of
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.flakiness import is_flaky, may_depend_on_hashes, repeat
from proofmend.runners.run import TestRun
from proofmend.runners.runner import TestRunner, request_for
from proofmend.runners.selectors import check_exists, check_found
from proofmend.workspace.draft import Draft

_MOST_TRACED = 200
_MOST_REPEATED = 20
_MOST_STUDIED = 3


@dataclass(frozen=True)
class Reproduction:
    run: TestRun
    evidence: Evidence
    """Of the steady failures. It has no causes if there are none."""
    flaky: tuple[str, ...] = ()
    """Tests that both failed and passed."""


async def run_selected(runner: TestRunner, selectors: Sequence[str], emit: Emit, trace: bool = False) -> TestRun:
    """The named tests on the snapshot, or with none named, all of them."""
    for selector in selectors:
        await run_in_thread(check_exists, runner.environment.shadow, selector)
    emit(Step(f"Running {format_list(selectors, 2) if selectors else 'the tests'}"))
    request = request_for(selectors) if selectors and EVERYTHING not in selectors else RunRequest()
    # A run of everything is the baseline of later verdicts.
    run = await runner.run(Draft(), replace(request, trace=request.select if trace else []), warm=bool(request.collect))
    finds_nothing = not (run.results or run.collected or run.deselected)
    if finds_nothing and (
        advice := django_advice(runner, runner.environment.members[0], await runner.environment.python())
    ):
        raise advice
    for selector in selectors or [EVERYTHING]:
        check_found(run, selector)
    if not request.collect and run.collected:
        runner.remember_baseline(run)
    return run


async def reproduce(runner: TestRunner, selectors: Sequence[str], emit: Emit) -> Reproduction:
    # Tracing slows a run, so a file or a suite first runs without, to find which tests need it.
    named = bool(selectors) and all("::" in selector for selector in selectors)
    await runner.prestart(warm=True)
    run = await run_selected(runner, selectors, emit, trace=named)
    failed, unsteady = _failures(run, selectors), []
    if not named and (again := [result.id for result in failed if _can_rerun(result)][:_MOST_TRACED]):
        emit(Step(f"Tracing {pluralize(len(again), 'failing test')}"))
        traced = await runner.run(Draft(), replace(request_for(again), trace=again), warm=True)
        if runner.is_warm and (passed := [test for test in again if traced.passed(test)]):
            # A surprise must not be the warm runner's doing.
            traced.results |= (await runner.run(Draft(), replace(request_for(passed), trace=passed))).results
        unsteady = [test for test in again if traced.passed(test)]
        failed = [traced.results.get(result.id, result) for result in failed]
        failed = [result for result in failed if result.failure]
    changes = await run_in_thread(uncommitted_changes, runner.environment.shadow)
    sources = original_sources(runner.environment.shadow)
    evidence = await run_in_thread(collect_evidence, failed, run.modules, changes, sources)
    ran = {file for result in failed if result.trace for file in result.trace.lines if file.endswith(".py")}
    if unread := await run_in_thread(lambda: [file for file in sorted(ran) if sources(file).syntax_error]):
        emit(
            Notice(
                f"{format_list(unread)} has syntax that is newer than Proofmend's own Python, so less is known of it."
            )
        )
    return Reproduction(run, evidence, tuple(unsteady))


async def drop_blocked_or_raise(reproduction: Reproduction, runner: TestRunner, emit: Emit) -> Reproduction:
    """Leave out the failures that no edit can mend. If that is all of them, raise the first's error."""
    evidence = reproduction.evidence
    errors = [await blocker(cause, evidence, runner) for cause in evidence.causes]
    if errors and errors[0] and all(errors):
        raise errors[0]
    for error in filter(None, errors):
        emit(Notice(f"Left out: {error}"))
    causes = tuple(cause for cause, error in zip(evidence.causes, errors, strict=True) if not error)
    return replace(reproduction, evidence=replace(evidence, causes=causes))


async def rerun_and_drop_flaky(reproduction: Reproduction, runner: TestRunner, emit: Emit) -> Reproduction:
    """Run each cause's test, or a few passing ones, again and again."""
    evidence, run = reproduction.evidence, reproduction.run
    tests = [cause.test for cause in evidence.causes if _can_rerun(cause.results[0])][:_MOST_REPEATED]
    if not run.failed and len(run.selected) <= _MOST_REPEATED:
        tests = [test for test in run.selected if run.passed(test)]
    if not tests:
        return reproduction
    emit(Step("Checking for flakiness"))
    hashes = may_depend_on_hashes(await run_in_thread(_code_that_ran, evidence, tests, runner))
    outcomes = await repeat(runner, Draft(), tests, should_pass=not run.failed, hashes=hashes)
    flaky = [test for test in tests if is_flaky([run.results[test].outcome, *outcomes.get(test, ())])]
    slowed = [
        test for test in flaky if run.results[test].trace and "failed" not in outcomes[test] and not run.passed(test)
    ]
    if slowed:  # it fails whenever it is traced and never otherwise, as a test with a time limit may
        traced = await runner.run(Draft(), replace(request_for(slowed), trace=slowed))
        slowed = [test for test in slowed if not traced.passed(test)]
        run.results |= {test: replace(run.results[test], outcome="passed", failure=None) for test in slowed}
    causes = [replace(cause, results=tuple(r for r in cause.results if r.id not in flaky)) for cause in evidence.causes]
    evidence = replace(evidence, causes=tuple(cause for cause in causes if cause.results))
    return Reproduction(run, evidence, (*reproduction.flaky, *(test for test in flaky if test not in slowed)))


async def add_deep_traces(evidence: Evidence, runner: TestRunner, emit: Emit) -> Evidence:
    """With the suspects of the first few causes looked into, and ranked again."""
    causes, sources = list(evidence.causes), original_sources(runner.environment.shadow)
    for place, cause in enumerate(causes[:_MOST_STUDIED]):
        if _can_rerun(cause.results[0]):
            emit(Step("Looking into the suspects"))
            seen = await record_deep_trace(runner, cause.results[0])
            suspects = await run_in_thread(
                rank_suspects, await run_in_thread(studied_scene, evidence, cause, seen, sources)
            )
            causes[place] = replace(cause, suspects=tuple(suspects), failing_near=seen.failing if seen else ())
    return replace(evidence, causes=tuple(causes))


def _code_that_ran(evidence: Evidence, tests: Sequence[str], runner: TestRunner) -> list[str]:
    sources = original_sources(runner.environment.shadow)
    lines = [sources(s.file).text(range(line, line + 1)) for s in evidence.suspects[:5] for line in s.executed]
    located = ((source := sources(file_of(test)), locate_test(source, test)) for test in tests)
    return lines + [source.text(found.lines) for source, found in located if found]


def _failures(run: TestRun, selectors: Sequence[str]) -> list[TestResult]:
    """Where a file could not be collected, the tests that were asked for in it are what fails."""
    failed = []
    for result in run.failed:
        inside = [selector for selector in selectors if covers(result.id, selector)]
        if inside or any(covers(selector, result.id) for selector in selectors or [EVERYTHING]):
            failed += [replace(result, id=test) for test in inside or [result.id]]
    return failed


def _can_rerun(result: TestResult) -> bool:
    """Not worth it for an error at collection, nor for a hang, which would take as long again."""
    failure = result.failure
    return failure is not None and failure.phase not in ("collect", "crash") and failure.kind != "Hang"
