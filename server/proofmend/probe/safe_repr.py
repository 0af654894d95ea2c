"""Shows a value without running any of the project's code: no `__repr__`, no property and no iteration."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
import types
from collections.abc import Iterable
from typing import Any

from .attributes import all_fields_of, class_attribute, fields_of
from .library_values import is_numpy_number, show_library_value

SECRET_NAME = re.compile(r"(?i)passw|secret|(api|access|auth|private)_?(key|token)")
_MOST_ITEMS = 8
_DEPTH = 3
_PLAIN_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid", "zoneinfo"}
_PLAIN_MODULES |= {"pathlib._local"}  # where Python 3.13 defines its paths
_BRACKETS = {list: "[{}]", tuple: "({})", set: "{{{}}}", frozenset: "{{{}}}", collections.deque: "[{}]"}
_NAMED = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_GETTERS = ("itemgetter", "attrgetter", "methodcaller")


def show(value: object, limit: int = 160, calls_repr: bool = False) -> str:
    """Return the value as text of at most `limit` characters.

    With `calls_repr`, an object that would be shown by its fields is shown by its own `__repr__`, if it has one.
    """
    try:
        text = Writer(limit, calls_repr)(value)
    except Exception:  # a huge int, or a container that another thread is changing
        text = f"<{type(value).__name__}>"
    return text if len(text) <= limit else text[: limit - 3] + "..."


def is_plain(value: Any) -> bool:
    """Return whether the value's `repr` is source code for it."""
    if type(value) in (list, tuple, dict):
        return all(map(is_plain, value.items() if type(value) is dict else value))
    return value is None or type(value) in (bool, int, float, str, bytes) or type(value).__module__ == "decimal"


def is_definition(value: object) -> bool:
    return issubclass(type(value), _NAMED)


def name_of(definition: Any) -> object:
    """Return a definition's name without ordinary attribute access, which would load a lazy module."""
    base: Any = type if issubclass(type(definition), type) else object
    return base.__getattribute__(definition, "__name__")


