"""Keeps the bytecode that one draft's test runs have written from reaching any other run.

Python takes bytecode on trust, and whatever runs in a shadow can write some, for the project's files and for its
libraries. So only what was written under the snapshot is kept, which is the code that the user runs themselves.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from proofmend.shadow.sync import BYTECODE, is_folder, remove
from proofmend.workspace.snapshot import changed_at


class BytecodeGuard:
    """Notes from when on a shadow's bytecode is not to be trusted. The note is a file, so it outlasts a crash."""

    def __init__(self, note: Path, tree: Path, libraries: Path) -> None:
        self._note, self._tree, self._libraries = note, tree, libraries

    def distrust(self) -> None:
        """Have the next `discard` remove all the bytecode that is written from now on."""
        with suppress(FileExistsError):
            self._note.touch(exist_ok=False)

    def discard(self, folders: Iterable[str]) -> None:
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


def _list_changed(folder: str, since_ns: int) -> Iterator[str]:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o755)
    for entry in list(os.scandir(folder)):
        if is_folder(status := os.lstat(entry)):
            yield from _list_changed(entry.path, since_ns)
        elif changed_at(status) >= since_ns:
            yield entry.path
