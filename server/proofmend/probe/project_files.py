"""Tells the project's own files from everything else.

This runs in the middle of tests, which patch `os` and `os.path`. So it uses only the calls in `Real`: the
functions of `os.path` would call the test's mocks.
"""

from __future__ import annotations

from os import F_OK, sep
from os.path import join, realpath

from .system import Real

_MOST_LINKS = 40


class ProjectFiles:
    """Turns the file names that Python reports into paths relative to the project, and remembers the answers."""

    def __init__(self, root: str) -> None:
        self.root = realpath(root)
        self._start = Real.getcwd()
        self._paths: dict[str, str | None] = {}
        self._folders = {"": ""}

    def relative(self, filename: str) -> str | None:
        """Return the file's path in the project, or None if it is not the project's, as in an environment inside it."""
        if filename not in self._paths:
            self._paths[filename] = self._relative(filename)
        return self._paths[filename]

    def name(self, filename: str) -> str:
        """Return the file's path in the project, or else its own name with forward slashes."""
        return self.relative(filename) or filename.replace(sep, "/")

    def as_named(self, filename: str) -> str:
        """Return the path without following links, since two links to one file of tests are two sets of tests."""
        inside = filename[len(self.root) + 1 :] if filename.startswith(self.root + sep) else None
        return inside.replace(sep, "/") if inside else self.name(filename)

    def _relative(self, filename: str) -> str | None:
        if filename.startswith("<") or "\0" in filename:
            return None
        path = seen_from(self._start, filename)
        real = self._real(path, _MOST_LINKS) if sep == "/" else realpath(path)
        if real == self.root:
            return "."
        if not real.startswith(self.root + sep) or not Real.access(real, F_OK):
            return None
        parts = real[len(self.root) + 1 :].split(sep)
        folders = [sep.join([self.root, *parts[:depth]]) for depth in range(1, len(parts))]
        if any(Real.access(folder + sep + mark, F_OK) for folder in folders for mark in ("pyvenv.cfg", "conda-meta")):
            return None
        return "/".join(parts)

    def _real(self, path: str, links: int) -> str:
        """Resolve the links in a path. Folders are cached, since thousands of modules share a few."""
        named, _, name = path.rpartition("/")
        if named not in self._folders:
            self._folders[named] = self._real(named, links)
        folder = self._folders[named]
        if name in ("", ".", ".."):
            return folder.rpartition("/")[0] if name == ".." else folder
        try:
            return self._real(seen_from(folder, Real.readlink(f"{folder}/{name}")), links - 1) if links else path
        except OSError:
            return f"{folder}/{name}"


def seen_from(folder: str, path: str) -> str:
    """Return `path` as an absolute path, taking a relative one to start at `folder`."""
    if sep != "/":
        return join(folder, path)
    return path if path.startswith("/") else f"{folder}/{path}"


def file_of_module(module: object) -> str | None:
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")  # asking would load a lazy module
    except AttributeError:
        return None
    return file if isinstance(file, str) else None