class Writer:
    """Writes one value as text. It is called again for each part, and goes only a few levels deep."""

    def __init__(self, limit: int, calls_repr: bool) -> None:
        self.limit = limit
        self._calls_repr = calls_repr
        self._depth = _DEPTH

    def __call__(self, value: Any) -> str:
        kind = type(value)  # not isinstance, which a lazy proxy answers by evaluating itself
        if is_numpy_number(value):
            return repr(value)
        if (text := self._write_simple(value)) is not None:
            return text
        if self._depth == 0:
            return f"<{kind.__name__}>"
        self._depth -= 1
        try:
            return self._write_library_value(value) or self._write_callable(value) or self._write_parts(value)
        finally:
            self._depth += 1

    def field(self, name: str, value: object) -> str:
        """Write a field of a database's row, unless it is named like a secret."""
        return "[redacted]" if SECRET_NAME.search(name) and type(value) in (str, bytes) and value else self(value)

    def join(self, items: Iterable[str], size: int, most: int = _MOST_ITEMS, counts_rest: bool = True) -> str:
        """Join the first items. It takes no more than can be shown, which bounds the time for a large value."""
        text = ""
        for place, item in enumerate(itertools.islice(items, most)):
            text += f", {item}" if place else item
            if len(text) > self.limit:
                break
        return text if size <= most else f"{text}, ... {size - most} more" if counts_rest else f"{text}, ..."

    def _write_simple(self, value: Any) -> str | None:
        kind = type(value)
        if kind is slice:
            return "slice" + self((value.start, value.stop, value.step))
        if kind.__module__ == "datetime" and (zone := getattr(value, "tzinfo", None)) is not None:
            depth, self._depth = self._depth, min(self._depth, 1)
            shown, self._depth = self(zone), depth
            return f"{value.replace(tzinfo=None)!r}"[:-1] + f", tzinfo={shown})"
        if value is None or kind in (bool, range) or kind.__module__ in _PLAIN_MODULES:
            return repr(value)
        # In a child process, `enum` here would not be the child's own copy of that module.
        if any(base.__name__ == "Enum" and base.__module__ == "enum" for base in kind.__mro__):
            name = value._name_  # a flag may have none, as when no bit is set
            return f"{kind.__name__}({self(value._value_)})" if name is None else f"{kind.__name__}.{name}"
        for text in (str, bytes, bytearray):
            if issubclass(kind, text):
                return repr(text.__getitem__(value, slice(self.limit)))
        for number in (int, float, complex):
            if issubclass(kind, number):
                return number.__repr__(value)
        if kind is types.FunctionType:
            return _write_function(value)
        if kind is types.BuiltinFunctionType or kind in _UNBOUND:
            return f"<function {value.__qualname__}>"
        return f"<{name_of(value)}>" if is_definition(value) else None

    def _write_library_value(self, value: object) -> str | None:
        with contextlib.suppress(Exception):  # it is still being made, or the library has changed its insides
            return show_library_value(value, self)
        return None

    def _write_callable(self, value: Any) -> str | None:
        kind = type(value)
        if kind is types.MethodType:
            function = value.__func__
            name = function.__name__ if type(function) is types.FunctionType else self(function)
            return f"<method {name} of {self(value.__self__)}>"
        if kind.__module__ == "operator" and kind.__name__ in _GETTERS:
            return f"{kind.__name__}({', '.join(map(self, value.__reduce__()[1]))})"
        if kind.__module__ == "functools" and kind.__name__ == "partial":
            keywords = (f"{name}={self(item)}" for name, item in value.keywords.items())
            parts = itertools.chain(map(self, (value.func, *value.args)), keywords)
            return f"partial({self.join(parts, 1 + len(value.args) + len(value.keywords))})"
        if kind.__name__ == "_lru_cache_wrapper":
            return self(all_fields_of(value)["__wrapped__"])
        if kind.__module__ == "numpy" and kind.__name__ in ("ufunc", "_ArrayFunctionDispatcher"):
            return f"<function {value.__name__}>"
        return None

    def _write_parts(self, value: Any) -> str:
        kind = type(value)
        if issubclass(kind, dict):
            pairs = (f"{self(key)}: {self(item)}" for key, item in dict.items(value))
            return _with_type_name(kind, dict, "{" + self.join(pairs, dict.__len__(value)) + "}")
        container: Any
        for container, brackets in _BRACKETS.items():
            if issubclass(kind, container):
                size = container.__len__(value)
                items = self.join(map(self, container.__iter__(value)), size)
                comma = "," if container is tuple and size == 1 else ""
                joined = _with_type_name(kind, container, brackets.format(items + comma))
                return "set()" if container is set and not size else joined
        if issubclass(kind, BaseException):
            return kind.__name__ + self._write_parts(BaseException.args.__get__(value))  # type: ignore[attr-defined]
        if self._calls_repr and class_attribute(kind, "__repr__") is not vars(object)["__repr__"]:
            with contextlib.suppress(Exception):  # it may need a field that is not set yet
                return re.sub(r" at 0x\w+>", ">", repr(value))
        if not (fields := fields_of(value)):
            return f"<{kind.__name__}>"
        shown = (f"{name}={self(item)}" for name, item in fields.items())
        return f"{kind.__name__}({self.join(shown, len(fields))})"


def _write_function(function: types.FunctionType) -> str:
    """Write a function by its name, and a lambda by its parameters and its place."""
    code = function.__code__
    if function.__name__ != "<lambda>":
        return f"<function {function.__qualname__.replace('<locals>.', '')}>"
    parameters, file = ", ".join(code.co_varnames[: code.co_argcount]), re.split(r"[/\\]", code.co_filename)[-1]
    return f"<{f'lambda {parameters}'.rstrip()} at {file}:{code.co_firstlineno}>"


def _with_type_name(kind: type, base: type, shown: str) -> str:
    return shown if kind is base and base in (list, tuple, set, dict) else f"{kind.__name__}({shown})"
