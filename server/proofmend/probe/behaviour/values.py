"""Reduces a value to what a caller can see of it, in a form that is the same in every process.

Neither `==` nor `repr` will do: the two values are in different processes, and a `repr` may hide or add things.
"""

from __future__ import annotations

import collections
import dis
import enum
import io
import re
import sys
import sysconfig
import types
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ..attributes import fields_of
from ..project_files import ProjectFiles, file_of_module
from ..safe_repr import show
from .literals import is_table, to_source
from .records import View
from .tables import list_cells

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_WIDTH = 40
"""The most containers and objects that are looked into at one depth."""
_DEPTH = 5
_MOST_ITEMS = 200
_MOST_VIEWS = 120
_LONGEST_TEXT = 20_000
_SHOWN_BY_REPR = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid", "zoneinfo", "numpy", "pandas"}
_MACHINERY = {"_pytest", "unittest", "mock", "logging", "threading", "asyncio", "_asyncio", "socket", "tempfile", "_io"}
_SEQUENCES = (list, tuple, collections.deque)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType)
_RAISE = dis.opmap["RAISE_VARARGS"]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# These differ between two runs, or follow from where code stands in its file.
_INCIDENTAL = re.compile(
    r"(?<=<function )\S+ at 0x\w+|(?<= at 0x)\w+|(?<=\.py:)\d+|(?<=\.py\", line )\d+|(?<= id=')\d+"
    r"|(?<=:)7f[0-9a-f]{10}(?=>)"
    r"|[^\s'\"]{0,200}pytest-of-[^/\\]+[/\\]pytest-\d+[/\\][\w-]+"
)
_QUOTED_SOURCE = re.compile(r"(, line \S+, in \S+\n +).*(\n +[~^]+$)?", re.MULTILINE)
_MARKS = re.compile(r" at 0x|\.py|pytest-of-| id='|:7f")


def scrub(text: str) -> str:
    """Return the text without addresses, temporary folders, and what a traceback quotes of the source."""
    return _INCIDENTAL.sub("...", _QUOTED_SOURCE.sub(r"\1...", text)) if _MARKS.search(text) else text


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def type_name(value: object) -> str:
    """Return the name of the value's type. Kinds that a caller cannot tell apart have the same name."""
    kind = type(value)
    if kind in SCALARS:
        return kind.__name__
    if issubclass(kind, _FUNCTIONS) or kind.__module__ == "functools":
        return "function"
    if hasattr(kind, "__next__") and (kind.__module__ in ("builtins", "itertools") or is_private(kind.__name__)):
        return "iterator"
    return next(base.__name__ for base in kind.__mro__ if not is_private(base.__name__))


def can_change(value: object) -> bool:
    """Return whether a call could leave this argument different."""
    return type(value) not in SCALARS and not issubclass(type(value), (*_FUNCTIONS, type, types.ModuleType))


