"""Paths in a project: relative to its root, with forward slashes, and never leading out of it."""

import os
from pathlib import Path

from proofmend.core.errors import SetupError

_LONGEST_NAME = 255
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")


class PathError(SetupError):
    def __init__(self, message: str, next_step: str = "Use a path relative to the project's root.") -> None:
        super().__init__("bad-path", message, next_step)


def find_root(start: Path) -> Path:
    """The project that `start` is in: the nearest folder that looks like one, or else `start` itself."""
    for folder in (start, *start.parents):
        if folder == Path.home():
            break
        if any((folder / mark).exists() for mark in (*_PROJECT_MARKS, ".git")):
            return folder
    return start


def inside(folder: Path, name: str) -> str:
    """The path in `folder`, which is resolved, of the file that `name` leads to through any links."""
    try:
        target = Path(os.path.realpath(folder / name))
    except ValueError:
        raise PathError(f"{name!r} is not a valid path.") from None
    if any(len(os.fsencode(part)) > _LONGEST_NAME for part in target.parts):
        raise PathError(f"{name[:60]}... is too long for a file's name.", "")
    if not target.is_relative_to(folder):
        raise PathError(f"{name} is outside the project.")
    return target.relative_to(folder).as_posix()


def read_if_there(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
