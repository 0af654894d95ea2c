"""Works out, without running anything, how packages would be added and what the user has to know before that."""

import os
import posixpath
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from proofmend.dependencies.installers.base import Installer, PackageRequest
from proofmend.dependencies.installers.pip import MAIN_FILES, Pip, UvPip
from proofmend.dependencies.installers.poetry import Poetry
from proofmend.dependencies.installers.uv import Uv
from proofmend.dependencies.manifests import ASK_THE_USER, PYPROJECT, DependencyError, parse_toml, table_at
from proofmend.dependencies.overlays import Overlay
from proofmend.dependencies.user_config import UserConfig
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.paths import parents

_OTHER_TOOLS = {"pdm.lock": "PDM", "Pipfile": "Pipenv", "pixi.lock": "pixi", "pixi.toml": "pixi"}


@dataclass(frozen=True)
class InstallPlan:
    """An install that waits for the user's approval."""

    installer: Installer
    config: UserConfig
    earlier: Overlay | None
    """The overlay that the draft runs with now. The new one will hold its packages too."""
    packages: dict[str, str]
    """What is to be approved, by name: the packages that were asked for, and those that the model has written in."""
    project_sources: tuple[str, ...]
    """The places that the repository has the installer contact, and that the user has not chosen."""
    project_programs: tuple[str, ...]
    """The programs in the repository that would run with the network open."""

    @property
    def files(self) -> list[str]:
        return [*filter(None, (self.installer.manifest, self.installer.lock_file))]


def plan_install(
    shadow: Shadow, python: Interpreter, path: str, request: PackageRequest, earlier: Overlay | None
) -> InstallPlan:
    """Plan to add packages to the project that holds `path`. The shadow must hold the model's draft."""
    if python.image:
        raise DependencyError(
            f"The tests run in the image {python.image}, which only its build can change.", ASK_THE_USER
        )
    installer = _choose_installer(shadow, python, path, request)
    installer.check_manifests()
    known = {(each.name, text) for each in earlier.additions for text in each.after} if earlier else set()
    by_hand = [entry for _, entry in installer.list_hand_edits() if (entry.name, entry.text) not in known]
    packages = {entry.name: entry.text for entry in by_hand}
    installer.earlier = {*packages, *(name for name, _ in known)}
    packages |= {canonicalize_name(requirement.name): str(requirement) for requirement in request.requirements}

    config, root = installer.read_user_config(), shadow.snapshot.root
    sources = [url for url in installer.list_project_sources() if url not in config.indexes]
    programs = [each for each in (installer.program, python.base_executable) if each and _is_within(each, root)]
    named = tuple(os.path.relpath(program, root) for program in programs)
    return InstallPlan(installer, config, earlier, packages, tuple(dict.fromkeys(sources)), named)


def _is_within(program: Path, root: Path) -> bool:
    return program.is_relative_to(root) or program.resolve().is_relative_to(root)


def _choose_installer(shadow: Shadow, python: Interpreter, path: str, request: PackageRequest) -> Installer:
    def find(folder: str, name: str) -> str | None:
        """Only the user's own files say which tool the project uses."""
        return file if shadow.original(file := posixpath.normpath(f"{folder}/{name}")) is not None else None

    def find_program(name: str) -> Path:
        if not (found := shutil.which(name) or shutil.which(name, path=python.executable.parent)):
            raise DependencyError(f"This project's packages need {name}, which is not on the PATH.", ASK_THE_USER)
        return Path(os.path.abspath(found))

    lists = (PYPROJECT, *MAIN_FILES, "setup.py", *_OTHER_TOOLS)
    upwards = [path, *parents(path), "."]
    folder = next((up for up in upwards if any(shadow.read(f"{up}/{name}") is not None for name in lists)), ".")
    pyproject = find(folder, PYPROJECT)
    document = parse_toml(shadow.original(pyproject), pyproject) if pyproject else {}
    if pyproject and (lock := find(folder, "uv.lock") or _find_workspace_lock(shadow, folder, document)):
        return Uv(shadow, folder, python, request, find_program("uv"), lock)
    if pyproject and (find(folder, "poetry.lock") or table_at(document, "tool", "poetry")):
        return Poetry(shadow, folder, python, request, find_program("poetry"), find(folder, "poetry.lock"))
    if tool := next((tool for name, tool in _OTHER_TOOLS.items() if find(folder, name)), None):
        raise DependencyError(f"This project uses {tool}, and only uv, Poetry and pip are supported.", ASK_THE_USER)
    if any((site / "pip").is_dir() for site in python.site_folders) or not shutil.which("uv"):
        return Pip(shadow, folder, python, request, None)
    return UvPip(shadow, folder, python, request, find_program("uv"))


def _find_workspace_lock(shadow: Shadow, folder: str, document: dict[str, object]) -> str | None:
    """Return the `uv.lock` above a folder, if it lists that folder as a member."""
    for top in (*parents(folder), ".") if document else ():
        lock = posixpath.normpath(f"{top}/uv.lock")
        member = posixpath.relpath(folder, top)
        if any(f'{kind} = "{member}"'.encode() in (shadow.original(lock) or b"") for kind in ("editable", "virtual")):
            return lock
    return None
