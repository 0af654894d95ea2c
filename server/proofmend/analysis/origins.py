"""Works out which dotted name an expression stands for, through aliases, from-imports and the project's re-exports."""

import ast
from collections.abc import Iterator
from functools import cache

from proofmend.analysis.imports import module_parts
from proofmend.analysis.modules import Modules, Parts, imported_from
from proofmend.analysis.source import FunctionNode

_MOST_STEPS = 20


class Origins:
    """Resolves names across the project. One of its own modules is named by its whole path, however it is imported."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._values = cache(self._list_values)

    def of(self, file: str, node: ast.AST, steps: int = 0) -> Parts:
        """Return the dotted name of what `a.b.c` stands for, or an empty one if the source does not settle that."""
        if steps > _MOST_STEPS:
            return ()
        match node:
            case ast.Attribute(value, name) if above := self.of(file, value, steps + 1):
                return self._follow((*above, name), steps + 1)
            case ast.Name(name):
                return self._of_name(file, name, node, steps + 1)
            case ast.Call(ast.Name(call) | ast.Attribute(attr=call), [ast.Constant(str(name)), *_]):
                return self._to_path(tuple(name.split("."))) if call in ("importorskip", "import_module") else ()
        return ()

    def as_written(self, file: str, node: ast.AST) -> Parts:
        """Return the name that an attribute or an import asks for, whether or not its module has it."""
        if isinstance(node, ast.Attribute):
            return (*above, node.attr) if (above := self.of(file, node.value)) else ()
        if not isinstance(node, ast.alias):
            return ()
        statement = self.modules.scopes(file).statements[node]
        if isinstance(statement, ast.ImportFrom):
            return (*self.source_of_import(file, statement), node.name)
        return self._to_path(tuple(node.name.split(".")))

    def source_of_import(self, file: str, statement: ast.ImportFrom) -> Parts:
        module = imported_from(statement, file)
        return module if statement.level else self._to_path(module)

    def list_stars(self, file: str, steps: int = 0) -> Iterator[Parts]:
        """Yield the modules whose names a file has through `import *`, also at second hand."""
        for star in self.modules.scopes(file).module.bound.get("*", ()):
            yield (module := self.as_written(file, star)[:-1])
            if (own := self.file_of(module)) and steps < 3:
                yield from self.list_stars(own, steps + 1)

    def file_of(self, module: Parts) -> str | None:
        """Return the project's file that is this module."""
        return next(iter(self.modules.find_files(module, is_path=True)), None) if module else None

    def is_own(self, name: Parts) -> bool:
        return any(self.file_of(name[:length]) for length in range(1, len(name) + 1))

    def assigned_to(self, file: str, binder: ast.AST) -> ast.expr | None:
        """Return the value that an assignment gives a variable, or the default of a parameter."""
        return self._values(file).get(binder)

    def _of_name(self, file: str, name: str, place: ast.AST, steps: int) -> Parts:
        if binders := self.modules.scopes(file).binders(name, place):
            # An optional library's name is set to None where it is missing.
            real = [each for each in binders if getattr(self.assigned_to(file, each), "value", each) is not None]
            meanings = {self._of_binder(file, binder, steps) for binder in real}
            return meanings.pop() if len(meanings) == 1 else ()
        for module in self.list_stars(file):
            if (own := self.file_of(module)) and name in self.modules.scopes(own).module.bound:
                return self._follow((*module, name), steps)
        return ()

    def _of_binder(self, file: str, binder: ast.AST, steps: int) -> Parts:
        scopes = self.modules.scopes(file)
        if isinstance(binder, ast.alias):
            if binder.asname or isinstance(scopes.statements[binder], ast.ImportFrom):
                return self._follow(self.as_written(file, binder), steps + 1)
            return self._to_path((binder.name.partition(".")[0],))
        if isinstance(binder, FunctionNode | ast.ClassDef):
            return (*module_parts(file), binder.name) if scopes.around(binder) is scopes.module else ()
        value = self.assigned_to(file, binder) if isinstance(binder, ast.Name) else None
        return self.of(file, value, steps + 1) if value else ()

    def _follow(self, name: Parts, steps: int) -> Parts:
        """Return what the name comes from, if one of the project's modules only passes it on."""
        if steps > _MOST_STEPS or self.file_of(name) or not (file := self.file_of(name[:-1])):
            return name
        return self._of_name(file, name[-1], self.modules.sources(file).tree, steps + 1) or name

    def _to_path(self, module: Parts) -> Parts:
        files = (
            self.modules.find_files(module, is_path=False) if module and self.modules.is_top_level(module[0]) else []
        )
        return module_parts(files[0]) if len(files) == 1 else module

    def _list_values(self, file: str) -> dict[ast.AST, ast.expr | None]:
        values: dict[ast.AST, ast.expr | None] = {}
        for node in ast.walk(self.modules.sources(file).tree):
            match node:
                case ast.Assign(targets, value):
                    values |= dict.fromkeys(targets, value)
                case ast.AnnAssign(target, value=value):
                    values[target] = value
                case ast.arguments(first, others, kwonlyargs=named, kw_defaults=given, defaults=defaults):
                    values |= zip(reversed([*first, *others]), reversed(defaults), strict=False)
                    values |= zip(named, given, strict=True)
        return values
