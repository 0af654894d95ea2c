"""Patterns for an index, a range or a small count that is off by one. Larger numbers are never changed."""

import ast
from collections.abc import Iterator

from proofmend.repair.edits import CodeNode, TextEdit
from proofmend.repair.patterns.operators import is_idle
from proofmend.repair.site import COMMON, INDICATED, RARE, Mutation, MutationSite

_KIND = "an off-by-one"
_FURTHEST_INDEX = 9
_FURTHEST_BOUND = 2
_LARGEST_COUNT = 3
"""A larger number is a quantity, and moving it would only fit the code to a test."""


def index_off_by_one(site: MutationSite, node: ast.Subscript) -> Iterator[Mutation]:
    if not isinstance(index := node.slice, ast.Slice):
        yield from _moved(site, index, _FURTHEST_INDEX)
        if integer(index) == 1:
            yield Mutation(site.replace(index, "-1"), INDICATED, "a wrong sign", index)
        return
    for bound in filter(None, (index.lower, index.upper)):
        yield from _moved(site, bound, _FURTHEST_BOUND, droppable=0 if bound is index.lower else None)
    if index.upper and integer(index.upper) == -1:
        yield Mutation(site.replace(index.upper, ""), COMMON, _KIND, node)


def range_off_by_one(site: MutationSite, node: ast.Call) -> Iterator[Mutation]:
    if not (isinstance(node.func, ast.Name) and node.args):
        return
    first, *rest = node.args
    if node.func.id == "range":
        if len(rest) == 1 and integer(first) == 1:
            yield Mutation((TextEdit(site.start(first), site.start(rest[0]), ""),), INDICATED, _KIND, node)
        if not rest:
            yield Mutation(site.replace(first, f"1, {site.text(first)}"), COMMON, _KIND, node)
        for bound in node.args[:2]:
            yield from _moved(site, bound, _FURTHEST_BOUND if bound is first and rest else 1)
    elif node.func.id == "enumerate":
        starts = [*rest, *(keyword.value for keyword in node.keywords)]
        if not starts and not isinstance(first, ast.GeneratorExp):
            yield Mutation((TextEdit(site.stop(node) - 1, site.stop(node) - 1, ", start=1"),), INDICATED, _KIND, node)
        for start in starts:
            yield from _moved(site, start, _FURTHEST_BOUND)


def count_off_by_one(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    """Correct a position away from the index itself: a length, a stray `+ 1`, or a variable later used as an index."""
    if isinstance(node, ast.BinOp) and _offset(node) in (1, -1):
        yield Mutation(site.replace(node, site.operand(node.left)), COMMON, _KIND, node)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) == "len":
        if not isinstance(site.parents[node], ast.BinOp | ast.Compare | ast.UnaryOp) and not site.condition_of(node):
            yield Mutation(site.replace(node, f"{site.text(node)} - 1"), COMMON, _KIND, node)
    elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in _positions(site):
        for mutation in _moved(site, node.value, _FURTHEST_BOUND):
            yield Mutation(mutation.edits, max(mutation.priority, COMMON), _KIND, mutation.node)


def wrong_count(site: MutationSite, node: ast.Constant | ast.UnaryOp) -> Iterator[Mutation]:
    """Move a small number by one, or change its sign. If a step further passes too, the tests do not pin it down."""
    parent = site.parents.get(node)
    is_in_digits = site.text(node).strip("-( )").isdigit()
    if (value := integer(node)) is None or isinstance(parent, ast.UnaryOp) or not is_in_digits:
        return

    def written(number: int) -> tuple[TextEdit, ...]:
        needs_brackets = number < 0 and node is getattr(parent, "left", None)
        return site.replace(node, f"({number})" if needs_brackets else str(number))

    is_zero_operand = value == 0 and isinstance(parent, ast.BinOp)  # nobody adds zero on purpose
    for step in (-1, 1):
        if (
            abs(moved := value + step) <= _LARGEST_COUNT
            and not (is_zero_operand and moved < 0)
            and step != _step_across(node, parent)
        ):
            priority = INDICATED if is_zero_operand else RARE
            further = (written(moved + step),)
            yield Mutation(written(moved), priority, _KIND, node, control_mutations=further, weight=_weigh(moved))
    if 0 < abs(value) <= _LARGEST_COUNT and not (value > 0 and isinstance(parent, ast.BinOp)):
        yield Mutation(
            written(-value), RARE, "a wrong sign", node, control_mutations=(written(0),), weight=_weigh(-value)
        )


def _weigh(number: int) -> float:
    """Return how usual a small number is in code. The commonest are 0 and 1, and few are below -1."""
    return {0: 1, 1: 1, 2: 0.5, 3: 0.3, -1: 0.3}.get(number, 0.1)


def _step_across(limit: ast.expr, parent: ast.AST | None) -> int:
    """Return the step that takes a comparison's limit to its other side, as from `x < 0` to `x < 1`, or else 0.

    For whole numbers, `x <= 0` does the same. For any others, the step would move a quantity to fit a test.
    """
    if not isinstance(parent, ast.Compare) or len(parent.ops) > 1:
        return 0
    step = {ast.Lt: 1, ast.GtE: 1, ast.LtE: -1, ast.Gt: -1}.get(type(parent.ops[0]), 0)
    return -step if limit is parent.left else step


def _positions(site: MutationSite) -> set[str]:
    """Return the variables that are used in an index, or that an index is computed from."""
    nodes = list(site.parents)
    indexes = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    names = {name.id for index in indexes for name in ast.walk(index) if isinstance(name, ast.Name)}
    feeding = [node.value for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in names]
    return names | {name.id for value in feeding for name in ast.walk(value) if isinstance(name, ast.Name)}


def _moved(site: MutationSite, node: ast.expr, furthest: int, droppable: int | None = None) -> Iterator[Mutation]:
    """Yield the mutations that move a position by one. A literal that becomes `droppable` is left out."""
    if (value := integer(node)) is not None:
        for moved in (value - 1, value + 1):
            if max(abs(value), abs(moved)) <= furthest:
                yield Mutation(site.replace(node, "" if moved == droppable else str(moved)), INDICATED, _KIND, node)
    elif isinstance(node, ast.BinOp) and (offset := _offset(node)) is not None:
        if abs(offset) == 1:
            yield Mutation(site.replace(node, site.operand(node.left)), INDICATED, _KIND, node)
        if abs(offset) in (1, 2):
            priority = RARE if abs(offset) == 1 else COMMON
            yield Mutation(site.replace(node.right, str(3 - abs(offset))), priority, _KIND, node)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.BinOp | ast.Subscript) and not is_idle(node):
        for sign in "+-":
            yield Mutation(site.replace(node, f"{site.text(node)} {sign} 1"), INDICATED, _KIND, node)


def integer(node: CodeNode) -> int | None:
    """Return the value of an integer literal, which may be negative, or else None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and (value := integer(node.operand)):
        return -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def _offset(node: ast.BinOp) -> int | None:
    """Return the 2 of `n + 2`, or the -2 of `n - 2`."""
    if (value := integer(node.right)) is None or not isinstance(node.op, ast.Add | ast.Sub):
        return None
    return value if isinstance(node.op, ast.Add) else -value
