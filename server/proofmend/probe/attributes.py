"""Reads an object's attributes without running any of its code: no property, no `__getattr__`."""

from __future__ import annotations

import contextlib
import types
from typing import Any


def fields_of(value: object) -> dict[str, Any]:
    return {name: item for name, item in all_fields_of(value).items() if not name.startswith("__")}


def all_fields_of(value: object) -> dict[str, Any]:
    fields: dict[str, object] = {}
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            if name == "__dict__" and type(member) in (types.GetSetDescriptorType, types.MemberDescriptorType):
                fields.update(member.__get__(value))
            elif type(member) is types.MemberDescriptorType and "__slots__" in vars(kind):
                with contextlib.suppress(AttributeError):
                    fields[name] = member.__get__(value)
    return {name: item for name, item in fields.items() if isinstance(name, str)}


def class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def attribute_names(value: Any) -> list[str]:
    owners = [*type(value).__mro__, *(value.__mro__ if issubclass(type(value), type) else ())]
    names = {name for owner in owners for name in vars(owner)} | set(fields_of(value))
    return sorted(name for name in names if isinstance(name, str) and not name.startswith("__"))[:2000]
