"""Small tools for syntax trees: copying with changes, and finding the variables that code binds and reads."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, Callable, TypeVar, Union

N = TypeVar("N", bound=ast.AST)
FunctionNode = Union[ast.FunctionDef, ast.AsyncFunctionDef]

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SELF = "self."


def copy_node(node: N, transform: Callable[[Any], Any], **fields: object) -> N:
    """Return a copy of the node with these `fields`, and with `transform` applied to the children in the others."""
    for name, value in ast.iter_fields(node):
        if name in fields:
            continue
        if isinstance(value, list):
            fields[name] = [transform(item) if isinstance(item, ast.AST) else item for item in value]
        else:
            fields[name] = transform(value) if isinstance(value, ast.AST) else value
    return ast.copy_location(type(node)(**fields), node)


def parse_expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def unparse(node: ast.AST) -> str:
    return ast.unparse(ast.fix_missing_locations(node))


def dotted_name(node: ast.AST) -> str:
    """Return the text of a name such as `shop.cart.Cart`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def variable_of(node: ast.AST) -> str:
    """Return the variable that the node is, or nothing. An attribute of a test's `self` counts as a variable."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
        return SELF + node.attr
    return node.id if isinstance(node, ast.Name) and node.id != "self" else ""


def bound_variables(node: ast.AST) -> set[str]:
    """Return the variables that a statement binds in its own scope."""
    found = set()
    for inner in _walk_scope(node):
        if isinstance(inner, DEFINITIONS):
            found.add(inner.name)
        elif isinstance(inner, ast.alias):
            found.add(inner.asname or inner.name.partition(".")[0])
        elif isinstance(inner, ast.ExceptHandler) and inner.name:
            found.add(inner.name)
        elif isinstance(getattr(inner, "ctx", None), ast.Store):
            found.add(variable_of(inner))
    return found - {""}


def read_variables(node: ast.AST) -> set[str]:
    """Return the variables that code reads from the scope that it stands in."""
    if name := variable_of(node):
        return set() if isinstance(getattr(node, "ctx", None), ast.Store) else {name}
    found = {name for child in ast.iter_child_nodes(node) for name in read_variables(child)}
    if isinstance(node, ast.AugAssign):
        found.add(variable_of(node.target))
    elif isinstance(node, COMPREHENSIONS):
        found -= {name for generator in node.generators for name in bound_variables(generator.target)}
    elif isinstance(node, (*FUNCTIONS, ast.Lambda)):
        parameters = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        body = node.body if isinstance(node.body, list) else []
        found -= parameters.union(*map(bound_variables, body))
        found = {name for name in found if not ("self" in parameters and name.startswith(SELF))}
    return found - {""}


def _walk_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*DEFINITIONS, *COMPREHENSIONS, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _walk_scope(child)
