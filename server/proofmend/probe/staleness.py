"""Tells whether a process that was started earlier still holds what one that started now would.

A file counts as changed by its `ctime`, which no program can set back.
"""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress

from .project_files import ProjectFiles, file_of_module

_LOADED_AT_START = ("sitecustomize", "usercustomize")
_KERNEL_TABLES = {"net/sockstat": rb" tw \d+", **dict.fromkeys(("sysvipc/shm", "sysvipc/sem", "sysvipc/msg"), rb".+")}
"""Files in /proc, each with a pattern for the part of it that is about this sandbox alone."""


class LoadedFiles:
    """The files that this process has loaded, and the folders in which others could take their place."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = [path for path in set(paths) if os.path.exists(path)]

    def have_changed(self, since_ns: int) -> bool:
        try:
            return any(os.stat(path).st_ctime_ns >= since_ns for path in self._paths)
        except OSError:
            return True


def list_module_files() -> list[str]:
    return list(filter(None, map(file_of_module, list(sys.modules.values()))))


def list_start_up_files(project: ProjectFiles, own_folder: str) -> list[str]:
    """Return what the interpreter and its modules came from, but for Proofmend's own files in `own_folder`."""
    modules, folders = list_module_files(), [path for path in sys.path if not project.relative(path or ".")]
    found = [sys.executable, *modules, *map(os.path.dirname, modules), *folders]
    found += [f"{folder}/{name}" for folder in folders for name in _list_names(folder) if name.endswith(".pth")]
    return [path for path in found if not path.startswith(own_folder + os.sep)]


def list_library_files(modules: Iterable[str]) -> Iterator[str]:
    """Yield the files of these loaded modules, and all else in their packages, which they may have read as data."""
    standard = sysconfig.get_path("stdlib")
    for name in modules:
        if file := file_of_module(sys.modules.get(name)):
            yield from (file, os.path.dirname(file))
            is_standard = file.startswith(standard) and "-packages" not in file
            is_outermost = not file_of_module(sys.modules.get(name.rpartition(".")[0]))
            if is_outermost and not is_standard and os.path.basename(file).startswith("__init__."):
                yield from _walk(os.path.dirname(file))


def list_settings_files(folders: Iterable[str]) -> list[str]:
    """Return the files in these folders that are not Python's. A library may read one as it loads, such as `.env`."""
    paths = (f"{folder}/{name}" for folder in folders for name in _list_names(folder) if not name.endswith(".py"))
    return sorted(filter(os.path.isfile, paths))


def list_hiding_names(project: ProjectFiles) -> list[str]:
    """Return the project's files that are named like a loaded module, and so might be imported in its place."""
    folders = [path for path in sys.path if project.relative(path or ".")]
    found = ((folder, name, name.partition(".")[0]) for folder in folders for name in _list_names(folder or "."))
    return sorted(f"{folder}/{name}" for folder, name, stem in found if stem in sys.modules or stem in _LOADED_AT_START)


def read_kernel_tables() -> list[bytes]:
    """Return what outlasts a test's process in a sandbox of its own: sockets that are closing, and shared memory."""
    tables = []
    for name, pattern in _KERNEL_TABLES.items() if os.getppid() == 1 else ():
        with suppress(OSError), open(f"/proc/{name}", "rb") as file:
            tables += re.findall(pattern, file.read())
    return tables


def _list_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _walk(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield folder
        yield from (f"{folder}/{name}" for name in files)
