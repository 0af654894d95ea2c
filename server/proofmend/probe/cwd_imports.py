"""Notices the imports on which `pytest` and `python -m pytest` differ: only the second looks in the current folder.

If there are none, one run stands for both ways of starting pytest. This module is loaded before pytest, and imports
nothing that the project could have a file of the same name for.
"""

from __future__ import annotations

import os
import sys
from importlib import machinery
from types import ModuleType

differences: list[tuple[str, str]] = []
"""Each module that came from the current folder, with what the `pytest` command would have imported in its place."""


def put_cwd_on_path() -> None:
    # With the slash, pytest and any conftest.py do not take the folder to be on the path, and add it as they would.
    entry = os.path.join(os.getcwd(), "")
    sys.path.insert(1, entry)
    sys.path_importer_cache[entry] = _CwdFinder(
        entry,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


class _CwdFinder(machinery.FileFinder):
    """Finds modules in the current folder, and asks what would be found without it."""

    _is_standing_aside = False

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        if self._is_standing_aside or not (spec := super().find_spec(fullname, target)):
            return None
        self._is_standing_aside = True
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            other = next(filter(None, (finder.find_spec(fullname, None) for finder in finders)), None)
        except Exception:
            return spec
        finally:
            self._is_standing_aside = False
        if other is None:
            differences.append((fullname, "nothing"))
        elif spec.origin and spec.origin != other.origin:  # a plain folder gives way to any other module
            is_same_shape = (spec.submodule_search_locations is None) == (other.submodule_search_locations is None)
            is_copy = is_same_shape and "-packages" in (other.origin or "")
            differences.append((fullname, "installed-copy" if is_copy else "other-module"))
        return spec
