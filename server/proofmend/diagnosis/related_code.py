"""Finds the code that a reader of a failure and its suspects would look up next."""

import ast
import re
from collections.abc import Iterator, Sequence, Set
from os.path import isabs

from proofmend.analysis.modules import Modules, imported_from
from proofmend.analysis.source import Definition, Source, Sources, assigned_names, lines_of
from proofmend.probe.records import Failure

Located = tuple[str, Definition]
"""A definition, after its file."""

_MOST_NAMES = 8
_MOST_REEXPORTS = 3
_LONGEST_WHOLE_IMPORT = 10
_CODE_IN_TEXT = re.compile(
    r"""['"`<.](?=[A-Za-z_])(\w{3,})['"`>]|\b(\w{3,})\(|<(?:[\w.]+\.)?(\w{3,})[ >]|\b([A-Z][a-z]+[A-Z]\w+)"""
)
_SET_UP = ("setUp", "setUpClass", "setUpTestData", "setup_method", "setup_class")


class RelatedCode:
    """Looks names up in the files that a run imported. It goes by the syntax alone, and so misses some."""

    def __init__(self, modules: Set[str], sources: Sources) -> None:
        self._sources = sources
        self._modules = Modules(sorted(path for path in modules if path.endswith(".py") and not isabs(path)), sources)

    def find_named_in_error(self, failure: Failure, nearest: Sequence[str], ran: Sequence[str]) -> Iterator[Located]:
        """Yield the classes and functions that the error names.

        A name means what it does in one of the `nearest` files, or else its only definition in the files that `ran`.
        """
        text = "\n".join([failure.headline, *failure.causes])
        found = (name for groups in _CODE_IN_TEXT.findall(text) for name in groups if name)
        for name in list(dict.fromkeys([*found, failure.kind]))[:_MOST_NAMES]:
            if located := next(filter(None, (self._look_up(file, name) for file in nearest)), None):
                yield located
                continue
            everywhere = ((file, each) for file in ran for each in self._sources(file).definitions)
            alike = {(file, each.name): (file, each) for file, each in everywhere if each.node.name == name}
            if len(alike) == 1:
                yield from alike.values()

    def find_helpers(self, file: str, function: Definition) -> Iterator[Located]:
        """Yield the functions and classes that a function calls by name, and the methods that it uses of its own."""
        nodes = sorted((n for n in ast.walk(function.node) if isinstance(n, ast.Call | ast.Attribute)), key=_position)
        for node in nodes:
            match node:
                case ast.Call(func=ast.Name(id=name)):
                    found = self._look_up(file, name)
                case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                    found = self._find_member(file, ".".join(function.classes), name)
                case ast.Attribute(value=ast.Call(func=ast.Name(id="super")), attr=name):
                    found = self._find_inherited(file, ".".join(function.classes), name)
                case ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name)):
                    files = self._modules.find_files((module,), is_path=False) or self._imported_module(file, module)
                    found = self._look_up(files[0], name) if len(files) == 1 else None
                case _:
                    found = None
            if found and found[1] != function:
                yield found

    def find_set_up(self, file: str, test: Definition) -> Iterator[Located]:
        """Yield the fixtures in its own file that a test takes, and its class's methods that prepare it."""
        taken = {node.arg for node in ast.walk(test.node) if isinstance(node, ast.arg)}
        for found in self._sources(file).definitions:
            is_fixture = any("fixture" in ast.unparse(decorator) for decorator in found.node.decorator_list)
            is_set_up = found.classes == test.classes and found.node.name in _SET_UP
            if is_set_up or (is_fixture and found.node.name in taken):
                yield file, found

    def _look_up(self, file: str, name: str, reexports: int = _MOST_REEXPORTS) -> Located | None:
        if found := _last_named(self._sources(file), name):
            return file, found
        for statement, alias in self._imports_of(file, name) if reexports else ():
            for other in self._modules.find_files(imported_from(statement, file), is_path=bool(statement.level))[:1]:
                return self._look_up(other, alias.name, reexports - 1)
        return None

    def _imported_module(self, file: str, name: str) -> list[str]:
        found = ((s, (*imported_from(s, file), alias.name)) for s, alias in self._imports_of(file, name))
        return [path for statement, parts in found for path in self._modules.find_files(parts, bool(statement.level))]

    def _imports_of(self, file: str, name: str) -> Iterator[tuple[ast.ImportFrom, ast.alias]]:
        for statement in _imports_in(self._sources(file).tree.body):
            if isinstance(statement, ast.ImportFrom):
                yield from ((statement, alias) for alias in statement.names if (alias.asname or alias.name) == name)

    def _find_member(self, file: str, owner: str, name: str, depth: int = _MOST_REEXPORTS) -> Located | None:
        found = _last_named(self._sources(file), f"{owner}.{name}")
        return (file, found) if found else self._find_inherited(file, owner, name, depth)

    def _find_inherited(self, file: str, owner: str, name: str, depth: int = _MOST_REEXPORTS) -> Located | None:
        found = _last_named(self._sources(file), owner)
        for base in found.node.bases if depth and found and isinstance(found.node, ast.ClassDef) else ():
            parent = self._look_up(file, base.id) if isinstance(base, ast.Name) else None
            if parent and (member := self._find_member(parent[0], parent[1].name, name, depth - 1)):
                return member
        return None


def find_constants(source: Source, lines: range) -> Iterator[range]:
    """Yield the module's assignments to the names that these lines use."""
    used = _words_in(source, lines)
    return (lines_of(statement) for statement in source.tree.body if used.intersection(assigned_names(statement)))


def find_imports(source: Source, used_by: range | None = None) -> set[int]:
    """Return the lines of the module's imports: all of them, or those of the names that some lines use."""
    used = _words_in(source, used_by) if used_by else None
    lines: set[int] = set()
    for statement in _imports_in(source.tree.body):
        aliases = [a for a in statement.names if used is None or (a.asname or a.name).partition(".")[0] in used]
        whole = lines_of(statement)
        if aliases and len(whole) > _LONGEST_WHOLE_IMPORT:
            lines.update([whole[0], whole[-1], *(alias.lineno for alias in aliases)])
        elif aliases:
            lines.update(whole)
    return lines


def _imports_in(body: Sequence[ast.AST]) -> Iterator[ast.Import | ast.ImportFrom]:
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
            yield from _imports_in(list(ast.iter_child_nodes(node)))


def _words_in(source: Source, lines: range) -> set[str]:
    return set(re.findall(r"\w+", source.text(lines)))


def _last_named(source: Source, name: str) -> Definition | None:
    """Return the last definition with this qualified name, which is the one that counts after any overloads."""
    return next((found for found in reversed(source.definitions) if found.name == name), None)


def _position(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset
