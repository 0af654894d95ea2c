"""Where Proofmend keeps things. Both folders hold the user's source code, so they are private."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from proofmend.core.errors import SetupError

if TYPE_CHECKING:
    from filelock import FileLock


def cache_folder(*parts: str) -> Path:
    """Return a folder for what can be made again, creating it if need be."""
    # platformdirs ignores the variable on Windows, where the advice on a full disk names it all the same.
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    top = chosen / "proofmend" if chosen.is_absolute() else platformdirs.user_cache_path("proofmend", appauthor=False)
    return _make_private(top, parts, "XDG_CACHE_HOME")


def state_folder(*parts: str) -> Path:
    """Return a folder for what the user would miss, creating it if need be."""
    return _make_private(state_path(), parts, "XDG_STATE_HOME")


def state_path() -> Path:
    """Return where `state_folder` is, without creating it."""
    return platformdirs.user_state_path("proofmend", appauthor=False)


def project_key(root: Path) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:12]


def project_folder(root: Path, *parts: str) -> Path:
    """Return a folder for the state of one project. It is outside the project."""
    return state_folder("projects", project_key(root), *parts)


def project_path(root: Path, *parts: str) -> Path:
    """Return where `project_folder` is, without creating it."""
    return state_path().joinpath("projects", project_key(root), *parts)


def undo_records_changed_at(root: Path) -> int:
    """Return when an undo record was last added or deleted, in nanoseconds since the epoch; or 0 if none ever was."""
    with suppress(OSError):
        return project_path(root, "applied").stat().st_mtime_ns
    return 0


def writing_lock(root: Path) -> "FileLock":
    """Return the lock that is held while the project's files are being changed."""
    from filelock import FileLock  # it is slow to import, and the language server starts without it

    return FileLock(project_folder(root) / "writing.lock")


def _make_private(top: Path, parts: tuple[str, ...], variable: str) -> Path:
    folder = top.joinpath(*parts)
    try:
        top.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot create {folder}: {error.strerror}."
        raise SetupError("no-storage", message, f"Point {variable} at a folder that you can write to.") from None
    return folder.resolve()
