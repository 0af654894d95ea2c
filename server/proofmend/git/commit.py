"""Commits a draft that has been applied to the user's files, without their other changes.

Its hunks are merged into the branch's version of each file, in an index of our own. The working tree is never written.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import SetupError
from proofmend.git.history import FILE, PROGRAM
from proofmend.git.repository import Repository
from proofmend.workspace.draft import Change, Draft, StaleError

_UNDER_WAY = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_HAS_HOOK_RUN = (2, 36)
_NOT_COMMITTED = "Nothing was committed."


class TreeEntry(NamedTuple):
    """A file in a git tree or index: its mode and the id of its blob."""

    mode: str
    blob: str


Entries = Mapping[str, TreeEntry | None]
"""Maps a path in the repository to its entry, or to None for no file."""


@dataclass(frozen=True)
class Plan:
    """A commit that has not been made yet."""

    repository: Repository
    branch: str
    is_current: bool
    is_new_branch: bool
    parent: str | None
    draft: Draft
    """The commit makes these changes to its parent, by path in the project. It is empty if the parent has them all."""
    entries: Entries
    staged: Entries
    """The user's index must then hold these, or it would look as if they had staged the reverse."""
    staged_before: Entries
    left_out: tuple[str, ...]
    """These files have uncommitted changes that are not in the commit."""


async def plan_commit(repository: Repository, draft: Draft, branch: str | None) -> Plan:
    """Work out the commit of a draft on the current branch, unless another is named. A new branch starts at HEAD."""
    current = await repository.current_branch()
    if (branch := branch or current) is None:
        advice = "Switch to one, or commit on a checkpoint branch (--checkpoint)."
        raise SetupError("detached-head", "You are not on a branch.", advice)
    is_current = branch == current
    await (_check_nothing_under_way(repository) if is_current else _check_is_free(repository, branch))
    tip = await repository.commit_at(f"refs/heads/{branch}")
    parent = tip or await repository.commit_at("HEAD")
    committed: dict[str, Change] = {}
    entries: dict[str, TreeEntry | None] = {}
    staged: dict[str, TreeEntry | None] = {}
    staged_before: dict[str, TreeEntry | None] = {}
    left_out = await _list_uncommitted(repository, parent) - draft.keys()
    uncommitted = "that are not committed" if is_current else f"that are not committed on {branch}"
    for name, change in draft.items():
        file = _GitFile(repository, name, change)
        theirs = await file.in_commit(parent)
        merged, is_all = await file.merge_into(theirs, uncommitted)
        if not is_all:
            left_out.add(name)
        if (entry := await file.store(merged, theirs)) == theirs:
            continue
        committed[name], entries[file.path] = merged, entry
        if is_current:
            staged_before[file.path] = before = await file.in_index()
            merged, _ = await file.merge_into(before, "that you have staged in another form")
            staged[file.path] = await file.store(merged, before)
    return Plan(
        repository,
        branch,
        is_current,
        is_new_branch=tip is None,
        parent=parent,
        draft=Draft(committed),
        entries=entries,
        staged=staged,
        staged_before=staged_before,
        left_out=tuple(sorted(left_out)),
    )


async def make_commit(plan: Plan, message: str, with_hooks: bool = True) -> str:
    """Make the commit and return its id. Until the last step nothing has changed but git's store of objects."""
    repository = plan.repository
    await check_identity(repository)
    with tempfile.TemporaryDirectory(prefix="proofmend-") as folder:
        own_index = {"GIT_INDEX_FILE": str(Path(folder, "index")), "GIT_EDITOR": ":"}
        (text := Path(folder, "COMMIT_EDITMSG")).write_text(message, "utf-8")
        await repository.git("read-tree", plan.parent or "--empty", env=own_index)
        await _stage(repository, plan.entries, own_index)
        tree = (await repository.git("write-tree", env=own_index)).text
        if with_hooks:
            await _run_commit_hooks(repository, text, own_index)
        if tree != (await repository.git("write-tree", env=own_index)).text:
            advice = f"{_NOT_COMMITTED} Commit by hand, or without hooks (--no-verify)."
            raise SetupError("hook-failed", "A hook staged changes that are not the proposal's.", advice)
        message = text.read_text("utf-8", "replace")
    options = ["-p", plan.parent] if plan.parent else []
    if await repository.query("config", "--type=bool", "commit.gpgSign") == "true":
        options.append("-S")
    commit = (await repository.git("commit-tree", *options, tree, given=message.encode())).text
    await uninterruptible(_move_branch(plan, commit, message.partition("\n")[0]))
    if with_hooks and plan.is_current:
        await _run_hook(repository, "post-commit", [], {})
    return commit


