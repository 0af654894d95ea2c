"""Shows a value without running any of the project's code: no `__repr__`, no property and no iteration."""

from __future__ import annotations

import collections
import contextlib
import enum
import itertools
import types
from collections.abc import Iterable
from typing import Any

_MOST_ITEMS = 8
_DEPTH = 3
_PLAIN_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid", "zoneinfo"}
_PLAIN_MODULES |= {"pathlib._local"}  # where Python 3.13 defines its paths
_BRACKETS = {list: "[{}]", tuple: "({})", set: "{{{}}}", frozenset: "{{{}}}", collections.deque: "[{}]"}
_NAMED = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type)


def show(value: object, limit: int = 160) -> str:
    """Return the value as text of at most `limit` characters."""
    try:
        text = _show(value, _DEPTH, limit)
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


def attribute_names(value: Any) -> list[str]:
    owners = [*type(value).__mro__, *(value.__mro__ if issubclass(type(value), type) else ())]
    names = {name for owner in owners for name in vars(owner)} | set(fields_of(value))
    return sorted(name for name in names if isinstance(name, str) and not name.startswith("__"))[:2000]


def _show(value: Any, depth: int, limit: int) -> str:
    kind = type(value)  # not isinstance, which a lazy proxy answers by evaluating itself
    if kind is slice:
        return "slice" + _show((value.start, value.stop, value.step), depth, limit)
    if kind.__module__ == "datetime" and (zone := getattr(value, "tzinfo", None)) is not None:
        return f"{value.replace(tzinfo=None)!r}"[:-1] + f", tzinfo={_show(zone, min(depth, 1), limit)})"
    if value is None or kind in (bool, range) or kind.__module__ in _PLAIN_MODULES:
        return repr(value)
    if issubclass(kind, enum.Enum):
        return f"{kind.__name__}.{value._name_}"
    for text in (str, bytes, bytearray):
        if issubclass(kind, text):
            return repr(text.__getitem__(value, slice(limit)))
    for number in (int, float, complex):
        if issubclass(kind, number):
            return number.__repr__(value)
    if is_definition(value):
        return f"<{_name_of(value)}>"
    if depth == 0:
        return f"<{kind.__name__}>"
    return _show_parts(value, depth - 1, limit)


def _name_of(definition: Any) -> object:
    """Return a definition's name without ordinary attribute access, which would load a lazy module."""
    base: Any = type if issubclass(type(definition), type) else object
    return base.__getattribute__(definition, "__name__")


def _show_parts(value: Any, depth: int, limit: int) -> str:
    kind = type(value)
    if issubclass(kind, dict):
        pairs = (f"{_show(key, depth, limit)}: {_show(item, depth, limit)}" for key, item in dict.items(value))
        return _with_type_name(kind, dict, "{" + _join_first(pairs, dict.__len__(value), limit) + "}")
    container: Any
    for container, brackets in _BRACKETS.items():
        if issubclass(kind, container):
            size = container.__len__(value)
            items = _join_first((_show(item, depth, limit) for item in container.__iter__(value)), size, limit)
            comma = "," if container is tuple and size == 1 else ""
            joined = _with_type_name(kind, container, brackets.format(items + comma))
            return "set()" if container is set and not size else joined
    if issubclass(kind, BaseException):
        return kind.__name__ + _show(BaseException.args.__get__(value), depth + 1, limit)  # type: ignore[attr-defined]
    if not (fields := fields_of(value)):
        return f"<{kind.__name__}>"
    shown = (f"{name}={_show(item, depth, limit)}" for name, item in fields.items())
    return f"{kind.__name__}({_join_first(shown, len(fields), limit)})"


def fields_of(value: object) -> dict[str, object]:
    fields: dict[str, object] = {}
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            if name == "__dict__" and type(member) in (types.GetSetDescriptorType, types.MemberDescriptorType):
                fields.update(member.__get__(value))
            elif type(member) is types.MemberDescriptorType and "__slots__" in vars(kind):
                with contextlib.suppress(AttributeError):
                    fields[name] = member.__get__(value)
    return {name: item for name, item in fields.items() if isinstance(name, str) and not name.startswith("__")}


def _join_first(items: Iterable[str], size: int, limit: int) -> str:
    """Join the first items. It takes no more of them than can be shown, which bounds the time for a large value."""
    text = ""
    for place, item in enumerate(itertools.islice(items, _MOST_ITEMS)):
        text += f", {item}" if place else item
        if len(text) > limit:
            break
    return text + (f", ... {size - _MOST_ITEMS} more" if size > _MOST_ITEMS else "")


def _with_type_name(kind: type, base: type, shown: str) -> str:
    return shown if kind is base and base in (list, tuple, set, dict) else f"{kind.__name__}({shown})"
