"""Finds a Hatch project's environments by Hatch's own rules, without running it."""

import base64
import hashlib
import os
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

_TEST_ENVIRONMENT = "hatch-test"
"""The environment of `hatch test`, which needs no declaration."""


def declared_environments(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the settings of each environment that the project declares, by its name."""
    declared = _table(_read_toml(folder / "hatch.toml"), "envs")
    declared = _table(_read_toml(folder / "pyproject.toml"), "tool", "hatch", "envs") | declared
    return {name: _table(declared, name) for name in declared}


def find_hatch_environments(folder: Path) -> dict[str, Path]:
    """Return the project's environments that exist, by name. The likeliest to run its tests come first."""
    if not any(os.path.isfile(folder / name) for name in ("pyproject.toml", "hatch.toml", "setup.py")):
        return {}
    declared, storage = declared_environments(folder), _storage_folder(folder)
    project = _table(_read_toml(folder / "pyproject.toml"), "project").get("name")
    default = re.sub(r"[-_.]+", "-", str(project)).lower() if project else f"{_project_id(folder)}-unmanaged"
    if storage == Path.home() / ".virtualenvs" or folder in storage.resolve().parents:
        # These folders have no level for the project, so they can hold the environments of others too.
        names = {default, *declared, *([_TEST_ENVIRONMENT] if declared or folder in storage.parents else [])}
        paths = [path for path in storage.glob("*") if path.name.partition(".")[0] in names]
    else:
        paths = list(storage.glob(f"*/{_project_id(folder)}/*"))
    paths = sorted(filter(os.path.isdir, paths), key=os.path.getmtime, reverse=True)
    found = {"default" if path.name == default else path.name: path for path in paths}
    for name, settings in {"default": {}, **declared}.items():
        chosen = os.environ.get("HATCH_ENV_TYPE_VIRTUAL_PATH") or settings.get("path")
        if isinstance(chosen, str) and os.path.isdir(folder / chosen):
            found[name] = (folder / chosen).resolve()
    usable = [name for name in found if not _is_for_hatch_itself(name)]
    usable.sort(key=lambda name: (name != os.environ.get("HATCH_ENV"), "test" not in name, name != "default"))
    return {name: found[name] for name in usable}


def _is_for_hatch_itself(name: str) -> bool:
    return name.endswith("-build") or (name.startswith("hatch-") and not name.startswith(_TEST_ENVIRONMENT))


def _project_id(folder: Path) -> str:
    path = str(folder).casefold() if sys.platform in ("win32", "darwin") else str(folder)
    return base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(path)).digest()).decode()[:8]


def _storage_folder(folder: Path) -> Path:
    file = os.environ.get("HATCH_CONFIG") or platformdirs.user_config_path("hatch", appauthor=False) / "config.toml"
    folders = _table(_read_toml(Path(file)), "dirs")
    if chosen := _table(folders, "env").get("virtual"):
        return folder / _expand(chosen)
    data = os.environ.get("HATCH_DATA_DIR") or folders.get("data") or platformdirs.user_data_dir("hatch", False)
    return folder / _expand(data) / "env" / "virtual"


def _expand(path: object) -> str:
    return os.path.expanduser(os.path.expandvars(str(path)))


def _read_toml(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return tomllib.loads(file.read_text("utf-8")) if file.is_file() else {}
    return {}


def _table(table: dict[str, Any], *names: str) -> dict[str, Any]:
    """Return a nested table, or an empty one if something else is there."""
    for name in names:
        table = inner if isinstance(inner := table.get(name), dict) else {}
    return table
