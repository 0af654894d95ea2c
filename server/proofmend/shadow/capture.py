"""Turns what a command has written in a shadow into changes to the draft."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from proofmend.shadow.sync import DirectorySync, is_folder
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.ignores import CACHES
from proofmend.workspace.snapshot import Snapshot, is_environment, signature
from proofmend.workspace.text import NotTextError, Text

MAX_CAPTURED_FILES = 200
MAX_CAPTURED_SIZE = 2 * 2**20


@dataclass(frozen=True)
class CapturedChanges:
    """The files that a command changed: those that joined the draft, and those whose changes were undone."""

    kept: tuple[str, ...]
    dropped: tuple[str, ...]


@dataclass
class ChangeCollector:
    """Finds the changes that one command has made to a shadow. It lists the shadow when it is created."""

    top: Path
    sync: DirectorySync
    snapshot: Snapshot
    draft: Draft
    originals: Mapping[str, bytes | None]
    is_secret: Callable[[str], bool]

    def __post_init__(self) -> None:
        self._found = dict(self.sync.walk(enter=self._is_worth_listing))
        self.folders = [path for path, status in self._found.items() if is_folder(status)]

    def collect(self, expected: Iterable[str]) -> tuple[Draft, CapturedChanges, set[str] | None]:
        """Return the new draft, the files that changed, and the paths that no diff can hold.

        The last is None if too much has changed to keep any of it. `expected` are the files that were there before.
        """
        files = {path: status for path, status in self._found.items() if stat.S_ISREG(status.st_mode)}
        touched = {path for path, status in files.items() if not self.sync.is_untouched(path, status)}
        touched |= set(expected) - self._found.keys()
        ignored = self.snapshot.ignores.among(touched - self.draft.keys())
        changes = {path: self._change(path, files.get(path)) for path in sorted(touched - ignored)}
        dropped = [path for path, change in changes.items() if change is None]
        kept = Draft({path: change for path, change in changes.items() if change})
        if len(kept) > MAX_CAPTURED_FILES:
            return self.draft, CapturedChanges((), (*kept, *dropped)), None
        draft = self.draft
        for path, change in kept.items():
            draft = draft.with_change(path, change)
        scratch = {*self.folders, *ignored, *dropped} & self._found.keys()
        return draft, CapturedChanges(tuple(kept), tuple(dropped)), scratch

    def _is_worth_listing(self, folder: str) -> bool:
        name = PurePosixPath(folder).name
        return name not in CACHES and name != ".git" and not is_environment(self.top / folder)

    def _change(self, path: str, status: os.stat_result | None) -> Change | None:
        """Return the change to one file, or None if it cannot be offered as a diff."""
        if self.snapshot.is_uncopied(path) or self.is_secret(path) or (status and status.st_size > MAX_CAPTURED_SIZE):
            return None
        try:
            before, after = self._before(path), (self.top / path).read_bytes() if status else None
            for data in (before, after) if before != after else ():
                Text.decode(data or b"", path)
        except (OSError, NotTextError):
            return None
        if status is None or sys.platform == "win32":  # which has no such bit
            return Change(before, after)
        executable = bool(status.st_mode & stat.S_IXUSR)
        return Change(before, after, None if executable == self._was_executable(path) else executable)

    def _was_executable(self, path: str) -> bool:
        if path in self.draft and (drafted := self.draft[path].executable) is not None:
            return drafted
        file = self.snapshot.tree.files.get(path)
        return bool(file and file.mode & stat.S_IXUSR)

    def _before(self, path: str) -> bytes | None:
        if path in self.draft:
            return self.draft[path].new
        if path in self.originals or path not in self.snapshot.tree.files:
            return self.originals.get(path)
        on_disk = self.snapshot.root / path
        if signature(on_disk.stat()) != self.snapshot.tree.files[path].signature:
            raise OSError("saved since the snapshot, so a diff against it would take back the user's typing")
        return on_disk.read_bytes()
