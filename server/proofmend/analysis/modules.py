"""Maps between the project's Python files and the dotted names that import them, going by their paths alone."""

import ast
import re
import sys
from collections.abc import Collection, Sequence
from functools import cache, cached_property

from proofmend.analysis.imports import module_parts
from proofmend.analysis.scopes import Scopes
from proofmend.analysis.source import Sources

Parts = tuple[str, ...]


class Modules:
    """The project's Python files, with their sources, scopes and module names."""

    def __init__(self, files: Sequence[str], sources: Sources) -> None:
        self.files = files
        self.sources = sources
        self._packages = {module_parts(file) for file in files if file.endswith("/__init__.py")}
        self._parts = cache(module_parts)
        self._by_last_part: dict[Parts, list[str]] = {}
        for file in files:
            self._by_last_part.setdefault(self._parts(file)[-1:], []).append(file)
        self.scopes = cache(lambda file: Scopes(sources(file).tree))
        self.mentioning = cache(self._mentioning)

    def _mentioning(self, name: str) -> Sequence[str]:
        word = re.compile(rf"\b{name}\b")
        return [file for file in self.files if name in (text := self.sources(file).content) and word.search(text)]

    def means(self, name: Parts, files: Collection[str]) -> bool:
        """Return whether `name` can only mean one of the files. A folder above their packages may be a namespace."""
        fitting = {file for file in (*files, *self._by_last_part.get(name[-1:], ())) if self._fits(name, file)}
        if exact := {file for file in fitting if self._parts(file) == name}:
            return not exact.isdisjoint(files)
        return bool(fitting) and name[0] not in sys.stdlib_module_names and all(file in files for file in fitting)

    def is_top_level(self, name: str) -> bool:
        """Return whether an absolute import that begins with this name may mean one of the project's modules."""
        return name in self._top_level and name not in sys.stdlib_module_names

    @cached_property
    def _top_level(self) -> set[str]:
        above = (self._parts(file)[: len(self._parts(file)) - len(self._name_of(file)) + 1] for file in self.files)
        return {part for parts in above for part in parts}

    def find_files(self, name: Parts, is_path: bool) -> list[str]:
        """Return the files that the module may be. With `is_path`, its parts start at the project's root."""
        files = self._by_last_part.get(name[-1:], ())
        return [file for file in files if (self._parts(file) == name if is_path else self._fits(name, file))]

    def has_submodule(self, file: str, name: str) -> bool:
        return any(self._parts(other)[:-1] == self._parts(file) for other in self._by_last_part.get((name,), ()))

    def import_name(self, file: str, importer: str, level: int = 0, root: Parts | None = None) -> str:
        """Return the module name by which `importer` should import `file`.

        `level` and `root` are those of an import that works there, and so show a namespace package.
        """
        folder, parts = tuple(importer.split("/")[:-1]), module_parts(file)
        shared = next((n for n in range(len(folder), 0, -1) if parts[:n] == folder[:n]), 0)
        if level and shared and (folder[:shared] in self._packages or shared > len(folder) - level):
            return "." * (len(folder) - shared + 1) + ".".join(parts[shared:])
        below = parts[len(root) :] if root is not None and parts[: len(root)] == root else ()
        return ".".join(below if len(below) > len(self._name_of(file)) else self._name_of(file))

    def _fits(self, name: Parts, file: str) -> bool:
        return self._parts(file)[-len(name) :] == name and len(name) >= len(self._name_of(file))

    def _name_of(self, file: str) -> Parts:
        """Return the file's module name, from its outermost package on."""
        parts = module_parts(file)
        return parts[next((n for n in range(len(parts)) if parts[: n + 1] in self._packages), len(parts) - 1) :]


def imported_from(statement: ast.ImportFrom, importer: str) -> Parts:
    """Return the module that the statement imports from, with any leading dots resolved."""
    above = importer.split("/")[: -statement.level] if statement.level else []
    return (*above, *filter(None, (statement.module or "").split(".")))
