"""Finds the undefined names and broken imports that a draft brings into code that no test runs.

The project's own code is only read, since to import a script could run it. A finding fails the draft, so whatever may
be meant is left alone: guarded code, modules that make their names as they run, and faults that the project has today.
The attributes of objects are not checked.
"""

import ast
import builtins
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

from proofmend.analysis.imports import direct_importers, module_parts
from proofmend.analysis.modules import Modules, Parts, imported_from
from proofmend.analysis.source import source_of
from proofmend.verification.guards import Guards
from proofmend.workspace.draft import Draft, Read

_BUILTINS = frozenset(
    {*vars(builtins), "WindowsError", "PythonFinalizationError", "ImportCycleError", "frozendict", "sentinel"}
    | {"_", "get_ipython", "display"}  # gettext and IPython add these
)
_MAKES_NAMES = re.compile(
    r"\bglobals\(\)|\b(locals|vars)\(\)(\[|\.update)|\bexec\(|sys\.modules\[|global_enum|def __getattr__\((?!self)"
)
_MOST_FILES = 200


@dataclass(frozen=True)
class BrokenName:
    """A use of a name that seems sure to raise an error. `library_imports` confirms those that are imports."""

    file: str
    line: int
    name: str
    module: str = ""
    """For an import or an attribute, the module that is asked for `name`. With no `name`, it is itself missing."""
    kind: Literal["variable", "own", "library"] = "variable"
    """Only the project's interpreter can tell whether the import of a `library` is really broken."""
    may_be_skipped: bool = False
    """Its line can run without it, as a branch of `a if b else c` can."""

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
    users = (user for path in changed for user in new.find_users(path, old.names_in(path) - new.names_in(path)))
    files = dict.fromkeys([*(path for path in changed if path in new.paths), *users])
    found = [fault for file in files for fault in new.find_faults(file)]
    found += [fault for path in changed if path in new.paths for fault in _find_lost_methods(path, old, new)]
    found = [fault for fault in found if fault.may_be_skipped or not has_run(fault.file, fault.line)]

    @cache
    def is_known(name: str, module: str) -> bool:
        word = name or module.rpartition(".")[2]
        earlier = (fault for file in (*changed, *old.mentioning([word])) for fault in old.find_faults(file))
        is_old = any((fault.name, fault.module) == (name, module) for fault in earlier)
        return is_old or new.is_set_from_outside(name, module)

    return sorted((f for f in found if not is_known(f.name, f.module)), key=lambda f: (f.file, f.line))


