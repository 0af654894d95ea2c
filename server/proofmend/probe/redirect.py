"""Makes imports of the project reach the shadow, where the shadow cannot be mounted over the project.

Editable installs point at the project either with a `sys.path` entry or with a finder. Both are redirected.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType


class Redirect:
    """An import finder that loads the shadow's copy of any module that the other finders find in the project."""

    def __init__(self, project: str, shadow: str, uncopied: Sequence[str]) -> None:
        self._project = project
        self._shadow = shadow
        self._not_redirected = [shadow, *uncopied]

    def moved(self, path: str) -> str:
        """Return the shadow's copy of a project path, and any other path as it is."""
        real = os.path.realpath(path)
        if not _is_under(real, self._project) or any(_is_under(real, folder) for folder in self._not_redirected):
            return path
        return self._shadow + real[len(self._project) :]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None:
            return None
        folders = spec.submodule_search_locations
        moved = None if folders is None else [self.moved(folder) for folder in folders]
        if spec.has_location and spec.origin and self.moved(spec.origin) != spec.origin:
            if not os.path.exists(self.moved(spec.origin)):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            return spec_from_file_location(name, self.moved(spec.origin), submodule_search_locations=moved)
        if folders is not None and moved != list(folders):
            spec.submodule_search_locations = moved
        return spec


def _is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def install(project: str, shadow: str, uncopied: Sequence[str], executable: str) -> None:
    """Redirect this process's imports. Its children get `executable`, an interpreter that redirects even under `-I`."""
    redirect = Redirect(project, shadow, uncopied)
    sys.path[:] = [redirect.moved(folder) if folder else folder for folder in sys.path]
    if not any(isinstance(finder, Redirect) for finder in sys.meta_path):
        sys.meta_path.insert(0, redirect)
    if os.path.exists(executable):
        sys.executable = executable


def run_hidden_sitecustomize(ours: str) -> None:
    """Run the interpreter's own `sitecustomize`, which the one in the folder `ours` hides."""
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != ours])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))
