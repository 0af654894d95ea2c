"""Remembers the statements that a trial ran, and writes those that lead up to one expression as an `Example`.

Loops, helpers and fixtures disappear on the way: what is left is straight code, with plain values written in place.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .assertions import list_operands
from .instrument import RewrittenFunction
from .literals import Imports, to_source
from .observer import find_secrets
from .preamble import write_preamble
from .records import Edit, Example
from .syntax import (
    DEFINITIONS,
    SELF,
    bound_variables,
    copy_node,
    parse_expression,
    read_variables,
    unparse,
    variable_of,
)

_MOST_STATEMENTS = 25
_LONGEST_INLINED = 110
_NO_EFFECTS, _EFFECTS, _ALL_EFFECTS = range(3)
"""Which statements count besides assignments: none, those that use an object, or its assertions too."""


@dataclass
class _Executed:
    function: RewrittenFunction
    node: ast.stmt
    values: dict[str, str] = field(default_factory=dict)
    """The source of each variable that held plain data when the statement began."""
    guesses: dict[str, str] = field(default_factory=dict)
    has_ended: bool = False

    @property
    def is_simple(self) -> bool:
        return isinstance(self.node, DEFINITIONS) or not hasattr(self.node, "body")


class History:
    """The statements of one trial so far."""

    def __init__(self, edits: Mapping[str, list[Edit]]) -> None:
        self.edited: dict[int, object] = {}
        """The new value of each slot that has been edited."""
        self._edits = edits
        self._imports: Imports = {}
        self._executed: list[_Executed] = []
        self._open: list[tuple[_Executed, int]] = []

    def enter(self, function: RewrittenFunction, number: int, frame: FrameType) -> None:
        entry = _Executed(function, function.statements[number])
        own = getattr(frame.f_locals.get("self"), "__dict__", {})
        variables = {**frame.f_locals, **{SELF + name: value for name, value in own.items()}}
        secrets = find_secrets(frame)
        for name in read_variables(entry.node) & variables.keys():
            if source := to_source("[redacted]" if name in secrets else variables[name], self._imports):
                entry.values[name] = source
            elif source := to_source(variables[name], self._imports, guesses=True):
                entry.guesses[name] = source
        self._executed.append(entry)
        self._open.append((entry, len(self._executed)))

    def leave(self, has_raised: bool) -> None:
        entry, length = self._open.pop()
        entry.has_ended = not has_raised
        if entry.is_simple:
            del self._executed[length:]  # the statements of the helpers that it called

    def write_examples(self, node: ast.AST, kept: Collection[str]) -> list[Example]:
        """Return ways to get to an expression of the running statement. The variables in `kept` stay variables."""
        found: list[Example] = []
        for effects in (_NO_EFFECTS, _EFFECTS, _ALL_EFFECTS):
            if (example := self._write_example(node, kept, effects)) not in found:
                found.append(example)
        return found

    def _write_example(self, node: ast.AST, kept: Collection[str], effects: int) -> Example:
        current = self._open[-1][0]
        given = {name: current.values[name] for name in kept if name in current.values}
        needed = read_variables(node) - current.values.keys()
        guesses, functions, statements = dict(current.guesses), [current.function], list[ast.stmt]()
        for entry in reversed(self._executed):
            bound, read = _find_bound(entry), read_variables(entry.node) - entry.values.keys()
            least = _ALL_EFFECTS if isinstance(entry.node, ast.Assert) else _EFFECTS
            is_changing = not bound or effects == _ALL_EFFECTS
            has_effect = effects >= least and is_changing and read & needed & _variables_of(entry)
            if not (entry.has_ended and entry.is_simple and (bound & needed or has_effect)):
                continue
            is_definition = isinstance(entry.node, DEFINITIONS)
            given = {**entry.values, **given} if is_definition else given
            statements[:0] = self._render_statement(entry, entry.values if is_definition else ())
            needed = needed - bound | read
            guesses.update(entry.guesses)
            functions.append(entry.function)
        given.update({name: guesses[name] for name in sorted(needed) if name in guesses})
        statements[:0] = [ast.parse(f"{name.removeprefix(SELF)} = {source}").body[0] for name, source in given.items()]
        last = _inline(statements, self._render(node, current, kept), {name.removeprefix(SELF) for name in kept})
        namespaces = [function.original.__globals__ for function in functions]
        preamble, is_complete = write_preamble([*statements, last], self._imports, namespaces)
        is_complete &= isinstance(last, ast.expr) and len(statements) <= _MOST_STATEMENTS
        setup = [unparse(statement).strip() for statement in statements[-_MOST_STATEMENTS:]]
        return Example(preamble, setup, unparse(last).strip().partition("\n")[0], is_complete)

    def _render_statement(self, entry: _Executed, kept: Collection[str]) -> list[ast.stmt]:
        node = entry.node
        if isinstance(node, ast.Assert):
            calls = [each for each in list_operands(node.test) if any(type(n) is ast.Call for n in ast.walk(each))]
            return [ast.Expr(self._render(call, entry, kept)) for call in calls]
        if isinstance(node, ast.Return):
            name, value = entry.function.fixture, self._render(node.value or ast.Constant(None), entry, kept)
            return [] if variable_of(value) == name else [ast.Assign([ast.Name(name, ast.Store())], value)]
        return [self._render(node, entry, kept)]

    def _render(self, node: Any, entry: _Executed, kept: Collection[str]) -> Any:
        """Return a copy of the node with the trial's edits made, and with plain values in place of their variables."""
        number, name = entry.function.numbers.get(node, -1), variable_of(node)
        if number in self.edited and (source := to_source(self.edited[number], self._imports)):
            return parse_expression(source)
        if name in entry.values and name not in kept and isinstance(node.ctx, ast.Load):
            return parse_expression(entry.values[name])
        if name.startswith(SELF) and not isinstance(entry.node, ast.ClassDef):
            return ast.Name(name.removeprefix(SELF), node.ctx)
        copy = copy_node(node, lambda child: self._render(child, entry, kept))
        for edit in self._edits.get(str(number), ()):
            for part in ("elts", "keys", "values"):
                if edit.pick is not None and (items := getattr(copy, part, None)):
                    setattr(copy, part, [items[place] for place in edit.pick if place < len(items)])
        if isinstance(copy, ast.Call):
            added = {s.partition(".")[2]: edits[-1] for s, edits in self._edits.items() if s.startswith(f"{number}.")}
            copy.keywords += [ast.keyword(name, parse_expression(edit.value)) for name, edit in added.items()]
            _spread_arguments(copy)
        elif isinstance(copy, ast.Subscript):
            copy.slice = _as_slice(copy.slice)
        return copy


