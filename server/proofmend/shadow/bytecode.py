"""Looks after a shadow's bytecode, so that what one draft's test runs have written reaches no other run.

Python takes bytecode on trust, and whatever runs in a shadow can write some, for the project's files and for its
libraries. So only what was written under the snapshot is kept, which is the code that the user runs themselves.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from proofmend.shadow.sync import BYTECODE, is_folder, remove
from proofmend.workspace.snapshot import changed_at


class BytecodeCache:
    """A shadow's bytecode, with a note of from when on it is not to be trusted.

    The note is a file, so it outlasts a crash.
    """

    def __init__(self, note: Path, tree: Path, libraries: Path, seen_at: Path) -> None:
        """`seen_at` is the path at which commands find the `tree`."""
        self._note, self._tree, self._libraries = note, tree, libraries
        self._prefixed_tree = libraries.joinpath(*seen_at.parts[1:])
        """Where Python puts the tree's bytecode when `libraries` is its PYTHONPYCACHEPREFIX."""

    def distrust(self) -> None:
        """Have the next `discard_distrusted` remove all the bytecode that is written from now on."""
        with suppress(FileExistsError):
            self._note.touch(exist_ok=False)

    def discard_distrusted(self, folders: Iterable[str]) -> None:
        """Remove the distrusted bytecode of the libraries, and of the modules in these folders."""
        try:
            since = changed_at(self._note.stat())
        except FileNotFoundError:
            return
        top = f"{self._tree}/"
        for cache in (str(self._libraries), *(f"{top}{folder}/{BYTECODE}" for folder in folders)):
            if os.access(cache, os.F_OK) and is_folder(os.lstat(cache)):
                for file in list(_list_changed(cache, since)):
                    remove(Path(file))
        self._note.unlink()

    def discard_for(self, rewritten: Iterable[str]) -> None:
        """Remove the bytecode of these files.

        Python trusts bytecode whose source has the same size and second, as quick edits often do.
        """
        for path in map(PurePosixPath, rewritten):
            for file in self._list_files([str(path.parent)]) if path.suffix == ".py" else ():
                if file.name.startswith(f"{path.stem}."):
                    remove(file)

    def discard_since(self, since_ns: int, folders: Iterable[str]) -> None:
        """Remove the bytecode that has been written since then for the modules in these folders."""
        for file in self._list_files(folders):
            if changed_at(file.lstat()) >= since_ns:
                remove(file)

    def count_uncompiled(self, paths: Sequence[str]) -> int:
        """Return about how many of these modules have no bytecode. It tells them apart only by their names."""
        modules = list(map(PurePosixPath, paths))
        compiled = {file.name.partition(".")[0] for file in self._list_files({str(each.parent) for each in modules})}
        return sum(each.stem not in compiled for each in modules)

    def _list_files(self, folders: Iterable[str]) -> list[Path]:
        caches = [cache for each in folders for cache in (self._tree / each / BYTECODE, self._prefixed_tree / each)]
        real = [cache for cache in caches if cache.is_dir() and cache.resolve() == cache]
        return [file for cache in real for file in cache.iterdir() if file.suffix == ".pyc"]


def _list_changed(folder: str, since_ns: int) -> Iterator[str]:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o755)
    for entry in list(os.scandir(folder)):
        if is_folder(status := os.lstat(entry)):
            yield from _list_changed(entry.path, since_ns)
        elif changed_at(status) >= since_ns:
            yield entry.path
