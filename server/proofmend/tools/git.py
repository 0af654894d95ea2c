"""The git tool. It only reads, and sees the draft as if it were in the working tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath
from typing import Literal

from pydantic import PositiveInt

from proofmend.agent.tool import ToolError
from proofmend.analysis.source import Source
from proofmend.core.cancel import run_in_thread
from proofmend.core.text import pluralize, truncate_middle
from proofmend.diagnosis.excerpts import numbered
from proofmend.git import history
from proofmend.git.file_diffs import diff_files
from proofmend.runners.changes import line_hunks, map_lines
from proofmend.shadow.shadow import Shadow
from proofmend.tools.context import ToolContext
from proofmend.tools.locations import check_is_no_glob
from proofmend.workspace import git_read
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.text import Text

_Command = Literal["status", "diff", "log", "show", "blame"]
_MOST_FILES = 300
_MOST_COMMITS = 30
_MOST_LINES = 400
_LONGEST_MESSAGE = 2000


async def git(
    context: ToolContext,
    command: _Command,
    path: str = ".",
    revision: str = "",
    start: PositiveInt | None = None,
    end: PositiveInt | None = None,
) -> str:
    """status and diff compare the files, your edits included, with a revision (default HEAD). log lists commits.
    show gives a commit, or with start a file's lines in it. blame gives each line's commit.
    diff and log take a range A..B. start and end are lines of path, for show, blame and log."""
    shadow, draft = context.shadow, context.working_copy.draft
    if (start or end) and command in ("status", "diff"):
        raise ToolError(f"{command} takes no lines. Leave out start and end.")
    path = shadow.resolve(path)
    if not (shadow.path / path).exists():
        check_is_no_glob(path)
    span = await run_in_thread(_resolve_revision, shadow, revision.strip())
    if span.base and command in ("status", "blame"):
        raise ToolError(f"{command} takes one revision, not a range.")
    if command == "blame" or start or end:
        return await run_in_thread(_describe_lines, shadow, command, span, path, start or 1, end)
    if command == "log":
        commits = await run_in_thread(history.list_commits, shadow.snapshot.root, span.ends, _MOST_COMMITS + 1, path)
        return _format_commits(commits) or f"No commit touches {path}."
    if command == "show" or span.base:
        return await run_in_thread(_show, shadow, span, path)
    changes, more = await run_in_thread(_changes, shadow, draft, span.commit, path)
    ending = f"\n(and up to {more} more files: name a path)" if more else ""
    if command == "diff":
        binary = [name for name, change in changes.items() if b"\0" in (change.base or b"") + (change.new or b"")]
        diff = await run_in_thread(unified_diff, Draft({name: c for name, c in changes.items() if name not in binary}))
        return (diff + "".join(f"{name} is binary, and differs.\n" for name in binary) or "No differences.") + ending
    lines = (f"{_letter(c)} {name}" + (" (your edit)" if name in draft else "") for name, c in changes.items())
    return "\n".join([f"On {await run_in_thread(git_read.branch, shadow.snapshot.root)}.", *lines]) + ending


@dataclass(frozen=True)
class _Span:
    """A commit, or the range from `base` to it."""

    commit: str
    base: str | None = None
    is_current: bool = False
    """No revision was named, so line numbers are those of the model's own copy."""

    @property
    def ends(self) -> list[str]:
        return [self.commit, f"^{self.base}"] if self.base else [self.commit]


def _resolve_revision(shadow: Shadow, revision: str) -> _Span:
    root = shadow.snapshot.root
    if ".." in revision and (ends := history.resolve_range(root, revision)):
        return _Span(ends[1], ends[0])
    if commit := git_read.commit_named(root, revision or "HEAD"):
        return _Span(commit, is_current=not revision)
    if ":" in revision:
        raise ToolError("To read a file at a revision, use show with the revision, the path and start=1.")
    raise ToolError(f"There is no commit {revision or 'HEAD'} here, or this is not a git repository.")


def _format_commits(commits: Sequence[history.Commit]) -> str:
    rows = [str(commit) for commit in commits[:_MOST_COMMITS]]
    if commits[_MOST_COMMITS:]:
        rows.append(f"(and more: go on from revision {commits[_MOST_COMMITS].short_id})")
    return "\n".join(rows)


