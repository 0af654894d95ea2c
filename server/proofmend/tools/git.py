"""The git tool. It only reads, and sees the draft as if it were in the working tree."""

from pathlib import PurePosixPath
from typing import Literal

from proofmend.agent.tool import ToolError
from proofmend.core.cancel import run_in_thread
from proofmend.runners.changes import line_hunks
from proofmend.shadow.shadow import Shadow
from proofmend.tools.context import ToolContext
from proofmend.workspace import git_read as repository
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft

_MOST_FILES = 300
_MOST_COMMITS = 30


async def git(
    desk: ToolContext, command: Literal["status", "diff", "log"], path: str = ".", revision: str = "HEAD"
) -> str:
    """status and diff compare the files, your edits included, with a revision. log lists the commits up to it."""
    shadow, root = desk.shadow, desk.shadow.snapshot.root
    path = shadow.resolve(path)
    if not (commit := await run_in_thread(repository.commit_named, root, revision)):
        raise ToolError(f"There is no commit {revision} here, or this is not a git repository.")
    if command == "log":
        return (
            await run_in_thread(repository.history, root, commit, path, _MOST_COMMITS) or f"No commit touches {path}."
        )
    changes, more = await run_in_thread(_changes, shadow, commit, path)
    ending = f"\n(and up to {more} more files: name a path)" * bool(more)
    if command == "diff":
        binary = [name for name, change in changes.items() if b"\0" in (change.base or b"") + (change.new or b"")]
        diff = await run_in_thread(unified_diff, Draft({name: c for name, c in changes.items() if name not in binary}))
        return (diff + "".join(f"{name} is binary, and differs.\n" for name in binary) or "No differences.") + ending
    lines = (f"{_letter(change)} {name}" + " (your edit)" * (name in shadow.draft) for name, change in changes.items())
    return "\n".join([f"On {await run_in_thread(repository.branch, root)}.", *lines]) + ending


def _changes(shadow: Shadow, commit: str, below: str) -> tuple[Draft, int]:
    snapshot = shadow.snapshot
    candidates = {*(repository.maybe_changed(snapshot.root, commit) or ()), *snapshot.buffers, *shadow.draft}
    paths = [
        path
        for path in sorted(candidates - snapshot.tree.links.keys())
        if PurePosixPath(path).is_relative_to(below) and not (snapshot.is_uncopied(path) or shadow.is_secret(path))
    ]
    bases = repository.committed(snapshot.root, paths[:_MOST_FILES], commit)
    changes = {path: Change(bases.get(path), shadow.read(path)) for path in paths[:_MOST_FILES]}
    real = {path: change for path, change in changes.items() if None in (change.base, change.new) or line_hunks(change)}
    return Draft(real), max(0, len(paths) - _MOST_FILES)


def _letter(change: Change) -> str:
    return "A" if change.base is None else "D" if change.new is None else "M"
