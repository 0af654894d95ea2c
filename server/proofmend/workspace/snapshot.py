"""Takes a snapshot: the project as the user sees it when a turn starts, on disk and in unsaved buffers."""

import os
import stat
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder, state_folder
from proofmend.workspace.ignores import CACHES, Ignores

MAX_FILES = 200_000
MAX_COPIED = 2 * 2**30
MAX_COPIED_FILE = 16 * 2**20
MAX_COPIED_DATA_FOLDER = 64 * 2**20
MAX_COPIED_IGNORED_FILES = 5000
_MOST_UNCOPIED_ENTRIES = 16
"""A folder of data with more entries than this that are too large to copy is left uncopied as a whole."""
_NEVER_COPIED = frozenset({".git", ".hg", ".jj", ".tox", ".nox", ".pixi", "node_modules"})
_CLOCK_GRAIN_NS = 2 * 10**9


def signature(status: os.stat_result) -> str:
    """Return a string that differs whenever the file may have changed."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_mode}"


def changed_at(status: os.stat_result) -> int:
    """Return when the file last changed, in nanoseconds. On Windows, `st_ctime` is when it was created."""
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns


def is_settled(status: os.stat_result, now_ns: int) -> bool:
    """Return False if the file was written so recently that another write could leave its signature the same."""
    return now_ns - changed_at(status) > _CLOCK_GRAIN_NS


class FileInfo(NamedTuple):
    """What a snapshot knows of one file, without reading it."""

    signature: str
    size: int
    mode: int
    ignored: bool
    settled: bool


@dataclass
class Tree:
    """The files, links and folders below a folder, by their paths in the project."""

    files: dict[str, FileInfo] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    uncopied: set[str] = field(default_factory=set)
    """Environments, history and data are too large to copy, and are not code to fix. Commands see them read-only."""
    size: int = 0

    def absorb(self, other: "Tree") -> None:
        self.files |= other.files
        self.links |= other.links
        self.folders |= other.folders
        self.uncopied |= other.uncopied
        self.size += other.size

    def leave_out(self, paths: set[str]) -> None:
        """Remove these files, and the folders that hold nothing else, since Python would import even an empty one."""
        for path in paths:
            self.files.pop(path, None)
        if emptied := {str(folder) for path in paths for folder in PurePosixPath(path).parents}:
            kept = (*self.files, *self.links, *self.uncopied, *self.folders - emptied)
            holders = {path.rpartition("/")[0] for path in kept}
            above = {str(folder) for holder in holders for folder in PurePosixPath(holder).parents}
            self.folders -= emptied - holders - above


@dataclass(frozen=True)
class Snapshot:
    """A listing of the project's files at one moment, with the content of the editor's unsaved buffers."""

    root: Path
    tree: Tree
    buffers: Mapping[str, bytes]
    ignores: Ignores

    @cached_property
    def paths(self) -> Sequence[str]:
        """The user's own files, which are those that are neither ignored nor uncopied."""
        return sorted({path for path, file in self.tree.files.items() if not file.ignored} | set(self.buffers))

    def is_uncopied(self, path: str) -> bool:
        return any(path == top or path.startswith(f"{top}/") for top in self.tree.uncopied)


def take_snapshot(root: Path, buffers: Mapping[str, bytes | None] | None = None) -> Snapshot:
    """List the project at `root`, which must be resolved.

    `buffers` holds unsaved files by their paths in the project. A value of None leaves that file out.
    """
    if Path.home().resolve().is_relative_to(root):
        message = f"{root} holds your whole home folder, so it cannot be the project."
        raise SetupError("bad-project", message, "Run this in the project's folder, or name it with --repo.")
    ignores = Ignores(root)
    snapshot = Snapshot(root, _Scanner(root, ignores).scan(""), {}, ignores)
    if snapshot.tree.size > MAX_COPIED:
        sizes: Counter[str] = Counter()
        for path, file in snapshot.tree.files.items():
            sizes[path.rpartition("/")[0] or "."] += file.size
        (largest, _), *_ = sizes.most_common(1)
        message = f"The project's code is mixed with over {MAX_COPIED >> 30} GB of files, most of them in {largest}."
        raise SetupError("too-large", message, "Move the data into a folder of its own, or add it to .gitignore.")
    kept = {path: data for path, data in (buffers or {}).items() if not snapshot.is_uncopied(path)}
    snapshot.tree.leave_out({path for path, data in kept.items() if data is None})
    return Snapshot(root, snapshot.tree, {path: data for path, data in kept.items() if data is not None}, ignores)


