"""Writes values as source code, and reads such source back."""

from __future__ import annotations

import datetime
import decimal
import enum
import fractions
import inspect
import math
import re
import sys
import types
from functools import lru_cache
from typing import Any

from ..attributes import fields_of

Imports = dict[str, str]
"""The statement that defines each name that some source needs."""

_CLASSES: tuple[type, ...] = (
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, fractions.Fraction),
)
_NAMESPACE = {kind.__name__: kind for kind in _CLASSES}
_MODULES = {kind.__name__: kind.__module__ for kind in _CLASSES}
_DEPTH = 6
_LONGEST = 4000
_PLAIN_COLUMNS = frozenset({"bool", "int64", "float64", "object", "str"})


class UnwritableError(Exception):
    """Raised for a value that no source code is known to give."""


def to_source(value: object, imports: Imports | None = None, guesses: bool = False) -> str | None:
    """Return source code for plain data, and add what it needs to `imports`. For any other value, return None.

    With `guesses`, an object is written as a call of its class with its attributes. That may not give an equal object.
    """
    needed: Imports = {}
    try:
        source = _Writer(needed, guesses).write(value, _DEPTH)
    except (UnwritableError, ValueError, TypeError):
        return None
    if len(source) > _LONGEST:
        return None
    if imports is not None:
        imports.update(needed)
    return source


def is_table(value: object) -> bool:
    """Return whether this is a `DataFrame` or a `Series` of pandas itself, and not of a subclass."""
    kind = type(value)
    return kind.__name__ in ("DataFrame", "Series") and str(kind.__module__).partition(".")[0] == "pandas"


@lru_cache(maxsize=4096)
def evaluate(source: str) -> Any:
    """Return the immutable value that `to_source` wrote."""
    return eval(source, dict(_NAMESPACE))


def find_import(name: str, value: object, module: str) -> str | None:
    """Return a statement that imports `value` as `name`, from the outermost package of `module` that has it."""
    parts = module.split(".")
    for package in (".".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
        members = getattr(sys.modules.get(package), "__dict__", {})
        for own in (name, getattr(value, "__name__", name)):
            if own in members and members[own] is value:
                return f"from {package} import {own}" + ("" if own == name else f" as {name}")
    return None


class _Writer:
    def __init__(self, imports: Imports, guesses: bool) -> None:
        self._imports = imports
        self._guesses = guesses

    def write(self, value: Any, depth: int) -> str:
        kind = type(value)
        if value is None or kind in (bool, str, bytes, range):
            return repr(value)
        if kind is int:
            return _write_integer(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if kind in _CLASSES and type(getattr(value, "tzinfo", None)) in (type(None), datetime.timezone):
            source = repr(value).replace("datetime.", "")
            for name in _MODULES.keys() & re.findall(r"\w+", source):
                self._imports[name] = f"from {_MODULES[name]} import {name}"
            return source
        if issubclass(kind, enum.Enum) and str(value._name_).isidentifier():
            return f"{self._write_definition(kind)}.{value._name_}"
        if depth and kind in (list, tuple, set, frozenset, dict, slice):
            return self._write_container(value, depth - 1)
        if depth and self._guesses and is_table(value):
            return self._write_table(value, depth - 1)
        if depth and self._guesses:
            is_definition = issubclass(kind, (type, types.FunctionType, types.BuiltinFunctionType))
            return self._write_definition(value) if is_definition else self._guess_constructor(value, depth - 1)
        raise UnwritableError

    def _write_container(self, value: Any, depth: int) -> str:
        kind = type(value)
        if kind is slice:
            parts = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
            return f"slice({', '.join(self.write(part, depth) for part in parts)})"
        if len(value) > _LONGEST // 3:
            raise UnwritableError
        if kind is dict:
            return "{" + ", ".join(f"{self.write(k, depth)}: {self.write(v, depth)}" for k, v in value.items()) + "}"
        items = [self.write(item, depth) for item in value]
        if kind is list:
            return f"[{', '.join(items)}]"
        if kind is tuple:
            return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
        braced = "{" + ", ".join(sorted(items)) + "}" if items else ""
        return braced if kind is set and items else f"{kind.__name__}({braced})"

    def _write_table(self, table: Any, depth: int) -> str:
        """Write a data frame or a series whose columns have the types that pandas would give them from lists."""
        is_series = table.ndim == 1
        kinds = [table.dtype] if is_series else table.dtypes
        is_plain = _PLAIN_COLUMNS.issuperset(map(str, kinds)) and (is_series or table.columns.is_unique)
        if not is_plain or table.size > _LONGEST // 3:
            raise UnwritableError
        arguments = [self.write(table.tolist() if is_series else table.to_dict("list"), depth)]
        labels, name = table.index.tolist(), table.index.name
        if name is not None:
            index = self._write_definition(sys.modules["pandas"].Index)
            arguments.append(f"index={index}({self.write(labels, depth)}, name={self.write(name, depth)})")
        elif labels != list(range(len(table))):
            arguments.append(f"index={self.write(labels, depth)}")
        if is_series and table.name is not None:
            arguments.append(f"name={self.write(table.name, depth)}")
        return f"{self._write_definition(type(table))}({', '.join(arguments)})"

    def _write_definition(self, definition: Any) -> str:
        name, module = str(definition.__qualname__), str(definition.__module__)
        outer = name.partition(".")[0]
        if "<" in name:
            raise UnwritableError
        if module != "builtins":
            if not (statement := find_import(outer, getattr(sys.modules.get(module), outer, None), module)):
                raise UnwritableError
            self._imports[outer] = statement
        return name

    def _guess_constructor(self, value: Any, depth: int) -> str:
        kind = type(value)
        if str(kind.__module__).partition(".")[0] in ("builtins", "_pytest", "unittest", __name__.partition(".")[0]):
            raise UnwritableError
        is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
        fields = dict(zip(kind._fields, value)) if is_named_tuple else fields_of(value)
        arguments, is_in_order = [], True
        for name, parameter in inspect.signature(kind).parameters.items():
            item = fields.get(name, fields.get(f"_{name}", parameter.default))
            if item is parameter.empty or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise UnwritableError
            if item is parameter.default:
                is_in_order = False
            else:
                is_in_order &= parameter.kind is not parameter.KEYWORD_ONLY
                arguments.append(("" if is_in_order else f"{name}=") + self.write(item, depth))
        return f"{self._write_definition(kind)}({', '.join(arguments)})"


def _write_integer(number: int) -> str:
    size = abs(number)
    for base in (10, 2) if size >= 10**9 else ():
        power = round(math.log(size, base))
        if abs(rest := size - base**power) <= 1 and (number > 0 or not rest):
            return f"{'-' if number < 0 else ''}{base}**{power}" + {-1: " - 1", 0: "", 1: " + 1"}[rest]
    return repr(number)
