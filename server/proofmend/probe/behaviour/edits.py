"""Takes nested data apart, and puts it together again with an edit made. The original is never changed."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any

from .literals import evaluate
from .records import Edit, Variation


def parts_of(value: Any) -> list[Any] | None:
    """Return what a plain container holds, or None for any other value. A dictionary gives keys and values in turn."""
    kind = type(value)
    if kind in (list, tuple):
        return list(value)
    if kind is dict:
        return [part for pair in value.items() for part in pair]
    if kind in (set, frozenset) and all(type(item) in (str, int) for item in value):
        return sorted(value, key=repr)
    return [value.start, value.stop, value.step] if kind is slice else None


def copy_containers(value: Any) -> Any:
    """Copy lists, dictionaries and sets at any depth. Other objects are shared, as their identity may matter."""
    if type(value) is set:
        return set(value)
    parts = parts_of(value) if type(value) in (list, tuple, dict) else None
    return value if parts is None else _assemble(value, [copy_containers(part) for part in parts])


def group_by_slot(edits: Variation) -> dict[str, list[Edit]]:
    """Return each slot's edits, the innermost first, so that no edit moves the place of another."""
    by_slot: dict[str, list[Edit]] = {}
    for edit in sorted(edits, key=lambda edit: -len(edit.path)):
        by_slot.setdefault(edit.slot, []).append(edit)
    return by_slot


def apply_edits(value: Any, edits: Iterable[Edit]) -> Any:
    for edit in edits:
        value = _apply(value, edit.path, edit)
    return value


def _apply(value: Any, path: Sequence[int], edit: Edit) -> Any:
    if not path and edit.pick is None:
        return evaluate(edit.value)
    if isinstance(value, enum.Enum) and edit.pick:
        return list(type(value))[edit.pick[0]]
    if (parts := parts_of(value)) is None:
        return value  # a slot in a loop may hold something else the next time
    if path:
        if path[0] < len(parts):
            parts[path[0]] = _apply(parts[path[0]], path[1:], edit)
        return _assemble(value, parts)
    step = 2 if type(value) is dict else 1
    return _assemble(value, [part for place in edit.pick or () for part in parts[step * place : step * (place + 1)]])


def _assemble(like: Any, parts: list[Any]) -> Any:
    if type(like) is dict:
        return dict(zip(parts[::2], parts[1::2]))
    return slice(*parts) if type(like) is slice else type(like)(parts)
