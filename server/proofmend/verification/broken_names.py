"""Finds the undefined names and broken imports that a draft brings into code that no test runs.

The project's own code is only read, since to import a script could run it. A finding fails the draft, so whatever may
be meant is left alone: guarded code, modules that make their names as they run, and faults that the project has today.
"""

import ast
import builtins
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from proofmend.analysis.imports import module_parts
from proofmend.analysis.modules import Modules, Parts, imported_from
from proofmend.analysis.scopes import Scopes
from proofmend.analysis.source import source_of
from proofmend.workspace.draft import Draft, Read

_BUILTINS = frozenset(
    {*vars(builtins), "WindowsError", "PythonFinalizationError", "ImportCycleError", "frozendict", "sentinel"}
    | {"_", "get_ipython", "display"}  # gettext and IPython add these
)
_MAKES_NAMES = re.compile(r"\b(globals|locals|vars)\(\)|\bexec\(|sys\.modules\[|global_enum|def __getattr__\((?!self)")
_DEPENDS_ON_SYSTEM = re.compile(r"(?i)version|platform|os\.name|\b(is_?)?(py\d*|pypy|win(dows)?|mac(os)?|linux)\b|has_")
_CATCHES = re.compile(r"\b(NameError|ImportError|ModuleNotFoundError|AttributeError)\b")
_PACKAGING = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml|.*requirements.*\.(txt|in))"
)
_TYPE_CHECKING = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "t.TYPE_CHECKING")
_MOST_FILES = 200


@dataclass(frozen=True)
class BrokenName:
    """A use of a name that would raise an error as soon as its line ran."""

    file: str
    line: int
    name: str
    module: str = ""
    """For an import or an attribute, the module that is asked for `name`. With no `name`, it is itself missing."""
    kind: Literal["variable", "own", "library"] = "variable"
    """Only the project's interpreter can tell whether the import of a `library` is really broken."""

    def __str__(self) -> str:
        if self.kind == "variable":
            return f"{self.file}:{self.line} uses {self.name}, which is not defined there"
        if self.name:
            return f"{self.file}:{self.line} uses {self.name}, which the module {self.module} does not have"
        return f"{self.file}:{self.line} imports {self.module}, which cannot be found"


def find_broken_names(
    draft: Draft, paths: Sequence[str], read_original: Read, has_run: Callable[[str, int], bool]
) -> list[BrokenName]:
    """Return the new faults, and the new imports of libraries, on lines that have not run."""
    if not (changed := [path for path in draft if path.endswith(".py")]):
        return []
    old = _Project(paths, read_original)
    present = [path for path in dict.fromkeys([*paths, *draft]) if path not in draft or draft[path].new is not None]
    new = _Project(present, lambda path: draft[path].new if path in draft else read_original(path))
    removed = {name for path in changed for name in old.names_in(path) - new.names_in(path)}
    files = dict.fromkeys([*(path for path in changed if path in new.paths), *new.mentioning(removed)])
    found = [fault for file in files for fault in new.find_faults(file) if not has_run(file, fault.line)]

    @cache
    def is_known(name: str, module: str) -> bool:
        word = name or module.rpartition(".")[2]
        earlier = (fault for file in (*changed, *old.mentioning([word])) for fault in old.find_faults(file))
        return any((fault.name, fault.module) == (name, module) for fault in earlier) or new.is_set_from_outside(name)

    return [fault for fault in found if not is_known(fault.name, fault.module)]


def is_optional_library(module: str, paths: Iterable[str], read: Read) -> bool:
    """Return whether a library that is not installed is one that the project declares, or is for another system."""
    top = module.partition(".")[0]
    declared = re.compile(re.escape(top).replace("_", "[-_.]").encode(), re.IGNORECASE)
    files = (path for path in paths if _PACKAGING.fullmatch(path))
    return top in sys.stdlib_module_names or any(declared.search(read(path) or b"") for path in files)


