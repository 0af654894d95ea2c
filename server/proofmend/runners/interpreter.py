"""Finds the interpreter that the user runs their tests with."""

import base64
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.runners.hatch import find_hatch_environments
from proofmend.runners.installer import install_command
from proofmend.runners.pipenv import find_pipenv_environments
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.sandbox import Sandbox

OLDEST_PYTHON = (3, 9)
OLDEST_PYTEST = 7
_NAME_ANOTHER = "or name another interpreter with --python (the python setting)"


async def find_python(
    sandbox: Sandbox, setting: str | None, folder: str, emit: Emit, needs_pytest: Callable[[], bool] = lambda: True
) -> Interpreter:
    """Return the interpreter that the setting names, or else one from the active or the project's environment.

    One with pytest is preferred if the project needs that, and ours is the last resort. It may lack pytest, which only
    `check_can_run_tests` insists on.
    """
    root = sandbox.shadow.snapshot.root
    if image := sandbox.backend.image:
        is_the_members_own = setting and setting != sandbox.settings.python
        return await sandbox.describe(Path(setting or "") if is_the_members_own else image.python, folder)
    if setting:
        return await sandbox.describe(_named(setting, root), folder)
    without_pytest = []
    for environment in dict.fromkeys(_environments(root, root / folder)):
        if os.path.lexists(executable := _executable_in(environment)):
            python = await sandbox.describe(executable, folder)
            if python.pytest is not None or not await run_in_thread(needs_pytest):
                return python
            without_pytest.append(python)
    if without_pytest:
        return without_pytest[0]
    text = f"No environment was found for this project, so its tests run in Proofmend's own ({sys.executable})."
    emit(Notice(text, is_about_set_up=True))
    return await sandbox.describe(Path(sys.executable), folder)


def _named(setting: str, root: Path) -> Path:
    path = root / os.path.expanduser(setting)
    if path.is_dir():
        path = _executable_in(path)
    # Not resolved: it is the link's own place that makes a virtual environment.
    if found := (path if path.is_file() else shutil.which(setting)):
        return Path(os.path.abspath(found))
    message = f"There is no interpreter at {setting}."
    raise SetupError("no-interpreter", message, "Correct --python (the python setting).")


def _executable_in(environment: Path) -> Path:
    windows = (environment / "Scripts" / "python.exe", environment / "python.exe")
    return next((path for path in windows if path.exists()), environment / "bin" / "python")


def _environments(root: Path, member: Path) -> Iterator[Path]:
    active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    # Conda activates `base` in every shell, which says nothing about this project.
    incidental = active[-1:] if os.environ.get("CONDA_DEFAULT_ENV") == "base" else []
    yield from (environment for environment in active if environment not in incidental)
    # A member of a workspace shares the environment at the top of its repository.
    top = next((above for above in (root, *root.parents) if (above / ".git").exists() and above != Path.home()), root)
    for folder in (above for above in (member, *member.parents) if above.is_relative_to(top)):
        yield from find_pipenv_environments(folder)
        yield from (folder / name for name in (".venv", "venv", "env", ".conda", ".pixi/envs/default"))
        yield from _poetry_environments(folder)
        yield from find_hatch_environments(folder).values()
        yield from _conda_environments(folder)
    yield from incidental


def _poetry_environments(folder: Path) -> list[Path]:
    """Poetry names an environment after the project, a hash of its path, and the Python version."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(os.path.normcase(folder))).digest())
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_path("pypoetry", appauthor=False)
    home = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
    return sorted(home.glob(f"*-{digest[:8].decode()}-py*"), key=os.path.getmtime, reverse=True)


def _conda_environments(folder: Path) -> Iterator[Path]:
    for file in ("environment.yml", "environment.yaml"):
        with suppress(OSError, ValueError):
            if name := re.search(r"(?m)^name:\s*['\"]?([\w.-]+)", (folder / file).read_text("utf-8")):
                known = (Path.home() / ".conda" / "environments.txt").read_text("utf-8").splitlines()
                yield from (path for path in map(Path, known) if path.name == name[1])


def check_can_run_tests(python: Interpreter, root: Path, folder: str, needs_pytest: bool = True) -> Interpreter:
    """Return `python`, or raise `SetupError` if it is too old or lacks a usable pytest that it needs."""
    if python.version < OLDEST_PYTHON:
        message = "{} is Python {}.{}, and Proofmend needs {}.{} or later."
        raise SetupError("old-interpreter", message.format(python.executable, *python.version, *OLDEST_PYTHON))
    if not needs_pytest:
        return python
    if python.pytest is None and python.image:
        message = f"pytest is not installed for {python.executable} in the image {python.image}."
        raise SetupError("no-pytest", message, f"Add it to the image, {_NAME_ANOTHER}.")
    if python.pytest is None:
        command = install_command(root, folder, python, "pytest")
        message = f"pytest is not installed for {python.executable}."
        raise SetupError("no-pytest", message, f"Run `{command}`, {_NAME_ANOTHER}.")
    if (major := python.pytest.partition(".")[0]).isdigit() and 0 < int(major) < OLDEST_PYTEST:
        message = f"{python.executable} has pytest {python.pytest}, and Proofmend needs {OLDEST_PYTEST} or later."
        raise SetupError("old-pytest", message, f"Upgrade it, {_NAME_ANOTHER}.")
    return python
