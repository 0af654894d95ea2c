"""Works out whether the tests really ran the draft, and not the original or nothing at all."""

import ast
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import other_copy
from proofmend.analysis.source import Definition, Source, source_of
from proofmend.core.coverage import ChangeCoverage, UnrunLines
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.probe.records import Place, TestId, Trace
from proofmend.runners.changes import changed_lines
from proofmend.verification.changed_files import find_build_inputs
from proofmend.verification.changed_statements import ChangedStatement, find_changed_statements, find_one_line_header
from proofmend.verification.observations import Observations
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.pytest_files import PYTEST_SECTIONS

_Statements = dict[str, list[ChangedStatement]]


def lines_to_watch(draft: Draft) -> dict[str, list[int]]:
    """Return, for each file, the lines whose running means that changed code ran."""
    return {path: _watched(change) if path.endswith(".py") else [] for path, change in draft.items()}


def _watched(change: Change) -> list[int]:
    """A change in a function counts when the function is called, and any other when the module is imported."""
    base, source = source_of(change.base), source_of(change.new)
    if source.syntax_error or base.compile_error():
        return list(range(1, len(source.lines) + 1))  # that it can be imported at all is the change
    bodies: dict[int, Sequence[int]] = {}
    for definition in (each for each in source.definitions if each.is_function):
        body = range(definition.node.body[0].lineno, definition.lines.stop)
        bodies |= dict.fromkeys(body, [-definition.lines.start] if _needs_call(definition, source, base) else body)
    watched: set[int] = set()
    for line in changed_lines(change):
        if line in bodies:
            watched.update(bodies[line])
        elif (function := source.function_at(line)) and not _is_known_at_import(function.name, base):
            watched.update(bodies[function.lines[-1]])  # defining a new function is not running it
        elif source.statement_at(line):  # not a comment, or the gap around a new function
            watched.update(set(range(1, len(source.lines) + 1)) - bodies.keys())
    return sorted(watched)


def _needs_call(function: Definition, source: Source, base: Source) -> bool:
    """Return whether this is a one-line function, and running its `def` cannot show what has changed on that line."""
    header = find_one_line_header(function.node, source)
    return bool(header) and (header in base.content or not _is_known_at_import(function.name, base))


def _is_known_at_import(name: str, source: Source) -> bool:
    """Return whether the module defines this name, or uses it outside its functions."""
    if any(found.name == name for found in source.definitions):
        return True
    nodes = ast.walk(source.tree) if name in source.content else ()
    return any(isinstance(n, ast.Name) and n.id == name and not source.function_at(n.lineno) for n in nodes)


def _passing_traces(seen: Observations) -> list[Trace]:
    """Return the traces of the tests that passed in the deciding run, and of what was imported before them."""
    after = seen.after
    passing, files = after.passing, {test.file for test, _ in seen.traces if test not in after.results}
    # A case's id can differ from run to run.
    functions = {result.id.function for result in passing if files and result.id.file in files}
    kept = (
        t for test, t in seen.traces if after.passed(test) or (test not in after.results and test.function in functions)
    )
    return [*kept, *seen.import_traces] if passing else []


def find_reached(seen: Observations) -> set[str]:
    """Return the changed files whose changed code ran, or that were read, in a passing test or at import before one."""
    watched = lines_to_watch(seen.draft)
    reached = {path for trace in _passing_traces(seen) for path in trace.reached(watched)}
    if others := {path for path in watched if not path.endswith(".py")}:  # a doctest may be in a text file
        reached |= others.intersection(result.id.file for result in seen.after.passing)
    # Compiled code cannot be traced, so it is enough that the tests have imported something that was built.
    is_build_used = seen.after.passing and not seen.after.modules.isdisjoint(seen.files.built or ())
    return reached.union(find_build_inputs(seen)) if is_build_used else reached


def find_unreached(seen: Observations) -> list[str]:
    """Return the changed files that a trace could show a test to reach, and that none has been seen to."""
    watched, reached, build_inputs = lines_to_watch(seen.draft), find_reached(seen), find_build_inputs(seen)
    return [
        path
        for path, change in seen.draft.items()
        if path not in reached
        and path not in seen.packages.installed_from
        and change.new is not None
        and (watched[path] or not path.endswith(".py"))  # not only comments
        and PYTEST_SECTIONS.get(PurePosixPath(path).name) != ""  # pytest reads its own file before any trace begins
        and (seen.files.built or path not in build_inputs)  # a reason names these
    ]


