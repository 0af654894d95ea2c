"""Finds the choices in code that decide nothing, since every branch does the same.

A change that makes one has removed a check, however well it passes the tests.
"""

import ast
from collections.abc import Iterator, Sequence

from proofmend.analysis.source import FunctionNode

_Block = Sequence[ast.stmt]
_JUMPS = ast.Return | ast.Raise | ast.Break | ast.Continue


def count_idle_choices(code: ast.AST) -> int:
    """Count the conditions, handlers and operators in `code` whose alternatives are all written alike."""
    count = 0
    for node in ast.walk(code):
        if isinstance(node, FunctionNode):
            count += sum(_check_block(node.body, [ast.Return(ast.Constant(None))])) + _has_one_result(node)
        elif isinstance(node, ast.Module):
            count += sum(_check_block(node.body, []))
        elif isinstance(node, ast.IfExp):
            count += _are_same(node.body, node.orelse)
        elif isinstance(node, ast.BoolOp):
            count += len(set(map(ast.unparse, node.values))) < len(node.values)
        elif isinstance(node, ast.Compare):
            count += _are_same(node.left, node.comparators[0])
    return count


def _check_block(block: _Block, afterwards: _Block) -> Iterator[bool]:
    """Yield whether each choice among these statements is idle. `afterwards` is what runs when they have ended."""
    for position, node in enumerate(block):
        rest = [*block[position + 1 :], *afterwards]
        if branches := _list_branches(node):
            yield len({_write_path([*branch, *rest]) for branch in branches}) == 1
        if position and isinstance(node, ast.If) and len(node.body) == 1 and not node.orelse:
            yield _sets_same_constant(block[position - 1], node.body[0])
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            yield from _check_block(node.body, [ast.Continue()])
            yield from _check_block(node.orelse, rest)
        elif not isinstance(node, FunctionNode):
            for inner in _list_blocks(node):
                yield from _check_block(inner, rest)


def _list_branches(node: ast.stmt) -> list[_Block]:
    """Return the blocks of which the statement runs one, or nothing if it makes no choice."""
    if isinstance(node, ast.If):
        return [node.body, node.orelse]
    if isinstance(node, ast.Match) and len(node.cases) > 1:
        return [case.body for case in node.cases]
    if isinstance(node, ast.Try) and node.handlers:
        success = node.body[-1:] if isinstance(node.body[-1], _JUMPS) else node.orelse
        return [success, *(handler.body for handler in node.handlers)]
    return []


def _list_blocks(node: ast.stmt) -> list[_Block]:
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    return [*(getattr(node, name, []) for name in ("body", "orelse", "finalbody")), *(each.body for each in clauses)]


def _write_path(statements: _Block) -> tuple[str, ...]:
    """Return the text of the statements that run, up to the first that jumps away."""
    path = []
    for node in statements:
        if not isinstance(node, ast.Pass):
            path.append("return None" if isinstance(node, ast.Return) and not node.value else ast.unparse(node))
        if isinstance(node, _JUMPS):
            break
    return tuple(path)


def _sets_same_constant(default: ast.stmt, override: ast.stmt) -> bool:
    return isinstance(default, ast.Assign) and isinstance(default.value, ast.Constant) and _are_same(default, override)


def _has_one_result(function: FunctionNode) -> bool:
    """Return whether the function ends in a `return`, has others too, and gives the same constant from them all."""
    values = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)]
    results = {ast.unparse(value) if isinstance(value, ast.Constant) else None for value in values}
    return isinstance(function.body[-1], ast.Return) and len(values) > 1 and len(results) == 1 and None not in results


def _are_same(one: ast.AST, other: ast.AST) -> bool:
    return ast.dump(one) == ast.dump(other)
