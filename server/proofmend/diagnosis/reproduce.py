"""The first step of a fix: runs the tests, checks that their failures are not flaky, and gathers the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmend.analysis.discovery import locate_test
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, FailuresSeen, Notice, Step
from proofmend.core.failure_conditions import Flakiness
from proofmend.core.text import format_list, pluralize
from proofmend.diagnosis.blockers import blocker, explain_by_sandbox
from proofmend.diagnosis.blockers.environment import django_advice
from proofmend.diagnosis.deep_trace import record_deep_trace
from proofmend.diagnosis.evidence import Evidence, collect_evidence, original_sources, rerank
from proofmend.diagnosis.first_use import find_first_use
from proofmend.diagnosis.heavy_tests import seems_steady, trace_among_others, was_cut_short
from proofmend.diagnosis.pollution import describe_order
from proofmend.diagnosis.predecessors import DependentFailure, find_predecessors
from proofmend.probe.records import EVERYTHING, HANG, RunRequest, TestId, TestResult, covers, file_of, matcher
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.flakiness import find_clock_dependent, may_depend_on_clock, may_depend_on_hashes, repeat
from proofmend.runners.planning import plan_suite
from proofmend.runners.run import TestRun, failure_place, is_flaky
from proofmend.runners.runner import TestRunner, request_for
from proofmend.runners.selectors import check_exists, check_found
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_MOST_TRACED = 200
MOST_REPEATED = 20
_MOST_DEEP_TRACES = 3
_FILE_SECONDS = 1
"""The time for the earlier tests in a named failure's file. If it runs out, the test's failure on its own stands."""


@dataclass(frozen=True)
class Reproduction:
    """The run that showed the failures, and the evidence that was gathered from it."""

    run: TestRun
    evidence: Evidence
    """The evidence about the failures that are not flaky. It has no groups if there are none."""
    flaky: tuple[str, ...] = ()
    """The tests that both failed and passed, and are left out of the evidence."""
    counts: Mapping[str, Flakiness] = field(default_factory=dict)
    """How often flaky tests failed, if that has been counted."""


async def run_selected(
    runner: TestRunner, selectors: Sequence[str], emit: Emit, trace: bool = False, suite: RunRequest | None = None
) -> TestRun:
    """Run the named tests on the snapshot. If none is named, run all of them. A planned `suite` limits the time."""
    for selector in selectors:
        await run_in_thread(check_exists, runner.environment.shadow, selector)
    emit(Step(f"Running {format_list(selectors, 2) if selectors else 'the tests'}"))
    request = suite or RunRequest()
    if selectors and EVERYTHING not in selectors:
        request = replace(request, collect=request_for(selectors).collect, select=list(selectors))
    # A run of everything is the baseline of later verdicts.
    run = await runner.run(Draft(), replace(request, trace=request.select if trace else []), warm=bool(request.collect))
    if not (run.results or run.collected or run.deselected):
        python = await runner.environment.python()
        if advice := django_advice(runner, runner.environment.members[0], python):
            raise advice
    is_cut_short = request.budget is not None and bool(run.uncollected or run.unrun)
    for selector in () if is_cut_short else selectors or [EVERYTHING]:
        check_found(run, selector)
    if not request.collect and run.is_complete:
        runner.remember_baseline(run)
    return run


async def reproduce(
    runner: TestRunner, selectors: Sequence[str], emit: Emit, suite: RunRequest | None = None, is_deep: bool = False
) -> Reproduction:
    """Run the tests, trace those that fail, and collect the evidence. A failure is taken as the suite shows it.

    `is_deep` says that deep traces will be wanted, so a heavy test gets its own now, in a run that is made anyway.
    """
    # Tracing slows a run, so a file or a suite first runs without, to find which tests need it.
    named = bool(selectors) and all(TestId(selector).name for selector in selectors)
    await runner.prestart(warm=True)
    first = replace(suite or RunRequest(), stops_when_hot=is_deep and named)
    alone = run = await run_selected(runner, selectors, emit, named, first)
    emit(FailuresSeen(tuple(replace(result, trace=None) for result in _selected_failures(alone, selectors))))
    has_run_among_others = first.stops_when_hot and await _complete_heavy_trace(runner, alone)
    if selectors and EVERYTHING not in selectors and (named or not run.failed) and not has_run_among_others:
        run = await _run_among_others(runner, selectors, alone, emit)
    failed = _selected_failures(run, selectors)
    again = [result for result in failed if _can_rerun(result)][:_MOST_TRACED]
    if not named and again:
        emit(Step(f"Tracing {pluralize(len(again), 'failing test')}"))
        alone = await _trace_alone(runner, [result.id for result in again], emit)
    # A test that times out only when it is traced still has its own failure, and its trace so far.
    differing = [r for r in again if (own := alone.results.get(r.id)) and not _fails_alike(r, own)]
    passing = [result.id for result in differing if alone.passed(result.id)]
    # A test that fails by chance would seem to follow whichever tests happened to run before it.
    repeats = await repeat(runner, Draft(), passing[:MOST_REPEATED], should_pass=True) if passing else {}
    if steady := [result for result in differing if not is_flaky(repeats.get(result.id, ()))]:
        emit(Step("Looking for the tests that the failure depends on"))
    dependent = await find_predecessors(runner, steady, run)
    flaky = [test for test in passing if test not in dependent]
    traced = alone.results | {test: found.result for test, found in dependent.items()}
    failed = [_with_trace(result, traced.get(result.id)) for result in failed if result.id not in flaky]
    run = _only_selected(run, selectors)
    changes = await run_in_thread(uncommitted_changes, runner.environment.shadow)
    sources = original_sources(runner.environment.shadow)
    evidence = await run_in_thread(collect_evidence, failed, run.modules, changes, sources)
    evidence = with_orders(evidence, dependent)
    ran = {file for result in failed if result.trace for file in result.trace.lines if file.endswith(".py")}
    if unread := await run_in_thread(lambda: [file for file in sorted(ran) if sources(file).syntax_error]):
        problem = f"{format_list(unread)} has syntax that is newer than Proofmend's own Python, so less is known of it."
        emit(Notice(f"{problem} Installing Proofmend with a newer Python would help."))
    return Reproduction(run, evidence, tuple(flaky))


def with_orders(evidence: Evidence, dependent: Mapping[str, DependentFailure]) -> Evidence:
    """Return the evidence with a sentence for each group that fails only after other tests."""
    return evidence.with_groups(
        replace(group, circumstances=(describe_order(found.after),)) if (found := dependent.get(group.test)) else group
        for group in evidence.groups
    )


def _with_trace(result: TestResult, traced: TestResult | None) -> TestResult:
    """Return the result with what only its traced run has seen: the trace, and the child processes that failed."""
    if not (result.failure and traced and traced.failure):
        return replace(result, trace=None)
    failure = replace(result.failure, children=traced.failure.children or result.failure.children)
    return replace(result, failure=failure, trace=traced.trace)


async def _complete_heavy_trace(runner: TestRunner, alone: TestRun) -> bool:
    """Give a heavy test that ran on its own a whole trace. Return whether it also fails alike among the others."""
    if len(alone.selected) != 1 or not (result := alone.results.get(next(iter(alone.selected)))):
        return False
    if _can_rerun(result) and (traced := await trace_among_others(runner, result, _plan_own_files([result.id]))):
        alone.results[result.id] = traced
        return True
    if was_cut_short(result) and (_can_rerun(result) or not result.failure):
        run = await runner.run(Draft(), replace(request_for([result.id]), trace=[result.id]), warm=True)
        if (again := run.results.get(result.id)) and again.trace and _fails_alike(result, again):
            alone.results[result.id] = replace(result, trace=again.trace)
    return False


def _plan_own_files(selectors: Sequence[str]) -> RunRequest:
    request = request_for(map(file_of, selectors))
    return replace(request, essential=list(selectors), until=list(selectors), budget=_FILE_SECONDS)


async def _run_among_others(runner: TestRunner, selectors: Sequence[str], alone: TestRun, emit: Emit) -> TestRun:
    """Run the named tests after those that come before them, where the user may have seen them do otherwise.

    If they do not fail on their own, that means the suite. If they do, a moment of their own files is enough.
    """
    if any(not _can_rerun(result) for result in alone.failed):
        return alone
    if alone.failed:
        first_tests = {test.file: test for test in reversed(alone.collected)}.values()
        if set(first_tests).issuperset(alone.selected):
            return alone
        request = _plan_own_files(selectors)
    else:
        emit(Step("Running the tests that come before"))
        request = await run_in_thread(plan_suite, runner.environment, Draft(), selectors)
    run = await runner.run(Draft(), replace(request, until=list(selectors)), warm=True)
    # A test that passes among the others, and fails on its own, is still a failure that the user has asked about.
    run.results |= {
        test: result for test, result in alone.results.items() if _keeps_own_result(result, run.results.get(test))
    }
    run.collected |= alone.collected
    return run


def _keeps_own_result(alone: TestResult, among_others: TestResult | None) -> bool:
    """Return whether the run among other tests has shown no failure that the test does not have on its own."""
    if among_others is None or not among_others.failure:
        return among_others is None or bool(alone.failure) or alone.outcome == among_others.outcome
    return failure_place(alone) == failure_place(among_others)


def _fails_alike(result: TestResult, traced: TestResult) -> bool:
    return failure_place(result) == failure_place(traced) or (
        traced.failure is not None and traced.failure.kind == HANG
    )


async def _trace_alone(runner: TestRunner, tests: Sequence[str], emit: Emit) -> TestRun:
    """Trace the failed tests without the rest of the suite, and tell the user of any that there was no time for."""
    budget = runner.environment.settings.regression_budget
    request = replace(request_for(tests), trace=tests, essential=list(tests[:1]), budget=budget)
    run = await runner.run(Draft(), request, warm=True)
    if untraced := [test for test in run.unrun if test in tests]:
        advice = "For more time, raise --regression-budget (the regressionBudget setting)."
        emit(Notice(f"There was no time to trace {format_list(untraced)}, so only the traceback is known. {advice}"))
    if runner.is_warm and (passed := [test for test in tests if run.passed(test)]):
        # A surprise must not be the warm runner's doing.
        run.results |= (await runner.run(Draft(), replace(request_for(passed), trace=passed))).results
    return run


def _only_selected(run: TestRun, selectors: Sequence[str]) -> TestRun:
    """Return the run without the tests that only ran because they come before the named ones."""
    if not selectors or EVERYTHING in selectors:
        return run
    is_named = matcher(selectors)
    results = {test: r for test, r in run.results.items() if is_named(test) or any(covers(test, s) for s in selectors)}
    return replace(run, results=results, selected=dict.fromkeys(filter(is_named, run.selected)), uncollected=set())


async def drop_blocked_or_raise(reproduction: Reproduction, runner: TestRunner, emit: Emit) -> Reproduction:
    """Leave out the failures that no edit can fix. If that is all of them, raise the error of the first."""
    evidence = reproduction.evidence
    errors = [await blocker(group, evidence, runner) for group in evidence.groups]
    if errors and errors[0] and all(errors):
        raise errors[0]
    for error in filter(None, errors):
        emit(Notice(f"Left out, since no edit can fix it: {error}"))
    groups = (group for group, error in zip(evidence.groups, errors, strict=True) if not error)
    evidence = evidence.with_groups(groups)
    for text in await explain_by_sandbox([group.results[0] for group in evidence.groups], runner.environment):
        emit(Notice(text))
    return replace(reproduction, evidence=evidence)


async def rerun_and_drop_flaky(
    reproduction: Reproduction, runner: TestRunner, emit: Emit, only_explains: bool = False
) -> Reproduction:
    """Rerun each group's first test, or a few passing tests if none failed, and leave out those that are flaky.

    `only_explains` says that no verdict rests on this, so a heavy test that seems steady is not repeated.
    """
    evidence, run = reproduction.evidence, reproduction.run
    tests = [group.test for group in evidence.groups if _can_rerun(group.results[0])][:MOST_REPEATED]
    if not run.failed and len(run.selected) <= MOST_REPEATED:
        tests = [TestId(test) for test in run.selected if run.passed(test)]
    if not tests:
        return reproduction
    emit(Step("Checking for flakiness"))
    code = await run_in_thread(_code_that_ran, reproduction, tests, runner.environment.shadow)
    hashes, sources = may_depend_on_hashes(code), original_sources(runner.environment.shadow)
    may_skip = only_explains and not hashes and len(tests) == 1
    is_steady = may_skip and await run_in_thread(seems_steady, run.results[tests[0]], sources)
    outcomes = {} if is_steady else await repeat(runner, Draft(), tests, should_pass=not run.failed, hashes=hashes)
    # These have been repeated without the slow tests that they fail after, so passing every time is no surprise.
    apart = {test for test, earlier in runner.predecessors.items() if earlier.is_slow}
    first = {test: [] if test in apart else [run.results[test].outcome] for test in tests}
    flaky = [test for test in tests if is_flaky([*first[test], *outcomes.get(test, ())])]
    only_traced: list[str] = [
        t for t in flaky if run.results[t].trace and "failed" not in outcomes.get(t, ()) and not run.passed(t)
    ]
    if only_traced:  # it fails whenever it is traced and never otherwise, as a test with a time limit may
        traced = await runner.run(Draft(), replace(request_for(only_traced), trace=only_traced))
        only_traced = [test for test in only_traced if not traced.passed(test)]
        run.results |= {test: replace(run.results[test], outcome="passed", failure=None) for test in only_traced}
    if may_depend_on_clock(code) and (rest := [test for test in tests if test not in flaky and test not in apart]):
        flaky += map(TestId, await find_clock_dependent(runner, rest))
    groups = [replace(group, results=tuple(r for r in group.results if r.id not in flaky)) for group in evidence.groups]
    evidence = evidence.with_groups(group for group in groups if group.results)
    return Reproduction(run, evidence, (*reproduction.flaky, *(test for test in flaky if test not in only_traced)))


async def add_deep_traces(evidence: Evidence, runner: TestRunner, emit: Emit) -> Evidence:
    """Record a deep trace for each of the first few groups, and rank their suspects again with it."""
    groups, sources = list(evidence.groups), original_sources(runner.environment.shadow)
    for index, group in enumerate(groups[:_MOST_DEEP_TRACES]):
        if _can_rerun(group.results[0]):
            emit(Step("Tracing the failure in detail"))
            deep_trace = await record_deep_trace(runner, group.results[0])
            first_use = await find_first_use(runner, group.results[0], deep_trace)
            groups[index] = await run_in_thread(rerank, group, deep_trace, evidence, sources, first_use)
    return evidence.with_groups(groups)


def _code_that_ran(found: Reproduction, tests: Sequence[TestId], shadow: Shadow) -> list[str]:
    sources = original_sources(shadow)
    lines = [sources(s.file).line(line) for s in found.evidence.suspects[:5] for line in s.executed or s.lines]
    for trace in (result.trace for result in found.run.passing if result.trace and result.id in tests):
        lines += [sources(file).line(line) for file, own in trace.lines.items() for line, _ in own]
    located = ((source := sources(test.file), locate_test(source, test)) for test in tests)
    return lines + [source.text(test.lines) for source, test in located if test]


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
    return failure is not None and failure.phase not in ("collect", "crash") and failure.kind != HANG