class _Project:
    """The project's files in one version: with the draft, or without it."""

    def __init__(self, paths: Sequence[str], read: Read) -> None:
        self.paths = frozenset(paths)
        self._read = cache(read)
        # The scopes know a tree's nodes by their identity, so each file is parsed just once.
        self.source = cache(lambda file: source_of(self._read(file)))
        self._modules = Modules([path for path in paths if path.endswith(".py")], self.source)
        self.find_faults = cache(lambda file: list(self._find_faults(file)))

    def names_in(self, file: str) -> set[str]:
        """Return the names by which other modules can use this one: its own, and those that it defines."""
        if file not in self.paths:
            return set()
        return {*module_parts(file)[-1:], *self._modules.scopes(file).module.bound} - {"*"}

    def mentioning(self, words: Iterable[str], most: int | None = _MOST_FILES) -> list[str]:
        if not (choices := "|".join(map(re.escape, words))):
            return []
        search = re.compile(rf"\b(?:{choices})\b".encode(errors="replace")).search
        return [file for file in self._modules.files if search(self._read(file) or b"")][:most]

    def find_users(self, module: str, names: Iterable[str]) -> list[str]:
        """Return the files that mention one of the names, and import the module or something of its name."""
        return direct_importers([module], self.mentioning(names, most=None), self._read)[:_MOST_FILES]

    def is_set_from_outside(self, name: str, module: str) -> bool:
        """Return whether some code may put the name into the module, or with no module, among the builtins."""
        sets = rf"(?<!self)\.{name} *=(?!=)|setattr\([^,]+, *.{name}\b" if module else rf"builtins.*\b{name}\b"
        return bool(name) and self.has_text(name, sets)

    def has_text(self, word: str, pattern: str) -> bool:
        """Return whether the pattern, which has the word in it, is found in any module."""
        return any(re.search(pattern, self.source(file).content) for file in self.mentioning([word]))

    def _find_faults(self, file: str) -> Iterator[BrokenName]:
        guards = Guards(tree := self.source(file).tree)
        is_open = self._makes_names(file) or file.endswith("/conf.py")  # Sphinx gives that file names of its own
        counters = {node.target for node in ast.walk(tree) if isinstance(node, ast.AugAssign)}
        no_values = guards.for_types | counters
        for node in (node for node in ast.walk(tree) if node not in guards.never_checked):
            faults: Iterable[BrokenName]
            if not isinstance(node, ast.Name):
                faults = () if node in guards.expects_no_import else self._check_imports(file, node)
            elif is_open or node in guards.expects_no_name or not (isinstance(node.ctx, ast.Load) or node in counters):
                continue
            else:
                faults = self._check_variable(file, node, no_values)
            yield from (replace(fault, may_be_skipped=node in guards.may_be_skipped) for fault in faults)

    def _check_variable(self, file: str, node: ast.Name, no_values: set[ast.AST]) -> Iterable[BrokenName]:
        """`no_values` are the nodes that bind a name without giving it a first value."""
        name, binders = node.id, self._modules.scopes(file).binders(node.id, node)
        if name in _BUILTINS or name.startswith("__") or not no_values.issuperset(binders):
            return ()
        is_type_parameter = re.search(rf"\b(def|class|type) \w+\[.*\b{name}\b", self.source(file).content)
        # In a class's body, `n += 1` may read a global.
        is_in_a_class = isinstance(self._modules.scopes(file).around(node).node, ast.ClassDef)
        return () if is_type_parameter or (binders and is_in_a_class) else [BrokenName(file, node.lineno, name)]

    def _check_imports(self, file: str, node: ast.AST) -> Iterable[BrokenName]:
        match node:
            case ast.Import():
                for alias in node.names:
                    yield from self._check_import(file, node.lineno, tuple(alias.name.split(".")), False, "")
            case ast.ImportFrom():
                for alias in node.names:
                    module, name = imported_from(node, file), alias.name.strip("*")
                    yield from self._check_import(file, node.lineno, module, node.level > 0, name)
            case ast.Attribute(owner, name, ast.Load()) if found := self._find_own_module(file, owner):
                yield from self._check_import(file, node.lineno, *found, name)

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
        source = self.source(file)
        has_star = "*" in self._modules.scopes(file).module.bound
        return has_star or bool(source.syntax_error or _MAKES_NAMES.search(source.content))

    def _exists(self, module: Parts) -> bool:
        """Return whether there is a folder of this name, or a file with any ending, that may be built into it."""
        if self._modules.find_files(module, is_path=False):
            return True
        tail = "/".join(module)
        pattern = re.compile(rf"(^|/){re.escape(tail)}[./]").search
        return any(tail in path and pattern(path) for path in self.paths)

    def _find_own_module(self, file: str, node: ast.expr) -> tuple[Parts, bool] | None:
        """Return the project's module that an expression is sure to stand for, and whether its parts are a path."""
        scopes = self._modules.scopes(file)
        if isinstance(node, ast.Attribute):
            package = self._find_own_module(file, node.value)
            return package and self._find_submodule(*package, node.attr)
        match scopes.binders(node.id, node) if isinstance(node, ast.Name) else []:
            case [ast.alias() as alias, *others] if all(map(partial(_imports_same_package, alias), others)):
                statement, parts = scopes.statements[alias], tuple(alias.name.split("."))
            case _:
                return None
        if isinstance(statement, ast.ImportFrom):
            return self._find_submodule(imported_from(statement, file), statement.level > 0, alias.name)
        return (parts if alias.asname else parts[:1], False) if self._modules.is_top_level(parts[0]) else None

    def _find_submodule(self, package: Parts, is_path: bool, name: str) -> tuple[Parts, bool] | None:
        is_own = is_path or self._modules.is_top_level(package[0])
        if not is_own or any(self._defines(file, name) for file in self._modules.find_files(package, is_path)):
            return None
        return ((*package, name), is_path) if self._modules.find_files((*package, name), is_path) else None


def _imports_same_package(one: ast.alias, other: ast.AST) -> bool:
    """Return whether both are like `import shop.cart` and `import shop.fees`, which bind one name to one package."""
    return isinstance(other, ast.alias) and "." in one.name and "." in other.name and not (one.asname or other.asname)


def _find_lost_methods(file: str, old: _Project, new: _Project) -> Iterator[BrokenName]:
    """Yield the uses of `self.name` in a class that had such a method, if nothing in the project defines it now."""
    before = {each.name for each in old.source(file).definitions}
    for found in new.source(file).definitions:
        # A base class could supply it.
        if not isinstance(found.node, ast.ClassDef) or found.node.bases or "__getattr__" in new.source(file).content:
            continue
        for node in ast.walk(found.node):
            match node:
                case ast.Attribute(ast.Name("self" | "cls"), name, ast.Load()) if f"{found.name}.{name}" in before:
                    if not new.has_text(name, rf"\b(def|class) {name}\b|\b{name} *[:=](?!=)|[\"']{name}[\"']"):
                        yield BrokenName(file, node.lineno, f"self.{name}")
