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

_Command = Literal["status", "diff", "log"]
_MOST_FILES = 300
_MOST_COMMITS = 30


async def git(context: ToolContext, command: _Command, path: str = ".", revision: str = "HEAD") -> str:
    """status and diff compare the files, your edits included, with a revision. log lists the commits up to it."""
    shadow, root, draft = context.shadow, context.shadow.snapshot.root, context.working_copy.draft
    path = shadow.resolve(path)
    if not (commit := await run_in_thread(repository.commit_named, root, revision)):
        raise ToolError(f"There is no commit {revision} here, or this is not a git repository.")
    if command == "log":
        history = await run_in_thread(repository.history, root, commit, path, _MOST_COMMITS)
        return history or f"No commit touches {path}."
    changes, more = await run_in_thread(_changes, shadow, draft, commit, path)
    ending = f"\n(and up to {more} more files: name a path)" if more else ""
    if command == "diff":
        binary = [name for name, change in changes.items() if b"\0" in (change.base or b"") + (change.new or b"")]
        diff = await run_in_thread(unified_diff, Draft({name: c for name, c in changes.items() if name not in binary}))
        return (diff + "".join(f"{name} is binary, and differs.\n" for name in binary) or "No differences.") + ending
    lines = (f"{_letter(c)} {name}" + (" (your edit)" if name in draft else "") for name, c in changes.items())
    return "\n".join([f"On {await run_in_thread(repository.branch, root)}.", *lines]) + ending


def _changes(shadow: Shadow, draft: Draft, commit: str, below: str) -> tuple[Draft, int]:
    """Return how the files below a path differ from the commit, and how many more files were not compared."""
    snapshot = shadow.snapshot
    candidates = {*(repository.maybe_changed(snapshot.root, commit) or ()), *snapshot.buffers, *draft}
    inside = [p for p in sorted(candidates - snapshot.tree.links.keys()) if PurePosixPath(p).is_relative_to(below)]
    paths = [path for path in inside if not (snapshot.is_uncopied(path) or shadow.is_secret(path))]
    bases = repository.committed(snapshot.root, paths[:_MOST_FILES], commit)
    changes = {path: Change(bases.get(path), shadow.read(path)) for path in paths[:_MOST_FILES]}
    real = {path: change for path, change in changes.items() if None in (change.base, change.new) or line_hunks(change)}
    return Draft(real), max(0, len(paths) - _MOST_FILES)


def _letter(change: Change) -> str:
    return "A" if change.base is None else "D" if change.new is None else "M"
