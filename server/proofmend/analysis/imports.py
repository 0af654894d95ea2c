"""Works out the names of modules, and which files import which. That only ranks tests, so it is approximate."""

import keyword
import os
import re
from collections.abc import Iterable, Set
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code
from proofmend.workspace.draft import Read

_IMPORT = re.compile(rb"[ \t]*(?:lazy[ \t]+)?(?:from[ \t]+[\w.]+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*)")


def module_parts(path: str) -> tuple[str, ...]:
    """Return a path's parts, such as ("src", "shop", "cart"). The module's name is some tail of them."""
    parts = PurePosixPath(path).with_suffix("").parts
    return parts[:-1] if parts[-1] == "__init__" else parts


def can_be_spelt(parts: Iterable[str]) -> bool:
    """Return whether a module with these parts can be named in an import statement."""
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)


def imported_words(source: bytes) -> set[bytes]:
    """Return every word in the file's import statements."""
    # Finding the word first is many times quicker than trying the pattern on every line.
    statements, at = [], 0
    while (at := source.find(b"import", at)) >= 0:
        if found := _IMPORT.match(source, source.rfind(b"\n", 0, at) + 1):
            statements.append(found[0])
        if (at := source.find(b"\n", found.end() if found else at)) < 0:
            break
    return set(re.findall(rb"\w+", b" ".join(statements)))


def group_importers(changed: Iterable[str], files: Iterable[str], read: Read) -> tuple[list[str], list[str]]:
    """Return those of `files` that import a changed module itself, and those that only import its package."""
    modules = [path for path in changed if path.endswith(".py")]
    names = _module_names(modules)
    packages = {part.encode(errors="replace") for path in modules for part in module_parts(path)}
    imported = {file: imported_words(read(file) or b"") for file in files}
    near = [file for file in imported if imported[file] & packages]
    return [file for file in near if imported[file] & names], [file for file in near if not imported[file] & names]


def direct_importers(changed: Iterable[str], files: Iterable[str], read: Read) -> list[str]:
    """Return those of `files` that import a changed module itself."""
    names = _module_names(changed)
    return [file for file in files if not names.isdisjoint(imported_words(read(file) or b""))]


def dependents(changed: Iterable[str], files: Iterable[str], read: Read) -> set[str]:
    """Return those of `files` that may import a changed module, through any number of others or their packages."""
    imported = {file: imported_words(read(file) or b"") for file in files if file.endswith(".py")}
    found, latest = set[str](), set(changed)
    while latest:
        words = {part.encode(errors="replace") for path in latest for part in module_parts(path)}
        latest = {file for file in imported.keys() - found if not words.isdisjoint(imported[file])}
        found |= latest
        latest = {file for file in latest if not is_test_code(file)}
    return found


def _module_names(paths: Iterable[str]) -> set[bytes]:
    return {name.encode(errors="replace") for path in paths if path.endswith(".py") for name in module_parts(path)[-1:]}


def other_copy(path: str, modules: Set[str]) -> str | None:
    """Return the imported file that has the same module name as `path`, if `path` itself was not imported."""
    if path in modules:
        return None
    parts = module_parts(path)
    for module in sorted(modules):
        if module.endswith(".py") and os.path.isabs(module):
            name = module_parts(module.rpartition("-packages/")[2] if "-packages/" in module else module)
            above = parts[: -len(name)]
            if parts[-len(name) :] == name and (not above or above[-1] in ("src", "lib") or len(name) > 1):
                return module
            if "-packages/" not in module and name[-len(parts) :] == parts:
                return module
    return None
