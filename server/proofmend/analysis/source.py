"""Holds a Python file as text and as a syntax tree, and finds its definitions by line."""

import ast
import itertools
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from proofmend.workspace.text import NotTextError, Text, split_lines

MODULE = "<module>"
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_COMPILING = threading.RLock()
"""The filter of warnings is shared by all threads, and so is the parser's count of its depth before Python 3.11.5."""


@dataclass(frozen=True)
class Definition:
    """A class, or a function with all that is nested in it."""

    classes: tuple[str, ...]
    node: FunctionNode | ast.ClassDef

    @property
    def name(self) -> str:
        return ".".join((*self.classes, self.node.name))

    @property
    def is_function(self) -> bool:
        return not isinstance(self.node, ast.ClassDef)

    @cached_property
    def lines(self) -> range:
        return lines_of(self.node)


def lines_of(node: ast.stmt | ast.ExceptHandler | ast.expr | ast.keyword | ast.alias) -> range:
    """Return the line numbers of a node, its decorators included."""
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    return range(first, (node.end_lineno or node.lineno) + 1)


def header_of(node: ast.stmt | ast.ExceptHandler) -> range:
    """Return a statement's lines, without those of the statements inside it."""
    lines, body = lines_of(node), getattr(node, "body", None)
    if isinstance(node, ast.Match):
        return range(lines.start, node.cases[0].pattern.lineno)
    return range(lines.start, max(lines_of(body[0]).start, node.lineno + 1)) if body else lines


def is_docstring(node: ast.AST) -> bool:
    """Return whether the node is a docstring, or any other statement that is only a constant."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def assigned_names(statement: ast.stmt) -> list[str]:
    """Return the names that an assignment binds or annotates. Any other statement has none."""
    nodes = ast.walk(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else ()
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def parse_module(text: str) -> ast.Module:
    """Parse code as `ast.parse` does, but safely beside other threads, and with no warnings."""
    with _COMPILING, warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def parse_expression(text: str) -> ast.expr:
    """Do the same as `parse_module`, for one expression."""
    with _COMPILING, warnings.catch_warnings(action="ignore"):
        return ast.parse(text, mode="eval").body


class Source:
    """The text of one Python file. Its lines, tree and definitions are worked out when they are first needed."""

    def __init__(self, content: str) -> None:
        self.content = content

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.content)

    @cached_property
    def _parsed(self) -> ast.Module | SyntaxError:
        try:
            try:
                return parse_module(self.content)
            except SyntaxError:
                return parse_module(_in_older_syntax(self.content))
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error))

    @property
    def tree(self) -> ast.Module:
        """The syntax tree, which is empty when the file does not parse."""
        return ast.Module([], []) if isinstance(self._parsed, SyntaxError) else self._parsed

    @property
    def syntax_error(self) -> SyntaxError | None:
        return self._parsed if isinstance(self._parsed, SyntaxError) else None

    def compile_error(self) -> SyntaxError | None:
        """Return the syntax error, or one that only the compiler sees, such as `await` outside an async function."""
        tree = self.tree  # this takes a lock of its own, which must not be waited for under the other
        try:
            with _COMPILING, warnings.catch_warnings(action="ignore"):
                compile(tree, "<source>", "exec", dont_inherit=True)
        except SyntaxError as error:
            return error
        return self.syntax_error

    @cached_property
    def definitions(self) -> list[Definition]:
        return list(_definitions(self.tree, ()))

    @cached_property
    def _functions_by_line(self) -> dict[int, Definition]:
        return {line: found for found in self.definitions if found.is_function for line in found.lines}

    def function_at(self, line: int) -> Definition | None:
        return self._functions_by_line.get(line)

    def statement_at(self, line: int) -> ast.stmt | None:
        """Return the statement of the module, or of a class in it, that `line` is part of."""
        found, body = None, self.tree.body
        while inner := next((node for node in body if line in lines_of(node)), None):
            found, body = inner, inner.body if isinstance(inner, ast.ClassDef) else []
        return found

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.lines))]

    def offset(self, line: int, column: int = 0) -> int:
        """Return the index in `content` of a position. `column` counts UTF-8 bytes, as the parser does."""
        before = self.line(line).encode()[:column]
        return self._line_starts[min(line - 1, len(self.lines))] + len(before.decode(errors="ignore"))

    def line(self, number: int) -> str:
        """Return the line with this number, counted from 1, or an empty string if there is none."""
        return self.text(range(number, number + 1))

    def text(self, lines: range) -> str:
        return "".join(self.lines[lines.start - 1 : lines.stop - 1])


def _in_older_syntax(content: str) -> str:
    """Disguise syntax that is newer than our own Python, and leave all else in its place.

    This covers 3.15's `lazy import`, 3.14's `except A, B:` and what 3.12 added for types.
    """
    content = re.sub(r"(?m)^([ \t]*)lazy (?=import |from )", r"\1_;   ", content)
    content = re.sub(r"(?m)^[ \t]*except\*? [\w.]+(, *[\w.]+)+:", lambda match: match[0].replace(",", "|"), content)
    content = re.sub(r"(?m)^([ \t]*)type (?=\w+(\[.*\])? *=)", r"\1_;   ", content)
    parameters = r"(?m)^([ \t]*(?:(?:async )?def|class|_;  ) \w+)(\[(?:[^][\n]|\[[^][\n]*\])*\])"
    return re.sub(parameters, lambda match: match[1] + " " * len(match[2].encode()), content)


def _definitions(node: ast.AST, classes: tuple[str, ...]) -> Iterator[Definition]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FunctionNode | ast.ClassDef):
            yield Definition(classes, child)
        if isinstance(child, ast.ClassDef):
            yield from _definitions(child, (*classes, child.name))
        elif not isinstance(child, FunctionNode | ast.expr):
            yield from _definitions(child, classes)


@lru_cache(maxsize=64)
def source_of(data: bytes | None) -> Source:
    """Return the source in these bytes. It is empty for a file that is missing or is not text."""
    try:
        return Source(Text.decode(data or b"", "").content)
    except NotTextError:
        return Source("")


Sources = Callable[[str], Source]
"""A function that returns the source at a path in the project."""
