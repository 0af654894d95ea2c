"""Handles paths in a project, which are relative to its root, have forward slashes, and never lead out of it."""

import errno
import os
import sys
import unicodedata
from pathlib import Path

from proofmend.core.errors import ProjectGoneError, SetupError
from proofmend.probe.records import TestId
from proofmend.workspace.pytest_files import PYTEST_SECTIONS

_LONGEST_NAME = 255
_PROJECT_MARKS = (*PYTEST_SECTIONS, "setup.py", ".git")


class PathError(SetupError):
    """Raised for a path that is invalid or leads out of the project."""

    def __init__(self, message: str, next_step: str = "Use a path relative to the project's root.") -> None:
        super().__init__("bad-path", message, next_step)


def find_root(start: Path) -> Path:
    """Return the nearest folder from `start` upwards that looks like a project, or else `start` itself."""
    for folder in (start, *start.parents):
        if folder == Path.home():
            break
        if any((folder / mark).exists() for mark in _PROJECT_MARKS):
            return folder
    return start


def check_project_exists(root: Path) -> None:
    if not os.path.isdir(root):
        raise ProjectGoneError(root)


def parents(path: str) -> list[str]:
    """Return the folders above a relative path, the nearest first."""
    found = []
    while path := path.rpartition("/")[0]:
        found.append(path)
    return found


def inside(folder: Path, name: str) -> str:
    """Return the path of `name` relative to `folder`, following links.

    `folder` must be resolved. A name that leads out of it raises `PathError`.
    """
    try:
        target = Path(os.path.realpath(folder / name))
    except ValueError:
        raise PathError(f"{name!r} is not a valid path.") from None
    if any(len(os.fsencode(part)) > _LONGEST_NAME for part in target.parts):
        raise PathError(f"{name[:60]}... is too long for a file's name.", "Use a shorter one.")
    if not target.is_relative_to(folder):
        raise PathError(f"{name} is outside the project.")
    path = target.relative_to(folder)
    return (_as_spelt_on_disk(folder, path) if sys.platform == "darwin" else path).as_posix()


def _as_spelt_on_disk(folder: Path, path: Path) -> Path:
    """Return the path as the disk spells it.

    On macOS `.ENV` opens `.env`, and `realpath` does not say so, as it does on Windows.
    """
    place = folder
    for part in path.parts:
        names = os.listdir(place) if os.path.lexists(place / part) else []
        alike = (name for name in names if fold_name(name) == fold_name(part))
        place /= part if part in names else next(alike, part)
    return place.relative_to(folder)


def fold_name(name: str) -> str:
    """Return the name without the differences that macOS ignores: case, and how accents are encoded."""
    return unicodedata.normalize("NFD", name).casefold()


def read_if_there(path: Path) -> bytes | None:
    """Return the file's bytes, or None if there is no such file."""
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        # Windows denies access to a folder, and calls a name such as `<string>` invalid.
        if os.path.isdir(path) or error.errno == errno.EINVAL:
            return None
        raise


def read_plain_file(path: Path, most: int) -> bytes | None:
    """Return a file's bytes, up to `most` + 1 of them. Return None for a pipe or device, which could block."""
    if not os.path.isfile(path):
        return None
    with path.open("rb") as file:
        return file.read(most + 1)


def normalize_selector(root: Path, selector: str) -> TestId:
    """Return a test id or path as the user gave it, relative to the project and with forward slashes."""
    path = (test := TestId(selector)).file.replace("\\", "/")
    try:
        real, written = inside(root, path), Path(os.path.normpath(root / path))
    except PathError as error:
        raise PathError(error.message, f"The project is {root}; --repo names another.") from None
    # A link to a file of tests has tests of its own.
    return TestId.of(written.relative_to(root).as_posix() if written.is_relative_to(root) else real, test.name)
