"""Remembers an earlier state of the project, to find the edits that have since been made on disk."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from proofmend.core.errors import SetupError
from proofmend.core.secrets import is_secret_file
from proofmend.workspace import git_read
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.ignores import CACHES
from proofmend.workspace.paths import parents, read_if_there
from proofmend.workspace.snapshot import Snapshot, take_snapshot
from proofmend.workspace.text import NotTextError, Text

MAX_KEPT = 256 * 2**20


@dataclass(frozen=True)
class WorkingTreeBaseline:
    """The project's files at one moment, kept as a commit plus the files that differed from it."""

    root: Path
    commit: str | None
    files: Mapping[str, bytes | None] = field(default_factory=dict)
    """These files were not as in the commit. With no commit, they are all the files."""

    @classmethod
    def now(cls, root: Path) -> Self | None:
        """Record the project as it is now. Return None if too much of it is in no commit."""
        snapshot = take_snapshot(root)
        commit = git_read.commit_named(root, "HEAD") if snapshot.ignores.uses_git else None
        paths = _maybe_changed(snapshot, git_read.list_checkouts(root, commit) if commit else {})
        if sum(snapshot.tree.files[path].size for path in paths if path in snapshot.tree.files) > MAX_KEPT:
            return None
        return cls(root, commit, {path: read_if_there(root / path) for path in paths})

    @classmethod
    def at(cls, root: Path, revision: str) -> Self:
        if not (commit := git_read.commit_named(root, revision)):
            advice = "Name one that it knows. In a shallow clone, fetch more of the history first."
            raise SetupError("unknown-commit", f"git knows no commit {revision} in {root}.", advice)
        return cls(root, commit)

    def edits(self, unsaved: Mapping[str, bytes | None]) -> tuple[Draft, list[str]]:
        """Return the changes since the baseline, and the changed files that no diff can hold."""
        snapshot = take_snapshot(self.root)
        checkouts = git_read.list_checkouts(self.root, self.commit) if self.commit else {}
        also = {*self.files, *unsaved.keys() - snapshot.ignores.among(list(unsaved))}
        paths = _maybe_changed(snapshot, checkouts, also)
        committed = _read_committed(self.root, checkouts, [path for path in paths if path not in self.files])
        changes, left_out = {}, []
        for path in paths:
            new = unsaved[path] if path in unsaved else read_if_there(self.root / path)
            base = self.files[path] if path in self.files else _with_line_ends_of(new, committed.get(path))
            if base != new and _is_text(path, base, new):
                is_program = base is None and os.name == "posix" and os.access(self.root / path, os.X_OK)
                changes[path] = Change(base, new, is_program or None)
            elif base != new:
                left_out.append(path)
        # A draft cannot put a file where a folder was.
        swapped = {each for path in changes for folder in parents(path) if folder in changes for each in (path, folder)}
        return Draft({path: changes[path] for path in changes if path not in swapped}), sorted({*left_out, *swapped})


def _maybe_changed(snapshot: Snapshot, checkouts: Mapping[str, str], also: Iterable[str] = ()) -> list[str]:
    """Return the user's own files that may differ from the commits. With no commit, that is all of them."""
    paths = {*also, *(() if checkouts else snapshot.paths)}
    for prefix, commit in checkouts.items():
        if (changed := git_read.maybe_changed(snapshot.root / prefix, commit)) is None:
            paths.update(path for path in snapshot.paths if path.startswith(prefix))
        else:
            paths.update(prefix + path for path in changed)
    paths -= snapshot.tree.links.keys() | snapshot.tree.folders
    own = (path for path in paths if CACHES.isdisjoint(path.split("/")))
    return sorted(path for path in own if not (snapshot.is_uncopied(path) or is_secret_file(path)))


def _read_committed(root: Path, checkouts: Mapping[str, str], paths: Sequence[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for prefix, commit in checkouts.items():
        inner = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
        found |= {prefix + path: data for path, data in git_read.committed(root / prefix, inner, commit).items()}
    return found


def _with_line_ends_of(working: bytes | None, committed: bytes | None) -> bytes | None:
    """Return the committed content with the working file's line ends, since git may be converting them."""
    if working and committed and b"\r" not in committed and working.count(b"\r\n") == working.count(b"\n"):
        return committed.replace(b"\n", b"\r\n") if b"\n" in working else committed
    return committed


def _is_text(path: str, *versions: bytes | None) -> bool:
    with suppress(NotTextError):
        return all(Text.decode(data or b"", path) for data in versions)
    return False
