"""Makes a folder hold exactly the wanted entries, using file metadata to find what has changed.

Commands may have left anything in the folder, so no link in it is ever followed.
"""

import hashlib
import json
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from proofmend.workspace.paths import parents
from proofmend.workspace.snapshot import is_settled, signature

BYTECODE = "__pycache__"
_JUNCTION = 0xA0000003
_NO_RIGHT_TO_LINK = 1314  # on Windows, outside Developer Mode


@dataclass(frozen=True, slots=True)
class Copy:
    """A file that is copied from `source`, and again whenever `version` changes."""

    source: str
    version: str


@dataclass(frozen=True, slots=True)
class Content:
    """A file with the given bytes and permissions."""

    data: bytes
    mode: int

    @property
    def version(self) -> str:
        return f"{hashlib.sha256(self.data).hexdigest()}:{self.mode}"


@dataclass(frozen=True, slots=True)
class Link:
    """A symbolic link."""

    target: str

    @property
    def version(self) -> str:
        return f"link:{self.target}"


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder. Its contents are entries of their own."""

    version: ClassVar[str] = "folder"


Entry = Copy | Content | Link | Folder


class DirectorySync:
    """Keeps a folder equal to a set of entries. A manifest remembers what was written, from one turn to the next."""

    def __init__(self, folder: Path, manifest: Path) -> None:
        self._folder = folder
        self._manifest = manifest
        self._written: dict[str, tuple[str, str]] = {}
        """For each path, the version that was written, and the signature that it had afterwards.

        A folder has a signature only while it can be trusted to show a change to the names in it.
        """
        with suppress(OSError, ValueError, TypeError, AttributeError):  # without it, everything is copied again
            self._written = {path: (a, b) for path, (a, b) in json.loads(manifest.read_bytes()).items()}

    def save(self) -> None:
        self._manifest.write_text(json.dumps(self._written))

    def sync(
        self,
        wanted: Mapping[str, Entry],
        spared: Container[str] = (),
        is_unchanged: bool = False,
        changed: Iterable[str] | None = None,
    ) -> list[str]:
        """Update the folder, and return the paths that had to be written. The `spared` paths are left alone.

        `wanted` and `spared` must each hold the folders of their files. `is_unchanged` says that nothing else can
        have written to the folder since the last call. `changed`, if given, holds each path at which `wanted` differs
        from that call's.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        written, now = self._written, time.time_ns()
        if changed is None:
            to_check = {path for path, entry in wanted.items() if written.get(path, " ")[0] != entry.version}
            to_check |= written.keys() - wanted.keys()
        else:
            to_check = {p for p in changed if written.get(p, " ")[0] != (wanted[p].version if p in wanted else " ")}
        to_check |= set() if is_unchanged else self._find_touched()
        holders = {path.rpartition("/")[0] for path in to_check}
        to_check |= {parent for folder in holders for parent in parents(f"{folder}/")}

        def enter(path: str) -> bool:
            return path in to_check and isinstance(wanted[path], Folder) if path in wanted else path in spared

        absent = set(to_check)
        for path, status in self.walk(enter):
            if self._matches(path, status, wanted.get(path)):
                absent.discard(path)
                if is_folder(status) and path in to_check:
                    written[path] = (Folder.version, signature(status) if is_settled(status, now) else "")
            elif path in wanted or path not in spared or stat.S_ISLNK(status.st_mode):
                remove(self._folder / path)
                absent.add(path)
            elif (holder := path.rpartition("/")[0]) in written:
                written[holder] = (Folder.version, "")
        # What was in a folder has gone with it, even if a link in its place made it look untouched.
        if folders := {path for path in absent if written.get(path, " ")[0] == Folder.version}:
            absent |= {path for path in written if not folders.isdisjoint(parents(path))}
        earlier = {path for path in absent if written.pop(path, None)}
        missing = sorted(absent & wanted.keys())
        for path in missing:
            self._write(path, wanted[path], is_first=path not in earlier)
        return missing

    def _find_touched(self) -> set[str]:
        """Return the paths that have changed. This takes one stat each, half the cost of listing every folder too."""
        touched, top = set(), f"{self._folder}/"
        for path, (_, known) in self._written.items():
            try:
                if signature(os.lstat(top + path)) != known:
                    touched.add(path)
            except OSError:
                touched.add(path)
        return touched

    def is_untouched(self, path: str, status: os.stat_result) -> bool:
        return path in self._written and self._written[path][1] == signature(status)

    def walk(self, enter: Callable[[str], bool], prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Yield everything but bytecode, parents first. The caller may remove what it does not `enter`."""
        folder = os.path.join(self._folder, prefix)
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, 0o755)
        for entry in list(os.scandir(folder)):
            # On Windows the entry's own `stat` can differ from this one, which the signatures are of.
            path, status = prefix + entry.name, os.lstat(entry)
            if is_folder(status) and entry.name == BYTECODE:
                continue
            yield path, status
            if is_folder(status) and enter(path):
                yield from self.walk(enter, f"{path}/")

    def _matches(self, path: str, status: os.stat_result, entry: Entry | None) -> bool:
        if entry is None or isinstance(entry, Folder):
            return entry is not None and is_folder(status)
        return self._written.get(path) == (entry.version, signature(status))

    def _write(self, path: str, entry: Entry, is_first: bool) -> None:
        target = self._folder / path
        match entry:
            case Folder():
                target.mkdir(exist_ok=True)
                self._written[path] = (entry.version, "")
                return
            case Link():
                try:
                    target.symlink_to(entry.target)
                except OSError as error:
                    if getattr(error, "winerror", None) == _NO_RIGHT_TO_LINK:
                        return  # most tests do without `.git` and the like
                    raise
            case Content():
                target.write_bytes(entry.data)
                target.chmod(entry.mode)
            case Copy():
                if not os.access(entry.source, os.R_OK):
                    return  # deleted since the snapshot, or not the user's to read
                # Build tools compare times, so those are kept; but caches such as Jedi's miss a time that goes back.
                (shutil.copy2 if is_first else shutil.copy)(entry.source, target)
        self._written[path] = (entry.version, signature(target.lstat()))


def is_folder(status: os.stat_result) -> bool:
    """Return whether this is a real folder, and not a Windows junction, which leads elsewhere as a link does."""
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != _JUNCTION


def remove(path: Path) -> None:
    """Remove whatever is there, even a folder that a test has locked."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return
    if not is_folder(status):
        if sys.platform == "win32" and stat.S_ISREG(status.st_mode):
            path.chmod(0o600)  # it removes no read-only file, and git makes many
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for child in path.iterdir():
        remove(child)
    path.rmdir()
