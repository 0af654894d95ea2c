"""Keeps the packages that were installed in one conversation, and decides which of them a draft runs with.

An overlay is a virtual environment that holds the new and upgraded packages, and finds all others in the user's own.
It applies to any files that still declare what it was made for, for as long as the user's environment lacks that. So
nothing has to be undone after a reject or a rewind, and a run without the draft has only the user's own packages.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from proofmend.core.command_lines import join_words
from proofmend.core.folders import cache_folder
from proofmend.core.text import format_list
from proofmend.sandbox.interpreter import Interpreter, installation
from proofmend.workspace.draft import Read

ENVIRONMENT = "environment"
_RECORD = "overlay.json"


@dataclass(frozen=True)
class Addition:
    """How a manifest's entries for one package have changed."""

    manifest: str
    name: str
    before: tuple[str, ...]
    after: tuple[str, ...]


@dataclass(frozen=True)
class Overlay:
    """The packages of one install, with what they were installed for."""

    folder: Path
    executable: Path
    """The user's own interpreter."""
    version: tuple[int, int]
    import_path: tuple[Path, ...]
    """Where that interpreter finds its packages."""
    additions: tuple[Addition, ...]
    packages: Mapping[str, str]
    """The version of each package in the overlay."""
    replaced: Mapping[str, str]
    """The versions that the user's environment had of those packages."""
    lock_file: str | None
    written: Mapping[str, str | None]
    """Digests of the files in which the install has made the only changes."""
    update_command: tuple[str, ...]
    update_folder: str

    @property
    def summary(self) -> str:
        """The packages in words, with those that were asked for first."""
        asked = {addition.name for addition in self.additions}
        names = sorted(self.packages, key=lambda name: (name not in asked, name not in self.replaced, name))
        return format_list(map(self._describe, names), 8)

    def _describe(self, name: str) -> str:
        old = f" (in place of {self.replaced[name]})" if name in self.replaced else ""
        return f"{name} {self.packages[name]}{old}"

    @property
    def how_to_update(self) -> str:
        where = "" if self.update_folder == "." else f" in {self.update_folder}"
        return f"`{join_words(self.update_command)}`{where}"

    def is_declared_in(self, read: Read) -> bool:
        from proofmend.dependencies.manifests import read_declarations  # most tasks have no overlay

        manifests = {path: read_declarations(read(path), path) for path in {each.manifest for each in self.additions}}
        for addition in self.additions:
            entries = [entry for entry in manifests[addition.manifest] if entry.name == addition.name]
            texts, version = tuple(entry.text for entry in entries), self.packages.get(addition.name)
            # The versions may have been edited since, and still allow the one that is installed.
            ranges = [entry.requirement.specifier for entry in entries if entry.requirement]
            is_allowed = version and any(each.contains(version, prereleases=True) for each in ranges)
            if texts != addition.after and (texts == addition.before or not is_allowed):
                return False
        return True

    def is_needed_by(self, installed: Mapping[str, str]) -> bool:
        """Return whether the user has yet to update an environment that has these versions."""
        asked = [addition.name for addition in self.additions if addition.name in self.packages] or self.packages
        return any(installed.get(name) == self.replaced.get(name) for name in asked)

    def find_unlocked(self, read: Read) -> list[str]:
        """Return the packages that the lock file does not have in these versions."""
        from proofmend.dependencies.manifests import read_locked_versions

        if not self.lock_file or (lock := read(self.lock_file)) is None:
            return []
        return [f"{name} {version}" for name, version in sorted(self.packages.items() - read_locked_versions(lock))]

    def lay_over(self, own: Interpreter) -> Interpreter:
        """Return the interpreter that has these packages before those of the user's `own`."""
        site = site_folder(prefix := self.folder / ENVIRONMENT)
        first = min(map(own.sys_path.index, set(own.site_folders) & set(own.sys_path)), default=len(own.sys_path))
        return replace(
            own,
            executable=executable_in(prefix),
            prefix=prefix,
            is_virtual=True,
            pytest=self.packages.get("pytest", own.pytest),
            sys_path=(*own.sys_path[:first], site, *own.sys_path[first:]),
            site_folders=(site, *own.site_folders),
            folders=(prefix, *installation(own.executable), *own.folders),
            underlying=own,
        )


class Overlays:
    """The overlays of one conversation. They are kept in the cache folder, so a later process finds them too."""

    def __init__(self, conversation_id: str) -> None:
        self._conversation_id = conversation_id

    @property
    def folder(self) -> Path:
        return cache_folder("packages") / self._conversation_id

    @cached_property
    def needed(self) -> list[Overlay]:
        """The overlays that the user's environment has not caught up with, the latest first."""
        found = []
        for record in sorted(self.folder.glob(f"*/{_RECORD}"), reverse=True):
            with suppress(OSError, ValidationError):
                overlay = TypeAdapter(Overlay).validate_json(record.read_bytes())
                os.utime(self.folder)  # what is not used for a while is deleted
                found += [overlay] if overlay.is_needed_by(list_installed(overlay.import_path)) else []
        return found

    def reload(self) -> None:
        """Look at the user's environment again, when the overlays are next asked for."""
        self.__dict__.pop("needed", None)

    def made_for(self, python: Interpreter) -> list[Overlay]:
        return [each for each in self.needed if (each.executable, each.version) == (python.executable, python.version)]

    def choose(self, read: Read, python: Interpreter | None = None) -> Overlay | None:
        """Return the overlay that these files run with. Each holds all that applied when it was made."""
        fitting = (each for each in (self.made_for(python) if python else self.needed) if each.is_declared_in(read))
        return max(fitting, key=lambda overlay: len(overlay.additions), default=None)

    def make_folder(self) -> Path:
        taken = [int(path.name) for path in self.folder.glob("[0-9]*")]
        (folder := self.folder / f"{max(taken, default=0) + 1:04}").mkdir(parents=True)
        return folder

    def save(self, overlay: Overlay) -> None:
        """Put a finished overlay into use. A folder without this record is ignored."""
        (overlay.folder / _RECORD).write_bytes(TypeAdapter(Overlay).dump_json(overlay))
        self.reload()


def find_distributions(folders: Iterable[Path]) -> dict[str, metadata.Distribution]:
    """Return the packages that are installed in these folders. Of two with one name, the first counts."""
    from packaging.utils import canonicalize_name

    found = reversed(list(metadata.distributions(path=list(map(str, folders)))))
    return {canonicalize_name(name): each for each in found if (name := each.name) and each.version}


def list_installed(folders: Iterable[Path]) -> dict[str, str]:
    return {name: distribution.version for name, distribution in find_distributions(folders).items()}


def executable_in(prefix: Path) -> Path:
    return prefix / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def site_folder(prefix: Path) -> Path:
    """Return a virtual environment's folder for packages, whose place depends on the system and the interpreter."""
    return next(prefix.glob("lib/*/site-packages"), prefix / "Lib/site-packages")
