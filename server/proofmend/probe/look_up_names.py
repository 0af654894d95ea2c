"""A script that looks up dotted names in the installed libraries, and prints on its last line what it found, as JSON.

Usage: python -m proofmend_probe.look_up_names ROOT NAME...

A name that starts with a dot, such as `.NDFrame.to_csv`, is looked for in the modules that the earlier names have
loaded. Nothing of the project at ROOT is imported, since that might be a script which does its work on import.
"""

from __future__ import annotations

import inspect
import json
import os
import sys
import warnings
from dataclasses import asdict, dataclass, field
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal

from .project_files import ProjectFiles


@dataclass
class LibraryName:
    """What an installed library has under one dotted name."""

    state: Literal["found", "missing", "unknown"] = "unknown"
    module: str = ""
    """The longest start of the name that is a module."""
    messages: list[str] = field(default_factory=list)
    """The error and the warnings that came of looking it up."""
    siblings: list[str] = field(default_factory=list)
    """If only its last part is missing, the public names that are there."""
    moved_to: list[str] = field(default_factory=list)
    """If it is missing from a module, the full names of the classes that are so called in its submodules."""
    positional: list[str] | None = None
    """The parameters that it takes by position, if its signature is known."""
    keywords: list[str] = field(default_factory=list)
    """Those that it takes by keyword, with `**` if it takes any."""


def _look_up(project: ProjectFiles, name: str) -> LibraryName:
    found = LibraryName()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            _follow(project, name, found)
        except BaseException:  # the library is there, and wants something that only the project can give it
            found.state = "unknown"
    last = name.rpartition(".")[2]
    found.messages += [text for text in (str(each.message) for each in caught) if last in text]
    return found


def _follow(project: ProjectFiles, name: str, found: LibraryName) -> None:
    first, *rest = name.split(".")
    if not first:
        first, *rest = rest
        value = next(vars(module)[first] for module in list(sys.modules.values()) if _defines(module, first))
    elif not (spec := find_spec(first)):
        found.state = "missing"
        return
    elif any(map(project.relative, filter(None, (spec.origin, *(spec.submodule_search_locations or ()))))):
        return
    else:
        value, found.module = import_module(first), first
    for position, part in enumerate(rest, 1):
        try:
            value = _get_part(value, part)
        except (AttributeError, ImportError) as error:
            found.state, found.messages = "missing", [str(error)]
            if position == len(rest):
                found.siblings = [each for each in dir(value) if not each.startswith("_")]
                found.moved_to = [f"{name.rpartition('.')[0]}.{each}.{part}" for each in _find_homes(value, part)]
            return
        if (path := ".".join([first, *rest[:position]])) in sys.modules:
            found.module = path
    found.state = "found"
    _add_parameters(value, found)


def _defines(module: object, name: str) -> bool:
    return isinstance(module, ModuleType) and getattr(vars(module).get(name), "__name__", None) == name


def _get_part(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        if isinstance(owner, ModuleType) and hasattr(owner, "__path__") and find_spec(f"{owner.__name__}.{name}"):
            return import_module(f"{owner.__name__}.{name}")
        raise


def _find_homes(owner: Any, name: str) -> list[str]:
    """Return the submodules that have a class of this name. A function of one name often does another job there."""
    members = vars(owner).items() if isinstance(owner, ModuleType) else ()
    modules = [(key, each) for key, each in members if isinstance(each, ModuleType)]
    inner = [(key, each) for key, each in modules if sys.modules.get(f"{owner.__name__}.{key}") is each]
    return [key for key, each in inner if not key.startswith("_") and isinstance(vars(each).get(name), type)]


def _add_parameters(value: Any, found: LibraryName) -> None:
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return
    found.positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    found.keywords = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    found.keywords += ["**" for each in parameters if each.kind == each.VAR_KEYWORD]


def main() -> None:
    root, *names = sys.argv[1:]
    del sys.argv[1:]
    results = [asdict(_look_up(ProjectFiles(root), name)) for name in names]
    print(f"\n{json.dumps(results)}", flush=True)
    os._exit(0)  # a thread that a library has started must not keep us


if __name__ == "__main__":
    main()
