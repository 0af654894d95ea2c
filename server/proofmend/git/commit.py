"""Committing a draft that is in the user's files, and nothing else that is.

Its hunks are merged into the branch's version of each file, in an index of our own. The working tree is never written.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import SetupError
from proofmend.git.blobs import TreeEntry, Versions
from proofmend.git.repository import Repository
from proofmend.workspace.draft import Change, Draft

_UNDER_WAY = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_HAS_HOOK_RUN = (2, 36)
_NOT_COMMITTED = "Nothing was committed."


Entries = Mapping[str, TreeEntry | None]
"""By path in the repository. None is no file."""


@dataclass(frozen=True)
class Plan:
    """A commit that has not been made yet."""

    repository: Repository
    branch: str
    is_current: bool
    is_new_branch: bool
    parent: str | None
    draft: Draft
    """What it changes in the parent, by path in the project. Empty if the parent holds it all."""
    entries: Entries
    staged: Entries
    """What the user's index must then hold, or it would look as if they had staged the reverse."""
    staged_before: Entries
    left_out: tuple[str, ...]
    """The files with uncommitted changes that are not in it."""


async def plan_commit(repository: Repository, draft: Draft, branch: str | None) -> Plan:
    """On the current branch, unless another is named. A new one starts at HEAD."""
    current = await repository.current_branch()
    if (branch := branch or current) is None:
        advice = "Switch to one, or commit on a checkpoint branch (--checkpoint)."
        raise SetupError("detached-head", "You are not on a branch.", advice)
    await (_check_is_settled(repository) if branch == current else _check_is_free(repository, branch))
    tip = await repository.commit_at(f"refs/heads/{branch}")
    parent = tip or await repository.commit_at("HEAD")
    committed: dict[str, Change] = {}
    entries: dict[str, TreeEntry | None] = {}
    staged: dict[str, TreeEntry | None] = {}
    staged_before: dict[str, TreeEntry | None] = {}
    left_out = await _uncommitted(repository, parent) - draft.keys()
    for name, change in draft.items():
        file = Versions(repository, name, change)
        theirs = await file.in_commit(parent)
        merged, is_all = await file.merged_into(
            theirs, "that are not committed" + f" on {branch}" * (branch != current)
        )
        left_out |= set() if is_all else {name}
        if (entry := await file.stored(merged, theirs)) == theirs:
            continue
        committed[name], entries[file.path] = merged, entry
        if branch == current:
            staged_before[file.path] = before = await file.in_index()
            merged, _ = await file.merged_into(before, "that you have staged in another form")
            staged[file.path] = await file.stored(merged, before)
    return Plan(
        repository,
        branch,
        branch == current,
        tip is None,
        parent,
        Draft(committed),
        entries,
        staged,
        staged_before,
        tuple(sorted(left_out)),
    )


async def make_commit(plan: Plan, message: str, with_hooks: bool = True) -> str:
    """Returns its id. Until the last step nothing has changed but git's store of objects."""
    repository = plan.repository
    await check_identity(repository)
    with tempfile.TemporaryDirectory(prefix="proofmend-") as folder:
        own_index = {"GIT_INDEX_FILE": str(Path(folder, "index")), "GIT_EDITOR": ":"}
        (text := Path(folder, "COMMIT_EDITMSG")).write_text(message, "utf-8")
        await repository.git("read-tree", plan.parent or "--empty", env=own_index)
        await _stage(repository, plan.entries, own_index)
        tree = (await repository.git("write-tree", env=own_index)).text
        if with_hooks:
            await _pass_hooks(repository, text, own_index)
        if tree != (await repository.git("write-tree", env=own_index)).text:
            advice = f"{_NOT_COMMITTED} Commit by hand, or without hooks (--no-verify)."
            raise SetupError("hook-failed", "A hook staged changes that are not the proposal's.", advice)
        message = text.read_text("utf-8", "replace")
    signs = await repository.answer("config", "--type=bool", "commit.gpgSign") == "true"
    options = [*(["-p", plan.parent] if plan.parent else []), *["-S"] * signs]
    commit = (await repository.git("commit-tree", *options, tree, given=message.encode())).text
    await uninterruptible(_move_branch(plan, commit, message.partition("\n")[0]))
    if with_hooks and plan.is_current:
        await _run_hook(repository, "post-commit", [], {})
    return commit