class _Project:
    """The project's files in one version: with the draft, or without it."""

    def __init__(self, paths: Sequence[str], read: Read) -> None:
        self.paths = frozenset(paths)
        self._read = cache(read)
        self._modules = Modules([path for path in paths if path.endswith(".py")], lambda p: source_of(self._read(p)))
        self.find_faults = cache(lambda file: list(self._find_faults(file)))

    def names_in(self, file: str) -> set[str]:
        """Return the names by which other modules can use this one: its own, and those that it defines."""
        if file not in self.paths:
            return set()
        return {*module_parts(file)[-1:], *self._modules.scopes(file).module.bound} - {"*"}

    def mentioning(self, words: Iterable[str]) -> list[str]:
        if not (choices := "|".join(map(re.escape, words))):
            return []
        search = re.compile(rf"\b(?:{choices})\b".encode(errors="replace")).search
        return [file for file in self._modules.files if search(self._read(file) or b"")][:_MOST_FILES]

    def is_set_from_outside(self, name: str) -> bool:
        """Return whether some code may put the name into another module, or among the builtins."""
        sets = re.compile(rf"(?<!self)\.{name} *=(?!=)|setattr\([^,]+, *.{name}\b|builtins.*\b{name}\b").search
        return bool(name) and any(sets(self._modules.sources(file).content) for file in self.mentioning([name]))

    def _find_faults(self, file: str) -> Iterator[BrokenName]:
        source, scopes = self._modules.sources(file), self._modules.scopes(file)
        nodes, is_open = list(_walk_unguarded(source.tree)), self._makes_names(file)
        for_types = _find_imports_for_types(source.tree)
        for node in nodes:
            match node:
                case ast.Name(name, ast.Load()) if not (is_open or name in _BUILTINS or name.startswith("__")):
                    is_unbound = for_types.issuperset(scopes.binders(name, node))
                    if is_unbound and not re.search(rf"\b(def|class|type) \w+\[.*\b{name}\b", source.content):
                        yield BrokenName(file, node.lineno, name)
                case ast.Import():
                    for alias in node.names:
                        yield from self._check_import(file, node.lineno, tuple(alias.name.split(".")), False, "")
                case ast.ImportFrom():
                    for alias in node.names:
                        module, name = imported_from(node, file), alias.name.strip("*")
                        yield from self._check_import(file, node.lineno, module, node.level > 0, name)
                case ast.Attribute(ast.Name() as owner, name, ast.Load()):
                    if own := self._find_own_module(file, scopes, owner):
                        yield from self._check_import(file, node.lineno, module_parts(own), True, name)

    def _check_import(self, file: str, line: int, module: Parts, is_path: bool, name: str) -> Iterator[BrokenName]:
        """With `is_path`, the module's parts start at the project's root."""
        if not module or module == ("__future__",):
            return
        dotted = ".".join(module)
        if not (is_path or self._modules.is_top_level(module[0])):
            yield BrokenName(file, line, name, dotted, "library")
        elif not self._exists(module):
            yield BrokenName(file, line, "", dotted, "own")
        elif name and not name.startswith("__") and not self._exists((*module, name)):
            files = self._modules.find_files(module, is_path)
            if files and not any(self._defines(f, name) for f in files):
                yield BrokenName(file, line, name, dotted, "own")

    def _defines(self, file: str, name: str) -> bool:
        return self._makes_names(file) or name in self._modules.scopes(file).module.bound

    def _makes_names(self, file: str) -> bool:
        source = self._modules.sources(file)
        has_star = "*" in self._modules.scopes(file).module.bound
        return has_star or bool(source.syntax_error or _MAKES_NAMES.search(source.content))

    def _exists(self, module: Parts) -> bool:
        """Return whether there is a folder of this name, or a file with any ending, that may be built into it."""
        if self._modules.find_files(module, is_path=False):
            return True
        tail = "/".join(module)
        pattern = re.compile(rf"(^|/){re.escape(tail)}[./]").search
        return any(tail in path and pattern(path) for path in self.paths)

    def _find_own_module(self, file: str, scopes: Scopes, node: ast.Name) -> str | None:
        """Return the project's module that the name is sure to stand for, if there is one."""
        match scopes.binders(node.id, node):
            case [ast.alias() as alias]:
                statement, parts = scopes.statements[alias], tuple(alias.name.split("."))
            case _:
                return None
        if isinstance(statement, ast.Import):
            module, is_path = parts if alias.asname else parts[:1], False
        else:
            module, is_path = (*imported_from(statement, file), *parts), statement.level > 0
            if any(self._defines(package, alias.name) for package in self._modules.find_files(module[:-1], is_path)):
                return None
        files = self._modules.find_files(module, is_path) if is_path or self._modules.is_top_level(module[0]) else []
        return files[0] if len(files) == 1 else None


def _walk_unguarded(tree: ast.Module) -> Iterator[ast.AST]:
    """Yield the nodes but for annotations, and for code that is for some systems or expects a missing name."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        yield (node := waiting.pop())
        skipped = [getattr(node, "annotation", None), getattr(node, "returns", None), *_find_guarded(node)]
        waiting += reversed([child for child in ast.iter_child_nodes(node) if child not in skipped])


def _find_guarded(node: ast.AST) -> Iterable[ast.AST]:
    match node:
        case ast.If(test, body) if ast.unparse(test) in _TYPE_CHECKING:
            return body
        case ast.If(test) | ast.IfExp(test) if _DEPENDS_ON_SYSTEM.search(ast.unparse(test)):
            return ast.iter_child_nodes(node)
        case ast.Try(body, handlers):
            caught = [ast.unparse(handler.type) if handler.type else "Exception" for handler in handlers]
            if any(map(_CATCHES.search, caught)):
                return [*body, *handlers]
            return [each for each in body if isinstance(each, ast.Import | ast.ImportFrom) and "Exception" in caught]
        case ast.With(items, body) if any(_CATCHES.search(ast.unparse(item)) for item in items):
            return body
    return ()


def _find_imports_for_types(tree: ast.Module) -> set[ast.AST]:
    """Return the imports that only a type checker sees."""
    blocks = (n.body for n in tree.body if isinstance(n, ast.If) and ast.unparse(n.test) in _TYPE_CHECKING)
    return {node for block in blocks for each in block for node in ast.walk(each) if isinstance(node, ast.alias)}
