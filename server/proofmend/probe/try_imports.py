"""A script that tries to import libraries, and prints on its last line how each came out, as JSON.

Usage: python -m proofmend_probe.try_imports ROOT MODULE:NAME...

It imports nothing of the project at ROOT, since that might be a script which does its work when it is imported.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.util import find_spec
from typing import Literal

from .project_files import ProjectFiles

ImportResult = Literal["works", "not-installed", "own", "no-module", "no-name"]


def _try_import(project: ProjectFiles, module: str, name: str) -> ImportResult:
    try:
        if not (spec := find_spec(module.partition(".")[0])):
            return "not-installed"
        if any(map(project.relative, filter(None, (spec.origin, *(spec.submodule_search_locations or ()))))):
            return "own"
        imported = __import__(module, fromlist=[name or "__name__"])
        return "no-name" if name and not hasattr(imported, name) else "works"
    except ModuleNotFoundError as error:
        return "no-module" if f"{module}.".startswith(f"{error.name}.") else "works"
    except BaseException:  # the library is there, and wants something that only the project can give it
        return "works"


def main() -> None:
    root, *wanted = sys.argv[1:]
    del sys.argv[1:]
    results = [_try_import(ProjectFiles(root), *each.split(":")) for each in wanted]
    print(f"\n{json.dumps(results)}", flush=True)
    os._exit(0)  # a thread that a library has started must not keep us


if __name__ == "__main__":
    main()