class Describer:
    """Makes the digests and the texts of values. Unless `may_run_code`, it calls no method of the project's."""

    def __init__(self, project: ProjectFiles, ignored_attributes: Iterable[str], may_run_code: bool) -> None:
        self._project = project
        self._ignored = frozenset(ignored_attributes)
        self._may_run_code = may_run_code

    def digest(self, value: object) -> int:
        """Return a number that is equal for values that look alike, and is never 0."""
        try:
            form = self._form(value, _WIDTH, ())
        except Exception:  # a container that another thread is changing, or an object that is half built
            form = type_name(value)
        return zlib.crc32(form.encode("utf-8", "backslashreplace")) or 1

    def is_project_code(self, definition: object) -> bool:
        file = file_of_module(sys.modules.get(str(getattr(definition, "__module__", ""))))
        return bool(file and self._project.relative(file))

    def is_deliberate(self, error: BaseException) -> bool:
        """Return whether the error says that the input was refused, as opposed to the code tripping over it."""
        file = file_of_module(sys.modules.get(type(error).__module__))
        is_standard = not file or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)
        if not is_standard or isinstance(error, SystemExit):
            return True
        steps = list(_walk(error))
        if not steps or isinstance(error, AssertionError):
            return False
        code = steps[-1].tb_frame.f_code
        return code.co_code[steps[-1].tb_lasti] == _RAISE and bool(self._project.relative(code.co_filename))

    def find_place(self, error: BaseException) -> str:
        """Return the innermost place in the project that the error passed, or nothing."""
        for step in reversed(list(_walk(error))):
            if file := self._project.relative(step.tb_frame.f_code.co_filename):
                return f"{file}:{step.tb_frame.f_code.co_name}:{step.tb_lineno}"
        return ""

    def views(self, value: object, path: str = "") -> list[View]:
        """Return the value as text, and then its parts, the outer ones first."""
        found: list[View] = []
        waiting = collections.deque([(path, value, 0)])
        seen: dict[int, object] = {}  # a part that was made for this is kept, so that its id is not used again
        while waiting and len(found) < _MOST_VIEWS:
            path, part, depth = waiting.popleft()
            found.append(View(path, self.digest(part), *self._text(part, _LONGEST_TEXT)))
            if depth < _DEPTH and id(part) not in seen and can_change(part) and not isinstance(part, BaseException):
                seen[id(part)] = part
                waiting += [(path + step, inner, depth + 1) for step, inner in islice(self._parts(part), _WIDTH)]
        return found

    def _text(self, value: Any, limit: int) -> tuple[str, bool]:
        """Return the value as text, and whether `repr` shows it well."""
        text, has_repr = show(value, limit), True
        if isinstance(value, BaseException):
            text = ": ".join(filter(None, (type_name(value), self._message(value))))
        elif type_name(value) in ("iterator", "function"):
            text, has_repr = "an iterator" if type_name(value) == "iterator" else "a function", False
        elif is_table(value) and (source := to_source(value, guesses=True)):  # its `repr` takes several lines
            text = source
        elif type(value) not in SCALARS:
            has_repr = False
            with suppress(Exception):
                if self._may_run_code and " at 0x" not in (own := repr(value)):
                    text, has_repr = own if len(own) <= limit else f"{own[:limit]}...", True
            has_repr |= not self._may_run_code and not self._attributes(value)
        return scrub(text).encode("utf-8", "backslashreplace").decode(), has_repr

    def _message(self, error: BaseException) -> str:
        if self._may_run_code or not self.is_project_code(type(error).__str__):
            with suppress(Exception):
                return str(error)
        return show(error.args, _LONGEST_TEXT)

    def _parts(self, value: Any) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict):
            yield from ((f"[{key!r}]", item) for key, item in dict.items(value) if type(key) in SCALARS)
        elif type(value) in _SEQUENCES or issubclass(type(value), tuple):
            yield from ((f"[{place}]", item) for place, item in enumerate(_items(value)))
        yield from list_cells(value, _MOST_ITEMS)
        yield from ((f".{name}", item) for name, item in self._attributes(value).items())

    def _attributes(self, value: object) -> dict[str, object]:
        """Return the public attributes, and the private ones that a property of the same name gives out."""
        kind = type(value)
        package = str(kind.__module__).partition(".")[0]
        if package == "builtins" or package in _MACHINERY or package in _SHOWN_BY_REPR or not can_change(value):
            return {}
        found = {}
        for name, item in fields_of(value).items():
            is_shown = not name.startswith("_") or isinstance(getattr(kind, name[1:], None), property)
            if is_shown and name not in self._ignored and not (package == "warnings" and name in ("lineno", "line")):
                found[name.removeprefix("_")] = item
        return dict(sorted(found.items()))

    def _form(self, value: Any, width: float, above: tuple[int, ...]) -> str:
        kind = type(value)
        if kind is str:
            return repr(scrub(value))
        if kind is int:
            return hex(value)  # Python refuses to write very long decimal numbers
        if kind is float:
            return f"{round(value, 12) + 0.0:.12g}f"  # the last digits depend on the order of a sum
        if kind in SCALARS:
            return scrub(repr(value))
        name = type_name(value)
        if (simple := self._simple_form(value)) is not None:
            columns = list_cells(value, _MOST_ITEMS) if len(above) < _DEPTH and id(value) not in above else ()
            return f"{name}:{simple}" + "".join(self._form(cells, width, (*above, id(value))) for _, cells in columns)
        if width < 1 or len(above) >= _DEPTH or id(value) in above:
            return name
        attributes, items = self._attributes(value), _items(value)
        is_unordered = issubclass(kind, (dict, set, frozenset))
        size = len(items)
        if is_unordered and size > _MOST_ITEMS:
            items = []
        # Each part gets an equal share, so that the order of a set cannot decide what is seen.
        inner = sum(type(part) not in SCALARS for part in (*items, *attributes.values()))
        share = width / max(inner, 1) if above else max(1, width / max(inner, 1))
        forms = [self._form(item, share, (*above, id(value))) for item in items]
        named = [f"{key}={self._form(item, share, (*above, id(value)))}" for key, item in attributes.items()]
        return f"{name}:{size}({','.join(sorted(forms) if is_unordered else forms)};{','.join(named)})"

    def _simple_form(self, value: Any) -> str | None:
        """Return the form of a value that has no parts to look into, or else None."""
        kind = type(value)
        if kind in (list, tuple, dict):
            return None
        if issubclass(kind, BaseException):
            # Python's own messages name variables and functions, which are free to be renamed.
            return scrub(self._message(value)) if self.is_deliberate(value) or not value.__traceback__ else ""
        if issubclass(kind, enum.Enum):
            return str(value._name_)
        if issubclass(kind, type):
            return "" if is_private(value.__name__) else str(value.__name__)
        if issubclass(kind, (str, bytes, bytearray, int, float)):
            return scrub(show(value, _LONGEST_TEXT))
        if kind in (io.StringIO, io.BytesIO):
            return "" if value.closed else scrub(repr(value.getvalue()))
        if kind in (range, slice, re.Pattern, re.Match) or str(kind.__module__).partition(".")[0] in _SHOWN_BY_REPR:
            return scrub(repr(value))
        return None


def _items(value: Any) -> list[Any]:
    """Return the first items of a built-in container, or of a subclass of one, whose own methods are not called."""
    kind = type(value)
    if issubclass(kind, dict):
        return list(islice(dict.items(value), _MOST_ITEMS + 1))
    base: Any
    for base in (*_SEQUENCES, set, frozenset):
        if issubclass(kind, base):
            return list(islice(base.__iter__(value), _MOST_ITEMS + 1))
    return list(islice(value, _MOST_ITEMS + 1)) if kind.__name__ in ("dict_keys", "dict_values", "dict_items") else []


def _walk(error: BaseException) -> Iterator[types.TracebackType]:
    step = error.__traceback__
    while step:
        yield step
        step = step.tb_next
