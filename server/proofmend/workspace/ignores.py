"""Tells which files are not the user's own work, such as caches and build output."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from proofmend.workspace import git_read

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
"""These folders never join a draft, whatever git says. Only Hypothesis's failing examples are copied from them."""

_DEFAULTS = ("/build/", "/dist/", "htmlcov/", "*.egg-info/", "*.py[co]", "*.so", "*.log", ".coverage", ".coverage.*")


class Ignores:
    """A project's ignore rules: git's own, or without git some defaults and the root's `.gitignore`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._from_git = git_read.ignored_now(root)

    @property
    def uses_git(self) -> bool:
        return self._from_git is not None

    def covers(self, path: str, is_folder: bool) -> bool:
        """Return whether a path is ignored. It must exist, in a folder that is not itself ignored."""
        if self._from_git is not None:
            return path in self._from_git
        return self._spec.match_file(f"{path}/" if is_folder else path)

    def among(self, paths: Collection[str]) -> set[str]:
        """Return the ignored ones among these files, which need not exist."""
        cached = {path for path in paths if CACHES.intersection(PurePosixPath(path).parts)}
        if paths and self.uses_git:
            return cached | git_read.would_ignore(self._root, paths)
        return cached | {path for path in paths if self._spec.match_file(path)}

    @cached_property
    def _spec(self) -> GitIgnoreSpec:
        with suppress(OSError, ValueError):
            own = (self._root / ".gitignore").read_text("utf-8-sig").splitlines()
            return GitIgnoreSpec.from_lines([*_DEFAULTS, *own])
        return GitIgnoreSpec.from_lines(_DEFAULTS)
