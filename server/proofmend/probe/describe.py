"""A script: prints, as its last line, what the sandbox must know to run this interpreter.

It has to run on interpreters that are too old for the rest of the probe, in order to say so.
"""

import glob
import json
import os
import site
import sys
from importlib.util import cache_from_source, find_spec
from urllib.parse import unquote, urlparse


def link_chain(path: str) -> "list[str]":
    """The installations that `path` leads through, as a virtual environment's `python` does."""
    folder = os.path.dirname(path)
    top = os.path.dirname(folder)
    is_installation = os.path.basename(folder) == "bin" and glob.glob(os.path.join(glob.escape(top), "lib", "python3*"))
    found = [top if is_installation and not os.path.isdir(os.path.join(top, "share", "applications")) else folder]
    if os.path.islink(path):
        found += link_chain(os.path.normpath(os.path.join(folder, os.readlink(path))))
    return found


def installed(pattern: str) -> "list[str]":
    return [path for folder in sys.path for path in glob.glob(os.path.join(glob.escape(folder), pattern))]


def editable_sources() -> "list[str]":
    sources = []
    for path in installed("*.dist-info/direct_url.json"):
        with open(path, encoding="utf-8") as file:
            origin = json.load(file)
        if origin.get("dir_info", {}).get("editable"):
            sources.append(unquote(urlparse(origin["url"]).path))
    return sources


def main() -> None:
    sys.path[:] = [os.path.abspath(folder) for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = find_spec("pytest")
    pytest = spec.origin if spec else None
    versions = [os.path.basename(path).split("-")[1][: -len(".dist")] for path in installed("pytest-[0-9]*.dist-info")]
    folders = [sys.prefix, sys.base_prefix, sys.base_exec_prefix, *sys.path]
    folders += link_chain(sys.executable) + editable_sources()
    description = {
        "executable": sys.executable,
        "version": sys.version_info[:2],
        "prefix": sys.prefix,
        "is_virtual": sys.prefix != sys.base_prefix,
        "pytest": next(iter(versions), "") if pytest else None,
        "has_bytecode": bool(pytest and os.path.exists(cache_from_source(pytest))),
        "sys_path": sys.path,
        "site_folders": [path for path in [site.getusersitepackages(), *site.getsitepackages()] if path in sys.path],
        "folders": folders + [os.path.realpath(folder) for folder in folders],
    }
    print("\n" + json.dumps(description))


if __name__ == "__main__":
    main()
