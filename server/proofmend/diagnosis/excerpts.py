"""Collects the source that a brief shows, within a budget, and marks all that it leaves out."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from proofmend.analysis.source import Definition, Source, Sources, header_of, lines_of
from proofmend.core.text import pluralize, truncate_middle
from proofmend.diagnosis.data_files import is_data_file

_LONGEST_MARK = len("... [100 lines cut]\n")
_LINES_OF_A_DOCSTRING = 12
_LINES_OF_A_TABLE = 10


def numbered(source: Source, number: int, mark: str = "|", longest: int = 300) -> str:
    """Return one line of `source` after its number, such as `12|    return total`."""
    return f"{number}{mark}" + truncate_middle(source.lines[number - 1].rstrip("\r\n"), longest)


class Excerpts:
    """Collects lines of source, most important first, for as long as they fit. It shows them in file order."""

    def __init__(self, sources: Sources, budget: int) -> None:
        self.files: dict[str, set[int]] = {}
        self.room = budget
        """The number of characters that may still be added."""
        self._sources = sources
        self._executed: dict[str, set[int]] = defaultdict(set)

    def mark_executed(self, file: str, lines: Iterable[int]) -> None:
        self._executed[file].update(lines)

    def add(self, file: str, lines: Iterable[int], most: int | None = None) -> bool:
        """Add all of these lines if they fit, in `most` characters too, and return whether they did."""
        source, old = self._sources(file), self.files.get(file, set())
        new = {line for line in lines if 1 <= line <= len(source.lines)} - old
        gaps = sum(line - 1 not in new and line - 1 not in old for line in new)
        heading = 0 if old else len(f"## {file}\n") + _LONGEST_MARK
        size = heading + gaps * _LONGEST_MARK + sum(len(numbered(source, line)) + 1 for line in new)
        if not new:
            return True
        if size > min(self.room, self.room if most is None else most):
            return False
        self.room -= size
        self.files[file] = old | new
        return True

    def __str__(self) -> str:
        return "\n".join(line for file in self.files for line in self._show_file(file))

    def _show_file(self, file: str) -> Iterator[str]:
        source, previous = self._sources(file), 0
        yield f"## {file}"
        for line in [*sorted(self.files[file]), len(source.lines) + 1]:
            if source.text(gap := range(previous + 1, line)).strip():
                yield f"... [{pluralize(len(gap), 'line')} cut]" if self._cuts_into_something(file, gap) else "..."
            if line <= len(source.lines):
                yield numbered(source, line, ">" if line in self._executed[file] else "|")
            previous = line

    def _cuts_into_something(self, file: str, gap: range) -> bool:
        """Return whether the gap holds a part of a function, a statement or a data file of which a part is shown."""
        if is_data_file(file, source := self._sources(file)):
            return True
        around = (source.function_at(line) or source.statement_at(line) for line in (gap.start - 1, gap.stop))
        spans = (
            s.lines if isinstance(s, Definition) else lines_of(s) for s in around if s and type(s) is not ast.ClassDef
        )
        return any(gap.start in span or gap.stop - 1 in span for span in spans)


def class_line(source: Source, found: Definition) -> set[int]:
    """Return the first line of the class that holds a definition, if any does."""
    return {each.node.lineno for each in source.definitions if each.name == ".".join(found.classes)}


def code_lines(found: Definition, docstring_lines: int = _LINES_OF_A_DOCSTRING) -> set[int]:
    """Return a definition's lines, with only the start and the last line of each long docstring."""
    nodes = (n for n in ast.walk(found.node) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef))
    cuts = [lines_of(node.body[0])[docstring_lines:-1] for node in nodes if ast.get_docstring(node)]
    return set(found.lines).difference(*(cut for cut in cuts if len(cut) > 1))


def lines_near(source: Source, found: Definition, anchors: Set[int]) -> set[int]:
    """Return a function's signature, and its lines that are next to one of the anchors."""
    near = {line + step for line in anchors for step in (-1, 0, 1, 2)} | set(header_of(found.node))
    lines = near & code_lines(found, 1)
    single_gaps = {line + 1 for line in lines if line + 2 in lines}
    return lines | single_gaps | class_line(source, found)


def outline_lines(found: Definition) -> set[int]:
    """Return a function's signature, or a class's first line with that of each of its members."""
    members = found.node.body if isinstance(found.node, ast.ClassDef) else ()
    return {*header_of(found.node), *(member.lineno for member in members if not isinstance(member, ast.Expr))}


def table_lines(lines: range) -> set[int]:
    """Return the lines of a statement, or only the first few and the last of a long one."""
    return set(lines) if len(lines) <= _LINES_OF_A_TABLE + 2 else {*lines[:_LINES_OF_A_TABLE], lines[-1]}
