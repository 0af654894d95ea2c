"""Works out the command with which this project installs its packages."""

import os
import re
import shlex
from pathlib import Path

from proofmend.sandbox.interpreter import Interpreter

_BY_LOCK_FILE = {
    "uv.lock": ("uv sync", "uv add"),
    "poetry.lock": ("poetry install", "poetry add"),
    "pdm.lock": ("pdm install", "pdm add"),
    "Pipfile.lock": ("pipenv install --dev", "pipenv install"),
    "pixi.lock": ("pixi install", "pixi add"),
}


def install_command(root: Path, folder: str, python: Interpreter, package: str | None = None) -> str:
    """Return the command that installs `package`, which may have a version specifier, or else the project itself."""
    if python.image:
        return shlex.join(["pip", "install", package or folder])
    for place in (root / folder, root):
        for lock_file, (sync, add) in _BY_LOCK_FILE.items():
            if (place / lock_file).exists():
                if package is None or _mentions(place, package, "pyproject.toml", "Pipfile", "pixi.toml", lock_file):
                    return sync
                return f"{add} {shlex.quote(package)}"
    wanted = ["-e", folder] if package is None else [package]
    for file in sorted((root / folder).glob("*requirements*.txt")):
        if package and _mentions(file.parent, package, file.name):
            wanted = ["-r", file.relative_to(root).as_posix()]
    executable = str(python.executable)
    if python.executable.is_relative_to(root):
        executable = os.path.relpath(executable, root)
    if any((folder / "pip").is_dir() for folder in python.site_folders):
        return shlex.join([executable, "-m", "pip", "install", *wanted])
    return shlex.join(["uv", "pip", "install", "--python", executable, *wanted])


def install_step(root: Path, folder: str, python: Interpreter, package: str | None = None) -> str:
    """Return the install command, worded to follow "run"."""
    where = f" in the build of the image {python.image}" if python.image else ""
    return f"`{install_command(root, folder, python, package)}`{where}"


def _mentions(folder: Path, package: str, *names: str) -> bool:
    texts = [(folder / name).read_text("utf-8", "replace") for name in names if (folder / name).is_file()]
    name = re.split(r"[<>=!~]", package)[0].lower().replace("_", "-")
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text.lower().replace("_", "-")) for text in texts)
