"""A script that prints, as its last line, what the sandbox must know to run this interpreter.

It has to run on interpreters that are too old for the rest of the probe, in order to say so.
"""

import compileall
import glob
import json
import os
import site
import sys
from contextlib import suppress
from importlib.util import cache_from_source, find_spec
from urllib.parse import unquote, urlparse


def installed(pattern: str) -> "list[str]":
    return [path for folder in sys.path for path in glob.glob(os.path.join(glob.escape(folder), pattern))]


def editable_sources() -> "list[str]":
    sources = []
    for path in installed("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
            origin = json.load(file)
            if origin.get("dir_info", {}).get("editable"):
                sources.append(unquote(urlparse(origin["url"]).path))
    return sources


def read_lines(path: str) -> "list[str]":
    """Return a text file's lines, or none if it is unreadable or binary. PyTorch's saved models end in `.pth` too."""
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        start = file.read(4096)
        if "\0" not in start:
            return (start + file.read()).splitlines()
    return []


def path_entries() -> "list[str]":
    """Read the path entries from the `.pth` files, since `site` drops those that the sandbox does not show yet."""
    entries = []
    for path in installed("*.pth") + installed("*.egg-link"):
        lines = [line.strip() for line in read_lines(path) if not line.startswith(("#", "import ", "import\t"))]
        entries += [os.path.normpath(os.path.join(os.path.dirname(path), line)) for line in lines if line]
    return entries


def main() -> None:
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = find_spec("pytest")
    pytest = spec.origin if spec else None
    versions = [os.path.basename(path).split("-")[1][: -len(".dist")] for path in installed("pytest-[0-9]*.dist-info")]
    packages = [name for name in ("django", "pytest_django") if find_spec(name)]
    samples = [pytest] if pytest else [file for file in installed("*/__init__.py") if "-packages" in file]
    sys.path += [entry for entry in path_entries() if entry not in sys.path]
    folders = [sys.prefix, sys.base_prefix, sys.base_exec_prefix, *sys.path, *editable_sources()]
    sites = [site.getusersitepackages(), *site.getsitepackages()]
    description = {
        "executable": sys.executable,
        "made_from": getattr(sys, "_base_executable", None),
        "version": sys.version_info[:2],
        "prefix": sys.prefix,
        "is_virtual": sys.prefix != sys.base_prefix,
        "pytest": next(iter(versions), "") if pytest else None,
        "has_bytecode": all(os.path.exists(cache_from_source(file)) for file in samples),
        "packages": packages,
        "sys_path": sys.path,
        "site_folders": [path for path in sites if path in sys.path],
        "possible_site_folders": sites,
        "folders": folders,
    }
    compileall.compile_dir(os.path.dirname(__file__), quiet=2)  # it is read-only from here on
    print("\n" + json.dumps(description))


if __name__ == "__main__":
    main()
