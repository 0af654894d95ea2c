"""Records a deep trace: a failing test's calls and branches, and the traces of the passing tests near it.

It is a run of its own, so that the closer tracing can never change the outcome that a task relies on.
"""

from dataclasses import dataclass, replace
from heapq import nlargest
from posixpath import dirname

from proofmend.analysis.discovery import is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.probe.records import EVERYTHING, HANG, TestId, TestResult, Trace
from proofmend.runners.run import failure_place
from proofmend.runners.runner import TestRunner, request_for
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_NEIGHBOUR_SECONDS = 1.5
_ENOUGH_TESTS = 8
_MOST_SIBLINGS = 2
_LARGEST_SIBLING = 60_000
"""The size in bytes above which collecting a neighbouring file would take longer than the deep trace."""
_SLOWEST_TEST = 10
_SLOWDOWN = 10


@dataclass(frozen=True)
class DeepTrace:
    """A failing test's trace with calls and branches, and the outcomes of the tests near it."""

    trace: Trace
    passing: tuple[TestResult, ...] = ()
    """The nearby tests that passed, with their traces."""
    failing: tuple[str, ...] = ()


async def record_deep_trace(runner: TestRunner, result: TestResult) -> DeepTrace | None:
    """Run a failed test again with its neighbours. Return None if it is too slow, or now fails in another way."""
    if not result.trace or result.seconds > _SLOWEST_TEST:
        return None
    request = request_for(await run_in_thread(_files_near, TestId(result.id).file, runner.environment.shadow))
    timeout = 2 * _NEIGHBOUR_SECONDS + _SLOWDOWN * result.seconds
    request = replace(request, focus_test=result.id, trace=[EVERYTHING], budget=_NEIGHBOUR_SECONDS, timeout=timeout)
    run = await runner.run(Draft(), request, warm=True)
    again = run.results.get(result.id)
    if not (again and again.trace) or failure_place(again) != failure_place(result):
        return None
    passing = tuple(r for r in run.results.values() if r.outcome == "passed" and r.trace)
    return DeepTrace(again.trace, passing, tuple(r.id for r in run.failed if r.failure and r.failure.kind != HANG))


def _files_near(file: str, shadow: Shadow) -> list[str]:
    """Return the test files to run. One with only a few tests is joined by the largest files beside it."""
    if (shadow.original(file) or b"").count(b"def test") >= _ENOUGH_TESTS:
        return [file]
    beside = (path for path in shadow.paths if dirname(path) == dirname(file) and path != file and is_test_file(path))
    sizes = ((shadow.snapshot.tree.files[path].size, path) for path in beside if path in shadow.snapshot.tree.files)
    return [file, *(path for _, path in nlargest(_MOST_SIBLINGS, (s for s in sizes if s[0] <= _LARGEST_SIBLING)))]
