"""Finds the lines of a file that use a name, and which of those uses an import alone explains. It needs no Jedi."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from proofmend.analysis.source import FunctionNode, Source, lines_of

_BINDERS = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.arg, ast.Global, ast.ExceptHandler),
    *(ast.MatchAs, ast.MatchStar, ast.MatchMapping),
)
_NAMERS = (*_BINDERS, ast.keyword, ast.Nonlocal, ast.MatchClass)


@dataclass(frozen=True)
class ImportedName:
    """An expression that means the same wherever it follows this import statement."""

    statement: str
    expression: str


@dataclass(frozen=True)
class NameUse:
    """One line's use of a name. `imported` is set if an import alone decides what it means."""

    line: int
    word: str
    """The name, or the alias under which it was imported."""
    imported: ImportedName | None = None


def find_usages(source: Source, name: str) -> list[NameUse]:
    """Return the uses of `name` as code. If the syntax tree cannot be trusted, the text is searched instead.

    Most uses of a widely used name go through an import, and so need no inference of their own.
    """
    found = list(dict.fromkeys(_in_tree(source, name)))
    # Before Python 3.12, what is in an f-string may be placed on the wrong line.
    if source.syntax_error or any(s.word not in source.text(range(s.line, s.line + 1)) for s in found):
        return find_in_text(source, {name, *(usage.word for usage in found)})
    return found


def find_in_text(source: Source, words: set[str]) -> list[NameUse]:
    """Return the uses of these words anywhere in the text, strings and comments included."""
    lines = enumerate(source.lines, start=1)
    return [NameUse(number, word) for number, line in lines for word in words if word in line and columns(line, word)]


def columns(line: str, word: str) -> list[int]:
    """Return the columns at which `word` stands as a whole word."""
    return [match.start() for match in re.finditer(rf"\b{re.escape(word)}\b", line)]


def _in_tree(source: Source, name: str) -> Iterator[NameUse]:
    words = {name, *re.findall(rf"\b{re.escape(name)}[\s\\]+as[\s\\]+(\w+)", source.content)}
    relevant = re.compile(rf"\b({'|'.join(map(re.escape, words))}|global)\b")
    outside = list(_outside_functions(source.tree))
    functions = [n for n in outside if isinstance(n, FunctionNode) and relevant.search(source.text(lines_of(n)))]
    insides = [list(ast.walk(function))[1:] for function in functions]
    at_top = _bindings([*outside, *(node for nodes in insides for node in nodes if isinstance(node, ast.Global))])
    for nodes, own in ((outside, {}), *((nodes, _bindings(nodes)) for nodes in insides)):
        ways = at_top | {bound: own[bound] | at_top.get(bound, set()) for bound in own}
        imports = {bound: only for bound in ways if len(ways[bound]) == 1 and (only := next(iter(ways[bound])))}
        for node in nodes:
            if isinstance(node, ast.Name):
                if node.id in words:
                    yield NameUse(node.lineno, node.id, _imported_name(node, imports))
            elif isinstance(node, ast.Attribute):
                if node.attr == name:
                    yield NameUse(node.end_lineno or node.lineno, name, _imported_name(node, imports))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                yield from _in_import(node, name)
            elif isinstance(node, _NAMERS) and name in _own_words(node):
                yield NameUse(node.lineno, name)


def _outside_functions(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, FunctionNode):
            waiting += ast.iter_child_nodes(node)


def _bindings(nodes: list[ast.AST]) -> dict[str, set[str | None]]:
    """Return, for each name, the import statements that bind it, and None if anything else does."""
    found: defaultdict[str, set[str | None]] = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                found[node.id].add(None)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name.partition(".")[0]].add(_single_import(node, alias))
        elif isinstance(node, _BINDERS):
            for word in _own_words(node):
                found[word].add(None)
    return found


def _in_import(node: ast.Import | ast.ImportFrom, name: str) -> Iterator[NameUse]:
    if name in _own_words(node):
        yield NameUse(node.lineno, name)
    for alias in node.names:
        if name in (alias.name, alias.asname):
            yield NameUse(alias.lineno, name, ImportedName(_single_import(node, alias), alias.asname or alias.name))
        elif name in alias.name.split("."):
            yield NameUse(alias.lineno, name)


def _single_import(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    origin = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
    return f"{origin}import {alias.name}{f' as {alias.asname}' if alias.asname else ''}"


def _imported_name(node: ast.expr, imports: dict[str, str]) -> ImportedName | None:
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name) and node.id in imports:
        return ImportedName(imports[node.id], ".".join([node.id, *parts]))
    return None


def _own_words(node: ast.AST) -> list[str]:
    fields = (field if isinstance(field, list) else [field] for field in vars(node).values())
    return [word for values in fields for value in values if isinstance(value, str) for word in value.split(".")]
