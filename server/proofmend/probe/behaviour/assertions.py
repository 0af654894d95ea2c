"""Gives all of a test's assertions one form, whichever framework they are written for.

Each becomes an `assert` with no message. A varied input makes the expected values wrong, so only the operands matter.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from .syntax import copy_node, dotted_name, last_name

EXPECTING = "__proofmend_expecting__"
"""This name stands for any context manager in which the test expects an exception."""

_RAISES = re.compile(r"(assert)?raises(regexp?|message)?")
_OPERATORS: dict[str, type[ast.cmpop]] = {
    "equal": ast.Eq,
    "notequal": ast.NotEq,
    "less": ast.Lt,
    "lessequal": ast.LtE,
    "greater": ast.Gt,
    "greaterequal": ast.GtE,
    "in": ast.In,
    "notin": ast.NotIn,
}
_STANDARD = re.compile(r"assert(\w*equals?|true|false|is\w*|notisinstance|(not)?(in|regex)|less|greater|contains)")


def simplify_assertions(node: Any) -> Any:
    """Return a copy of the tree with its assertions in the one form."""
    if isinstance(node, ast.Assert):
        return _make_assert(node.test, node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and (test := _find_asserted(node.value)):
        return _make_assert(test, node)
    if isinstance(node, ast.withitem) and isinstance(call := node.context_expr, ast.Call):
        name = _plain_name(call)
        if _RAISES.fullmatch(name) or name == "subtest" or dotted_name(call.func) == "subtests.test":
            return ast.withitem(ast.Name(EXPECTING, ast.Load()), node.optional_vars)
    return copy_node(node, simplify_assertions)


def list_operands(test: ast.expr) -> list[ast.expr]:
    """Return the expressions that an assertion compares or checks."""
    if isinstance(test, ast.Compare):
        return [test.left, *test.comparators]
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return list_operands(test.operand)
    if isinstance(test, ast.BoolOp):
        return [operand for value in test.values for operand in list_operands(value)]
    return list(test.elts) if isinstance(test, ast.Tuple) else [test]


def _make_assert(test: ast.expr, place: ast.stmt) -> ast.Assert:
    return ast.copy_location(ast.Assert(copy_node(test, simplify_assertions), None), place)


def _plain_name(call: ast.Call) -> str:
    return last_name(call.func).replace("_", "").lower()


def _find_asserted(call: ast.Call) -> ast.expr | None:
    """Return what a call such as `self.assertEqual(a, b)` checks, or None if it is no assertion."""
    name, arguments = _plain_name(call), call.args
    if any(isinstance(argument, ast.Starred) for argument in arguments[:2]):
        return None
    if found := _RAISES.fullmatch(name):
        if not (given := arguments[2 if found[2] else 1 :]):
            return None
        return (
            given[0].body
            if isinstance(given[0], ast.Lambda) and not given[1:]
            else ast.Call(given[0], given[1:], call.keywords)
        )
    if (operator := _OPERATORS.get(name.removeprefix("assert"))) and name.startswith("assert") and len(arguments) > 1:
        return ast.Compare(arguments[0], [operator()], [arguments[1]])
    if _STANDARD.fullmatch(name):
        return ast.Tuple(arguments[:2], ast.Load())
    return call if name.startswith("assert") or dotted_name(call.func) in ("self.fail", "pytest.fail") else None