def _show(shadow: Shadow, span: _Span, below: str) -> str:
    """Return the diff of a range, or a commit's message and its diff from its first parent."""
    root, base, heading = shadow.snapshot.root, span.base, ""
    for commit in () if base else history.list_commits(root, [span.commit], 1):
        base, heading = next(iter(commit.parents), None), f"{commit}\n"
        heading += f"{truncate_middle(commit.body, _LONGEST_MESSAGE)}\n" if commit.body else ""
        if merged := [parent[:8] for parent in commit.parents[1:]]:
            heading += f"It merges {', '.join(merged)}. This is what that changed on the branch.\n"
    if (found := history.compare_commits(root, base, span.commit, finds_renames=True)) is None:
        raise ToolError("git cannot read the files of that commit. They may not be in this clone.")
    changes = [each for each in found if any(PurePosixPath(v.path).is_relative_to(below) for v in each.versions)]
    diff = "".join(map(str, diff_files(root, changes[:_MOST_FILES], shadow.was_secret))) or "No differences."
    more = len(changes[_MOST_FILES:])
    return heading + diff + (f"(and {more} more files: name a path)" if more else "")


def _describe_lines(shadow: Shadow, command: _Command, span: _Span, path: str, start: int, end: int | None) -> str:
    """Return some lines of a file at a commit, the commits that have changed them, or the last commit of each."""
    root = shadow.snapshot.root
    if shadow.was_secret(path):
        raise ToolError(f"{path} may hold secrets, so it is kept from you.")
    if (committed := git_read.committed(root, [path], span.commit).get(path)) is None:
        raise ToolError(f"Commit {span.commit[:8]} has no file {path}. Name a file that it has as path.")
    current = shadow.read(path) if span.is_current and command != "show" else None
    source = Source(Text.decode(committed if current is None else current, path).content)
    total = len(source.lines)
    if not (lines := range(start, min(end or total, start + _MOST_LINES - 1, total) + 1)):
        raise ToolError(f"There are no such lines: {path} has {pluralize(total, 'line')}.")
    ending = f"\n(lines {start} to {lines[-1]} of {total})" if len(lines) < total else ""
    if command == "show":
        return "\n".join(numbered(source, line) for line in lines) + ending
    content = committed if current is None else current
    moved = map_lines(content, committed)
    old = [line for each in moved[start - 1 : lines[-1]] for line in each]
    if command == "log":
        span_then = range(min(old), max(old) + 1) if old else None
        commits = (
            history.list_commits_on_lines(root, span.ends, _MOST_COMMITS + 1, path, span_then) if span_then else []
        )
        return _format_commits(commits) or "No commit touches these lines."
    blamed = history.blame(root, span.commit, path, range(min(old), max(old) + 1)) if old else {}
    if old and not blamed:
        raise ToolError(f"git cannot blame {path}. Its history may be too long, or not in this clone.")
    edited = {n + 1 for hunk in line_hunks(Change(committed, content)) for n in range(hunk.new_start, hunk.new_stop)}
    rows = []
    for commit, run in groupby(lines, lambda line: None if line in edited else blamed.get(moved[line - 1][0])):
        rows += [str(commit or "Not committed"), *(numbered(source, line) for line in run)]
    return "\n".join(rows) + ending


def _changes(shadow: Shadow, draft: Draft, commit: str, below: str) -> tuple[Draft, int]:
    """Return how the files below a path differ from the commit, and how many more files were not compared."""
    snapshot = shadow.snapshot
    candidates = {*(git_read.maybe_changed(snapshot.root, commit) or ()), *snapshot.buffers, *draft}
    inside = [p for p in sorted(candidates - snapshot.tree.links.keys()) if PurePosixPath(p).is_relative_to(below)]
    paths = [path for path in inside if not (snapshot.is_uncopied(path) or shadow.was_secret(path))]
    bases = git_read.committed(snapshot.root, paths[:_MOST_FILES], commit)
    changes = {path: Change(bases.get(path), shadow.read(path)) for path in paths[:_MOST_FILES]}
    real = {path: change for path, change in changes.items() if None in (change.base, change.new) or line_hunks(change)}
    return Draft(real), max(0, len(paths) - _MOST_FILES)


def _letter(change: Change) -> str:
    return "A" if change.base is None else "D" if change.new is None else "M"
