"""Writes what Proofmend itself puts into an overlay's virtual environment, before and after the install."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from proofmend.dependencies.manifests import DependencyError, read_plain_requirement
from proofmend.dependencies.overlays import executable_in, site_folder
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.sync import remove

_MARK = "PLACEHOLDER"
_VERSION = re.compile(r"[\w.!+]+", re.ASCII)
_NAME = re.compile(r"[a-z0-9-]+")


def write_placeholders(prefix: Path, installed: Mapping[str, metadata.Distribution]) -> None:
    """List the user's packages as installed, without their code, so that the installer adds only what is missing."""
    for name, distribution in installed.items():
        if not (_NAME.fullmatch(name) and _VERSION.fullmatch(version := distribution.version)):
            continue
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        extras = distribution.metadata.get_all("Provides-Extra") or ()
        lines += [f"Provides-Extra: {extra}" for extra in extras if read_plain_requirement(extra)]
        lines += [f"Requires-Dist: {text}" for text in distribution.requires or () if read_plain_requirement(text)]
        files = {
            "METADATA": "\n".join([*lines, ""]),
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            _MARK: "",
        }
        if origin := distribution.read_text("direct_url.json"):
            files["direct_url.json"] = origin
        (folder := site_folder(prefix) / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
        files["RECORD"] = "".join(f"{folder.name}/{file},,\n" for file in (*files, "RECORD"))
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")


def remove_placeholders(prefix: Path) -> None:
    _check_has_no_links(prefix)
    for mark in list(site_folder(prefix).glob(f"*.dist-info/{_MARK}")):
        remove(mark.parent)


def link_to(prefix: Path, own: Interpreter) -> None:
    """Let the environment find the user's packages after its own, and run the user's commands in its interpreter."""
    _check_has_no_links(prefix)
    sites = [str(site) for site in own.site_folders]
    _create(site_folder(prefix) / "zz_proofmend.pth", f"import site; list(map(site.addsitedir, {sites!a}))\n")
    python, scripts = executable_in(prefix), own.executable.parent
    for script in scripts.iterdir() if os.name == "posix" else ():
        with suppress(OSError):  # the overlay has one of that name, or this is no file
            if _is_python_script(script):
                line = shlex.join([str(python), str(script)])
                _create(python.with_name(script.name), f'#!/bin/sh\nexec {line} "$@"\n', 0o755)
            elif own.is_virtual and not script.name.startswith("python"):
                python.with_name(script.name).symlink_to(script)


def _is_python_script(script: Path) -> bool:
    if not script.is_file():
        return False
    with script.open("rb") as file:
        head = b"".join(file.read(1000).splitlines()[:2])
    # With a long path, or one with spaces, a shell starts the interpreter from the second line.
    return head.startswith(b"#!") and (os.fsencode(script.with_name("python")) in head or b"'''exec'" in head)


def _create(file: Path, text: str, mode: int = 0o644) -> None:
    with file.open("xb") as opened:  # this follows no link
        opened.write(os.fsencode(text))
    file.chmod(mode)


def _check_has_no_links(prefix: Path) -> None:
    """A package's build can write to the environment, and we write to it from outside the sandbox."""
    if any(folder.resolve() != folder for folder in (site_folder(prefix), executable_in(prefix).parent)):
        raise DependencyError("The install has replaced a folder of its environment with a link, so it is not used.")
