"""Finds the folder in which the user's own pytest runs keep their cache."""

import configparser
import os
import tomllib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from proofmend.workspace.paths import read_if_there
from proofmend.workspace.pytest_files import PYTEST_SECTIONS


def find_pytest_cache(folder: Path) -> Path:
    """Return the cache of the runs that have this folder as their root. It is asked for often, so it is cheap."""
    for name in PYTEST_SECTIONS:
        with suppress(OSError, ValueError, configparser.Error):
            setting = _read_cache_dir(folder / name, (folder / name).stat().st_mtime_ns)
            if setting is not None:
                return folder / os.path.expandvars(os.path.expanduser(setting or ".pytest_cache"))
    return folder / ".pytest_cache"


@lru_cache(maxsize=256)
def _read_cache_dir(file: Path, written_at: int) -> str | None:
    """Return the file's `cache_dir`, which is empty if it is not set, or None if pytest has no settings there."""
    text = (read_if_there(file) or b"").decode("utf-8-sig")
    section: Any
    if file.suffix == ".toml":
        section = tomllib.loads(text)
    else:
        (parser := configparser.ConfigParser(interpolation=None, strict=False)).read_string(text)
        section = {name: dict(values) for name, values in parser.items()}
    for key in (PYTEST_SECTIONS[file.name].strip("[]") or "pytest").split("."):
        section = section.get(key) if isinstance(section, dict) else None
    if not isinstance(section, dict):
        return None if PYTEST_SECTIONS[file.name] else ""
    options = section.get("ini_options", section)
    setting = options.get("cache_dir") if isinstance(options, dict) else None
    return setting if isinstance(setting, str) and "\0" not in setting else ""
