"""The folders that pytest is run from: the project's root, or the members of a monorepo."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from proofmend.analysis.tests import is_test_file
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.snapshot import is_environment

PYTEST_SECTIONS = {
    "pytest.toml": "",
    ".pytest.toml": "",
    "pytest.ini": "",
    ".pytest.ini": "",
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
"""The files that can hold pytest's settings, and what shows that they do."""


def has_pytest_settings(folder: Path) -> bool:
    contents = ((read_if_there(folder / name), mark) for name, mark in PYTEST_SECTIONS.items())
    return any(content is not None and mark.encode() in content for content, mark in contents)


def pytest_settings_text(folder: Path) -> str:
    return "\n".join((read_if_there(folder / name) or b"").decode(errors="replace") for name in PYTEST_SECTIONS)


def member_of(root: Path, path: str) -> str:
    """Like pytest's own root for `path`, except that a package with its own environment always stands alone."""
    folders = [folder for folder in (PurePosixPath(path), *PurePosixPath(path).parents) if os.path.isdir(root / folder)]
    packages = [f for f in folders if (root / f / "pyproject.toml").exists() or (root / f / "setup.py").exists()]
    for folder in folders:
        if has_pytest_settings(root / folder) or (folder in packages and is_environment(root / folder / ".venv")):
            return str(folder)
    return str(packages[0]) if packages else "."


def all_members(root: Path, paths: Iterable[str]) -> list[str]:
    """Where to look when no test is named. Settings at the root say that one run from there finds everything."""
    if has_pytest_settings(root):
        return ["."]
    return members_with_tests(root, paths) or ["."]


def members_with_tests(root: Path, paths: Iterable[str]) -> list[str]:
    folders = {str(PurePosixPath(path).parent) for path in paths if is_test_file(path)}
    return sorted({member_of(root, folder) for folder in folders})
