"""Writes the page for a dotted name in an installed library: its version, signatures, docstring and members.

It runs in the Jedi worker's process. The library is read, and never imported.
"""

import ast
import builtins
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from importlib import metadata
from pathlib import Path
from typing import Any

import jedi
from jedi.inference.gradual import typeshed
from packaging.utils import canonicalize_name

from proofmend.analysis.source import FunctionNode, source_of
from proofmend.core.text import format_list, truncate_middle

_STUBS = Path(jedi.__file__).parent / "third_party"
_STANDARD_STUBS = _STUBS / "typeshed" / "stdlib"
_NEEDED_STUBS = ("typing", "types", "enum")  # Jedi infers by these
_STORES = ("/usr/lib", "/usr/share", "/nix/store", "/gnu/store")  # where an environment's links may lead
_HOLDERS = ("module", "namespace", "class")
_LONGEST_DOCSTRING = 6000
_MOST_SIGNATURES = 12
_MOST_MEMBERS = 300


def _distribution_of(file: Path, sys_path: Sequence[str]) -> str | None:
    """Return the name and version of the distribution that installed `file`."""
    owner = None
    for dist in metadata.distributions(path=list(sys_path)):
        top = Path(str(dist.locate_file("")))
        name = file.relative_to(top).as_posix() if file.is_relative_to(top) else None
        record = dist.read_text("RECORD") if name else None
        if record and f"\n{name}," in f"\n{record}":
            return _label(dist)
        # Debian's packages and eggs list no files, and an editable install lists only its pointer.
        if name and not record and name.partition("/")[0].partition(".")[0] in _top_level_modules(dist):
            owner = owner or _label(dist)
        if any(map(file.is_relative_to, _editable_folders(dist, top))):
            owner = owner or f"{_label(dist)} (editable)"
    return owner


def look_up(sys_path: Sequence[str], version: Sequence[int], name: str) -> tuple[bool, str]:
    """Return whether the name was found, and its page or else the reason."""
    libraries = _Libraries(sys_path, (version[0], version[1]))
    name = re.sub(r"^os\.path\b", os.path.__name__, name)
    with _bundled_stubs(beside_source=False):
        is_found, text = _look_up(libraries, sys_path, name)
    if is_found or name.partition(".")[0] not in sys.stdlib_module_names:
        return is_found, text
    with _bundled_stubs(beside_source=True):  # for what is made at run time, as re.IGNORECASE is
        again = _look_up(libraries, sys_path, name)
    return again if again[0] else (False, text)


@contextmanager
def _bundled_stubs(beside_source: bool) -> Iterator[None]:
    """Limit Jedi's use of its own stubs, which are not of the installed version. No setting turns them off."""
    load = typeshed._try_to_load_stub_from_file

    def load_if_wanted(state: Any, modules: Any, file_io: Any, import_names: Sequence[str]) -> Any:
        stub, has_source = Path(file_io.path), any(str(module.py__file__()).endswith(".py") for module in modules)
        is_needed = beside_source or not has_source or import_names[0] in _NEEDED_STUBS
        is_wanted = not stub.is_relative_to(_STUBS) or (stub.is_relative_to(_STANDARD_STUBS) and is_needed)
        return load(state, modules, file_io, import_names) if is_wanted else None

    typeshed._try_to_load_stub_from_file = load_if_wanted
    try:
        yield
    finally:
        typeshed._try_to_load_stub_from_file = load


def _look_up(libraries: "_Libraries", sys_path: Sequence[str], name: str) -> tuple[bool, str]:
    parts = name.split(".")
    if not libraries.is_module(parts[:1]):
        if hasattr(builtins, parts[0]):
            parts.insert(0, "builtins")
        elif modules := _import_names(name, sys_path):
            return False, f"{name} is imported as {' or '.join(modules[:10])}. Ask for that."
        else:
            return False, f"No library is installed as {parts[0]}. For the project's own code, use find_symbol."
    known = next(size for size in range(len(parts), 0, -1) if size == 1 or libraries.meanings(parts[:size]))
    if known == len(parts):
        return True, libraries.page(parts)
    members = [member.name for member in libraries.members(parts[:known])]
    if parts[known] in members:
        where = f"{'.'.join(parts[: known + 1])} is in {libraries.origin(parts[:known])}"
        return False, f"{where}, but has no source or stub that can be read. Run `help` on it."
    near = get_close_matches(parts[known], members)
    advice = f"Did you mean {' or '.join(near)}?" if near else "It may still be made at run time."
    return False, f"In {libraries.origin(parts[:known])}, {'.'.join(parts[:known])} has no {parts[known]}. {advice}"


