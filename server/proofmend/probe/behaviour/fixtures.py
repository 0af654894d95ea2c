"""Gives each trial of a test the surroundings that the test itself starts with, without help from pytest."""

from __future__ import annotations

import copy
import inspect
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import pytest

from ..project_files import ProjectFiles
from ..system import Real
from .edits import copy_containers
from .values import Describer

_MOST_FILES = 200
_LEAVES_TRACES = re.compile(r"patch|addCleanup|enterContext|addfinalizer|\.start\(")


def find_repeatable_fixtures(item: pytest.Item, project: ProjectFiles) -> dict[str, FunctionType]:
    """Return the project's fixtures that only build a value, in an order in which they can be called again."""
    known = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    definitions = {name: found[-1] for name, found in known.items() if found}
    repeatable = {
        name
        for name, each in definitions.items()
        if each.scope == "function" and {name, "request"}.isdisjoint(each.argnames) and _only_builds(each.func, project)
    }
    # Another fixture that holds on to the value must go on sharing it with the test.
    while held := repeatable & {
        n for name, each in definitions.items() if name not in repeatable for n in each.argnames
    }:
        repeatable -= held
    ordered: dict[str, FunctionType] = {}

    def add(names: Iterable[str]) -> None:
        for name in names:
            if name in repeatable and name not in ordered:
                add(definitions[name].argnames)
                ordered[name] = definitions[name].func

    add(getattr(getattr(item, "_fixtureinfo", None), "argnames", ()))
    return ordered


def find_repeatable_set_up(item: pytest.Item, project: ProjectFiles) -> FunctionType | None:
    """Return the `setUp` of the test's class, if it only builds values."""
    owner = getattr(item, "cls", None)
    set_up: Any = getattr(owner, "setUp", None) or getattr(owner, "setup_method", None)
    tear_down = getattr(owner, "tearDown", None) or getattr(owner, "teardown_method", None)
    needs_tear_down = isinstance(tear_down, FunctionType) and project.relative(tear_down.__code__.co_filename)
    is_repeatable = _only_builds(set_up, project) and set_up.__code__.co_argcount == 1 and not needs_tear_down
    return set_up if is_repeatable else None


def _only_builds(function: object, project: ProjectFiles) -> bool:
    if not isinstance(function, FunctionType) or not project.relative(function.__code__.co_filename):
        return False
    is_plain = not function.__code__.co_flags & (
        inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    )
    with suppress(OSError):
        return is_plain and not _LEAVES_TRACES.search(inspect.getsource(function))
    return False


class Surroundings:
    """The values of a test's fixtures and its temporary files, as they were before its first statement."""

    def __init__(self, item: pytest.Item, arguments: Mapping[str, Any], describer: Describer) -> None:
        self._values: dict[str, Any] = {**(getattr(item, "funcargs", None) or {}), **arguments}
        self._describer = describer
        # What outlives one test may be known elsewhere by its identity, so it is not copied.
        self._shared = set(getattr(getattr(item, "callspec", None), "params", ()))
        known = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
        self._shared |= {name for name, found in known.items() if found and found[-1].scope != "function"}
        self._instance = arguments.get("self")
        self._attributes = dict(getattr(self._instance, "__dict__", {}))
        self._patches = pytest.MonkeyPatch()
        self._cwd = Real.getcwd()
        folders = {Path(str(self._values[name])) for name in ("tmp_path", "tmpdir") if name in self._values}
        self._files = {folder: _read_files(folder) for folder in folders}

    def copy_values(self, names: Iterable[str]) -> dict[str, Any]:
        """Return these fixtures and parameters, as copies where a test could change them."""
        memo: dict[int, Any] = {}
        values = {name: self._values[name] for name in names if name in self._values}
        if "monkeypatch" in values:
            values["monkeypatch"] = self._patches
        for name, value in values.items():
            if name != "self":
                values[name] = copy_containers(value) if name in self._shared else self._copy(value, memo)
        for name, value in self._attributes.items():
            if not name.startswith("_"):
                vars(self._instance)[name] = self._copy(value, memo)
        return values

    def _copy(self, value: object, memo: dict[int, Any]) -> object:
        if self._describer.is_project_code(type(value)):
            with suppress(Exception):
                return copy.deepcopy(value, memo)
        return copy_containers(value)

    def reset(self) -> None:
        """Undo what a trial has done to patches, captured output, the current folder and temporary files."""
        with suppress(Exception):
            self._patches.undo()
        for name, method in (("capsys", "readouterr"), ("capfd", "readouterr"), ("caplog", "clear")):
            if name in self._values:
                with suppress(Exception):
                    getattr(self._values[name], method)()
        if self._attributes:
            vars(self._instance).update(self._attributes)
        with suppress(OSError):
            for folder, files in self._files.items():
                if files is not None and _read_files(folder) != files:
                    _write_files(folder, files)
            os.chdir(self._cwd)


def _read_files(folder: Path) -> dict[Path, bytes | None] | None:
    """Return each file's content, and None for each folder. Return None if that would not be enough to restore them."""
    found: dict[Path, bytes | None] = {}
    try:
        for path in folder.rglob("*"):
            if len(found) > _MOST_FILES or path.is_symlink() or not (path.is_dir() or path.is_file()):
                return None
            found[path] = None if path.is_dir() else path.read_bytes()
    except OSError:
        return None
    return found


def _write_files(folder: Path, files: Mapping[Path, bytes | None]) -> None:
    for path in sorted(folder.rglob("*")):
        if path not in files and path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        elif path not in files:
            path.unlink(missing_ok=True)
    for path, content in sorted(files.items()):
        if content is None:
            path.mkdir(parents=True, exist_ok=True)
        elif not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)
