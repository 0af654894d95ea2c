"""Resolves what a name stands for at a place in a module, by Python's rules of scope."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from proofmend.analysis.source import FunctionNode

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(eq=False)
class Scope:
    """The names that one module, class, function or comprehension binds."""

    node: ast.AST
    outer: "Scope | None" = None
    bound: dict[str, list[ast.AST]] = field(default_factory=dict)
    """The nodes that bind each name here. Those of `from ... import *` are under `*`."""
    declared: dict[str, ast.Global | ast.Nonlocal] = field(default_factory=dict)

    def outwards(self) -> Iterator["Scope"]:
        """Yield this scope, and then each that encloses it."""
        yield self
        if self.outer:
            yield from self.outer.outwards()


class Scopes:
    """All the scopes of one module. It tells which of them a name at a given node belongs to."""

    def __init__(self, tree: ast.Module) -> None:
        self.module = Scope(tree)
        self.statements: dict[ast.AST, ast.Import | ast.ImportFrom] = {}
        """The import that each alias is part of."""
        self.inside: dict[ast.AST, Scope] = {}
        """The scope that each function or class opens."""
        self._around: dict[ast.AST, Scope] = {}
        waiting: list[tuple[ast.AST, Scope]] = [(tree, self.module)]
        while waiting:  # a recursion would overflow on a long expression
            node, scope = waiting.pop()
            self._around[node] = scope
            self._record_bindings(node, scope)
            waiting += reversed(list(self._children(node, scope)))

    def around(self, node: ast.AST) -> Scope:
        """Return the scope in which `node` is evaluated."""
        return self._around[node]

    def owner(self, name: str, place: ast.AST) -> Scope:
        """Return the scope in which `name` is found when it is used at `place`.

        If nothing binds it, that is the module.
        """
        first = self.around(place)
        for scope in first.outwards():
            if isinstance(scope.declared.get(name), ast.Global):
                break
            if name in scope.bound and (scope is first or not isinstance(scope.node, ast.ClassDef)):
                return scope
        return self.module

    def binders(self, name: str, place: ast.AST) -> list[ast.AST]:
        """Return the nodes that bind what `name` means at `place`."""
        return self.owner(name, place).bound.get(name, [])

    def _record_bindings(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self.statements |= dict.fromkeys(node.names, node)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            scope.declared |= dict.fromkeys(node.names, node)
        elif (name := name_bound_by(node)) and not isinstance(scope.declared.get(name), ast.Nonlocal):
            (self.module if name in scope.declared else scope).bound.setdefault(name, []).append(node)

    def _children(self, node: ast.AST, scope: Scope) -> Iterator[tuple[ast.AST, Scope]]:
        """Yield the node's children, each with the scope that it is evaluated in."""
        if isinstance(node, FunctionNode | ast.Lambda | ast.ClassDef):
            inner = self.inside[node] = Scope(node, scope)
            body = node.body if isinstance(node.body, list) else [node.body]
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.arguments):
                    yield from ((p, inner if isinstance(p, ast.arg) else scope) for p in ast.iter_child_nodes(child))
                else:
                    yield child, inner if child in body else scope
        elif isinstance(node, _Comprehension):
            inner, first = Scope(node, scope), node.generators[0]
            parts = (*ast.iter_child_nodes(first), *(part for part in ast.iter_child_nodes(node) if part is not first))
            yield from ((part, scope if part is first.iter else inner) for part in parts)
        elif isinstance(node, ast.NamedExpr):
            yield node.target, next(each for each in scope.outwards() if not isinstance(each.node, _Comprehension))
            yield node.value, scope
        else:
            around = (scope.outer or scope) if isinstance(node, ast.arg) else scope  # for its annotation
            yield from ((child, around) for child in ast.iter_child_nodes(node))


def name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.alias(name, asname):
            return asname or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
        case ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None