async def check_identity(repository: Repository) -> None:
    for role in ("AUTHOR", "COMMITTER"):
        if not await repository.query("var", f"GIT_{role}_IDENT"):
            advice = "Run `git config --global user.name NAME` and `git config --global user.email ADDRESS`."
            raise SetupError("no-identity", "git does not know who you are.", advice)


async def _check_nothing_under_way(repository: Repository) -> None:
    for file, what in _UNDER_WAY.items():
        if (await repository.own_file(file)).exists():
            advice = "Finish it first, or commit on a checkpoint branch (--checkpoint)."
            raise SetupError("not-committable", f"A {what} is under way.", advice)


async def _check_is_free(repository: Repository, branch: str) -> None:
    if branch.startswith("-") or await repository.query("check-ref-format", "--branch", branch) != branch:
        raise SetupError("bad-arguments", f"{branch} cannot be the name of a branch.", "Choose another.")
    if f"branch refs/heads/{branch}" in (await repository.git("worktree", "list", "--porcelain")).text.split("\n"):
        raise SetupError("not-committable", f"{branch} is checked out in another worktree.", "Choose another branch.")


async def _list_uncommitted(repository: Repository, commit: str | None) -> set[str]:
    """Return the changed files and untracked Python files. Other untracked files are mostly notes and output."""
    here = f":(literal){repository.prefix}" if repository.prefix else "."
    listing = ("diff", "--name-only", "--no-renames", "-z", commit) if commit else ("ls-files", "-z")
    changed = (await repository.git(*listing, "--", here)).text.split("\0")
    untracked = (await repository.git("ls-files", "-z", "--others", "--exclude-standard", "--", here)).text.split("\0")
    paths = (*filter(None, changed), *(path for path in untracked if path.endswith(".py")))
    return {path.removeprefix(repository.prefix) for path in paths}


async def _stage(repository: Repository, entries: Entries, env: Mapping[str, str] | None = None) -> None:
    if gone := os.fsencode("".join(f"{path}\0" for path, entry in entries.items() if not entry)):
        await repository.git("update-index", "-z", "--force-remove", "--stdin", given=gone, env=env)
    if rows := "".join(f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in entries.items() if entry):
        await repository.git("update-index", "-z", "--index-info", given=os.fsencode(rows), env=env)


async def _move_branch(plan: Plan, commit: str, subject: str) -> None:
    """Move the branch to the commit. This fails if the branch, HEAD or the files' staging changed since the plan."""
    repository = plan.repository
    if (await repository.current_branch() == plan.branch) != plan.is_current:
        raise SetupError("stale", "You have switched branches meanwhile.", f"{_NOT_COMMITTED} Try again.")
    for name, change in plan.draft.items() if plan.is_current else ():
        file = _GitFile(repository, name, change)
        if await file.in_index() != plan.staged_before[file.path]:
            raise SetupError("stale", f"{name} was staged meanwhile.", f"{_NOT_COMMITTED} Try again.")
    await _stage(repository, plan.staged)
    try:
        expected = "" if plan.is_new_branch else plan.parent or ""
        await repository.git("update-ref", "-m", f"commit: {subject}", f"refs/heads/{plan.branch}", commit, expected)
    except SetupError:
        await _stage(repository, plan.staged_before)
        raise


async def _run_commit_hooks(repository: Repository, message: Path, env: Mapping[str, str]) -> None:
    hooks = {"pre-commit": [], "prepare-commit-msg": [str(message), "message"], "commit-msg": [str(message)]}
    for name, arguments in hooks.items():
        if (objection := await _run_hook(repository, name, arguments, env)) is not None:
            advice = f"{_NOT_COMMITTED} Fix that, or commit without hooks (--no-verify)."
            raise SetupError("hook-failed", f"The {name} hook refused the commit:\n{objection}".strip(), advice)


