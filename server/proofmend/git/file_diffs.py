"""Writes the differences between two commits as text, without the content of any secret file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from proofmend.git.history import LINK, PROGRAM, SUBMODULE, FileChange, read_blobs
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft

_LARGEST_COMPARED = 2**20


@dataclass(frozen=True)
class FileDiff:
    """One file's part of a diff."""

    path: str
    header: str
    """The lines before the hunks. They say what happened to a file that has none, such as a binary one."""
    hunks: tuple[str, ...] = ()
    content: bytes = b""
    """The file afterwards, if there are hunks."""

    def __str__(self) -> str:
        return self.header + "".join(self.hunks)


def diff_files(root: Path, changes: Sequence[FileChange], is_secret: Callable[[str], bool]) -> list[FileDiff]:
    """Return a diff for each change. A renamed file is secret if either of its names is."""
    hidden = {change for change in changes if any(is_secret(version.path) for version in change.versions)}
    blobs = read_blobs(root, (version for change in changes if change not in hidden for version in change.versions))
    return [
        FileDiff(change.path, f"{change.path} is a secret file, so its change is not shown.\n")
        if change in hidden
        else _diff_file(change, blobs)
        for change in changes
    ]


def _diff_file(change: FileChange, blobs: dict[str, bytes]) -> FileDiff:
    path, old, new = change.path, change.old, change.new
    modes = {version.mode for version in change.versions}
    verb = "differs" if old and new else "is new" if new else "is deleted"
    notes = ""
    if old and new:
        notes += f"{old.path} is renamed to {path}.\n" if old.path != path else ""
        if old.mode != new.mode and PROGRAM in modes:
            notes += f"{path} is {'now' if new.mode == PROGRAM else 'no longer'} executable.\n"
        if old.blob == new.blob and notes:
            return FileDiff(path, notes)
    if SUBMODULE in modes:
        return FileDiff(path, f"{notes}{path} is a submodule, and {verb}.\n")
    contents = [blobs.get(version.blob) for version in change.versions]
    if any(data is None or len(data) > _LARGEST_COMPARED for data in contents):
        return FileDiff(path, f"{notes}{path} {verb}. It is too large to compare, or not in this clone.\n")
    before, after = (blobs[version.blob] if version else None for version in (old, new))
    if b"\0" in (before or b"") + (after or b""):
        return FileDiff(path, f"{notes}{path} is binary, and {verb}.\n")
    if LINK in modes:
        notes += f"{path} {'is' if new and new.mode == LINK else 'was'} a link, whose target is shown as its content.\n"
    before, after = (data and data.replace(b"\r\n", b"\n") for data in (before, after))
    text = unified_diff(Draft({path: Change(before, after)})).encode(errors="surrogateescape").decode(errors="replace")
    header, *hunks = re.split(r"(?m)^(?=@@ -)", text)
    if not hunks:
        return FileDiff(path, f"{notes}{path} {verb}{' in its line ends' if before and after else ''}.\n")
    return FileDiff(path, notes + header, tuple(hunks), after or b"")
