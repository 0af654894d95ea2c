"""A suspect's code as the patterns see it, and the slips that they propose."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from proofmend.analysis.source import FunctionNode, Source
from proofmend.diagnosis.suspects import Suspect
from proofmend.probe.records import Failure
from proofmend.repair.name_index import NameIndex

Node = ast.expr | ast.stmt | ast.keyword | ast.alias


class Priority(IntEnum):
    """How unlikely it is that a person made this slip. Of two that pass, the less odd one wins."""

    MATCHES_HEAD = 0
    """The mended line is the committed one."""
    INDICATED = 1
    """The classic slips, and those that the error or the code itself points at."""
    COMMON = 2
    RARE = 3


@dataclass(frozen=True, order=True)
class Edit:
    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class Mutation:
    """The edits that would undo it."""

    edits: tuple[Edit, ...]
    priority: Priority
    kind: str
    """Such as "a wrong comparison"."""
    node: Node
    inverts: bool = False
    """It exchanges a condition's two branches, and so cannot disable one."""
    equivalence_key: object = None
    """Slips that share one are known to behave alike, and the first of them is preferred."""
    control_mutations: tuple[tuple[Edit, ...], ...] = ()
    """Changes that are plainly wrong if this one is right. The tests have to tell it from them."""


@dataclass(frozen=True)
class MutationSite:
    suspect: Suspect
    source: Source
    failure: Failure
    vocabulary: NameIndex

    @cached_property
    def root(self) -> ast.stmt | None:
        function = self.source.function_at(self.suspect.line)
        return function.node if function else self.source.statement_at(self.suspect.line)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        nodes = ast.walk(self.root) if self.root else ()
        return {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def nodes(self) -> list[Node]:
        """What the test ran, in order, and the defaults of parameters. Annotations and decorators are left out."""
        if isinstance(root := self.root, FunctionNode):
            parts = [*root.args.defaults, *filter(None, root.args.kw_defaults), *root.body]
            ran: list[Node] = [root, *(node for part in parts for node in self._ran(part))]
        else:
            ran = list(self._ran(root)) if root else []
        found = filter(self._has_true_position, ran)
        return sorted(found, key=lambda node: (node.lineno, node.col_offset))

    def _ran(self, node: ast.AST) -> Iterator[Node]:
        executed = self.suspect.executed
        if (
            isinstance(node, ast.stmt)
            and executed
            and executed.keys().isdisjoint(range(node.lineno, _last_line(node) + 1))
        ):
            return
        if isinstance(node, Node):
            yield node
        for child in ast.iter_child_nodes(node):
            if child not in (getattr(node, "annotation", None), getattr(node, "returns", None)):
                yield from () if isinstance(child, ast.arguments) else self._ran(child)

    def _has_true_position(self, node: Node) -> bool:
        """Before Python 3.12, what is inside an f-string may not."""
        if not any(isinstance(above, ast.JoinedStr) for above in self.ancestors(node)):
            return True
        return re.sub(r"[\s'\"()]", "", self.text(node)) == re.sub(r"[\s'\"()]", "", ast.unparse(node))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def function_of(self, node: ast.AST) -> FunctionNode | None:
        return next((above for above in self.ancestors(node) if isinstance(above, FunctionNode)), None)

    def local_names(self, node: ast.AST) -> list[str]:
        return list(dict.fromkeys(name for above in self.ancestors(node) for name in self._assigned.get(above, ())))

    @cached_property
    def _assigned(self) -> dict[ast.AST, list[str]]:
        functions = (node for node in (self.root, *self.parents) if isinstance(node, FunctionNode))
        return {function: list(assigned_names([function.args, *function.body])) for function in functions}

    @cached_property
    def reads(self) -> Counter[str]:
        """How often each variable is read here, and each of the module's constants anywhere in it."""
        own = (node.id for node in self.parents if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        reads = Counter[str](re.findall(r"\b[A-Z][A-Z0-9_]*\b", self.source.content))
        reads.subtract(self.constants)
        reads.update(name for name in own if not name.isupper())
        return reads

    @cached_property
    def constants(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?m)^([A-Z][A-Z0-9_]*)\s*[:=]", self.source.content)))

    def condition_of(self, node: ast.AST) -> ast.expr | None:
        """The condition of the branch that `node` helps to decide, if any."""
        for inner, outer in itertools.pairwise([node, *self.ancestors(node)]):
            if inner is getattr(outer, "test", None) or inner in getattr(outer, "ifs", ()):
                return inner if isinstance(inner, ast.expr) else None
        return None

    def start(self, node: Node) -> int:
        return span_of(self.source, node)[0]

    def stop(self, node: Node) -> int:
        return span_of(self.source, node)[1]

    def text(self, node: Node) -> str:
        return self.source.content[slice(*span_of(self.source, node))]

    def replace(self, node: Node, text: str) -> tuple[Edit, ...]:
        return (Edit(*span_of(self.source, node), text),)

    def replace_between(self, left: Node, right: Node, text: str) -> tuple[Edit, ...]:
        """Replace the operator between two operands, whatever brackets and comments surround it."""
        start = self.stop(left)
        gap = re.sub(r"#.*|[()\\]", lambda match: " " * len(match[0]), self.source.content[start : self.start(right)])
        return (Edit(start + len(gap) - len(gap.lstrip()), start + len(gap.rstrip()), text),)

    def operand(self, node: ast.expr) -> str:
        """Its text, in brackets if it binds more loosely than arithmetic."""
        is_loose = isinstance(node, ast.BoolOp | ast.Compare | ast.IfExp | ast.Lambda | ast.NamedExpr)
        return f"({self.text(node)})" if is_loose else self.text(node)


def assigned_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """What these statements bind, without looking into the functions and classes that they define."""
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
            continue
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.ExceptHandler) and node.name:
            yield node.name
        yield from assigned_names(ast.iter_child_nodes(node))


def span_of(source: Source, node: Node) -> tuple[int, int]:
    return source.offset(node.lineno, node.col_offset), source.offset(_last_line(node), node.end_col_offset or 0)


def _last_line(node: Node) -> int:
    return node.end_lineno or node.lineno


Pattern = Callable[[MutationSite, Node], Iterator[Mutation]]
"""Gives the slips of one kind that may have made this node what it is."""
