"""Works out which files, folders and links a shadow holds for a snapshot, or for an earlier commit."""

import os
import secrets
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from proofmend.shadow.sync import Content, Copy, Entry, Folder, Link
from proofmend.workspace.draft import Draft
from proofmend.workspace.paths import fold_name, parents
from proofmend.workspace.snapshot import Snapshot


def list_entries(snapshot: Snapshot, mounted: bool) -> dict[str, Entry]:
    """Return the entries of a plain copy. What is too large to copy gets a mount point, or else a link."""
    root, tree = snapshot.root, snapshot.tree
    entries: dict[str, Entry] = dict.fromkeys(tree.folders, Folder())
    once = secrets.token_hex(4)
    for path, file in tree.files.items():
        entries[path] = Copy(f"{root}/{path}", file.signature if file.settled else once)
    for path, target in tree.links.items():
        entries[path] = Link(_relocate_link(root, path, target))
    for path in tree.uncopied:
        mount_point = Folder() if (root / path).is_dir() else Content(b"", 0o644)
        entries[path] = mount_point if mounted else Link(str(root / path))
    return entries


def check_out_entries(
    entries: Mapping[str, Entry], root: Path, draft: Draft, links: Mapping[str, str | None]
) -> dict[str, Entry]:
    """Return the entries with a commit's links, and without the folders that its draft has emptied."""
    wanted = dict(entries)
    for path, target in links.items():
        if target is not None:
            wanted[path] = Link(_relocate_link(root, path, target))
        elif isinstance(wanted.get(path), Link):
            del wanted[path]
    emptied = {folder for path in (*draft, *links) for folder in parents(path)}
    kept = {path: entry for path, entry in wanted.items() if not (path in emptied and isinstance(entry, Folder))}
    # Nothing may be written through a link, even where the file system takes two spellings for one name.
    names = Counter(fold_name(path) for path in {*kept, *(folder for path in kept for folder in parents(path))})
    kept = {path: entry for path, entry in kept.items() if not (links.get(path) and names[fold_name(path)] > 1)}
    return kept | dict.fromkeys((folder for path in kept for folder in parents(path)), Folder())


def _relocate_link(root: Path, path: str, target: str) -> str:
    """Return the target for a link's copy: in the shadow if it was in the project, and otherwise the same place."""
    folder = (root / path).parent
    absolute = Path(os.path.normpath(folder / target))
    return os.path.relpath(absolute, folder) if absolute.is_relative_to(root) else str(absolute)
