"""Collects the candidate locations of a test's fault, before any of them is ranked."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import MODULE, Source, Sources, assigned_names, is_docstring, lines_of
from proofmend.diagnosis.data_files import (
    DATA_FILE,
    find_matching_line,
    find_unparsable_line,
    is_data_file,
    may_be_at_fault,
)
from proofmend.probe.records import Failure, TestId, TestResult, Trace, TracedCall

_MOST_MODULES = 60
_MOST_DATA_FILES = 200
_IMPORT_DEPTH = 2
_ASSIGNED = re.compile(r"(?m)^(?:    |\t)?(\w+) *[:=]")
_MISCALLED = re.compile(r"(?:^(?=[\w.]+\(\) (?:takes|missing|got) )|<bound method )([\w.]+)")
"""Finds a function that an error names. One that was called wrongly, or not at all, is not in the trace."""


@dataclass(eq=False)
class CodeUnit:
    """A place that may hold the fault: a function with all that is nested in it, another statement, or a data file."""

    file: str
    function: str
    lines: range
    line: int
    """The line to look at first."""
    executed: dict[int, int] = field(default_factory=dict)
    """Each line that the test ran, with the step of the trace at which it last ran."""
    calls: list[TracedCall] = field(default_factory=list)
    is_in_message: bool = False
    holds_error_text: bool = False
    """It is a data file with a line that shares rare text with the error."""

    @property
    def is_data(self) -> bool:
        return self.function == DATA_FILE


class CandidateSet:
    """The code units that are candidates for one failure. It holds each unit once."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._by_start: dict[tuple[str, int], CodeUnit] = {}

    def __iter__(self) -> Iterator[CodeUnit]:
        return iter(list(self._by_start.values()))

    def add(self, file: str, line: int) -> CodeUnit:
        """Return the unit that holds this line, and add it if it is new."""
        name, lines, first = _unit_at(self.sources(file), line)
        return self._by_start.setdefault((file, lines.start), CodeUnit(file, name, lines, first))

    def find(self, file: str, line: int) -> CodeUnit | None:
        """Return the unit that holds this line, if it has been added."""
        return self._by_start.get((file, _unit_at(self.sources(file), line)[1].start))


def collect_candidates(
    result: TestResult, trace: Trace, sources: Sources, changed: Mapping[str, Set[int]], modules: Set[str]
) -> list[CodeUnit]:
    """Collect the code and the data files that may have made the test fail."""
    assert result.failure
    frames = (frame.file for frame in result.failure.frames if frame.in_project)
    files = {*trace.lines, *trace.opened, *frames} - {TestId(result.id).file}  # a doctest may be in a text file
    first = {*trace.lines, *changed, *(frame.file for frame in result.failure.frames)}
    unread = sorted(files - first)[_MOST_DATA_FILES:]
    data = [file for file in sorted(files.difference(unread)) if is_data_file(file, sources(file))]
    units = [_make_data_unit(f, sources(f), result.failure, trace) for f in data if may_be_at_fault(f, sources(f))]
    return [*_collect_code(result.failure, trace, sources, changed, modules, set(data)), *units]


def _make_data_unit(file: str, source: Source, failure: Failure, trace: Trace) -> CodeUnit:
    in_traceback = [frame.line for frame in failure.frames if frame.file == file]
    pointed_at = in_traceback[-1] if in_traceback else find_unparsable_line(file, source, failure)
    matching = find_matching_line(source, failure)
    lines, executed = range(1, len(source.lines) + 1), dict(trace.lines.get(file, ()))
    # A template that only includes the one with the error is in the traceback too.
    innermost = [f.file for f in failure.frames if f.in_project and not f.file.endswith(".py")][-1:]
    is_in_message = pointed_at is not None and (not in_traceback or innermost == [file])
    line = min(pointed_at or matching or 1, lines[-1])
    return CodeUnit(file, DATA_FILE, lines, line, executed, [], is_in_message, matching is not None)