async def _run_hook(repository: Repository, name: str, arguments: list[str], env: Mapping[str, str]) -> str | None:
    """Run a hook if it exists, and return its output if it failed."""
    version = tuple(map(int, re.findall(r"\d+", (await repository.git("version")).text)[:2]))
    if version >= _HAS_HOOK_RUN:
        command = ["git", "hook", "run", "--ignore-missing", name, "--"]
    elif os.access(hook := await repository.own_file(f"hooks/{name}"), os.X_OK):
        command = [str(hook)]
    else:
        return None
    result = await repository.run(*command, *arguments, env=env)
    return result.message if result.status else None


class _GitFile:
    """One changed file. Reads git's versions of it, in a commit or the index, and carries the change over to them."""

    def __init__(self, repository: Repository, name: str, change: Change) -> None:
        self.path = repository.prefix + name
        self._repository = repository
        self._name = name
        self._change = change
        for folder in PurePosixPath(self.path).parents[:-1]:
            if (repository.top / folder / ".git").exists():
                raise SetupError("not-committable", f"{name} belongs to the repository {folder}.", "Commit it there.")

    async def in_commit(self, commit: str | None) -> TreeEntry | None:
        rows = await self._rows("ls-tree", "-z", commit) if commit else []
        return next((TreeEntry(mode, blob) for mode, _, blob in rows), None)

    async def in_index(self) -> TreeEntry | None:
        rows = await self._rows("ls-files", "-z", "--stage")
        if any(stage != "0" for *_, stage in rows):
            raise SetupError("not-committable", f"{self._name} has an unresolved conflict.", "Resolve it first.")
        # `git add -N` leaves an empty entry, which stands for none.
        is_promised = self._change.base is None and rows and not await self._read_blob(rows[0][1])
        return TreeEntry(*rows[0][:2]) if rows and not is_promised else None

    async def merge_into(self, entry: TreeEntry | None, which_lines: str) -> tuple[Change, bool]:
        """Return the change to that version of the file, and whether the result is the same as the user's file."""
        if entry and entry.mode not in (FILE, PROGRAM):
            raise SetupError("not-committable", f"To git, {self._name} is not a plain file.", "Commit it by hand.")
        theirs = await self._read_blob(entry.blob) if entry else None
        base, new = [await self._apply_filters(data, theirs) for data in (self._change.base, self._change.new)]
        try:
            merged = Change(theirs, _rebase_content(base, new, theirs), self._change.executable)
        except StaleError:
            what = f"lines of {self._name} {which_lines}" if entry else f"{self._name}, which has never been committed"
            message = f"The proposal changes {what}, so it cannot be committed alone."
            raise SetupError("not-committable", message, "Commit it by hand, with your own changes.") from None
        return merged, merged.new == new

    async def store(self, change: Change, earlier: TreeEntry | None) -> TreeEntry | None:
        if change.new is None:
            return None
        kept = earlier.mode if earlier else FILE
        mode = kept if change.executable is None else PROGRAM if change.executable else FILE
        return TreeEntry(mode, await self._write_blob(change.new, "--no-filters"))

    async def _apply_filters(self, data: bytes | None, kept: bytes | None) -> bytes | None:
        """Return `data` as git would store it.

        Git leaves the line ends alone in a file that was committed with CRLF.
        """
        if data is None:
            return None
        clean = await self._read_blob(await self._write_blob(data, f"--path={self.path}"))
        return data if kept and b"\r\n" in kept and clean == data.replace(b"\r\n", b"\n") else clean

    async def _write_blob(self, data: bytes, option: str) -> str:
        return (await self._repository.git("hash-object", "-w", "--stdin", option, given=data)).text

    async def _read_blob(self, blob: str) -> bytes:
        return (await self._repository.git("cat-file", "blob", blob)).output

    async def _rows(self, *command: str) -> list[list[str]]:
        listing = (await self._repository.git("--literal-pathspecs", *command, "--", self.path)).text
        return [row.partition("\t")[0].split() for row in listing.split("\0") if row]


def _rebase_content(base: bytes | None, new: bytes | None, onto: bytes | None) -> bytes | None:
    """Make the change from `base` to `new` in the content `onto`, or raise `StaleError`."""

    def carry(change: Change, content: bytes | None) -> bytes | None:
        return Draft({"": change}).rebased(lambda _: content).get("", Change(content, content)).new

    try:
        return carry(Change(base, new), onto)
    except StaleError:  # it may be there already, beside a line that differs, and the two then look like one hunk
        return carry(Change(base, new), carry(Change(new, base), onto))