def _variables_of(entry: _Executed) -> set[str]:
    return entry.function.variables | {name for name in read_variables(entry.node) if name.startswith(SELF)}


def _find_bound(entry: _Executed) -> set[str]:
    if isinstance(entry.node, ast.Return):
        return {entry.function.fixture} - {""}
    return bound_variables(entry.node)


def _spread_arguments(call: ast.Call) -> None:
    """Write `f(*[1, 2], **{"a": 3})` as `f(1, 2, a=3)`."""
    arguments: list[ast.expr] = []
    for each in call.args:
        inner = each.value if isinstance(each, ast.Starred) else None
        arguments += inner.elts if isinstance(inner, (ast.List, ast.Tuple)) else [each]
    keywords: list[ast.keyword] = []
    for keyword in call.keywords:
        given = keyword.value if keyword.arg is None and isinstance(keyword.value, ast.Dict) else None
        names = [str(getattr(key, "value", "")) for key in given.keys] if given else []
        is_spread = given and all(name.isidentifier() for name in names)
        keywords += map(ast.keyword, names, given.values) if given and is_spread else [keyword]
    call.args, call.keywords = arguments, keywords


def _as_slice(index: ast.expr) -> ast.expr:
    """Write the index `slice(1, None)` as `1:`."""
    if not (isinstance(index, ast.Call) and variable_of(index.func) == "slice" and 0 < len(index.args) < 4):
        return index
    parts = [None if isinstance(each, ast.Constant) and each.value is None else each for each in index.args]
    lower, upper, step = [None, *parts, None] if len(parts) == 1 else [*parts, None][:3]
    return ast.Slice(lower, upper, step)


def _inline(statements: list[ast.stmt], expression: ast.AST, kept: Collection[str]) -> ast.AST:
    """Move the last assignments out of `statements` and into the expression, while it uses each of them once."""
    while statements and isinstance(last := statements[-1], ast.Assign) and len(last.targets) == 1:
        name = variable_of(last.targets[0])
        uses = [node for node in ast.walk(expression) if name and variable_of(node) == name]
        if len(uses) != 1 or name in kept or len(unparse(expression)) + len(unparse(last.value)) > _LONGEST_INLINED:
            break
        expression = _replace(expression, uses[0], last.value)
        statements.pop()
    return expression


def _replace(node: ast.AST, old: ast.AST, new: ast.AST) -> ast.AST:
    return new if node is old else copy_node(node, lambda child: _replace(child, old, new))
