"""A second, closer look at a failure: the failing test's calls and branches, beside the tests near it that pass.

It is a run of its own, so that looking can never change the outcome that a task goes by.
"""

from dataclasses import dataclass, replace
from heapq import nlargest
from posixpath import dirname

from proofmend.analysis.discovery import is_test_file
from proofmend.core.cancel import run_in_thread
from proofmend.probe.records import EVERYTHING, TestResult, Trace, file_of
from proofmend.runners.runner import TestRunner, request_for
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_NEIGHBOUR_SECONDS = 1.5
_ENOUGH_TESTS = 8
_MOST_SIBLINGS = 2
_LARGEST_SIBLING = 60_000
"""In bytes. Collecting a larger file would take longer than the study."""
_SLOWEST_TEST = 10
_SLOWDOWN = 10


@dataclass(frozen=True)
class DeepTrace:
    trace: Trace
    passing: tuple[TestResult, ...] = ()
    """With their traces."""
    failing: tuple[str, ...] = ()


async def record_deep_trace(runner: TestRunner, result: TestResult) -> DeepTrace | None:
    """None if the test is too slow for it, or fails in another way when it is looked at."""
    if not result.trace or result.seconds > _SLOWEST_TEST:
        return None
    request = replace(
        request_for(await run_in_thread(_files_near, file_of(result.id), runner.environment.shadow)),
        focus_test=result.id,
        trace=[EVERYTHING],
        budget=_NEIGHBOUR_SECONDS,
        timeout=2 * _NEIGHBOUR_SECONDS + _SLOWDOWN * result.seconds,
    )
    run = await runner.run(Draft(), request, warm=True)
    again = run.results.get(result.id)
    if not (again and again.trace) or _place(again) != _place(result):
        return None
    passing = tuple(r for r in run.results.values() if r.outcome == "passed" and r.trace)
    return DeepTrace(again.trace, passing, tuple(r.id for r in run.failed if r.failure and r.failure.kind != "Hang"))


def _files_near(file: str, shadow: Shadow) -> list[str]:
    """A file of a few tests, such as one made for this bug, is joined by the largest beside it."""
    if (shadow.original(file) or b"").count(b"def test") >= _ENOUGH_TESTS:
        return [file]
    beside = (path for path in shadow.paths if dirname(path) == dirname(file) and path != file and is_test_file(path))
    sizes = ((shadow.snapshot.tree.files[path].size, path) for path in beside if path in shadow.snapshot.tree.files)
    return [file, *(path for _, path in nlargest(_MOST_SIBLINGS, (s for s in sizes if s[0] <= _LARGEST_SIBLING)))]


def _place(result: TestResult) -> object:
    return result.failure and (result.failure.kind, [(frame.file, frame.line) for frame in result.failure.frames])
