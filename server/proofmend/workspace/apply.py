"""Writing an accepted draft to the user's disk: all of it, or none."""

import errno
import os
import secrets
import shutil
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.workspace.draft import Change, Draft, StaleError
from proofmend.workspace.paths import inside, read_if_there


def with_execute_bit(mode: int, executable: bool | None) -> int:
    if executable is None:
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def apply_draft(root: Path, draft: Draft) -> None:
    """Whatever can run out of room or permission is done before the first file is replaced."""
    targets = {path: root / inside(root, path) for path in draft}
    for path, target in targets.items():
        if read_if_there(target) != draft[path].base:
            raise StaleError(path)
    try:
        with ExitStack() as undo, ExitStack() as leftovers:
            staged = {}
            for path, target in targets.items():
                _make_folders(target.parent, undo)
                staged[path] = _stage(target, draft[path], leftovers)
            with ExitStack() as restore:
                for path, (old, new) in staged.items():
                    _put(new, targets[path])
                    restore.callback(_put, old, targets[path])
                restore.pop_all()
            undo.pop_all()
    except OSError as error:
        raise SetupError("cannot-write", f"Could not write {path}: {error.strerror}.", "No file was changed.") from None


def _make_folders(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folders(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)


def _stage(target: Path, change: Change, leftovers: ExitStack) -> tuple[Path | None, Path | None]:
    """The old and the new content, each in a hidden file beside `target`."""
    if change.base is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")

    def beside(content: bytes | None, executable: bool | None) -> Path | None:
        if content is None:
            return None
        copy = target.with_name(f".proofmend-{secrets.token_hex(4)}")
        leftovers.callback(copy.unlink, missing_ok=True)
        with copy.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        status = (target if change.base is not None else copy).stat()
        with suppress(AttributeError, PermissionError):
            os.chown(copy, status.st_uid, status.st_gid)
        copy.chmod(with_execute_bit(stat.S_IMODE(status.st_mode), executable))
        return copy

    return beside(change.base, None), beside(change.new, change.executable)


def _put(staged: Path | None, target: Path) -> None:
    if staged is None:
        target.unlink()
    elif target.exists() and target.stat().st_nlink > 1:
        shutil.copy(staged, target)  # a rename would part the file from its other names
    else:
        staged.replace(target)
