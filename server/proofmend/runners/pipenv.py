"""Finds a Pipenv project's environment by Pipenv's own rules, without running it."""

import base64
import glob
import hashlib
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from proofmend.sandbox.secret_files import decode_secret_file, parse_dotenv

_TRUE = ("1", "true", "yes", "on")


def find_pipenv_environments(folder: Path) -> list[Path]:
    """Return where the environment for the folder's Pipfile may be, the likeliest place first."""
    if not os.path.isfile(pipfile := folder / "Pipfile"):
        return []
    variables = _read_variables(folder)
    home = _workon_home(variables)
    if name := _read_text(folder / ".venv").strip():  # as a file, it holds the environment's path or name
        return [Path(os.path.realpath((folder if re.search(r"[/\\]", name) else home) / name))]
    if _is_in_project(pipfile, variables):
        return [folder / ".venv"]
    if name := variables.get("PIPENV_CUSTOM_VENV_NAME", ""):
        return [Path(os.path.realpath(home / name))]
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(pipfile)).digest()[:6]).decode()
    # The name starts with the folder's, and ends in the interpreter's if PIPENV_PYTHON was set.
    suffix = f"-{Path(python).name}" if (python := variables.get("PIPENV_PYTHON")) else ""
    found = sorted(home.glob(f"*-{glob.escape(digest)}*"))
    return sorted(found, key=lambda path: not path.name.endswith(digest + suffix))


def _read_variables(folder: Path) -> Mapping[str, str]:
    """Return our own variables, and those of the project's `.env`, which Pipenv loads."""
    text = _read_text(folder / ".env")
    return {**os.environ, **(parse_dotenv(text, expand=True) if re.search("PIPENV_|WORKON_HOME", text) else {})}


def _workon_home(variables: Mapping[str, str]) -> Path:
    data = variables.get("XDG_DATA_HOME", "~/.local/share")
    home = variables.get("WORKON_HOME") or ("~/.virtualenvs" if os.name == "nt" else f"{data}/virtualenvs")
    return Path(os.path.realpath(os.path.expanduser(os.path.expandvars(home))))


def _is_in_project(pipfile: Path, variables: Mapping[str, str]) -> bool:
    if "PIPENV_VENV_IN_PROJECT" in variables:
        return variables["PIPENV_VENV_IN_PROJECT"].lower() in _TRUE
    with suppress(ValueError, AttributeError):
        return bool(tomllib.loads(_read_text(pipfile)).get("pipenv", {}).get("venv_in_project"))
    return False


def _read_text(file: Path) -> str:
    with suppress(OSError):
        return decode_secret_file(file.read_bytes()) if file.is_file() else ""
    return ""