def _collect_code(
    failure: Failure, trace: Trace, sources: Sources, changed: Mapping[str, Set[int]], modules: Set[str], data: Set[str]
) -> CandidateSet:
    """Collect the code that the test ran or failed in, and the import-time code that it uses or that has changed."""
    units = CandidateSet(sources)
    for file, lines in sorted(trace.lines.items()):
        for line, time in () if file in data else lines:
            if _is_script_work(sources(file), line) if file in trace.scripts else sources(file).function_at(line):
                units.add(file, line).executed[line] = time
    for file, calls in trace.calls.items():
        for call in calls:
            if file not in data and (unit := units.find(file, call.line)):
                unit.calls.append(call)
    for frame in failure.frames:
        if frame.in_project and frame.file not in data:
            units.add(frame.file, frame.line).line = frame.line
    files = _nearest_modules(units, modules)
    _add_used_assignments(units, files)
    for name in _MISCALLED.findall(failure.message):
        for file in files:
            for found in sources(file).definitions:
                if found.is_function and f".{found.name}".endswith(f".{name}"):
                    units.add(file, found.node.lineno).is_in_message = True
    for file in sorted(changed.keys() & modules):
        for line in sorted(changed[file]):
            if sources(file).statement_at(line) and not sources(file).function_at(line):
                units.add(file, line)
    return units


def _is_script_work(source: Source, line: int) -> bool:
    """Return whether a line of a script does more than import or define something."""
    if function := source.function_at(line):
        return line >= function.node.body[0].lineno
    statement = source.statement_at(line)
    is_import = isinstance(statement, ast.Import | ast.ImportFrom)
    return statement is not None and not (is_docstring(statement) or is_import or hasattr(statement, "decorator_list"))


def _unit_at(source: Source, line: int) -> tuple[str, range, int]:
    """Return the name, the lines and the first line to look at of the unit that holds `line`."""
    if function := source.function_at(line):
        return function.name, function.lines, function.node.lineno
    statement = source.statement_at(line)
    if statement and not hasattr(statement, "decorator_list"):
        return MODULE, lines_of(statement), line
    return MODULE, range(line, line + 1), line


def _nearest_modules(units: CandidateSet, modules: Set[str]) -> list[str]:
    """Return the project's imported modules, first those that ran and then those that the units name."""
    ran, used = {unit.file for unit in units}, {name for unit in units for name in _names_in(unit, units.sources)}
    own = (path for path in modules if path.endswith(".py") and not (os.path.isabs(path) or is_test_code(path)))
    return sorted(own, key=lambda path: (path not in ran, PurePosixPath(path).stem not in used, path))[:_MOST_MODULES]


def _add_used_assignments(units: CandidateSet, files: list[str]) -> None:
    """Add the import-time assignments whose names the units use, and the functions that those call.

    Tracing imports would be slow, and would list all of the project. Following names finds the part that matters.
    """
    sources, users, followed = units.sources, list(units), set[CodeUnit]()
    for _ in range(_IMPORT_DEPTH):
        followed.update(users)
        names = {name for user in users for name in _names_in(user, sources)}
        for file in files:
            # Parsing takes long, and most files assign none of the names.
            if file in {user.file for user in users} or not names.isdisjoint(_ASSIGNED.findall(sources(file).content)):
                for name, line in _assignments_in(sources(file).tree.body):
                    if name in names:
                        units.add(file, line)
        for user in users:
            if user.function == MODULE:
                _add_functions_called_by(user, units)
        users = [unit for unit in units if unit not in followed]


def _names_in(unit: CodeUnit, sources: Sources) -> set[str]:
    lines = (sources(unit.file).line(number) for number in unit.executed or unit.lines)
    return {name for line in lines for name in re.findall(r"[^\W\d]\w*", line)}


def _assignments_in(body: list[ast.stmt]) -> Iterator[tuple[str, int]]:
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            yield from _assignments_in(statement.body)
        elif getattr(statement, "value", None):  # not a bare annotation
            yield from ((name, statement.lineno) for name in assigned_names(statement))


def _add_functions_called_by(unit: CodeUnit, units: CandidateSet) -> None:
    source = units.sources(unit.file)
    called = set(re.findall(r"(\w+)\(", source.text(unit.lines)))
    for found in source.definitions:
        if found.is_function and found.name in called:
            units.add(unit.file, found.node.lineno)