class _Libraries:
    def __init__(self, sys_path: Sequence[str], version: tuple[int, int]) -> None:
        self._sys_path = sys_path
        self._version = version
        self._readable = [Path(folder).resolve() for folder in (*sys_path, *_STORES, str(_STUBS))]
        self._project = jedi.Project(os.getcwd(), sys_path=list(sys_path), smart_sys_path=False)
        self._environment = jedi.InterpreterEnvironment()
        # By this, Jedi chooses the branches of a stub that apply, and its grammar or else parso's newest.
        self._environment.version_info = type(self._environment.version_info)(*version, 0)

    def is_module(self, parts: Sequence[str]) -> bool:
        return bool(self._showable(self._script(f"import {'.'.join(parts)}").infer()))

    def meanings(self, parts: Sequence[str]) -> list[Any]:
        """Return what the name stands for, or where it is assigned if that is no function, class or module."""
        script = self._script_using(parts)
        places = self._showable(script.goto(follow_imports=True))
        if any(place.type in ("function", "property") for place in places):
            return places
        values = self._showable(script.infer()) or self._showable(script.infer(only_stubs=True))
        return [value for value in values if value.type in (*_HOLDERS, "function")] or places or self._in_stub(parts)

    def _in_stub(self, parts: Sequence[str]) -> list[Any]:
        """Find the name in the library's own stubs.

        Jedi gives up where the source imports it from a compiled module.
        """
        modules = self._showable(self._script_using(parts[:-1]).infer(only_stubs=True)) if parts[1:] else []
        files = (module.module_path for module in modules if module.type == "module")
        for stub in (file for file in files if file and not file.is_relative_to(_STUBS)):
            script = jedi.Script(path=stub, project=self._project, environment=self._environment)
            for name in (name for name in script.get_names() if name.name == parts[-1]):
                return self._showable(name.goto(follow_imports=True, only_stubs=True))
        return []

    def members(self, parts: Sequence[str]) -> list[Any]:
        """Return the name's public members, without those that it has merely by being a class or a number."""
        found = (member for member in self._script_using(parts, ".").complete() if not member.name.startswith("_"))
        return [member for member in found if member.module_name != "builtins" or parts[0] == "builtins"]

    def origin(self, parts: Sequence[str]) -> str:
        """Return the library and version that provide the name.

        It goes by the nearest module with a file of its own, since a namespace has none and a stub may be Jedi's.
        """
        if parts[0] in sys.stdlib_module_names and not self._distribution(parts[:1]):
            return "the standard library of Python {}.{}".format(*self._version)
        modules = (parts[:size] for size in range(len(parts), 0, -1) if self.is_module(parts[:size]))
        found = next(filter(None, map(self._distribution, modules)), None)
        return found or "a library whose version is not recorded"

    def page(self, parts: Sequence[str]) -> str:
        found = (meanings := self.meanings(parts))[0]
        sections = [f"{'.'.join(parts)}, in {self.origin(parts)}\n{self._place(found)}"]
        signatures = [*{s.replace('"', "'"): s for meaning in meanings for s in self._signatures(meaning)}.values()]
        if len(signatures) > _MOST_SIGNATURES:
            signatures[_MOST_SIGNATURES:] = [f"(and {len(signatures) - _MOST_SIGNATURES} more)"]
        sections.append("\n".join(signatures))
        sections.append(truncate_middle(self._docstring(parts, meanings), _LONGEST_DOCSTRING))
        if found.type in (*_HOLDERS, "statement") and (members := self.members(parts)):
            sections.append(f"Members: {format_list((member.name for member in members), _MOST_MEMBERS)}")
        return "\n\n".join(filter(None, sections))

    def _place(self, found: Any) -> str:
        if found.module_path and not found.module_path.is_relative_to(_STUBS):
            return f"{found.module_path}:{found.line or 1}"
        if found.type == "namespace":
            return "(a namespace package)"
        return "(From the type stubs that come with Jedi, and not from the installed source.)"

    def _signatures(self, found: Any) -> Iterator[str]:
        if found.type == "statement":
            yield truncate_middle(found.description, 400)
        elif found.type == "property":
            yield f"property {found.get_line_code().strip().removeprefix('def ').removesuffix(':')}"
        elif len(signatures := found.get_signatures()) <= 1 and (written := _as_written(found)):
            yield written
        else:
            kind = "class" if found.type == "class" else "def"
            yield from (f"{kind} {' '.join(signature.to_string().split())}" for signature in signatures)

    def _docstring(self, parts: Sequence[str], meanings: Sequence[Any]) -> str:
        """Return the name's docstring and, for a class, that of `__init__`, which often describes the arguments."""
        makers = self._showable(self._script_using(parts, ".__init__").goto()) if meanings[0].type == "class" else []
        own = [maker for maker in makers if maker.module_name != "builtins"]
        texts = (next(filter(None, (m.docstring(raw=True) for m in group)), "") for group in (meanings, own))
        return "\n\n".join(filter(None, dict.fromkeys(texts)))

    def _distribution(self, parts: Sequence[str]) -> str | None:
        files = (module.module_path for module in self._script(f"import {'.'.join(parts)}").infer())
        own = (file for file in files if file and not file.is_relative_to(_STUBS))
        return next(filter(None, (_distribution_of(file, self._sys_path) for file in own)), None)

    def _script_using(self, parts: Sequence[str], tail: str = "") -> Any:
        """Return a script that ends with the name.

        It uses `from a import b`, which finds what `a` calls `b`, and only otherwise its submodule.
        """
        size = next(size for size in range(max(1, len(parts) - 1), 0, -1) if size == 1 or self.is_module(parts[:size]))
        if len(parts) == 1:
            return self._script(f"import {parts[0]}\n{parts[0]}{tail}")
        return self._script(f"from {'.'.join(parts[:size])} import {parts[size]}\n{'.'.join(parts[size:])}{tail}")

    def _script(self, code: str) -> Any:
        return jedi.Script(code, project=self._project, environment=self._environment)

    def _showable(self, found: Sequence[Any]) -> list[Any]:
        return [each for each in found if self._may_show(each)]

    def _may_show(self, found: Any) -> bool:
        """Return False for what only our script defines, and for what a link has led to outside the libraries."""
        with suppress(OSError):
            if found.module_path:
                return any(map(found.module_path.resolve().is_relative_to, self._readable))
        return bool(found.module_name != "__main__")


