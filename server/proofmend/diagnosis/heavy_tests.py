"""Spares a heavy test some runs, by having one run do the work of several.

A failing test usually runs on its own, after the earlier tests of its file, and for its deep trace. For a heavy one the
second run is traced closely. If that fails just as the first did, it stands for the third too, and otherwise for none.
"""

from dataclasses import replace

from proofmend.analysis.source import Sources
from proofmend.diagnosis.deep_trace import SLOWEST_TEST
from proofmend.diagnosis.first_use import lines_run
from proofmend.probe.records import RunRequest, TestResult
from proofmend.runners.flakiness import may_depend_on_chance
from proofmend.runners.run import failure_place, failure_signature
from proofmend.runners.runner import TestRunner
from proofmend.workspace.draft import Draft

_HEAVY_SECONDS = 0.25
"""The processor time from which a run of a test costs more than starting pytest does."""


def is_heavy(result: TestResult) -> bool:
    return result.trace is not None and result.trace.cpu_seconds >= _HEAVY_SECONDS


def was_cut_short(result: TestResult) -> bool:
    """Return whether the test's first trace stopped because a closer one was to follow."""
    return result.trace is not None and "hot" in result.trace.limits


async def trace_among_others(runner: TestRunner, first: TestResult, request: RunRequest) -> TestResult | None:
    """Return a heavy test's first result with a close trace from this request, or None if that shows anything new."""
    if not first.trace or not (is_heavy(first) or was_cut_short(first)) or first.seconds > SLOWEST_TEST:
        return None
    run = await runner.run(Draft(), replace(request, trace=[first.id], traces_calls=True), warm=True)
    again = run.results.get(first.id)
    if not (again and again.trace) or failure_place(again) != failure_place(first):
        return None
    # An earlier test may have changed its values, or filled a cache and so hidden some of its code.
    is_alike = failure_signature(again.failure) == failure_signature(first.failure)
    if not (is_alike and lines_run(first.trace) <= lines_run(again.trace)):
        return None
    return replace(first, trace=replace(again.trace, cpu_seconds=first.trace.cpu_seconds))


def seems_steady(result: TestResult, sources: Sources) -> bool:
    """Return whether a heavy test has failed twice with the same values, and its files show no cause of flakiness."""
    trace = result.trace
    if not (trace and trace.is_close and is_heavy(result)) or trace.spawned:
        return False
    if not {"values", "lines"}.issuperset(trace.limits):  # it may have run files that are not in the trace
        return False
    return not may_depend_on_chance([result.why, *(sources(file).content for file in trace.lines)])
