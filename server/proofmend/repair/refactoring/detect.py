"""Detects the renames and moves in the user's uncommitted changes."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import can_be_spelt, module_parts
from proofmend.analysis.scopes import Scopes
from proofmend.analysis.source import FunctionNode, Source, lines_of, source_of
from proofmend.repair.patterns.wrong_names import likeness
from proofmend.runners.changes import line_hunks
from proofmend.workspace.draft import Change, Draft

_TYPO_LIKENESS = 0.8
_SAME_BODY = 0.5
_MOST_LOST_NAMES = 50
"""A file that has lost more names than this is not looked through for renames."""


@dataclass(frozen=True)
class Rename:
    """A module-level name, a method or a parameter that the user has renamed in `file`."""

    file: str
    old: str
    new: str
    kind: Literal["global", "method", "parameter"]
    owner: str = ""
    """For a method, this is its class. For a parameter, it is what is called: `f`, `Class` or `Class.method`."""

    def __str__(self) -> str:
        return f"rename of `{self.old}` to `{self.new}`"


@dataclass(frozen=True)
class Move:
    """A module-level definition that the user has moved from `file` to the file `to`."""

    file: str
    old: str
    """The definition's name, which stays the same."""
    to: str

    def __str__(self) -> str:
        return f"move of `{self.old}` to {self.to}"


Refactoring = Rename | Move


class _Version:
    """A file before the change, or after it."""

    def __init__(self, data: bytes | None) -> None:
        self.source = source_of(data)
        self.statements: dict[str, ast.stmt] = {found.name: found.node for found in self.source.definitions}
        for node in self.source.tree.body:
            match node:
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    self.statements.setdefault(name, node)

    @cached_property
    def bound(self) -> Mapping[str, list[ast.AST]]:
        """The module's names. They are needed only once a name has come or gone, which is rare."""
        return Scopes(self.source.tree).module.bound

    def lacking_in(self, other: "_Version") -> Mapping[str, ast.stmt]:
        return {n: node for n, node in self.statements.items() if n not in other.statements and n not in other.bound}


def detect_refactorings(changes: Draft) -> list[Refactoring]:
    """Return the renames and then the moves that these changes make."""
    code = {path: (_Version(c.base), _Version(c.new)) for path, c in changes.items() if path.endswith(".py")}
    code = {path: pair for path, pair in code.items() if not any(version.source.syntax_error for version in pair)}
    moves, renames = list(_moves(code)), list[Rename]()
    moved = {(move.file, move.old) for move in moves}
    for path, (before, after) in code.items():
        renames += [r for r in _renames(path, changes[path], before, after) if r.owner or (path, r.old) not in moved]
        renames += _parameters(path, before, after)
    return [*renames, *moves]


def _renames(path: str, change: Change, before: _Version, after: _Version) -> Iterator[Rename]:
    """Yield each definition that was replaced, in the same place, by one that is more like it than any other."""
    lost, gained = before.lacking_in(after), after.lacking_in(before)
    if not (0 < len(lost) <= _MOST_LOST_NAMES and gained):
        return
    for hunk in line_hunks(change):
        gone = [name for name, node in lost.items() if hunk.start < node.lineno <= hunk.stop]
        come = [name for name, node in gained.items() if hunk.new_start < node.lineno <= hunk.new_stop]
        scores = {
            (old, new): _resemblance(before.source, lost[old], after.source, gained[new])
            for old, new in itertools.product(gone, come)
            if old.rpartition(".")[0] == new.rpartition(".")[0]
        }
        for (old, new), score in scores.items():
            rivals = (other for (a, b), other in scores.items() if (a == old) != (b == new))
            # A variable that has become nearly the same word was more likely mistyped, which the search fixes.
            is_a_typo = not hasattr(lost[old], "body") and likeness(old, new) >= _TYPO_LIKENESS
            if score >= _SAME_BODY and not is_a_typo and all(other < score for other in rivals):
                owner, _, own = old.rpartition(".")
                yield Rename(path, own, new.rpartition(".")[2], "method" if owner else "global", owner)


def _resemblance(before: Source, old: ast.stmt, after: Source, new: ast.stmt) -> float:
    """Return the share of words that two bodies have in common. Two variables must have the very same value."""
    if type(old) is not type(new):
        return 0
    if not isinstance(old, FunctionNode | ast.ClassDef):
        return _content(before, old).split() == _content(after, new).split()
    was, now = (Counter(re.findall(r"\w+|\.\.\.", _content(*pair))) for pair in ((before, old), (after, new)))
    return 2 * (was & now).total() / max(was.total() + now.total(), 1)


def _content(source: Source, node: ast.stmt) -> str:
    first = node.body[0] if isinstance(node, FunctionNode | ast.ClassDef) else getattr(node, "value", None) or node
    return source.content[source.offset(first.lineno, first.col_offset) : source.offset(lines_of(node).stop)]


def _parameters(path: str, before: _Version, after: _Version) -> Iterator[Rename]:
    """Yield the renamed parameters. One with another default has been replaced, not renamed."""
    for name, node in before.statements.items():
        had, has = _defaults(node), _defaults(after.statements.get(name))
        for old, new in zip(had, has, strict=True) if len(had) == len(has) else ():
            if old not in has and new not in had and had[old] == has[new]:
                yield Rename(path, old, new, "parameter", name.removesuffix(".__init__"))


def _defaults(node: ast.AST | None) -> dict[str, str | None]:
    """Return the default of each parameter that can be passed by keyword."""
    if not isinstance(node, FunctionNode):
        return {}
    given = node.args
    defaults = [*(None for _ in given.args), *given.defaults][-len(given.args) :] if given.args else []
    pairs = zip((*given.args, *given.kwonlyargs), (*defaults, *given.kw_defaults), strict=True)
    return {each.arg: ast.dump(default) if default else None for each, default in pairs}


def _moves(code: dict[str, tuple[_Version, _Version]]) -> Iterator[Move]:
    gained = {path: after.statements.keys() - before.statements.keys() for path, (before, after) in code.items()}
    for path, (before, after) in code.items():
        for name, node in before.lacking_in(after).items():
            homes = [other for other in gained if name in gained[other]]
            if "." not in name and len(homes) == 1 and _can_be_imported(homes[0], by=path):
                _, home = code[homes[0]]
                if _resemblance(before.source, node, home.source, home.statements[name]) >= _SAME_BODY:
                    yield Move(path, name, homes[0])


def _can_be_imported(file: str, by: str) -> bool:
    """Return whether the file `by` can import `file`. The folders that they share need not be valid module names."""
    folders = file.split("/")[:-1]
    shared = max(n for n in range(len(folders) + 1) if folders[:n] == by.split("/")[:n])
    return can_be_spelt(module_parts(file)[shared:]) and (is_test_code(by) or not is_test_code(file))
