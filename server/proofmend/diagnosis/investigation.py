"""Takes the tests that a user names from their first run to the evidence, for every task that is to fix them."""

from collections.abc import Sequence
from dataclasses import replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import format_list
from proofmend.diagnosis.evidence import Evidence, collect_evidence, original_sources
from proofmend.diagnosis.flaky_tests import describe_flakiness, study_flakiness, trace_failures
from proofmend.diagnosis.pollution import add_leaked_state
from proofmend.diagnosis.predecessors import find_failures_in_other_orders
from proofmend.diagnosis.reproduce import (
    MOST_REPEATED,
    Reproduction,
    add_deep_traces,
    drop_blocked_or_raise,
    reproduce,
    rerun_and_drop_flaky,
    with_orders,
)
from proofmend.probe.records import RunRequest, TestId
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft


async def investigate(runner: TestRunner, selectors: Sequence[str], emit: Emit) -> Reproduction:
    """Reproduce the failures, and gather all the evidence for a brief. It has no groups if there is nothing to fix.

    This raises `SetupError` if a test does not exist, or if no edit can fix any of the failures.
    """
    found = await drop_blocked_or_raise(await reproduce(runner, selectors, emit, is_deep=True), runner, emit)
    return await complete_evidence(found, runner, selectors, emit)


async def complete_evidence(
    found: Reproduction, runner: TestRunner, selectors: Sequence[str], emit: Emit, only_explains: bool = False
) -> Reproduction:
    """Settle which failures are flaky, and look into the rest. Flaky tests get their turn when nothing else fails."""
    found = await rerun_and_drop_flaky(found, runner, emit, only_explains)
    if not found.evidence.groups:
        found = await _provoke_failures(found, runner, selectors, emit)
    if not found.evidence.groups:
        return found
    if found.flaky:
        emit(Notice(f"Left out, as flaky: {format_list(found.flaky)}. Ask for a flaky test on its own to fix it."))
    if skipped := [name for name in selectors if (own := found.run.under(name)) and all(r.is_skipped for r in own)]:
        emit(Notice(f"Left out, as skipped: {format_list(skipped)}."))
    evidence = await add_deep_traces(found.evidence, runner, emit)
    return replace(found, evidence=await add_leaked_state(evidence, runner, emit))


async def _provoke_failures(
    found: Reproduction, runner: TestRunner, selectors: Sequence[str], emit: Emit
) -> Reproduction:
    """Look for a failure in the flaky tests. A test that passes, although the user has named it, may be one too."""
    is_named = bool(selectors) and all(TestId(selector).name for selector in selectors)
    tests = list(found.flaky) or [str(result.id) for result in found.run.passing if is_named]
    if not tests or (len(tests) > MOST_REPEATED and not found.flaky):
        return found
    if not found.flaky and (evidence := await _try_other_orders(found, runner, tests, emit)):
        return replace(found, evidence=evidence)
    counts = await study_flakiness(runner, tests[:MOST_REPEATED], emit, was_seen_to_fail=bool(found.flaky))
    is_forced = runner.environment.settings.try_anyway
    if not is_forced:
        counts = {test: each for test, each in counts.items() if each.failing or found.flaky}
    chosen = {test: each for test, each in counts.items() if each.has_enough_failures or is_forced}
    runner.flaky |= {test: each for test, each in chosen.items() if each.passing}  # the rest fail in every process
    failed, modules = await trace_failures(runner, chosen)
    sources = original_sources(runner.environment.shadow)
    evidence = await run_in_thread(collect_evidence, failed, modules, found.evidence.changes, sources)
    evidence = evidence.with_groups(
        replace(group, circumstances=describe_flakiness(seen)) if (seen := runner.flaky.get(group.test)) else group
        for group in evidence.groups
    )
    left_out = tuple(test for test in dict.fromkeys((*found.flaky, *counts)) if test not in evidence.targets)
    run = replace(found.run, results=found.run.results | {result.id: result for result in failed})
    return Reproduction(run, evidence, left_out, counts)


async def _try_other_orders(
    found: Reproduction, runner: TestRunner, tests: Sequence[str], emit: Emit
) -> Evidence | None:
    if found.run.switched_off.isdisjoint(("shuffling", "workers")):
        return None
    emit(Step("Running the tests in other orders"))
    suite = await runner.run(Draft(), RunRequest(select=[]), warm=True)
    if not (dependent := await find_failures_in_other_orders(runner, tests, suite)):
        return None
    failed, sources = [each.result for each in dependent.values()], original_sources(runner.environment.shadow)
    found.run.results.update((result.id, result) for result in failed)
    evidence = await run_in_thread(collect_evidence, failed, suite.modules, found.evidence.changes, sources)
    return with_orders(evidence, dependent)
