"""Finds the state that earlier tests have left changed when a test begins, and on request puts some of it back.

State is the working folder, the environment, new files, and whatever can be reached from modules and shared fixtures.
Looking at it runs none of the project's code.
It does not see state in C code, context variables or a database, changed or deleted files, or a module's first import.
"""

from __future__ import annotations

import decimal
import locale
import os
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from shutil import rmtree
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, Callable

import pytest

from .attributes import class_attribute
from .failures import shorten
from .project_files import ProjectFiles, file_of_module
from .records import Leak, LeakKind, LeakSearch
from .safe_repr import SECRET_NAME, show

_PROJECT_DEPTH, _LIBRARY_DEPTH = 5, 2
_MOST_OBJECTS = 300_000
_MOST_FILES = 20_000
_MOST_LEAKS = 300
_IGNORED_PACKAGES = {"_pytest", "pytest", "pluggy", "py", "__main__", __name__.partition(".")[0]}
_IGNORED_FOLDERS = ("__pycache__", ".", "pytest-of-", "node_modules")
_CACHED_FUNCTION = type(lru_cache(len))
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_UNSET: Any = object()


@dataclass(frozen=True)
class _Change:
    leak: Leak
    undo: Callable[[], object]


@dataclass(frozen=True)
class _Place:
    """Where a value is, as Python would write it, and how much deeper to look."""

    name: str
    kind: LeakKind
    depth: int

    def inside(self, step: str) -> _Place:
        return _Place(self.name + step, self.kind, self.depth - 1)


class LeakPlugin:
    """Remembers the state before the first test, and compares it just before the test that the search is for."""

    def __init__(
        self,
        search: LeakSearch,
        project: ProjectFiles,
        id_of: Callable[[pytest.Item], str],
        report: Callable[[Leak], None],
    ) -> None:
        self._search, self._project, self._id_of, self._report = search, project, id_of, report
        self._checks: list[Callable[[], Iterator[_Change]]] = []
        self._seen: dict[int, object] = {}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        if not self._checks:
            self._remember_process()
            self._remember_settings()
            self._remember_modules()
        elif self._id_of(item) == self._search.test:
            changes = list(islice((change for check in self._checks for change in check()), _MOST_LEAKS))
            for change in changes:
                if change.leak.name in self._search.restore:
                    with suppress(Exception):
                        change.undo()
                self._report(change.leak)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        outcome = yield
        if fixturedef.scope != "function" and not outcome.excinfo:
            self._remember([(outcome.get_result(), _Place(fixturedef.argname, "fixture", _PROJECT_DEPTH))])

    def _remember_process(self) -> None:
        folder, variables, roots = os.getcwd(), dict(os.environ), (self._project.root, tempfile.gettempdir())
        files = _list_files(roots)
        self._seen[id(os.environ)] = os.environ

        def check() -> Iterator[_Change]:
            if (now := _working_folder()) != folder:
                before, after = (self._project.name(each) for each in (folder, now))
                yield _Change(Leak("the working folder", "folder", before, after), partial(os.chdir, folder))
            for name in sorted({*variables, *os.environ} - {"PYTEST_CURRENT_TEST"}):
                if (old := variables.get(name, _UNSET)) != (new := os.environ.get(name, _UNSET)):
                    undo = partial(_put_back, os.environ, name, old)
                    yield _Change(_describe(f"os.environ[{name!r}]", "variable", old, new), undo)
            for path in sorted(added := _list_files(roots) - files):
                if os.path.dirname(path) not in added:
                    undo = partial(rmtree, path) if os.path.isdir(path) else partial(os.remove, path)
                    yield _Change(Leak(self._project.name(path), "file", "not there", "there"), undo)

        self._checks.append(check)

    def _remember_settings(self) -> None:
        """Remember the settings of the interpreter and the standard library that no Python object holds."""
        settings: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
            "the locale": (partial(locale.setlocale, locale.LC_ALL), partial(locale.setlocale, locale.LC_ALL)),
            "the recursion limit": (sys.getrecursionlimit, sys.setrecursionlimit),
        }
        for name in ("prec", "rounding"):
            settings[f"decimal.getcontext().{name}"] = (partial(_read_decimal, name), partial(_write_decimal, name))
        before = {name: read() for name, (read, _) in settings.items()}

        def check() -> Iterator[_Change]:
            for name, (read, write) in settings.items():
                if (now := read()) != before[name]:
                    yield _Change(_describe(name, "global", before[name], now), partial(write, before[name]))

        self._checks.append(check)

    def _remember_modules(self) -> None:
        modules = {n: m for n, m in sorted(sys.modules.items()) if n.partition(".")[0] not in _IGNORED_PACKAGES}
        own = [name for name, module in modules.items() if self._project.relative(file_of_module(module) or "<>")]
        # A value is named where it is first found, so the modules that only import it from others come last.
        own.sort(key=lambda name: "test" in name)
        self._seen[id(sys.modules)] = sys.modules
        self._remember([(modules[name], _Place(name, "global", _PROJECT_DEPTH)) for name in own])
        self._remember([(module, _Place(name, "library", _LIBRARY_DEPTH)) for name, module in modules.items()])

        def check() -> Iterator[_Change]:
            for name, old in modules.items():
                if (new := sys.modules.get(name, _UNSET)) is not old:
                    undo = partial(_put_back, sys.modules, name, old)
                    yield _Change(_describe(f"sys.modules[{name!r}]", "library", old, new), undo)

        self._checks.append(check)

    def _remember(self, roots: list[tuple[Any, _Place]]) -> None:
        waiting = deque(roots)
        while waiting and len(self._seen) < _MOST_OBJECTS:
            value, place = waiting.popleft()
            if id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            with suppress(RuntimeError):  # another thread is changing it
                for step, part in self._remember_parts(value, place):
                    if place.depth > 1 and _is_worth_entering(part):
                        waiting.append((part, place.inside(step)))

    def _remember_parts(self, value: Any, place: _Place) -> Iterator[tuple[str, object]]:
        """Arrange for the value to be checked, and yield what it holds, each with the step that leads there."""
        kind: Any = type(value)
        if kind is _CACHED_FUNCTION:
            self._checks.append(partial(_check_cache, value, value.cache_info().currsize, place))
        elif kind is FunctionType:
            yield ".__defaults__", value.__defaults__
            yield ".__kwdefaults__", value.__kwdefaults__
        elif issubclass(kind, dict):
            entries = dict(dict.items(value))
            self._checks.append(partial(_check_entries, value, entries, place))
            yield from ((f"[{show(key, 40)}]", part) for key, part in entries.items() if _is_worth_entering(part))
        elif base := next((each for each in (list, set, deque, tuple) if issubclass(kind, each)), None):
            items = list(base.__iter__(value))
            self._checks.append(partial(_check_items, value, base, items, place))
            yield from ((f"[{index}]", part) for index, part in enumerate(items) if base is not set)
        elif (attributes := _attributes_of(value)) is not None:
            copy = {name: part for name, part in attributes.items() if not str(name).startswith("__")}
            self._checks.append(partial(_check_attributes, value, copy, place))
            yield from ((f".{name}", part) for name, part in copy.items())


