"""The project's Python files as the upgrades so far have left them, and the places in them that an upgrade concerns."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from proofmend.analysis.imports import module_parts
from proofmend.analysis.modules import Modules
from proofmend.analysis.origins import Origins
from proofmend.analysis.source import Source, Sources, header_of, lines_of
from proofmend.probe.records import Failure
from proofmend.repair.edits import TextEdit, apply_edits, by_file, have_overlap

_TESTS_A_VERSION = re.compile(r"(?i)version|hasattr\(|\b_?(is_|has_|have_)?(py|np|numpy|pandas|django|pydantic)_?v?\d")
_COMPARES_IN_ITS_NAME = re.compile(r"(?i)_(ge|gt|lt|le|under)_?\d")
_EXPECTS_THE_ERROR = re.compile(r"\b(AttributeError|ImportError|ModuleNotFoundError|NameError)\b|Warning\b")
_EXPECTS_A_COMPLAINT = re.compile(r"\b(warns|deprecated_call|assertWarns\w*|assert_warns)\(")


@dataclass(frozen=True)
class Place:
    """One use of what is to be replaced. It has no edits if it is left as it is."""

    file: str
    line: int
    edits: tuple[TextEdit, ...] = ()
    is_shared: bool = False
    """It is the value of a variable that other code reads too, perhaps for something that needs the old one."""


@dataclass(frozen=True)
class FailedStatement:
    """A statement of the project that was running when a test failed."""

    file: str
    lines: range
    nodes: tuple[ast.AST, ...]
    """Its parts, without the statements inside it."""


class Codebase:
    """The project's Python `files`, in which the `changed` ones have new text."""

    def __init__(self, files: Sequence[str], originals: Sources, changed: Mapping[str, Source] | None = None) -> None:
        self.changed = dict(changed or {})
        self._originals = originals
        self.modules = Modules(files, self.source)
        self.origins = Origins(self.modules)
        self.parents = cache(self._list_parents)
        self.guarded = cache(self._list_guarded)

    def source(self, file: str) -> Source:
        return self.changed.get(file) or self._originals(file)

    def walk(self, word: str) -> Iterator[tuple[str, ast.AST]]:
        """Yield every node of the files that have the word."""
        return ((file, node) for file in self.modules.mentioning(word) for node in ast.walk(self.source(file).tree))

    def with_edits(self, places: Iterable[Place]) -> "Codebase":
        """Return the project with these edits. A file is left alone if its edits overlap or would not parse."""
        changed = dict(self.changed)
        for file, own in by_file((place.file, edit) for place in places for edit in place.edits).items():
            if not have_overlap(own) and not (new := Source(apply_edits(self.source(file).content, own))).syntax_error:
                changed[file] = new
        return Codebase(self.modules.files, self._originals, changed)

    def list_failed_statements(self, failure: Failure) -> list[FailedStatement]:
        """Return the project's statements in the traceback, the innermost first."""
        found = []
        for frame in reversed(failure.frames):
            nodes = ast.walk(self.source(frame.file).tree) if frame.file in self.modules.files else ()
            around = [n for n in nodes if isinstance(n, ast.stmt | ast.ExceptHandler) and frame.line in header_of(n)]
            parts = tuple(part for statement in around for part in _walk_header(statement))
            found += [FailedStatement(frame.file, header_of(around[0]), parts)] if around else []
        return found

    def defines(self, name: str) -> bool:
        """Return whether the project seems to have a function, class, variable or attribute of its own by this name."""
        definition = re.compile(rf"(?m)\b(?:def|class) {name}\b|(?:^\s*|\.){name}(?: +=|=|:.* =)(?!=).*[^,\s]\s*$")
        return any(definition.search(self.source(file).content) for file in self.modules.mentioning(name))

    def count_uses(self, name: str) -> int:
        word = re.compile(rf"\b{name}\b")
        return sum(len(word.findall(self.source(file).content)) for file in self.modules.mentioning(name))

    def is_exported(self, file: str, name: str) -> bool:
        """Return whether other code may get this module-level name from the file."""
        if file.endswith("__init__.py") or re.search(rf"""["']{name}["']""", self.source(file).content):
            return True
        module = module_parts(file)
        may_take = re.compile(rf"\.{name}\b|import \*|from [\w.]+ import (?:\([^)]*|(?:.|\\\r?\n)*)\b{name}\b")
        for other in self.modules.mentioning(re.escape(module[-1])):
            source = self.source(other)
            for node in ast.walk(source.tree) if other != file and may_take.search(source.content) else ():
                is_named = (getattr(node, "attr", None) or getattr(node, "name", None)) in (name, "*")
                if is_named and self.origins.as_written(other, node)[:-1] == module:
                    return True
        return False

    def _list_parents(self, file: str) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.source(file).tree) for child in ast.iter_child_nodes(node)}

    def _list_guarded(self, file: str) -> set[ast.AST]:
        """Return the nodes that may use an old name on purpose: for an older version, or to test its deprecation."""
        roots = (root for node in ast.walk(self.source(file).tree) for root in _find_guarded_in(node))
        return {node for root in roots for node in ast.walk(root)}


def _walk_header(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.ExceptHandler):
            yield from _walk_header(child)


def _find_guarded_in(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.BoolOp(values=[test, *_]) if _is_about_versions(test):
            yield node
        case ast.Try(body, handlers):
            caught = " ".join(ast.unparse(each.type) for each in handlers if each.type)
            # A long block that catches one of these errors is about something else.
            is_short = len(body) == 1 or all(isinstance(s, ast.Import | ast.ImportFrom | ast.Assign) for s in body)
            is_fallback = len(body) == 1 and len(lines_of(node)) <= 8 and "TypeError" in caught
            only_imports = all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in body)
            if is_fallback or (is_short and (only_imports or _EXPECTS_THE_ERROR.search(caught))):
                yield from (*body, *handlers)
        case ast.With(items):
            managers = " ".join(map(ast.unparse, items))
            if _EXPECTS_THE_ERROR.search(managers) or _EXPECTS_A_COMPLAINT.search(managers):
                yield node
    body = own if isinstance(own := getattr(node, "body", None), list) else []
    for position, statement in enumerate(body):
        match statement:
            case ast.If(test, [*_, ast.Return()]) if _is_about_versions(test):
                yield from body[position + 1 :]


def _is_about_versions(test: ast.expr) -> bool:
    text = ast.unparse(test)
    return bool(_TESTS_A_VERSION.search(text) or _COMPARES_IN_ITS_NAME.search(text))
