"""Writes the imports and definitions that some statements of a test need in order to stand alone."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from .literals import Imports, find_import, to_source
from .syntax import bound_variables, dotted_name, read_variables

_MOST_DEFINITIONS = 6


def write_preamble(
    code: Sequence[ast.AST], known: Imports, namespaces: Sequence[Mapping[str, Any]]
) -> tuple[list[str], bool]:
    """Return the statements, and whether they define every name. `namespaces` are the globals of the test's modules."""
    writer = _PreambleWriter(known, namespaces)
    writer.define_names_of(code)
    return [
        *sorted(writer.imports, key=lambda line: (line.startswith("from"), line)),
        *writer.definitions,
    ], writer.is_whole


class _PreambleWriter:
    def __init__(self, known: Imports, namespaces: Sequence[Mapping[str, Any]]) -> None:
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self.is_whole = True
        self._known = dict(known)
        self._namespaces = namespaces
        self._seen: set[str] = set()

    def define_names_of(self, code: Sequence[ast.AST]) -> None:
        bound: set[str] = set()
        chains = {dotted_name(node) for statement in code for node in ast.walk(statement)}
        for statement in code:
            own = {getattr(statement, "name", "")}
            for name in sorted(read_variables(statement) - bound - own - self._seen):
                self._seen.add(name)
                self.is_whole &= self._define(name, chains)
            bound |= bound_variables(statement)

    def _define(self, name: str, chains: set[str]) -> bool:
        namespace = next((each for each in self._namespaces if name in each), None)
        value = namespace[name] if namespace else None
        if isinstance(value, ModuleType) and not (name in self._known and not any(f"{name}." in c for c in chains)):
            self.imports.update(_import_module(name, value, chains))
        elif name in self._known:
            self.imports.add(self._known[name])
        elif namespace is None:
            return hasattr(builtins, name)
        elif statement := _find_import(name, value, str(namespace.get("__name__"))):
            self.imports.add(statement)
        elif (source := self._write_definition(name, value)) and len(self.definitions) < _MOST_DEFINITIONS:
            self.define_names_of(ast.parse(source).body)
            self.definitions.append(source)
        else:
            return False
        return True

    def _write_definition(self, name: str, value: object) -> str | None:
        if isinstance(value, (FunctionType, type)) and value.__name__ == name:
            with suppress(OSError, TypeError, SyntaxError):
                return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(value))))
        source = to_source(value, self._known, guesses=True)
        return source and f"{name} = {source}"


def _import_module(name: str, module: ModuleType, chains: set[str]) -> list[str]:
    """Return the imports of a module, or of those of its submodules that the code names."""
    package, _, last = module.__name__.rpartition(".")
    if module.__name__ == name:
        inner = [chain for chain in chains if chain.startswith(f"{name}.") and chain in sys.modules]
        used = [chain for chain in inner if any(other.startswith(f"{chain}.") for other in chains)]
        return [f"import {chain}" for chain in used or [name]]
    return [f"from {package} import {name}" if last == name else f"import {module.__name__} as {name}"]


def _find_import(name: str, value: object, test_module: str) -> str | None:
    """Return the import of something that the test's module did not define itself."""
    home = str(getattr(value, "__module__", ""))
    if home == test_module:
        return None
    if statement := find_import(name, value, home):
        return statement
    if value is None or type(value) is bool:
        return None
    # A constant does not know its module. It must be imported all the same, since the patch may have changed it.
    holders = (key for key, module in list(sys.modules.items()) if getattr(module, "__dict__", {}).get(name) is value)
    others = [key for key in holders if key != test_module and "test" not in key.rpartition(".")[2]]
    return f"from {min(others, key=len)} import {name}" if others else None