class _TooLargeToCopyError(Exception):
    """Stops the scan of an ignored folder as soon as it is known that the folder will not be copied."""


class _Scanner:
    def __init__(self, root: Path, ignores: Ignores) -> None:
        self._root = str(root)
        self._ignores = ignores
        self._ours = {str(cache_folder()), str(state_folder())}
        self._now = time.time_ns()

    def scan(self, prefix: str, ignored: bool = False) -> Tree:
        tree = Tree()
        with os.scandir(os.path.join(self._root, prefix)) as entries:
            for entry in entries:
                path = prefix + entry.name
                try:
                    if entry.is_symlink():
                        tree.links[path] = os.readlink(entry)
                    elif entry.is_dir() and entry.name not in CACHES and entry.path not in self._ours:
                        tree.absorb(self._scan_subfolder(entry, path, ignored))
                    elif entry.name == ".hypothesis" and entry.is_dir():
                        tree.absorb(self._scan_saved_examples(path))
                    elif entry.is_file():
                        self._add_file(tree, os.stat(entry), path, ignored)  # on Windows, the entry's can be stale
                except (FileNotFoundError, PermissionError):
                    continue  # the user's own test run would not see it either
                if ignored and len(tree.files) > MAX_COPIED_IGNORED_FILES:
                    raise _TooLargeToCopyError
                if len(tree.files) > MAX_FILES:
                    message = f"{self._root} has more than {MAX_FILES:,} files that are not ignored."
                    raise SetupError("too-many-files", message, "Add data and build folders to .gitignore.")
        return tree

    def _scan_subfolder(self, entry: os.DirEntry[str], path: str, in_ignored: bool) -> Tree:
        if entry.name in _NEVER_COPIED or is_environment(entry.path):
            return Tree(uncopied={path})
        try:
            tree = self.scan(f"{path}/", in_ignored or self._ignores.covers(path, is_folder=True))
        except _TooLargeToCopyError:
            if in_ignored:
                raise
            return Tree(uncopied={path})
        if (tree.size > MAX_COPIED_DATA_FOLDER or len(tree.uncopied) > _MOST_UNCOPIED_ENTRIES) and _is_data(tree):
            return Tree(uncopied={path})
        tree.folders.add(path)
        return tree

    def _scan_saved_examples(self, path: str) -> Tree:
        """Hypothesis replays the failing examples that it has saved, so the user's own test run depends on them."""
        with suppress(_TooLargeToCopyError, NotADirectoryError):
            if not os.path.islink(os.path.join(self._root, examples := f"{path}/examples")):
                tree = self.scan(f"{examples}/", ignored=True)
                tree.folders |= {path, examples}
                return tree
        return Tree()

    def _add_file(self, tree: Tree, status: os.stat_result, path: str, in_ignored: bool) -> None:
        if status.st_size > MAX_COPIED_FILE:
            tree.uncopied.add(path)
            return
        ignored = in_ignored or self._ignores.covers(path, is_folder=False)
        settled = is_settled(status, self._now)
        tree.size += status.st_size
        tree.files[path] = FileInfo(signature(status), status.st_size, stat.S_IMODE(status.st_mode), ignored, settled)


def _is_data(tree: Tree) -> bool:
    """Return whether a folder holds data. A stray script, such as the one that downloaded it, does not make it code."""
    code = [path.rpartition("/")[2] for path, file in tree.files.items() if path.endswith(".py") and not file.ignored]
    return len(code) <= 5 and not any(name == "__init__.py" or "test" in name for name in code)


def is_environment(folder: Path | str) -> bool:
    """Return whether the folder is a virtual or conda environment."""
    # It is asked of every folder, and `access` says no without the cost of an exception.
    return os.access(f"{folder}/pyvenv.cfg", os.F_OK) or os.access(f"{folder}/conda-meta/", os.F_OK)
