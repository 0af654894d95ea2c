"""Works out the command with which this project installs its packages."""

import os
import re
from pathlib import Path

from proofmend.core.command_lines import join_words
from proofmend.runners.hatch import declared_environments, find_hatch_environments
from proofmend.sandbox.interpreter import Interpreter

_BY_FILE = {
    "uv.lock": ("uv sync", "uv add"),
    "poetry.lock": ("poetry install", "poetry add"),
    "pdm.lock": ("pdm install", "pdm add"),
    "Pipfile.lock": ("pipenv install --dev", "pipenv install"),
    "pixi.lock": ("pixi install", "pixi add"),
    "Pipfile": ("pipenv install --dev", "pipenv install"),
}


def install_command(root: Path, folder: str, python: Interpreter, package: str | None = None) -> str:
    """Return the command that installs `package`, which may have a version specifier, or else the project itself."""
    if (python := python.own).image:
        return join_words(["pip", "install", package or folder])
    for place in (root / folder, root):
        for name, (sync, add) in _BY_FILE.items():
            if (place / name).exists():
                if package is None or _mentions(place, package, "pyproject.toml", "Pipfile", "pixi.toml", name):
                    return sync
                return f"{add} {join_words([package])}"
        if command := _hatch_command(place, python, package):
            return command
    wanted = ["-e", folder] if package is None else [package]
    for file in sorted((root / folder).glob("*requirements*.txt")):
        if package and _mentions(file.parent, package, file.name):
            wanted = ["-r", file.relative_to(root).as_posix()]
    executable = str(python.executable)
    if python.executable.is_relative_to(root):
        executable = os.path.relpath(executable, root)
    if _has_pip(python):
        return join_words([executable, "-m", "pip", "install", *wanted])
    return join_words(["uv", "pip", "install", "--python", executable, *wanted])


def install_step(root: Path, folder: str, python: Interpreter, package: str | None = None) -> str:
    """Return the install command, worded to follow "run"."""
    where = f" in the build of the image {python.image}" if python.image else ""
    return f"`{install_command(root, folder, python, package)}`{where}"


def _hatch_command(folder: Path, python: Interpreter, package: str | None) -> str | None:
    """Return Hatch's command, if the interpreter is one of Hatch's, or the project still lacks its environment."""
    declared, existing = declared_environments(folder), find_hatch_environments(folder)
    current = next((name for name, path in existing.items() if path == python.prefix), None)
    if not (current or (declared and python.is_proofmends)):
        return None
    listing = [name for name, settings in declared.items() if package and _is_named(package, str(settings))]
    if package == "pytest" and not listing:
        return "hatch test"
    if current and package and not (listing or _mentions(folder, package, "pyproject.toml")):
        return join_words(
            ["hatch", "-e", current, "run", *([] if _has_pip(python) else ["uv"]), "pip", "install", package]
        )
    # Hatch creates an environment, and installs what is declared for it, before it runs any command there.
    wanted = [*listing, current] if package == "pytest" else [current, *listing]
    return join_words(["hatch", "-e", next(filter(None, wanted), "default"), "run", "python", "--version"])


def _has_pip(python: Interpreter) -> bool:
    return any((folder / "pip").is_dir() for folder in python.site_folders)


def _mentions(folder: Path, package: str, *names: str) -> bool:
    texts = [(folder / name).read_text("utf-8", "replace") for name in names if (folder / name).is_file()]
    return any(_is_named(package, text) for text in texts)


def _is_named(package: str, text: str) -> bool:
    name = re.split(r"[<>=!~]", package)[0].lower().replace("_", "-")
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text.lower().replace("_", "-")))
