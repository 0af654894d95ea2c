"""Finds the folders that pytest is run from: the project's root, or the "members" (packages) of a monorepo."""

import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Literal

from proofmend.analysis.discovery import TEST_FOLDERS, is_test_file
from proofmend.core.settings import Settings
from proofmend.probe.records import matcher
from proofmend.runners.commands import find_pytest_folder
from proofmend.workspace.paths import parents, read_if_there
from proofmend.workspace.pytest_files import PYTEST_SECTIONS
from proofmend.workspace.snapshot import is_environment

_MARKS = (*PYTEST_SECTIONS, "setup.py", "manage.py")
_Kind = Literal["root", "package"] | None


def has_pytest_settings(folder: Path) -> bool:
    contents = ((read_if_there(folder / name), mark) for name, mark in PYTEST_SECTIONS.items())
    return any(content is not None and mark.encode() in content for content, mark in contents)


def pytest_settings_text(folder: Path) -> str:
    return "\n".join((read_if_there(folder / name) or b"").decode(errors="replace") for name in PYTEST_SECTIONS)


def member_of(root: Path, path: str) -> str:
    """Return pytest's own root for `path`, except that a package with its own environment always stands alone."""
    return members_of(root, [path])[0]


def members_of(root: Path, paths: Iterable[str]) -> list[str]:
    """Return the members that hold these paths, each once, in the order of `paths`."""
    kind_of = cache(partial(_kind_of, root))
    return list(dict.fromkeys(_member(kind_of, path) for path in paths))


def _member(kind_of: Callable[[str], _Kind], path: str) -> str:
    path = PurePosixPath(path).as_posix()
    kinds = {folder: kind_of(folder) for folder in (path, *parents(path), ".")}
    return next((folder for kind in ("root", "package") for folder in kinds if kinds[folder] == kind), ".")


def _kind_of(root: Path, path: str) -> _Kind:
    place = os.path.join(root, path)
    if not os.path.isdir(place) or not any(os.access(f"{place}/{name}", os.F_OK) for name in _MARKS):
        return None
    folder = root / path
    is_package = _is_package(folder)
    if has_pytest_settings(folder) or (is_package and is_environment(folder / ".venv")):
        return "root"
    is_site = (folder / "manage.py").exists() and TEST_FOLDERS.isdisjoint(PurePosixPath(path).parts)
    return "package" if is_package or is_site else None


def _is_package(folder: Path) -> bool:
    return (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()


def working_folder(root: Path, member: str) -> str:
    """Return where pytest is started for a member. A folder of tests with settings of its own is run from above."""
    parts = PurePosixPath(member).parts
    if TEST_FOLDERS.isdisjoint(parts) or _is_package(root / member):
        return member
    return "/".join(takewhile(lambda name: name not in TEST_FOLDERS, parts)) or "."


def chosen_folder(settings: Settings, typed_in: str = ".") -> str | None:
    """Return the folder in which the settings have pytest started, if they name one."""
    command, folder = settings.test_command, settings.test_folder
    return (command and find_pytest_folder(command, folder or typed_in)) or folder


def all_members(root: Path, paths: Iterable[str], settings: Settings) -> list[str]:
    """Return the members to run when no test is named. With settings at the root, one run there finds everything."""
    if has_pytest_settings(root):
        return ["."]
    places = settings.test_paths or [chosen_folder(settings) or "."]
    return members_with_tests(root, filter(matcher(places), paths)) or members_of(root, places)


def members_with_tests(root: Path, paths: Iterable[str]) -> list[str]:
    return sorted(members_of(root, {path.rpartition("/")[0] for path in paths if is_test_file(path)}))