def changed_code_ran(seen: Observations, fixed: list[TestId]) -> bool:
    """Return whether anything shows that the draft had an effect on a passing test."""
    reached, watched = find_reached(seen), lines_to_watch(seen.draft)
    code = [path for path, lines in watched.items() if lines and not is_test_code(path)]
    if seen.after.passing and seen.draft and seen.packages.installed_from.issuperset(seen.draft):
        return True
    if not fixed:  # a new test that runs says nothing of the code beside it
        return any(not is_test_code(path) for path in reached) if code else bool(reached)
    # Deleted code, data and some child processes cannot be traced. There, a target that now passes is the proof.
    return bool(reached) or not all(watched.values()) or starts_untraced_processes(seen)


def starts_untraced_processes(seen: Observations) -> bool:
    return any(trace.spawned for trace in _passing_traces(seen))


def find_lines_run(traces: Iterable[Trace]) -> dict[str, set[int]]:
    ran: dict[str, set[int]] = {}
    for trace in traces:
        for path, lines in trace.lines.items():
            ran.setdefault(path, set()).update(line for line, _ in lines)
    return ran


def all_traces(seen: Observations) -> list[Trace]:
    return [*(trace for _, trace in seen.traces), *seen.import_traces]


def _list_statements(draft: Draft) -> _Statements:
    code = (path for path in draft if path.endswith(".py") and not is_test_code(path))
    return {path: find_changed_statements(draft[path]) for path in code}


def _find_unrun(changed: _Statements, traces: Iterable[Trace]) -> _Statements:
    ran = find_lines_run(traces)
    return {
        path: [each for each in statements if ran.get(path, set()).isdisjoint(each.evidence)]
        for path, statements in changed.items()
    }


def list_awaited(seen: Observations) -> list[Place]:
    """Return the changed files and statements that no passing test has been seen to reach so far."""
    watched, unrun = lines_to_watch(seen.draft), _find_unrun(_list_statements(seen.draft), _passing_traces(seen))
    files: list[Place] = [(path, watched[path]) for path in find_unreached(seen)]
    return [*files, *((path, list(each.evidence)) for path, statements in unrun.items() for each in statements)]


def measure_coverage(seen: Observations, has_failed: bool) -> ChangeCoverage:
    """Count the changed lines that ran. Only a passing test vouches for a line, unless the draft has failed anyway."""
    traces = all_traces(seen) if has_failed else _passing_traces(seen)
    by_file = _list_statements(seen.draft)
    unrun = {
        path: tuple(sorted(line for each in statements for line in each.lines))
        for path, statements in _find_unrun(by_file, traces).items()
        if statements
    }
    opened = {path for trace in traces for path in trace.opened}
    unrun |= {path: () for path in find_unreached(seen) if not path.endswith(".py") and path not in opened}
    changed = sum(len(each.lines) for statements in by_file.values() for each in statements)
    is_exact = not unrun or (_has_traced_everything(seen) and not starts_untraced_processes(seen))
    return ChangeCoverage(changed, tuple(UnrunLines(path, lines) for path, lines in sorted(unrun.items())), is_exact)


def _has_traced_everything(seen: Observations) -> bool:
    is_partial = any(trace.is_partial for trace in all_traces(seen))
    return seen.is_tracing_complete and seen.after.is_complete and not is_partial


def describe_unreached(seen: Observations, coverage: ChangeCoverage) -> list[str]:
    """Return a note that names every changed file, or part of one, that no passing test was seen to run or read."""
    whole = find_unreached(seen)
    if not (places := ", ".join([*whole, *(str(each) for each in coverage.unrun_code if each.file not in whole)])):
        return []
    return [_say_not_run(seen, f"the changes in {places}")]


def describe_change_not_run(seen: Observations) -> str:
    """Return the reason for a draft of which `changed_code_ran` is false. The draft's own tests may have run."""
    reached = find_reached(seen)
    return _say_not_run(seen, f"the changed code in {', '.join(path for path in seen.draft if path not in reached)}")


def _say_not_run(seen: Observations, what: str) -> str:
    if starts_untraced_processes(seen):
        return f"no passing test was seen to run {what}, though a child process may have"
    if seen.after.passing and not _has_traced_everything(seen):
        return f"no passing test was seen to run {what}, in the time that there was to look"
    return f"no passing test ran {what}"


def imported_elsewhere(draft: Draft, modules: set[str]) -> list[Reason]:
    """Return a reason for each changed module that the tests imported from another place."""
    return [
        Reason(ReasonCode.OTHER_COPY_IMPORTED, f"{path} is not the file that the tests import; they import {other}")
        for path, change in draft.items()
        if path.endswith(".py") and change.base is not None and (other := other_copy(path, modules))
    ]