def _as_written(found: Any) -> str | None:
    """Return a function's signature from its source.

    Jedi leaves out `async`, and drops `*args` when it cannot tell where they are passed on to.
    """
    if found.type != "function" or not found.module_path:
        return None
    for definition in source_of(found.module_path.read_bytes()).definitions:
        if isinstance(node := definition.node, FunctionNode) and node.lineno == found.line:
            returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            kind = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            return f"{kind} {node.name}({ast.unparse(node.args)}){returns}"
    return None


def _import_names(name: str, sys_path: Sequence[str]) -> list[str]:
    """Return the names under which the distribution called `name` is imported."""
    dists = metadata.distributions(path=list(sys_path))
    named = (dist for dist in dists if canonicalize_name(dist.name or "") == canonicalize_name(name))
    return sorted({module for dist in named for module in _top_level_modules(dist) if not module.startswith("_")})


def _label(dist: metadata.Distribution) -> str:
    return f"{dist.name} {dist.version}"


def _recorded_files(dist: metadata.Distribution) -> list[str]:
    return [line.partition(",")[0] for line in (dist.read_text("RECORD") or "").splitlines()]


def _top_level_modules(dist: metadata.Distribution) -> set[str]:
    tops = {path.partition("/")[0].removesuffix(".py") for path in _recorded_files(dist) if path.endswith(".py")}
    named = tops or (dist.read_text("top_level.txt") or dist.name or "").split()
    return set(filter(str.isidentifier, named))


def _editable_folders(dist: metadata.Distribution, top: Path) -> Iterator[Path]:
    if '"editable"' in (dist.read_text("direct_url.json") or ""):
        for path in _recorded_files(dist):
            with suppress(OSError, ValueError):
                if path.endswith(".pth"):
                    yield from (top / line for line in (top / path).read_text("utf-8").splitlines() if line)