async def check_identity(repository: Repository) -> None:
    for role in ("AUTHOR", "COMMITTER"):
        if not await repository.answer("var", f"GIT_{role}_IDENT"):
            advice = "Run `git config --global user.name NAME` and `git config --global user.email ADDRESS`."
            raise SetupError("no-identity", "git does not know who you are.", advice)


async def _check_is_settled(repository: Repository) -> None:
    for file, what in _UNDER_WAY.items():
        if (await repository.own_file(file)).exists():
            advice = "Finish it first, or commit on a checkpoint branch (--checkpoint)."
            raise SetupError("not-committable", f"A {what} is under way.", advice)


async def _check_is_free(repository: Repository, branch: str) -> None:
    if branch.startswith("-") or await repository.answer("check-ref-format", "--branch", branch) != branch:
        raise SetupError("bad-arguments", f"{branch} cannot be the name of a branch.", "Choose another.")
    if f"branch refs/heads/{branch}" in (await repository.git("worktree", "list", "--porcelain")).text.split("\n"):
        raise SetupError("not-committable", f"{branch} is checked out in another worktree.", "Choose another branch.")


async def _uncommitted(repository: Repository, commit: str | None) -> set[str]:
    """Untracked files that are not code are mostly notes and output."""
    here = f":(literal){repository.prefix}" if repository.prefix else "."
    listing = ("diff", "--name-only", "--no-renames", "-z", commit) if commit else ("ls-files", "-z")
    changed = (await repository.git(*listing, "--", here)).text.split("\0")
    untracked = (await repository.git("ls-files", "-z", "--others", "--exclude-standard", "--", here)).text.split("\0")
    paths = (*filter(None, changed), *(path for path in untracked if path.endswith(".py")))
    return {path.removeprefix(repository.prefix) for path in paths}


async def _stage(repository: Repository, entries: Entries, env: Mapping[str, str] | None = None) -> None:
    if gone := [f"{path}\0" for path, entry in entries.items() if not entry]:
        await repository.git(
            "update-index", "-z", "--force-remove", "--stdin", given=os.fsencode("".join(gone)), env=env
        )
    if rows := [f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in entries.items() if entry]:
        await repository.git("update-index", "-z", "--index-info", given=os.fsencode("".join(rows)), env=env)


async def _move_branch(plan: Plan, commit: str, subject: str) -> None:
    """It fails if the branch has moved since the plan, or the user has staged one of these files anew."""
    repository = plan.repository
    for name, change in plan.draft.items() if plan.is_current else ():
        file = Versions(repository, name, change)
        if await file.in_index() != plan.staged_before[file.path]:
            raise SetupError("stale", f"{name} was staged meanwhile.", f"{_NOT_COMMITTED} Try again.")
    await _stage(repository, plan.staged)
    try:
        expected = "" if plan.is_new_branch else plan.parent or ""
        await repository.git("update-ref", "-m", f"commit: {subject}", f"refs/heads/{plan.branch}", commit, expected)
    except SetupError:
        await _stage(repository, plan.staged_before)
        raise


async def _pass_hooks(repository: Repository, message: Path, env: Mapping[str, str]) -> None:
    hooks = {"pre-commit": [], "prepare-commit-msg": [str(message), "message"], "commit-msg": [str(message)]}
    for name, arguments in hooks.items():
        if (objection := await _run_hook(repository, name, arguments, env)) is not None:
            advice = f"{_NOT_COMMITTED} Mend that, or commit without hooks (--no-verify)."
            raise SetupError("hook-failed", f"The {name} hook refused the commit:\n{objection}".strip(), advice)


async def _run_hook(repository: Repository, name: str, arguments: list[str], env: Mapping[str, str]) -> str | None:
    """Returns what it said, if it failed."""
    version = tuple(map(int, re.findall(r"\d+", (await repository.git("version")).text)[:2]))
    if version >= _HAS_HOOK_RUN:
        command = ["git", "hook", "run", "--ignore-missing", name, "--"]
    elif os.access(hook := await repository.own_file(f"hooks/{name}"), os.X_OK):
        command = [str(hook)]
    else:
        return None
    ran = await repository.run(*command, *arguments, env=env)
    return ran.said if ran.status else None
