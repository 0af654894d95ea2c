"""Works out what turns the snapshot into the project at an earlier commit, by reading git's objects."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from proofmend.git import history
from proofmend.shadow.shadow import Shadow
from proofmend.workspace import git_read
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.ignores import CACHES
from proofmend.workspace.snapshot import MAX_COPIED_FILE

_MOST_BYTES = 256 * 2**20
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Checkout:
    """The changes from the snapshot to one commit."""

    draft: Draft
    links: dict[str, str | None]
    """The target of each link that differs. It is None where the commit has no link."""

    @property
    def paths(self) -> frozenset[str]:
        return frozenset((*self.draft, *self.links))

    def without(self, is_kept: Callable[[str], bool]) -> "Checkout":
        """Return a checkout that leaves these paths as the snapshot has them."""
        draft = Draft({path: change for path, change in self.draft.items() if not is_kept(path)})
        return Checkout(draft, {path: target for path, target in self.links.items() if not is_kept(path)})


class Revisions:
    """Reads checkouts for one shadow.

    As with `git checkout`, ignored and untracked files stay. So do submodules, files in Git LFS, what is too large to
    copy, and secret files, whose old values could not be redacted.
    """

    def __init__(self, shadow: Shadow, head: str) -> None:
        self._shadow, self._head = shadow, head
        snapshot = shadow.snapshot
        self._at_head = history.list_files(snapshot.root, head)
        changed = git_read.maybe_changed(snapshot.root, head)
        known = {*(self._at_head if changed is None else changed), *snapshot.buffers}
        self._edited = known & self._at_head.keys()
        self._untracked = known - self._edited

    def read(self, commit: str, with_untracked: bool = True) -> Checkout | None:
        """Return the checkout of a commit, or None if this clone lacks its files or too much of it differs."""
        shadow, snapshot = self._shadow, self._shadow.snapshot
        if (changes := history.compare_commits(snapshot.root, self._head, commit)) is None:
            return None
        wanted = {
            path: self._at_head.get(path) for path in (*self._edited, *(() if with_untracked else self._untracked))
        }
        wanted |= {change.path: change.new for change in changes}
        wanted = {path: version for path, version in wanted.items() if self._can_change(path)}
        versions = [version for version in wanted.values() if version and version.mode != history.SUBMODULE]
        sizes = history.measure_blobs(snapshot.root, versions)
        size = sum(size for size in sizes.values() if size <= MAX_COPIED_FILE)
        if size > _MOST_BYTES or any(version.blob not in sizes for version in versions):
            return None
        blobs = history.read_blobs(snapshot.root, versions)
        files, links = {}, dict[str, str | None]()
        for path, version in wanted.items():
            data = blobs.get(version.blob) if version else None
            if version and (data is None or data.startswith(_LFS_POINTER)):
                continue
            target = os.fsdecode(data) if version and data and version.mode == history.LINK else None
            if target != snapshot.tree.links.get(path):
                links[path] = None if target and "\0" in target else target
            is_file = path in snapshot.tree.files or path in snapshot.buffers
            is_program = version is not None and version.mode == history.PROGRAM
            executable = None if is_program == shadow.is_executable(path) or os.name != "posix" else is_program
            files[path] = Change(shadow.original(path) if is_file else None, None if target else data, executable)
        return Checkout(Draft(files), links)

    def _can_change(self, path: str) -> bool:
        """Return whether a checkout may write here. A forged commit can hold any name, such as `..`."""
        parts = path.lower().split("/")
        if not {"", ".", "..", ".git", *CACHES}.isdisjoint(parts) or (os.name == "nt" and {"\\", ":"} & set(path)):
            return False
        snapshot = self._shadow.snapshot
        holds_uncopied = any(top.startswith(f"{path}/") for top in snapshot.tree.uncopied)
        return not (holds_uncopied or snapshot.is_uncopied(path) or self._shadow.was_secret(path))
