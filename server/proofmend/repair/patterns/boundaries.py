"""An index or a range off by one. A literal moves only where it is a position, never where it is a quantity."""

import ast
from collections.abc import Iterator

from proofmend.repair.patterns.operators import is_idle
from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority

_KIND = "an off-by-one"
_FURTHEST_INDEX = 9
_FURTHEST_BOUND = 2


def index_off_by_one(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not isinstance(node, ast.Subscript):
        return
    if not isinstance(index := node.slice, ast.Slice):
        yield from _moved(site, index, _FURTHEST_INDEX)
        if integer(index) == 1:
            yield Mutation(site.replace(index, "-1"), Priority.INDICATED, "a wrong sign", index)
        return
    for bound in filter(None, (index.lower, index.upper)):
        yield from _moved(site, bound, _FURTHEST_BOUND, droppable=0 if bound is index.lower else None)
    if index.upper and integer(index.upper) == -1:
        yield Mutation(site.replace(index.upper, ""), Priority.COMMON, _KIND, node)


def range_off_by_one(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args):
        return
    first, *rest = node.args
    if node.func.id == "range":
        if len(rest) == 1 and integer(first) == 1:
            yield Mutation((Edit(site.start(first), site.start(rest[0]), ""),), Priority.INDICATED, _KIND, node)
        if not rest:
            yield Mutation(site.replace(first, f"1, {site.text(first)}"), Priority.COMMON, _KIND, node)
        for bound in node.args[:2]:
            yield from _moved(site, bound, _FURTHEST_BOUND if bound is first and rest else 1)
    elif node.func.id == "enumerate":
        starts = [*rest, *(keyword.value for keyword in node.keywords)]
        if not starts and not isinstance(first, ast.GeneratorExp):
            yield Mutation(
                (Edit(site.stop(node) - 1, site.stop(node) - 1, ", start=1"),), Priority.INDICATED, _KIND, node
            )
        for start in starts:
            yield from _moved(site, start, _FURTHEST_BOUND)


def count_off_by_one(site: MutationSite, node: Node) -> Iterator[Mutation]:
    """Away from the index itself: in a length, a stray `+ 1`, or a variable that is later used as one."""
    if isinstance(node, ast.BinOp) and _offset(node) in (1, -1):
        yield Mutation(site.replace(node, site.operand(node.left)), Priority.COMMON, _KIND, node)
    elif isinstance(node, ast.Call) and ast.unparse(node.func) == "len":
        if not isinstance(site.parents[node], ast.BinOp | ast.Compare | ast.UnaryOp) and not site.condition_of(node):
            yield Mutation(site.replace(node, f"{site.text(node)} - 1"), Priority.COMMON, _KIND, node)
    elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in _positions(site):
        for slip in _moved(site, node.value, _FURTHEST_BOUND):
            yield Mutation(slip.edits, max(slip.priority, Priority.COMMON), _KIND, slip.node)


def _positions(site: MutationSite) -> set[str]:
    """The variables that are used in an index, or that one is computed from."""
    nodes = list(site.parents)
    indexes = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    names = {name.id for index in indexes for name in ast.walk(index) if isinstance(name, ast.Name)}
    feeding = [node.value for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in names]
    return names | {name.id for value in feeding for name in ast.walk(value) if isinstance(name, ast.Name)}


def _moved(site: MutationSite, node: ast.expr, furthest: int, droppable: int | None = None) -> Iterator[Mutation]:
    if (value := integer(node)) is not None:
        for moved in (value - 1, value + 1):
            if max(abs(value), abs(moved)) <= furthest:
                yield Mutation(
                    site.replace(node, "" if moved == droppable else str(moved)), Priority.INDICATED, _KIND, node
                )
    elif isinstance(node, ast.BinOp) and (offset := _offset(node)) is not None:
        if abs(offset) == 1:
            yield Mutation(site.replace(node, site.operand(node.left)), Priority.INDICATED, _KIND, node)
        if abs(offset) in (1, 2):
            oddness = Priority.RARE if abs(offset) == 1 else Priority.COMMON
            yield Mutation(site.replace(node.right, str(3 - abs(offset))), oddness, _KIND, node)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.BinOp | ast.Subscript) and not is_idle(node):
        for sign in "+-":
            yield Mutation(site.replace(node, f"{site.text(node)} {sign} 1"), Priority.INDICATED, _KIND, node)


def integer(node: Node) -> int | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and (value := integer(node.operand)):
        return -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def _offset(node: ast.BinOp) -> int | None:
    """The 2 in `n + 2`."""
    if (value := integer(node.right)) is None or not isinstance(node.op, ast.Add | ast.Sub):
        return None
    return value if isinstance(node.op, ast.Add) else -value
