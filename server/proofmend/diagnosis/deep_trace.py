"""Records a deep trace: a failing test's calls and branches, and the traces of the passing tests near it.

It is a run of its own, so that the closer tracing can never change the outcome that a task relies on. Its budgets
are counts, so a busy machine gets the same evidence. Limits in seconds are only a safety net.
"""

from dataclasses import dataclass, replace
from heapq import nlargest
from posixpath import dirname

from proofmend.analysis.discovery import is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import pluralize
from proofmend.probe.records import EVERYTHING, HANG, Limit, TestId, TestResult, Trace
from proofmend.runners.run import TestRun, failure_place
from proofmend.runners.runner import TestRunner, request_for
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_NEIGHBOUR_STEPS = 1_500_000
"""The lines and calls that the neighbours may run, which take about a second and a half."""
_SAFETY_SECONDS = 10
_ENOUGH_TESTS = 8
_MOST_SIBLINGS = 2
_LARGEST_SIBLING = 60_000
"""The size in bytes above which collecting a neighbouring file would take longer than the deep trace."""
SLOWEST_TEST = 20
_SLOWDOWN = 20
_NO_VALUES = "Its calls were not recorded, and it was not compared with passing tests: {}."
_TRACE_LIMITS: dict[Limit, str] = {
    "time": "The trace stopped at its time limit, so the code that the test ran last is missing from the suspects.",
    "hot": "The trace stopped in a long loop, so the code that the test ran last is missing from the suspects.",
    "replaced": "The test ended its own trace, as a debugger or a RecursionError does, so later code is missing.",
    "lines": "The test ran too many lines to trace them all, so lines in or after its longest loops may be missing.",
    "values": "The test made too many calls to record them all, so the calls shown are early ones.",
}


@dataclass(frozen=True)
class DeepTrace:
    """A failing test's trace with calls and branches, and the outcomes of the tests near it."""

    trace: Trace
    passing: tuple[TestResult, ...] = ()
    """The nearby tests that passed, with their traces."""
    failing: tuple[str, ...] = ()
    omissions: tuple[str, ...] = ()
    """Sentences on what a limit has kept out of this evidence."""


async def record_deep_trace(runner: TestRunner, result: TestResult) -> DeepTrace | None:
    """Run a failed test again with its neighbours. If it is too slow, or now fails otherwise, keep its first trace.

    If it has been traced closely already, only its neighbours run.
    """
    if not result.trace:
        return None
    if result.seconds > SLOWEST_TEST:
        return _without_calls(result.trace, f"it takes more than {SLOWEST_TEST} s")
    request = request_for(await run_in_thread(_files_near, TestId(result.id).file, runner.environment.shadow))
    request = replace(request, focus_test=result.id, trace=[EVERYTHING], neighbour_steps=_NEIGHBOUR_STEPS)
    request = replace(request, budget=_SAFETY_SECONDS, essential=[result.id], skips_focus_test=result.trace.is_close)
    run = await runner.run(
        Draft(), replace(request, timeout=2 * _SAFETY_SECONDS + _SLOWDOWN * result.seconds), warm=True
    )
    again = result if request.skips_focus_test else run.results.get(result.id)
    if again and _has_hung(again):
        return _without_calls(result.trace, "it ran out of time when it was traced closely")
    if not (again and again.trace) or failure_place(again) != failure_place(result):
        return _without_calls(result.trace, "it did not fail in the same way when it was traced closely")
    neighbours = [r for r in run.results.values() if r is not again and _is_comparable(r)]
    passing = tuple(r for r in neighbours if r.outcome == "passed" and r.trace)
    failing = tuple(r.id for r in (again, *neighbours) if r.failure)
    return DeepTrace(again.trace, passing, failing, (*_describe_limits(again.trace), *_describe_unrun(run, result.id)))


def _without_calls(trace: Trace, why: str) -> DeepTrace:
    return DeepTrace(trace, omissions=(_NO_VALUES.format(why), *_describe_limits(trace)))


def _has_hung(result: TestResult) -> bool:
    return result.failure is not None and result.failure.kind == HANG


def _is_comparable(result: TestResult) -> bool:
    """Return whether a neighbour was traced to its end. Whether any other passes may depend on the machine's speed."""
    return not _has_hung(result) and not (result.trace and {"time", "steps"}.intersection(result.trace.limits))


def _describe_limits(trace: Trace) -> list[str]:
    return [_TRACE_LIMITS[limit] for limit in trace.limits if limit in _TRACE_LIMITS]


def _describe_unrun(run: TestRun, focus_test: str) -> list[str]:
    """Say how many of the neighbours were left out, and whether that could be otherwise in another run."""
    neighbours = [test for test in run.selected if test != focus_test]
    results = [run.results[test] for test in neighbours if test in run.results]
    done, wanted = sum(map(_is_comparable, results)), len(neighbours)
    if done == wanted:
        return []
    is_spent = sum(result.trace.steps for result in results if result.trace) > _NEIGHBOUR_STEPS
    is_each_counted = all(_is_comparable(r) or (r.trace and "steps" in r.trace.limits) for r in results)
    is_counted = is_each_counted and (is_spent or len(results) == wanted)
    why = "" if is_counted else " before a time limit, so another run may rank the suspects otherwise"
    return [f"It was compared with {done} of the {pluralize(wanted, 'test')} near it{why}."]


def _files_near(file: str, shadow: Shadow) -> list[str]:
    """Return the test files to run. One with only a few tests is joined by the largest files beside it."""
    if (shadow.original(file) or b"").count(b"def test") >= _ENOUGH_TESTS:
        return [file]
    beside = (path for path in shadow.paths if dirname(path) == dirname(file) and path != file and is_test_file(path))
    sizes = ((shadow.snapshot.tree.files[path].size, path) for path in beside if path in shadow.snapshot.tree.files)
    return [file, *(path for _, path in nlargest(_MOST_SIBLINGS, (s for s in sizes if s[0] <= _LARGEST_SIBLING)))]
