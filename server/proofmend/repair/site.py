"""The types that the repair patterns work with: a suspect's code, and the mutations that they propose for it."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from proofmend.analysis.scopes import name_bound_by
from proofmend.analysis.source import FunctionNode, Source, lines_of
from proofmend.diagnosis.suspects import Suspect
from proofmend.probe.records import Failure
from proofmend.repair.edits import CodeNode, TextEdit, span_of
from proofmend.repair.name_index import NameIndex, last_name


class Priority(IntEnum):
    """How likely it is that a person made this mistake. A lower value is tried first, and wins a tie."""

    MATCHES_HEAD = 0
    """The mutation restores the line that is committed."""
    INDICATED = 1
    """The mistake is a classic one, or the error or the code itself points at it."""
    COMMON = 2
    RARE = 3


INDICATED, COMMON, RARE = Priority.INDICATED, Priority.COMMON, Priority.RARE


@dataclass(frozen=True)
class Mutation:
    """The edits that would undo one possible mistake at `node`."""

    edits: tuple[TextEdit, ...]
    priority: Priority
    kind: str
    """Names the mistake for the user, such as "a wrong comparison"."""
    node: CodeNode
    inverts: bool = False
    """True if it exchanges a condition's two branches, and so cannot disable one."""
    equivalence_key: object = None
    """Mutations that share a key are known to behave alike, and the first of them is preferred."""
    control_mutations: tuple[tuple[TextEdit, ...], ...] = ()
    """These changes are plainly wrong if this one is right. The tests have to tell it from them."""
    weight: float = 1
    """How usual the new code is, beside that of the pattern's other mutations."""


@dataclass(frozen=True)
class MutationSite:
    """One suspect function or statement, with what the patterns need to read it and to write edits for it."""

    suspect: Suspect
    source: Source
    failure: Failure
    names: NameIndex
    is_loaded_again: bool = False
    """A child process of the test loads the file from disk."""

    @cached_property
    def root(self) -> ast.stmt | None:
        function = self.source.function_at(self.suspect.line)
        return function.node if function else self.source.statement_at(self.suspect.line)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        nodes = ast.walk(self.root) if self.root else ()
        return {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def nodes(self) -> list[CodeNode]:
        """The nodes that the test ran, and the defaults of parameters, in order.

        Annotations and decorators are left out.
        """
        if isinstance(root := self.root, FunctionNode):
            parts = [*root.args.defaults, *filter(None, root.args.kw_defaults), *root.body]
            ran: list[CodeNode] = [root, *(node for part in parts for node in self._executed_nodes(part))]
        else:
            ran = list(self._executed_nodes(root)) if root else []
        return sorted(filter(self._has_true_position, ran), key=lambda node: (node.lineno, node.col_offset))

    def _executed_nodes(self, node: ast.AST) -> Iterator[CodeNode]:
        lines = self.suspect.executed.keys()
        if lines and isinstance(node, ast.stmt) and lines.isdisjoint(range(node.lineno, lines_of(node).stop)):
            return
        if isinstance(node, CodeNode):
            yield node
        annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
        for child in ast.iter_child_nodes(node):
            if child not in annotations and not isinstance(child, ast.arguments):
                yield from self._executed_nodes(child)

    def _has_true_position(self, node: CodeNode) -> bool:
        """Return whether the node is where it says. Before Python 3.12, a node inside an f-string may not be."""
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
        return {function: list(names_bound_in([function.args, *function.body])) for function in functions}

    @cached_property
    def reads(self) -> Counter[str]:
        """Count the reads of each variable in this code, and of each constant in the whole module."""
        own = (node.id for node in self.parents if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        reads = Counter[str](re.findall(r"\b[A-Z][A-Z0-9_]*\b", self.source.content))
        reads.subtract(self.constants)
        reads.update(name for name in own if not name.isupper())
        return reads

    @cached_property
    def constants(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?m)^([A-Z][A-Z0-9_]*)\s*[:=]", self.source.content)))

    def condition_of(self, node: ast.AST) -> ast.expr | None:
        """Return the condition of the branch that `node` helps to decide, if there is one."""
        for inner, outer in itertools.pairwise([node, *self.ancestors(node)]):
            if inner is getattr(outer, "test", None) or inner in getattr(outer, "ifs", ()):
                return inner if isinstance(inner, ast.expr) else None
        return None

    def start(self, node: CodeNode) -> int:
        return span_of(self.source, node)[0]

    def stop(self, node: CodeNode) -> int:
        return span_of(self.source, node)[1]

    def text(self, node: CodeNode) -> str:
        return self.source.content[slice(*span_of(self.source, node))]

    def replace(self, node: CodeNode, text: str) -> tuple[TextEdit, ...]:
        return (TextEdit(*span_of(self.source, node), text),)

    def replace_last_name(self, node: CodeNode, text: str) -> tuple[TextEdit, ...]:
        """Return the edit that replaces a variable's name, or the `b` of `a.b`."""
        return (TextEdit(self.stop(node) - len(last_name(node)), self.stop(node), text),)

    def replace_between(self, left: CodeNode, right: CodeNode, text: str) -> tuple[TextEdit, ...]:
        """Return the edit that replaces the operator between two operands, keeping brackets and comments."""
        start = self.stop(left)
        gap = re.sub(r"#.*|[()\\]", lambda match: " " * len(match[0]), self.source.content[start : self.start(right)])
        return (TextEdit(start + len(gap) - len(gap.lstrip()), start + len(gap.rstrip()), text),)

    def operand(self, node: ast.expr) -> str:
        """Return the node's text, in brackets if it binds more loosely than arithmetic."""
        is_loose = isinstance(node, ast.BoolOp | ast.Compare | ast.IfExp | ast.Lambda | ast.NamedExpr)
        return f"({self.text(node)})" if is_loose else self.text(node)


def names_bound_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the names that these statements bind, without looking into the functions and classes that they define."""
    for node in nodes:
        if not isinstance(node, ast.pattern) and (name := name_bound_by(node)):
            yield name
        if not isinstance(node, FunctionNode | ast.ClassDef):
            yield from names_bound_in(ast.iter_child_nodes(node))
