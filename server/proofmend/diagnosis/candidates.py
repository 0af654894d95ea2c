"""The code that a failing test may owe its failure to, before any of it is ranked."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import MODULE, Source, Sources, lines_of
from proofmend.probe.records import TestResult, Trace, TracedCall

_MOST_MODULES = 60
_IMPORT_DEPTH = 2
_ASSIGNED = re.compile(r"(?m)^(?:    |\t)?(\w+) *[:=]")
_MISCALLED = re.compile(r"(?:^(?=[\w.]+\(\) (?:takes|missing|got) )|<bound method )([\w.]+)")
"""A function that was called wrongly, or not at all, has not run."""


@dataclass(eq=False)
class CodeUnit:
    """A function with all that is nested in it, or a statement outside any."""

    file: str
    function: str
    lines: range
    line: int
    """The one to look at first."""
    executed: dict[int, int] = field(default_factory=dict)
    """Each line that the test ran, with its place in time when it last did."""
    calls: list[TracedCall] = field(default_factory=list)
    is_in_message: bool = False


class CandidateSet:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._by_start: dict[tuple[str, int], CodeUnit] = {}

    def __iter__(self) -> Iterator[CodeUnit]:
        return iter(list(self._by_start.values()))

    def at(self, file: str, line: int) -> CodeUnit:
        name, lines, first = _unit(self.sources(file), line)
        return self._by_start.setdefault((file, lines.start), CodeUnit(file, name, lines, first))

    def known(self, file: str, line: int) -> CodeUnit | None:
        return self._by_start.get((file, _unit(self.sources(file), line)[1].start))


def field_of(
    result: TestResult, trace: Trace, sources: Sources, changed: Mapping[str, Set[int]], modules: Set[str]
) -> CandidateSet:
    """What the test ran or failed in, and of what ran at import, the parts that are used or have been changed."""
    assert result.failure
    units = CandidateSet(sources)
    for file, lines in trace.lines.items():
        for line, time in lines:
            if sources(file).function_at(line):
                units.at(file, line).executed[line] = time
    for file, calls in trace.calls.items():
        for call in calls:
            if unit := units.known(file, call.line):
                unit.calls.append(call)
    for frame in result.failure.frames:
        if frame.in_project:
            units.at(frame.file, frame.line).line = frame.line
    files = _nearest_modules(units, modules)
    _add_what_is_used(units, files)
    for name in _MISCALLED.findall(result.failure.message):
        for file in files:
            for found in sources(file).definitions:
                if found.is_function and f".{found.name}".endswith(f".{name}"):
                    units.at(file, found.node.lineno).is_in_message = True
    for file in changed.keys() & modules:
        for line in sorted(changed[file]):
            if sources(file).statement_at(line) and not sources(file).function_at(line):
                units.at(file, line)
    return units


def _unit(source: Source, line: int) -> tuple[str, range, int]:
    if function := source.function_at(line):
        return function.name, function.lines, function.node.lineno
    statement = source.statement_at(line)
    if statement and not hasattr(statement, "decorator_list"):
        return MODULE, lines_of(statement), line
    return MODULE, range(line, line + 1), line


def _nearest_modules(units: CandidateSet, modules: Set[str]) -> list[str]:
    ran, used = {unit.file for unit in units}, {name for unit in units for name in _names_in(unit, units.sources)}
    own = (path for path in modules if path.endswith(".py") and not (os.path.isabs(path) or is_test_code(path)))
    return sorted(own, key=lambda path: (path not in ran, PurePosixPath(path).stem not in used, path))[:_MOST_MODULES]


def _add_what_is_used(units: CandidateSet, files: list[str]) -> None:
    """Tracing imports would be slow, and would list all of the project. Following names finds the part that matters."""
    sources, users, followed = units.sources, list(units), set[CodeUnit]()
    for _ in range(_IMPORT_DEPTH):
        followed.update(users)
        names = {name for user in users for name in _names_in(user, sources)}
        for file in files:
            # Parsing takes long, and most files assign none of the names.
            if file in {user.file for user in users} or not names.isdisjoint(_ASSIGNED.findall(sources(file).content)):
                for name, line in _made_in(sources(file).tree.body):
                    if name in names:
                        units.at(file, line)
        for file, line in (place for user in users if user.function == MODULE for place in _called_by(user, sources)):
            units.at(file, line)
        users = [unit for unit in units if unit not in followed]


def _names_in(unit: CodeUnit, sources: Sources) -> set[str]:
    lines = sources(unit.file).lines
    return {
        name
        for line in unit.executed or unit.lines
        for name in re.findall(r"[^\W\d]\w*", "".join(lines[line - 1 : line]))
    }


def _made_in(body: list[ast.stmt]) -> Iterator[tuple[str, int]]:
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            yield from _made_in(statement.body)
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            stored = (n for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            yield from ((name.id, statement.lineno) for name in stored)


def _called_by(unit: CodeUnit, sources: Sources) -> list[tuple[str, int]]:
    source = sources(unit.file)
    called = set(re.findall(r"(\w+)\(", source.text(unit.lines)))
    return [
        (unit.file, found.node.lineno) for found in source.definitions if found.is_function and found.name in called
    ]
