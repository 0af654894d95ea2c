"""What every installer does, and the working folder in which it does that."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from proofmend.core.secrets import hide_logins
from proofmend.dependencies.manifests import (
    ASK_THE_USER,
    PYPROJECT,
    Declaration,
    DependencyError,
    decode,
    list_at,
    parse_toml,
    read_declarations,
    table_at,
)
from proofmend.dependencies.user_config import UserConfig, list_strings
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.text import with_line_ends

_URL = re.compile(r"[A-Za-z][\w+.-]*://[^\s;\"']+|\b[\w.-]+@[\w.-]+:[^\s;\"']+")


@dataclass(frozen=True)
class PackageRequest:
    """What the model has asked for."""

    requirements: tuple[Requirement, ...]
    group: str = ""
    may_build: bool = False
    """Packages that have no wheel may be built, which runs their code."""

    @property
    def names(self) -> set[str]:
        """The packages' names, in their canonical form."""
        return {canonicalize_name(requirement.name) for requirement in self.requirements}


class Run(Protocol):
    """Runs a command in the working folder, and raises `DependencyError` if it fails."""

    def __call__(
        self, argv: Sequence[str | Path], variables: Mapping[str, str] = ..., *, is_online: bool
    ) -> Awaitable[None]: ...


@dataclass
class Workbench:
    """A folder that holds copies of manifests and lock files, and none of the project's code."""

    folder: Path
    prefix: Path
    """The overlay's virtual environment."""
    cache: Path
    run: Run
    list_as_installed: Callable[[set[tuple[str, str]] | None], Awaitable[None]]
    """Puts the user's packages in that environment as placeholders: all, or those with these names and versions."""

    def write(self, path: str, text: str) -> None:
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_bytes(text.encode())

    def read(self, path: str) -> str:
        file = self.folder / path
        if file.resolve() != file or not file.is_file():
            raise DependencyError(f"The installer did not write {path}.", ASK_THE_USER)
        return with_line_ends(decode(file.read_bytes(), path))


@dataclass
class Installer(ABC):
    """One tool, at work on one request in one folder of the project. Nothing runs until `install` is called."""

    name: ClassVar[str]

    shadow: Shadow
    folder: str
    python: Interpreter
    """The user's own interpreter."""
    request: PackageRequest
    program: Path | None
    lock_file: str | None = None
    earlier: set[str] = field(default_factory=set)
    """The packages that this conversation has added before, and that the user's environment still lacks."""

    @property
    def manifest(self) -> str:
        """The file that gets the new entries."""
        return self.path_of(PYPROJECT)

    @property
    def manifests(self) -> list[str]:
        """All the files whose entries decide what is installed."""
        return [self.manifest]

    @abstractmethod
    def read_user_config(self) -> UserConfig: ...

    @abstractmethod
    def list_project_sources(self) -> list[str]:
        """Return the indexes and other places that the project's own files have the tool contact."""

    def list_locked_builds(self) -> list[str]:
        """Return the packages that the project has already locked without a wheel, and that the tool may build."""
        return []

    @abstractmethod
    async def install(self, bench: Workbench) -> dict[str, str]:
        """Install the packages in the bench's environment, and return the new text of the files that record them."""

    @abstractmethod
    def make_update_command(self, wanted: Sequence[Declaration]) -> list[str]:
        """Return the command that installs the same in the user's environment, when it is run in `folder`."""

    def path_of(self, name: str, folder: str | None = None) -> str:
        return posixpath.normpath(posixpath.join(self.folder if folder is None else folder, name))

    def read_text(self, path: str, as_drafted: bool = False) -> str:
        """Return a file's text, with plain line ends. By default it is the user's own version."""
        if self.shadow.is_secret(path):
            raise DependencyError(f"{path} is kept from you, so packages cannot be added.", ASK_THE_USER)
        return with_line_ends(decode(self.shadow.read(path) if as_drafted else self.shadow.original(path), path))

    def read_toml(self, path: str, as_drafted: bool = False) -> dict[str, Any]:
        return parse_toml(self.read_text(path, as_drafted).encode(), path)

    def list_hand_edits(self) -> list[tuple[str, Declaration]]:
        """Return the entries that are in the draft and not in the user's files, each with its manifest."""
        found = []
        for path in self.manifests:
            known = read_declarations(self.shadow.original(path), path)
            found += [(path, each) for each in read_declarations(self.shadow.read(path), path) if each not in known]
        return found

    def check_manifests(self) -> None:
        """Refuse manifests that cannot be used, such as one in which the model has chosen where packages come from."""
        advice = "Packages come only from the indexes that the user has chosen. Take that edit back, and ask again."
        for path, entry in self.list_hand_edits():
            if not entry.is_plain:
                message = f"You have put {entry.text!r} in {path}, which says more than a name and versions."
                raise DependencyError(message, advice)
        for path in (path for path in self.manifests if path.endswith(".toml")):
            if find_tool_settings(self.read_toml(path)) != find_tool_settings(self.read_toml(path, as_drafted=True)):
                raise DependencyError(f"You have changed the installer's own settings in {path}.", advice)

    def is_extra(self, group: str) -> bool:
        """Return whether the project keeps this group as optional dependencies, and not as a dependency group."""
        document = self.read_toml(self.path_of(PYPROJECT), as_drafted=True)
        groups = (*table_at(document, "dependency-groups"), *table_at(document, "tool", "poetry", "group"))
        return group in table_at(document, "project", "optional-dependencies") and group not in groups

    def make_add_options(self) -> list[str]:
        """Return the option that has `uv add` or `poetry add` put the entries in the requested group."""
        if not (group := self.request.group):
            return []
        return [f"--optional={group}" if self.is_extra(group) else f"--group={group}"]

    def make_group_options(self, wanted: Sequence[Declaration], for_group: str, for_extra: str) -> list[str]:
        """Return the options that have these packages installed, where they are not the project's own dependencies."""
        main = {each.name for each in wanted if not each.group}
        groups = sorted({each.group for each in wanted if each.name not in main})
        return [f"{for_extra if self.is_extra(group) else for_group}={group}" for group in groups]

    def copy_local_wheels(self, bench: Workbench, places: Iterable[str]) -> None:
        """Copy the wheels that the project keeps at these paths of its own."""
        wheels = [path for path in self.shadow.snapshot.paths if path.endswith(".whl")]
        for place in set(places):
            for path in (path for path in wheels if place in (path, posixpath.dirname(path) or ".")):
                (bench.folder / path).parent.mkdir(parents=True, exist_ok=True)
                (bench.folder / path).write_bytes(self.shadow.original(path) or b"")


def find_tool_settings(document: dict[str, Any]) -> list[object]:
    """Return the parts of a `pyproject.toml` that can tell an installer where to get packages."""
    uv = {key: value for key, value in table_at(document, "tool", "uv").items() if key != "dev-dependencies"}
    poetry = table_at(document, "tool", "poetry")
    return [uv, list_at(poetry, "source"), table_at(poetry, "build-constraints")]


def find_urls(*values: object) -> list[str]:
    """Return the URLs in these TOML values, without their credentials."""
    texts = list_strings(list(values))
    return list(dict.fromkeys(hide_logins(url).rstrip("/") for text in texts for url in _URL.findall(text)))


def find_manifest_urls(text: str, path: str) -> list[str]:
    entries = [each.text for each in read_declarations(text.encode(), path) if not each.is_plain]
    return find_urls(find_tool_settings(parse_toml(text.encode(), path)), entries)
