"""Reads a project's commits and their files. It writes nothing, and runs none of the repository's programs.

Paths are relative to the project, which may be a subfolder of the repository. Revisions must be full commit ids.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from proofmend.core.text import truncate_middle
from proofmend.workspace.git_read import commit_named, run_git
from proofmend.workspace.snapshot import MAX_COPIED_FILE

FILE, PROGRAM, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
"""The modes that git stores. `PROGRAM` is a file that can be executed."""
_LONGEST_SUBJECT = 100
_LOG = ("--literal-pathspecs", "log", "--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-patch")
_FORMAT = ("--no-color", "--encoding=UTF-8", "--date=short", "--format=%H%x00%P%x00%ad%x00%an%x00%s%x00%b%x00")
_SETTINGS = {"log.follow": "false", "blame.showRoot": "true"}


@dataclass(frozen=True)
class Commit:
    """One commit. Its date is the day on which its author made it, in their time zone."""

    id: str
    parents: tuple[str, ...]
    date: str
    author: str
    subject: str
    body: str

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @property
    def short_subject(self) -> str:
        return truncate_middle(self.subject, _LONGEST_SUBJECT)

    def __str__(self) -> str:
        return f"{self.short_id} {self.date} {truncate_middle(self.author, 40)}: {self.short_subject}"


@dataclass(frozen=True)
class Version:
    """What a commit has at one path: a file, a link or a submodule."""

    path: str
    mode: str
    blob: str


@dataclass(frozen=True)
class FileChange:
    """How one file differs between two commits. A side is None where there is no such file."""

    old: Version | None
    new: Version | None

    @property
    def versions(self) -> list[Version]:
        return [version for version in (self.old, self.new) if version]

    @property
    def path(self) -> str:
        return self.versions[-1].path


def list_commits(root: Path, revisions: Sequence[str], most: int, path: str = "") -> list[Commit]:
    """Return the latest commits of these revisions that touch `path`, or with no path all of them."""
    return _log(root, f"--max-count={most}", *revisions, "--", *filter(None, [path]))


def list_first_parents(root: Path, revisions: Sequence[str], most: int) -> list[Commit]:
    """Return a branch's own commits that touch the project, newest first. A merge stands for what it brought in."""
    is_at_the_top = not (run_git(root, "rev-parse", "--show-prefix") or b"").strip()
    return list_commits(root, ["--first-parent", *revisions], most, "" if is_at_the_top else ".")


def list_ids(root: Path, revisions: Sequence[str], most: int) -> list[str]:
    return (run_git(root, "rev-list", f"--max-count={most}", *revisions, "--") or b"").decode().split()


def list_commits_on_lines(root: Path, revisions: Sequence[str], most: int, path: str, lines: range) -> list[Commit]:
    """Return the latest commits that changed these lines, following them as they move and as the file is renamed."""
    return _log(root, f"--max-count={most}", "-M", f"-L{lines[0]},{lines[-1]}:./{path}", *revisions)


def _log(root: Path, *arguments: str) -> list[Commit]:
    fields = (run_git(root, *_LOG, *_FORMAT, *arguments, config=_SETTINGS) or b"").decode(errors="replace").split("\0")
    rows = (fields[start : start + 6] for start in range(0, len(fields) - 6, 6))
    return [
        Commit(name.split()[-1], tuple(parents.split()), date, author, subject, body.strip())
        for name, parents, date, author, subject, body in rows
    ]


def resolve_range(root: Path, text: str) -> tuple[str, str] | None:
    """Return the commits at the ends of `A..B`. `A...B` starts where B left A, and an end that is left out is HEAD."""
    first, dots, last = re.split(r"(\.\.\.?)", text, maxsplit=1)
    start, end = (commit_named(root, name.strip() or "HEAD") for name in (first, last))
    if start and end and dots == "...":
        start = (run_git(root, "merge-base", start, end) or b"").decode().strip()
    return (start, end) if start and end else None


def is_shallow(root: Path) -> bool:
    return (run_git(root, "rev-parse", "--is-shallow-repository") or b"").strip() == b"true"


def compare_commits(root: Path, old: str | None, new: str, finds_renames: bool = False) -> list[FileChange] | None:
    """Return the project's files that differ between two commits, or None if git cannot read them."""
    old = old or (run_git(root, "hash-object", "-t", "tree", "--no-filters", "--stdin") or b"").decode().strip()
    options = ("-r", "-z", "--raw", "--no-abbrev", "--relative", "-M" if finds_renames else "--no-renames")
    if (output := run_git(root, "diff-tree", *options, old, new, "--")) is None:
        return None
    changes, fields = [], map(os.fsdecode, output.split(b"\0")[:-1])
    for header in fields:
        old_mode, new_mode, old_blob, new_blob, status = header.removeprefix(":").split()
        old_path = next(fields)
        new_path = next(fields) if status.startswith("R") else old_path
        before = None if status == "A" else Version(old_path, old_mode, old_blob)
        changes.append(FileChange(before, None if status == "D" else Version(new_path, new_mode, new_blob)))
    return changes


def list_files(root: Path, commit: str) -> dict[str, Version]:
    """Return all that a commit has in the project."""
    return {change.path: change.new for change in compare_commits(root, None, commit) or () if change.new}


def measure_blobs(root: Path, versions: Iterable[Version]) -> dict[str, int]:
    """Return the size of each blob that the repository has. A partial clone lacks some, and they are not fetched."""
    names = "".join(f"{version.blob}\n" for version in versions if version.mode != SUBMODULE)
    output = run_git(root, "cat-file", "--batch-check", given=names.encode()) or b""
    rows = (line.split() for line in output.decode().splitlines())
    return {row[0]: int(row[2]) for row in rows if row[1] == "blob"}


def read_blobs(root: Path, versions: Iterable[Version]) -> dict[str, bytes]:
    """Return the content of each blob that the repository has, unless it is too large for a snapshot."""
    sizes = {blob: size for blob, size in measure_blobs(root, versions).items() if size <= MAX_COPIED_FILE}
    if not (output := run_git(root, "cat-file", "--batch", given="".join(f"{blob}\n" for blob in sizes).encode())):
        return {}
    contents, position = {}, 0
    for blob, size in sizes.items():
        start = output.index(b"\n", position) + 1
        contents[blob], position = output[start : start + size], start + size + 1
    return contents


def blame(root: Path, commit: str, path: str, lines: range) -> dict[int, Commit]:
    """Return the commit that last changed each of these lines. Changes to white space do not count."""
    options = ("--incremental", "--no-textconv", "--no-ignore-revs-file", "-w", f"-L{lines[0]},{lines[-1]}")
    output = run_git(root, "blame", *options, commit, "--", path, config=_SETTINGS) or b""
    runs = re.findall(rb"(?m)^([0-9a-f]{40,64}) \d+ (\d+) (\d+)$", output)
    ids = {int(first) + step: name.decode() for name, first, count in runs for step in range(int(count))}
    commits = {each.id: each for each in _log(root, "--no-walk", *set(ids.values()), "--")} if ids else {}
    return {line: commits[name] for line, name in ids.items() if name in commits}