def _read_decimal(name: str) -> object:
    return getattr(decimal.getcontext(), name)


def _write_decimal(name: str, value: object) -> None:
    setattr(decimal.getcontext(), name, value)


def _is_worth_entering(value: object) -> bool:
    kind = type(value)
    is_ours = str(kind.__module__).partition(".")[0] in _IGNORED_PACKAGES
    return kind not in _SCALARS and not issubclass(kind, ModuleType) and not is_ours


def _attributes_of(value: Any) -> Any:
    if issubclass(type(value), type):
        return vars(type)["__dict__"].__get__(value)
    if issubclass(type(value), threading.local):
        # A thread's first look at one would run the `__init__` of a subclass.
        has_init = class_attribute(type(value), "__init__") is not object.__init__
        return None if has_init else threading.local.__getattribute__(value, "__dict__")
    for owner in type(value).__mro__:
        if type(member := vars(owner).get("__dict__")) in (GetSetDescriptorType, MemberDescriptorType):
            return member.__get__(value)  # type: ignore[union-attr]
    return None


def _is_same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and type(old) in _SCALARS and old == new)


def _check_attributes(owner: Any, before: dict[str, object], place: _Place) -> Iterator[_Change]:
    now = _attributes_of(owner)
    for name in [*before, *(name for name in now if name not in before and not str(name).startswith("__"))]:
        old, new = before.get(name, _UNSET), now.get(name, _UNSET)
        if not _is_same(old, new) and not (old is _UNSET and type(new) is ModuleType):  # that is a later import
            undo = partial(_put_back, now, name, old)
            if issubclass(type(owner), type):
                undo = partial(delattr, owner, name) if old is _UNSET else partial(setattr, owner, name, old)
            yield _Change(_describe(f"{place.name}.{name}", place.kind, old, new), undo)


def _check_entries(now: dict[Any, Any], before: dict[Any, Any], place: _Place) -> Iterator[_Change]:
    after = dict(dict.items(now))
    changed = [key for key in {**before, **after} if not _is_same(before.get(key, _UNSET), after.get(key, _UNSET))]

    def undo() -> None:
        for key in changed:
            _put_back(now, key, before.get(key, _UNSET))

    if len(changed) == 1:
        old, new = (each.get(changed[0], _UNSET) for each in (before, after))
        yield _Change(_describe(f"{place.name}[{show(changed[0], 40)}]", place.kind, old, new), undo)
    elif changed:
        old, new = ({key: each[key] for key in changed if key in each} for each in (before, after))
        yield _Change(_describe(place.name, place.kind, old, new), undo)


def _check_items(now: Any, base: Any, before: list[object], place: _Place) -> Iterator[_Change]:
    after = list(base.__iter__(now))

    def undo() -> None:
        base.clear(now)
        (base.update if base is set else base.extend)(now, before)

    if len(before) != len(after) or not all(map(_is_same, before, after)):
        yield _Change(_describe(place.name, place.kind, before, after), undo)


def _check_cache(function: Any, before: int, place: _Place) -> Iterator[_Change]:
    if (after := function.cache_info().currsize) != before:
        sizes = (f"a cache of {size} result{'' if size == 1 else 's'}" for size in (before, after))
        yield _Change(Leak(place.name, place.kind, *sizes), function.cache_clear)


def _put_back(mapping: Any, key: object, value: object) -> None:
    if value is _UNSET:
        del mapping[key]
    else:
        mapping[key] = value


def _describe(name: str, kind: LeakKind, old: object, new: object) -> Leak:
    def as_text(value: object) -> str:
        return "not set" if value is _UNSET else "[redacted]" if SECRET_NAME.search(name) else shorten(show(value))

    return Leak(shorten(name), kind, as_text(old), as_text(new))


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "a folder that has been deleted"


def _list_files(roots: tuple[str, ...]) -> set[str]:
    found: set[str] = set()
    for folder, folders, files in (step for root in roots for step in os.walk(root)):
        is_environment = "pyvenv.cfg" in files
        folders[:] = sorted(name for name in folders if not (is_environment or name.startswith(_IGNORED_FOLDERS)))
        found.update(os.path.join(folder, name) for name in (*folders, *files))
        if len(found) > _MOST_FILES:
            return set()
    return found
