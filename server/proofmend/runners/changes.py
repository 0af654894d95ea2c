"""Finds the user's uncommitted changes, and the lines that a change touches."""

from proofmend.shadow.shadow import Shadow
from proofmend.workspace import git_read
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunks import Hunk, hunks
from proofmend.workspace.paths import read_if_there

_MOST_FILES = 300


def uncommitted_changes(shadow: Shadow) -> Draft:
    """Return the changes from the last commit to the snapshot. Without git, only unsaved buffers count."""
    snapshot = shadow.snapshot
    changed = git_read.maybe_changed(snapshot.root) if snapshot.ignores.uses_git else None
    candidates = {*(changed or ()), *snapshot.buffers} - snapshot.tree.links.keys()
    visible = (path for path in candidates if not snapshot.is_uncopied(path) and not shadow.is_secret(path))
    paths = sorted(visible, key=lambda path: (not path.endswith(".py"), path))[:_MOST_FILES]
    if changed is None:
        bases = {path: saved for path in paths if (saved := read_if_there(snapshot.root / path)) is not None}
    else:
        bases = git_read.committed(snapshot.root, paths)
    # Untracked files that are not code are mostly notes and output.
    changes = {p: Change(bases.get(p), shadow.original(p)) for p in paths if p in bases or p.endswith(".py")}
    return Draft({path: change for path, change in changes.items() if line_hunks(change) or not change.base})


def line_hunks(change: Change) -> list[Hunk[bytes]]:
    """Return the hunks of a change without regard to line ends, which git may be converting."""
    return hunks((change.base or b"").splitlines(), (change.new or b"").splitlines())


def changed_lines(change: Change) -> set[int]:
    """Return the changed lines of the new file, counted from 1. A deletion counts for the lines on either side."""
    spans = (range(h.new_start + 1, h.new_stop + 1) or range(h.new_start, h.new_start + 2) for h in line_hunks(change))
    return {line for span in spans for line in span if line}


def map_lines(old: bytes, new: bytes) -> list[range]:
    """Return for each line of `old` the lines of `new` that it has become, counted from 1. A deleted line has none."""
    found: list[range] = []
    shift = 1
    for hunk in line_hunks(Change(old, new)):
        found += [range(line + shift, line + shift + 1) for line in range(len(found), hunk.start)]
        found += [range(hunk.new_start + 1, hunk.new_stop + 1)] * (hunk.stop - hunk.start)
        shift = hunk.new_stop - hunk.stop + 1
    return found + [range(line + shift, line + shift + 1) for line in range(len(found), len(old.splitlines()))]
