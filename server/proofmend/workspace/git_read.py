"""Asks git about a project, without letting the repository's configuration run a program."""

import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_TIMEOUT = 30


def ignored_now(root: Path) -> frozenset[str] | None:
    """Return the ignored files and folders that exist, or None if git does not track `root`."""
    found = _paths(run_git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    return None if found is None or "." in found else frozenset(found)


def would_ignore(root: Path, paths: Iterable[str]) -> set[str]:
    """Return those of the paths that git would ignore, whether or not they exist."""
    own, ignored = set(paths), set[str]()
    # Git refuses the whole list if one path is in a submodule, so each submodule is asked about its own.
    for submodule in _list_submodules(root):
        if inner := {path for path in own if path.startswith(f"{submodule}/")}:
            own -= inner
            found = would_ignore(root / submodule, (path.removeprefix(f"{submodule}/") for path in inner))
            ignored |= {f"{submodule}/{path}" for path in found}
    names = b"".join(os.fsencode(f"./{path}\0") for path in own)  # to git, a leading colon begins a pattern
    listed = _paths(run_git(root, "check-ignore", "-z", "--stdin", given=names)) or ()
    return ignored | {path.removeprefix("./") for path in listed}


def _list_submodules(root: Path) -> list[str]:
    entries = b"\0" + (run_git(root, "ls-files", "-z", "--stage") or b"")
    return list(map(os.fsdecode, re.findall(rb"\x00160000 \w+ \d\t([^\x00]+)", entries)))


def list_checkouts(root: Path, commit: str) -> dict[str, str]:
    """Return the commit of the project and of each submodule that is checked out, by the prefix of its files' paths.

    A submodule's commit is the one that `commit` records for it. If it is newer or lacks that, it is its own latest.
    """
    found = {"": commit}
    for path in _list_submodules(root):
        if not (root / path / ".git").exists():
            continue
        recorded = _text(run_git(root, "rev-parse", "--verify", "--quiet", f"{commit}:./{path}"))
        if base := commit_named(root / path, recorded or "HEAD") or commit_named(root / path, "HEAD"):
            found |= {f"{path}/{prefix}": inner for prefix, inner in list_checkouts(root / path, base).items()}
    return found


def maybe_changed(root: Path, commit: str = "HEAD") -> list[str] | None:
    """Return the files that may differ from a commit, new ones too, or None where git cannot safely say."""
    # To settle a doubtful timestamp git reads the file, through any filter that is configured.
    filters = (
        _paths(run_git(root, "config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.(clean|process)$")) or []
    )
    if any("=" in key for key in filters):
        return None  # `-c` cannot name it
    unset = dict.fromkeys(filters, "") | {f"{key.rpartition('.')[0]}.required": "false" for key in filters}
    command = ("diff-index", "-z", "--name-only", "--relative", "--ignore-submodules", commit, "--")
    if (changed := _paths(run_git(root, *command, config=unset))) is None:
        return None
    return changed + (_paths(run_git(root, "ls-files", "-z", "--others", "--exclude-standard")) or [])


def committed(root: Path, paths: list[str], commit: str = "HEAD") -> dict[str, bytes]:
    """Return a commit's version of each of the paths that it has."""
    paths = [path for path in paths if "\n" not in path]
    requests = b"".join(os.fsencode(f"{commit}:./{path}\n") for path in paths)
    if not (output := run_git(root, "cat-file", "--batch=%(objecttype) %(objectsize)", given=requests)):
        return {}
    contents, position = {}, 0
    for path in paths:
        body = output.index(b"\n", position) + 1
        kind, _, size = output[position : body - 1].rpartition(b" ")
        position = body + int(size) + 1 if size.isdigit() else body
        if kind == b"blob":
            contents[path] = output[body : position - 1]
    return contents


def commit_named(root: Path, revision: str) -> str | None:
    """Return a revision's full commit id, which unlike a name from outside is safe to pass on to git.

    As in `git diff`, `main...` means the commit at which the current branch left `main`.
    """
    if revision.startswith("-"):
        return None
    if (other := re.sub(r"\.\.\.(HEAD)?$", "", revision)) != revision:
        return (commit := commit_named(root, other)) and _text(run_git(root, "merge-base", commit, "HEAD"))
    return _text(run_git(root, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"))


def branch(root: Path) -> str | None:
    """Return the current branch's name, or the short id of a detached HEAD."""
    return _text(
        run_git(root, "symbolic-ref", "--quiet", "--short", "HEAD") or run_git(root, "rev-parse", "--short", "HEAD")
    )


def user_settings(root: Path, keys: Iterable[str]) -> dict[str, str]:
    """Return the values that the user's own git configuration has for these lower-case keys."""
    output = run_git(root, "config", "--global", "--includes", "-z", "--get-regexp", f"^({'|'.join(keys)})$") or b""
    pairs = (entry.partition("\n") for entry in output.decode(errors="replace").split("\0") if entry)
    return {key: value for key, _, value in pairs}


def folders_elsewhere(root: Path) -> list[Path]:
    """Return the git folder of a linked worktree, if that folder links back to `root`."""
    with suppress(OSError, ValueError):
        own = (root / (root / ".git").read_text("utf-8").removeprefix("gitdir:").strip()).resolve()
        way_back = (own / (own / "gitdir").read_text("utf-8").strip()).resolve()
        if way_back == root / ".git" and own.parent.name == "worktrees":
            return [own.parent.parent]
    return []


def _text(output: bytes | None) -> str | None:
    return output.decode(errors="replace").strip() if output else None


def _paths(output: bytes | None) -> list[str] | None:
    return None if output is None else [os.fsdecode(name).rstrip("/") for name in output.split(b"\0") if name]


def run_git(root: Path, *arguments: str, given: bytes = b"", config: dict[str, str] | None = None) -> bytes | None:
    """Run git and return its output, or None if it fails."""
    # Set inside a git hook, GIT_DIR and the like would point us at another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
    # Before 2.31 git ignores GIT_CONFIG_COUNT, and before 2.36 it takes `false` for a monitor's name.
    settings = {"core.fsmonitor": "", **(config or {})}
    command = ["git", "-C", str(root), *(word for key in settings for word in ("-c", f"{key}={settings[key]}"))]
    command += arguments
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, env=env, input=given, capture_output=True, timeout=_TIMEOUT, check=True).stdout
    return None
