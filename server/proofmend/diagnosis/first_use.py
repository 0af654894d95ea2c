"""Finds the code that a failing test ran only because it came first, such as code that fills a cache.

In a deep trace the failing test runs before its neighbours, so that code would seem to be its own, and so suspicious.
"""

from dataclasses import replace

from proofmend.diagnosis.deep_trace import DeepTrace
from proofmend.probe.records import TestResult, Trace, file_of
from proofmend.runners.run import failure_place
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Draft

_MOST_NEIGHBOURS = 10
_FEWEST_OWN_LINES = 12
"""With fewer lines that no passing test ran, there is too little to gain from another run."""
_SAFETY_SECONDS = 60

Lines = frozenset[tuple[str, int]]


def lines_run(trace: Trace) -> Lines:
    """Return the file and the number of each line in a trace."""
    return frozenset((file, line) for file, lines in trace.lines.items() for line, _ in lines)


async def find_first_use(runner: TestRunner, result: TestResult, deep_trace: DeepTrace | None) -> Lines:
    """Run the failed test after some that pass, and return the lines of its deep trace that it then does without."""
    if deep_trace is None:
        return frozenset()
    trace, passing = deep_trace.trace, deep_trace.passing
    own = lines_run(trace).difference(*(lines_run(other.trace) for other in passing if other.trace))
    if not passing or len(own) < _FEWEST_OWN_LINES or trace.is_partial or result.id in runner.predecessors:
        return frozenset()
    before: list[str] = [other.id for other in passing[:_MOST_NEIGHBOURS]]
    request = request_for(dict.fromkeys(map(file_of, [result.id, *before])))
    request = replace(request, select=[result.id], focus_test=result.id, trace=[result.id])
    run = await runner.run(Draft(), replace(request, before={result.id: before}, timeout=_SAFETY_SECONDS), warm=True)
    again = run.results.get(result.id)
    if not (again and again.trace) or again.trace.is_partial or failure_place(again) != failure_place(result):
        return frozenset()
    return lines_run(trace) - lines_run(again.trace)
