"""Works out whether the tests really ran the draft, and not the original or nothing at all."""

from proofmend.analysis.imports import other_copy
from proofmend.analysis.source import source_of
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.probe.records import TestId
from proofmend.runners.changes import changed_lines
from proofmend.runners.run import TestRun
from proofmend.workspace.draft import Change, Draft


def lines_to_watch(draft: Draft) -> dict[str, list[int]]:
    """Return, for each file, the lines whose running means that changed code ran."""
    return {path: _watched(change) if path.endswith(".py") else [] for path, change in draft.items()}


def _watched(change: Change) -> list[int]:
    """A change in a function counts when the function is called, and any other when the module is imported."""
    source = source_of(change.new)
    if source.syntax_error or source_of(change.base).compile_error():
        return list(range(1, len(source.lines) + 1))  # that it can be imported at all is the change
    functions = [range(d.node.body[0].lineno, d.lines.stop) for d in source.definitions if d.is_function]
    bodies = {line: body for body in functions for line in body}
    old_text = (change.base or b"").decode("latin-1")
    watched: set[int] = set()
    for line in changed_lines(change):
        if line in bodies:
            watched.update(bodies[line])
        elif (function := source.function_at(line)) and function.node.name not in old_text:
            watched.update(bodies[function.lines[-1]])  # defining a new function is not running it
        elif source.statement_at(line):  # not a comment, or the gap around a new function
            watched.update(set(range(1, len(source.lines) + 1)) - bodies.keys())
    return sorted(watched)


def needs_import_trace(draft: Draft, after: TestRun) -> bool:
    """Return whether tests pass, but only a trace of their imports could still show that the changed code ran."""
    watched, passing = lines_to_watch(draft), after.passing
    return bool(passing) and not (after.import_traces or any(r.trace and r.trace.reaches(watched) for r in passing))


def changed_code_ran(draft: Draft, after: TestRun, fixed: list[TestId]) -> bool:
    """Return whether changed code ran in a passing test, or at import before one."""
    watched, passing = lines_to_watch(draft), after.passing
    traces = [*after.import_traces, *(result.trace for result in passing if result.trace)]
    if passing and any(trace.reaches(watched) or trace.opened.keys() & draft.keys() for trace in traces):
        return True
    # Deleted code, data and child processes cannot be traced. There, a target that now passes is the proof.
    untraceable = not all(watched.values())
    return any(untraceable or ((trace := after.results[test].trace) and trace.spawned) for test in fixed)


def imported_elsewhere(draft: Draft, modules: set[str]) -> list[Reason]:
    """Return a reason for each changed module that the tests imported from another place."""
    return [
        Reason(ReasonCode.OTHER_COPY_IMPORTED, f"{path} is not the file that the tests import; they import {other}")
        for path, change in draft.items()
        if path.endswith(".py") and change.base is not None and (other := other_copy(path, modules))
    ]
