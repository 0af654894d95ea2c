"""Preloads libraries in the warm runner: those that its first run had imported by the end of collection.

PYTEST_DONT_REWRITE: it is imported before pytest starts.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import NamedTuple

from .project_files import ProjectFiles, file_of_module

assert sys.platform == "linux"

notebook: int | None = None
"""The file descriptor to which a run writes its imported modules, if it is to do so."""
patterns: int | None = None
"""Likewise, for the regular expressions that it has compiled."""

_PATCH_THE_OTHERS = {"gevent", "eventlet"}
"""These libraries patch others and must be imported first, so nothing is preloaded beside them."""


class _ProjectImport(BaseException):
    """Stops a library that imports the project. It is no `ImportError`, which a library might catch and remember."""


class _ProjectImportGuard:
    def __init__(self, project: ProjectFiles) -> None:
        self._project = project

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        if any(place and os.path.isabs(place) and self._project.relative(place) for place in places):
            raise _ProjectImport
        return spec


class Noted(NamedTuple):
    """The libraries that a run has imported, each with its file, and that run's variables."""

    files: list[tuple[str, str]]
    variables: dict[str, str]


def pytest_collection_finish() -> None:
    if notebook is not None and _PATCH_THE_OTHERS.isdisjoint(sys.modules):
        files = {name: file_of_module(module) for name, module in list(sys.modules.items())}
        with suppress(OSError):
            os.pwrite(notebook, json.dumps([files, dict(os.environ)]).encode(), 0)


def pytest_unconfigure() -> None:
    if patterns is not None:
        with suppress(Exception):  # this only saves time, and the cache is private
            cached = list(vars(re)["_cache"])
            os.pwrite(patterns, json.dumps([key[1:] for key in cached if key[0] is str]).encode(), 0)


def compile_noted(log_fd: int) -> None:
    """Fill the cache of regular expressions with those that a run has compiled. Each run of pytest needs dozens."""
    with suppress(ValueError, re.error), warnings.catch_warnings():
        warnings.simplefilter("error")
        for pattern, flags in json.loads(os.pread(log_fd, os.fstat(log_fd).st_size, 0)):
            with suppress(Warning):  # it stays out of the cache, so that a test gets the warning too
                re.compile(pattern, flags)


def read_noted(log_fd: int, project: ProjectFiles) -> Noted:
    """Return what a run has logged, without the project's modules and those that this process has too."""
    try:
        files, variables = json.loads(os.pread(log_fd, os.fstat(log_fd).st_size, 0))
    except ValueError:
        return Noted([], {})
    new = ((name, file) for name, file in files.items() if file and name not in sys.modules)
    return Noted([(name, file) for name, file in new if not project.relative(file)], variables)


def load_noted(noted: Noted, project: ProjectFiles) -> None:
    """Import the libraries that a run has logged.

    That run's variables are set meanwhile, since a conftest.py may set some for a library to read as it loads.
    """
    before, refused = dict(os.environ), set()
    os.environ.update(noted.variables)
    sys.meta_path.insert(0, guard := _ProjectImportGuard(project))
    with warnings.catch_warnings(record=True):
        for name, file in noted.files:
            package = name.partition(".")[0]
            if name not in sys.modules and package not in refused and not _load(name, file):
                refused.add(package)  # the rest of it may need the project's settings too
    sys.meta_path.remove(guard)
    os.environ.clear()
    os.environ.update(before)


def _load(name: str, file: str) -> bool:
    try:
        if (spec := find_spec(name)) and spec.origin == file:  # not an alias, nor found by a path of the project's
            importlib.import_module(name)
    except BaseException:
        return False
    return True
