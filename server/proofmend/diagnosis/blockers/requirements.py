"""Compares the packages that a project declares with those that its environment has."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.draft import Read


@dataclass(frozen=True)
class UnmetRequirement:
    """A declared package that is missing (`installed` is None), or is installed in another version."""

    name: str
    wanted: str
    installed: str | None
    modules: frozenset[str]
    """The top-level modules of the installed version."""


def unmet_requirements(read: Read, folders: list[str], python: Interpreter) -> list[UnmetRequirement]:
    """Return the unmet requirements of all groups and extras.

    Most of them are no fault: they only explain a failure that points at one.
    """
    if python.image:
        return []  # what it has installed is out of our sight
    found = metadata.distributions(path=list(map(str, python.sys_path)))
    installed = {canonicalize_name(dist.name): dist for dist in reversed(list(found)) if dist.name}
    version = "{}.{}".format(*python.version)
    markers = {"python_version": version, "python_full_version": f"{version}.99"}
    unmet = []
    for text in (text for folder in folders for text in _declared_requirements(read, Path(folder))):
        with suppress(InvalidRequirement, KeyError, ValueError):
            wanted = Requirement(text)
            dist = installed.get(name := canonicalize_name(wanted.name))
            applies = not wanted.marker or wanted.marker.evaluate(markers)
            if applies and not (dist and wanted.specifier.contains(dist.version, prereleases=True)):
                files, found_version = (dist.files, dist.version) if dist else (None, None)
                modules = frozenset(file.parts[0].partition(".")[0] for file in files or ())
                unmet.append(UnmetRequirement(name, f"{wanted.name}{wanted.specifier}", found_version, modules))
    return unmet


def _declared_requirements(read: Read, folder: Path) -> Iterator[str]:
    def text(name: str) -> str:
        return (read((folder / name).as_posix()) or b"").decode(errors="replace")

    with suppress(ValueError, AttributeError, TypeError):
        settings = tomllib.loads(text("pyproject.toml"))
        project = settings.get("project", {})
        groups = (*project.get("optional-dependencies", {}).values(), *settings.get("dependency-groups", {}).values())
        for group in (project.get("dependencies", ()), *groups):
            yield from (entry for entry in group if isinstance(entry, str))
    for lock_file in ("uv.lock", "poetry.lock", "pdm.lock"):
        locked = re.findall(r'(?m)^name = "(.+)"\r?\nversion = "(.+)"', text(lock_file))
        versions = Counter(name for name, _ in locked)  # there can be one for each platform
        yield from (f"{name}=={version}" for name, version in locked if versions[name] == 1)
    for name in ("requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt"):
        yield from (re.split(r"\s+[#\\-]", line)[0] for line in text(name).splitlines() if line[:1].isalpha())
