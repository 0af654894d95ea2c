"""Turning what a command has written in a shadow into changes to the draft."""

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

MAX_HARVESTED_FILES = 200
MAX_HARVESTED_SIZE = 2 * 2**20


@dataclass(frozen=True)
class CapturedChanges:
    """What became of the files that a command changed."""

    kept: tuple[str, ...]
    dropped: tuple[str, ...]


@dataclass
class ChangeCollector:
    """For one command. It lists the shadow when it is made."""

    top: Path
    mirror: DirectorySync
    snapshot: Snapshot
    draft: Draft
    originals: Mapping[str, bytes | None]
    is_secret: Callable[[str], bool]

    def __post_init__(self) -> None:
        self._found = dict(self.mirror.walk(enter=self._may_hold_work))
        self.folders = [path for path, status in self._found.items() if is_folder(status)]

    def gather(self, expected: Iterable[str]) -> tuple[Draft, CapturedChanges, set[str] | None]:
        """The new draft, its news, and what is there that no diff can hold: None if too much has changed to keep any.

        `expected` are the files that were there before.
        """
        files = {path: status for path, status in self._found.items() if stat.S_ISREG(status.st_mode)}
        touched = {path for path, status in files.items() if not self.mirror.is_untouched(path, status)}
        touched |= set(expected) - self._found.keys()
        ignored = self.snapshot.ignores.among(touched - self.draft.keys())
        changes = {path: self._change(path, files.get(path)) for path in sorted(touched - ignored)}
        dropped = [path for path, change in changes.items() if change is None]
        kept = Draft({path: change for path, change in changes.items() if change})
        if len(kept) > MAX_HARVESTED_FILES:
            return self.draft, CapturedChanges((), (*kept, *dropped)), None
        draft = self.draft
        for path, change in kept.items():
            draft = draft.with_change(path, change)
        return (
            draft,
            CapturedChanges(tuple(kept), tuple(dropped)),
            {*self.folders, *ignored, *dropped} & self._found.keys(),
        )

    def _may_hold_work(self, folder: str) -> bool:
        name = PurePosixPath(folder).name
        return name not in CACHES and name != ".git" and not is_environment(self.top / folder)

    def _change(self, path: str, status: os.stat_result | None) -> Change | None:
        """None for what cannot be offered as a diff."""
        if self.snapshot.is_uncopied(path) or self.is_secret(path) or (status and status.st_size > MAX_HARVESTED_SIZE):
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
