"""Cuts a module into functions and other statements, and finds those whose code differs between two versions."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from proofmend.analysis.source import MODULE, FunctionNode, Source, header_of, is_docstring, lines_of


@dataclass(frozen=True, eq=False)
class Part:
    """A function, the first lines of a class, or another statement of a module or a class."""

    source: Source
    classes: tuple[str, ...]
    node: ast.stmt

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, FunctionNode)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def name(self) -> str:
        own = [self.node.name] if isinstance(self.node, FunctionNode | ast.ClassDef) else self.bound_names[:1]
        return ".".join((*self.classes, *own)) or MODULE

    @cached_property
    def lines(self) -> range:
        return header_of(self.node) if isinstance(self.node, ast.ClassDef) else lines_of(self.node)

    @cached_property
    def text(self) -> str:
        return self.source.text(self.lines)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """All its nodes but for docstrings. Of a class, that is its decorators and bases."""
        node = self.node
        roots = [*node.decorator_list, *node.bases, *node.keywords] if isinstance(node, ast.ClassDef) else [node]
        return [inner for root in roots for inner in _walk_code(root)]

    @cached_property
    def bound_names(self) -> list[str]:
        """The names that it defines or, as with `TABLE.update(...)`, changes."""
        if isinstance(self.node, FunctionNode | ast.ClassDef):
            return [self.node.name]
        names = [node.asname or node.name.partition(".")[0] for node in self.nodes if isinstance(node, ast.alias)]
        changed = [node for node in self.nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        changed += [node.value for node in self.nodes if isinstance(node, ast.Expr)]
        return list(dict.fromkeys([*names, *filter(None, map(_root_name, changed))]))

    @property
    def shape(self) -> object:
        """A value that is equal for the same code, whatever its layout, comments and docstrings."""
        return self.classes, self.name, tuple(map(_describe, self.nodes))


def name_of(node: ast.AST) -> str:
    """Return the name that a node mentions: a variable's, an attribute's or a keyword's."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)) | ast.arg(arg=name):
            return name
    return ""


def list_parts(source: Source) -> list[Part]:
    parts = [Part(source, found.classes, found.node) for found in source.definitions]
    bodies = [((*p.classes, p.node.name), p.node.body) for p in parts if isinstance(p.node, ast.ClassDef)]
    for owner, body in [((), source.tree.body), *bodies]:
        others = (node for node in body if not isinstance(node, FunctionNode | ast.ClassDef | ast.Pass))
        parts += [Part(source, owner, node) for node in others if not is_docstring(node)]
    return sorted(parts, key=lambda part: part.lines.start)


def find_differing(old: Sequence[Part], new: Sequence[Part]) -> tuple[list[Part], list[Part]]:
    """Return the parts of each version that the other does not have."""
    same_text = {(part.classes, part.text) for part in old} & {(part.classes, part.text) for part in new}
    old, new = ([part for part in parts if (part.classes, part.text) not in same_text] for parts in (old, new))
    same = {part.shape for part in old} & {part.shape for part in new}
    return [part for part in old if part.shape not in same], [part for part in new if part.shape not in same]


def _walk_code(root: ast.AST) -> Iterator[ast.AST]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed([child for child in ast.iter_child_nodes(node) if not is_docstring(child)])


def _describe(node: ast.AST) -> tuple[object, ...]:
    """Return what a node holds besides its children, and how many of those it has in each field."""
    described: list[object] = [type(node).__name__]
    for name, value in ast.iter_fields(node):
        items = [item for item in (value if isinstance(value, list) else [value]) if not is_docstring(item)]
        described.append(name == "kind" or tuple(isinstance(item, ast.AST) or repr(item) for item in items))
    return tuple(described)


def _root_name(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
