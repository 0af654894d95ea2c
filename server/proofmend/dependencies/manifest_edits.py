"""Adds an entry to a manifest for an installer that cannot, and leaves the rest of the text as it is."""

import re
from typing import Any

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from proofmend.dependencies.manifests import read_plain_requirement


def add_to_pyproject(text: str, requirement: Requirement, group: str, is_extra: bool) -> str:
    document: Any = tomlkit.parse(text)
    if not group:
        entries = document["project"].setdefault("dependencies", tomlkit.array())
    elif is_extra:
        entries = document["project"]["optional-dependencies"][group]
    else:
        entries = document.setdefault("dependency-groups", tomlkit.table()).setdefault(group, tomlkit.array())
    texts = [entry if isinstance(entry, str) else "" for entry in entries]
    position, replaces = _find_place(texts, requirement)
    # A marker has double quotes, which are easier to read in a literal string.
    entry = tomlkit.string(str(requirement), literal='"' in str(requirement) and "'" not in str(requirement))
    if replaces:
        entries[position] = entry
    else:
        entries.insert(position, entry)
    return tomlkit.dumps(document)


def add_to_requirements(text: str, requirement: Requirement) -> str:
    lines = text.splitlines()
    entries = [re.split(r"(?:^|\s+)#", line)[0].strip() for line in lines]
    position, replaces = _find_place(entries, requirement)
    if replaces:
        lines[position] = lines[position].replace(entries[position], str(requirement), 1)
    else:
        while 0 < position < len(lines) and lines[position - 1].startswith("#") and any(entries[:position]):
            position -= 1  # a comment stays with the entry below it
        lines.insert(position, str(requirement))
    return "".join(f"{line}\n" for line in lines)


def _find_place(entries: list[str], wanted: Requirement) -> tuple[int, bool]:
    """Return the position for an entry, and whether it replaces the one there. A sorted list stays sorted."""
    found = {index: each for index, entry in enumerate(entries) if (each := read_plain_requirement(entry))}
    names, name = {index: canonicalize_name(each.name) for index, each in found.items()}, canonicalize_name(wanted.name)
    for index, each in found.items():
        if names[index] == name and each.marker == wanted.marker:
            wanted.extras |= each.extras
            return index, True
    is_sorted = len(names) > 1 and list(names.values()) == sorted(names.values())
    return next((index for index in names if is_sorted and names[index] > name), len(entries)), False
