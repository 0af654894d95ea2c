"""Reads the packages that a manifest (a `pyproject.toml` or a requirements file) or a lock file names."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from proofmend.core.errors import SetupError
from proofmend.core.text import truncate_middle
from proofmend.workspace.text import Text

PYPROJECT = "pyproject.toml"
ASK_THE_USER = "Ask the user to add and install the package, or go on without it."
_LONGEST_REQUIREMENT = 200
# Installers read more than the standard does: a file's name, an option after a space, a variable.
_PLAIN = re.compile(r"""(?:[\w.,;<>=!~*+\[\]()'"-]| (?!-))+""", re.ASCII)
_ARCHIVE = re.compile(r"(?i)\.(whl|egg|zip|tar|t[gbxl]z|gz|bz2|xz|lz|lzma|zst)$")
_POETRY_CONSTRAINT = re.compile(r"[\w.,<>=!~^*+| -]*", re.ASCII)
_POETRY_KEYS = frozenset({"version", "extras", "optional", "python", "platform", "markers", "allow-prereleases"})


class DependencyError(SetupError):
    """Raised when packages cannot be added. Nothing has changed, and the task can go on."""

    def __init__(self, message: str, next_step: str = "") -> None:
        super().__init__("dependency", message, next_step)


@dataclass(frozen=True)
class Declaration:
    """One entry in a manifest's lists of packages."""

    name: str
    group: str
    """The dependency group or extra. It is empty for the project's own dependencies."""
    text: str
    is_plain: bool = True
    """The entry leaves it to the index where the package comes from."""

    @property
    def requirement(self) -> Requirement | None:
        """The entry as a standard requirement, if it is a plain one."""
        return read_plain_requirement(self.text)


def read_plain_requirement(text: str) -> Requirement | None:
    """Return the requirement if it only names a package, with extras, versions and a marker."""
    with suppress(InvalidRequirement):
        if _PLAIN.fullmatch(text) and not _ARCHIVE.search((requirement := Requirement(text)).name):
            return requirement
    return None


def parse_requirement(text: str) -> Requirement:
    """Read a requirement that the model asks for, or raise `DependencyError`."""
    text = " ".join(text.split())
    if text[:1] in ("'", '"', "`") and text.endswith(text[0]):
        text = text[1:-1]
    if len(text) > _LONGEST_REQUIREMENT or not (requirement := read_plain_requirement(text)):
        advice = "Give one name in each item, such as httpx or httpx[http2]>=0.27, with no URL, path or option."
        raise DependencyError(f"{truncate_middle(text, 80)!r} is not a package's name and versions.", advice)
    return requirement


def decode(data: bytes | None, path: str) -> str:
    return Text.decode(data or b"", path).content


def parse_toml(data: bytes | None, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(data, path))
    except tomllib.TOMLDecodeError as error:
        raise DependencyError(f"{path} is not valid TOML: {error}.", "Correct that first.") from None


def table_at(document: Any, *keys: str) -> dict[str, Any]:
    """Return the table under these keys, or an empty one if something else is there."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def list_at(table: dict[str, Any], key: str) -> list[Any]:
    return found if isinstance(found := table.get(key), list) else []


def read_declarations(data: bytes | None, path: str) -> list[Declaration]:
    """Return what a manifest declares. One that cannot be read declares nothing."""
    with suppress(SetupError):
        if path.endswith(".toml"):
            return list(_declared_in_pyproject(parse_toml(data, path)))
        return [_declare(line, "") for line in read_requirement_lines(data, path) if not line.startswith("-")]
    return []


def read_requirement_lines(data: bytes | None, path: str) -> list[str]:
    """Return the lines of a requirements file, joined where they are continued, and without comments."""
    lines = re.sub(r"\\\r?\n", " ", decode(data, path)).splitlines()
    return [line for line in (" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines) if line]


def _declared_in_pyproject(document: dict[str, Any]) -> Iterator[Declaration]:
    project, poetry = table_at(document, "project"), table_at(document, "tool", "poetry")
    lists = [
        ("", list_at(project, "dependencies")),
        ("dev", list_at(table_at(document, "tool", "uv"), "dev-dependencies")),
    ]
    for groups in (table_at(project, "optional-dependencies"), table_at(document, "dependency-groups")):
        lists += [(group, list_at(groups, group)) for group in groups]
    for group, entries in lists:
        yield from (_declare(entry, group) for entry in entries if isinstance(entry, str))
    tables = [("", table_at(poetry, "dependencies")), ("dev", table_at(poetry, "dev-dependencies"))]
    tables += [(group, table_at(poetry, "group", group, "dependencies")) for group in table_at(poetry, "group")]
    for group, table in tables:
        for name, value in table.items():
            if name != "python":
                yield Declaration(canonicalize_name(name), group, f"{name} = {value!r}", _is_plain_for_poetry(value))


def _declare(text: str, group: str) -> Declaration:
    if requirement := read_plain_requirement(" ".join(text.split())):
        return Declaration(canonicalize_name(requirement.name), group, str(requirement))
    return Declaration(canonicalize_name(re.split(r"[^\w.-]", text.strip())[0]), group, text, is_plain=False)


def _is_plain_for_poetry(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain_for_poetry, value))
    if isinstance(value, dict):
        return value.keys() <= _POETRY_KEYS and _is_plain_for_poetry(value.get("version", ""))
    return isinstance(value, str) and bool(_POETRY_CONSTRAINT.fullmatch(value))


def read_locked_versions(data: bytes | None) -> set[tuple[str, str]]:
    """Return the names and versions in a lock file of uv's or Poetry's."""
    found = re.findall(r'(?m)^name = "(.+)"\r?\nversion = "(.+)"', (data or b"").decode(errors="replace"))
    return {(canonicalize_name(name), version) for name, version in found}
