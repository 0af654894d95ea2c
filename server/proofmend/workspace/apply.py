"""Writes an accepted draft to the user's disk: all of it, or none."""

import errno
import os
import secrets
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from proofmend.core.errors import DamagedStateError, SetupError
from proofmend.core.folders import project_folder, writing_lock
from proofmend.core.trust import check_format
from proofmend.workspace import journal
from proofmend.workspace.draft import Change, Draft, StaleError
from proofmend.workspace.journal import Journal, JournalStep, digest, write_durably
from proofmend.workspace.paths import check_project_exists, inside, read_if_there


def with_execute_bit(mode: int, executable: bool | None) -> int:
    """Return `mode` with execution allowed wherever reading is, or with it forbidden. None leaves it as it is."""
    if executable is None:
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def recover(root: Path) -> bool:
    """Take back a draft that a crash of the whole machine left half applied, and return whether there was one.

    A damaged journal is set aside if it stands for no half-applied draft. Otherwise it raises `DamagedStateError`.
    """
    with writing_lock(root):
        for record in damaged_journals(root):
            if record.is_unfinished:
                message = f"A proposal may be half applied, and its journal {record.path} cannot be read."
                raise DamagedStateError(message)
            record.set_aside()
        were_unfinished = [record.settle() for record in _journals(root)]
        return any(were_unfinished)


def half_applied(root: Path) -> list[str]:
    """Return the files that `recover` would take back."""
    with writing_lock(root):
        sound = [record for record in _journals(root) if not _is_damaged(record)]
        return [os.path.relpath(file, root) for record in sound for file in record.half_applied()]


def damaged_journals(root: Path) -> list[Journal]:
    """Return the journals that cannot be read. The caller must hold the writing lock."""
    return list(filter(_is_damaged, _journals(root)))


def _journals(root: Path) -> list[Journal]:
    return [Journal(file) for file in project_folder(root).glob("journal-*.json")]


def _is_damaged(record: Journal) -> bool:
    """Return whether a journal cannot be read.

    One in a later format raises `NewerFormatError`, since misreading it could lose work.
    """
    try:
        check_format(record.path.read_bytes(), record.path)
        record.read()
    except FileNotFoundError:  # its guard process has just settled it
        return False
    except (OSError, ValueError):
        return True
    return False


def apply_draft(root: Path, draft: Draft) -> None:
    """Write the draft, or raise `StaleError` if a file is not as the draft expects.

    Whatever can run out of room or permission is done before the first file is replaced.
    """
    with writing_lock(root):
        check_project_exists(root)
        targets = {path: root / inside(root, path) for path in draft}
        for path, target in targets.items():
            if read_if_there(target) != draft[path].base:
                raise StaleError(path)
        steps = [_plan_step(targets[path], change) for path, change in draft.items()]
        inner = {folder for target in targets.values() for folder in target.parents if root in folder.parents}
        folders = sorted(folder for folder in inner if not folder.exists())
        record, path = Journal(project_folder(root) / f"journal-{secrets.token_hex(4)}.json"), ""
        try:
            with _guarded(record):
                record.open(steps, list(map(str, folders)))
                for path, step in zip(draft, steps, strict=True):
                    # They are made one by one, so that the project's own folder is never made again.
                    for folder in (each for each in folders if each in targets[path].parents):
                        folder.mkdir(exist_ok=True)
                    _stage(step, draft[path])
                record.carry_out(steps)
        except OSError as error:
            check_project_exists(root)
            failed = (name for name, target in targets.items() if str(target) in (error.filename, error.filename2))
            raise _explain_failure(error, next(failed, path), record) from None


def _explain_failure(error: OSError, path: str, record: Journal) -> SetupError:
    """Return the error for the user. `path` is the file that was being written, or empty before the first."""
    outcome = "No file was changed."
    if record.is_unfinished:
        outcome = "Some files may have been changed. The next task takes that back, once they can be written."
    if not path or (error.filename and Path(error.filename).parent == record.path.parent):
        message = f"Could not write to {record.path.parent}: {error.strerror}."
        return SetupError("no-storage", message, f"{outcome} Make room there.")
    return SetupError("cannot-write", f"Could not write {path}: {error.strerror}.", outcome)


@contextmanager
def _guarded(record: Journal) -> Iterator[None]:
    """Settle the journal afterwards. If this process is killed, a second one that has waited for that does it."""
    command = [sys.executable, "-I", "-S", journal.__file__, str(record.path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        try:
            yield
        finally:
            record.settle()


def _plan_step(target: Path, change: Change) -> JournalStep:
    old, new = (
        None if content is None else str(target.with_name(f".proofmend-{secrets.token_hex(4)}"))
        for content in (change.base, change.new)
    )
    return JournalStep(str(target), old, new, digest(change.new))


def _stage(step: JournalStep, change: Change) -> None:
    """Write the old and the new content, each to a hidden file beside the target."""
    target = Path(step.target)
    if step.old and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    for name, content, executable in ((step.old, change.base, None), (step.new, change.new, change.executable)):
        if name and content is not None:
            write_durably(copy := Path(name), content)
            status = (target if step.old else copy).stat()
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(copy, status.st_uid, status.st_gid)
            copy.chmod(with_execute_bit(stat.S_IMODE(status.st_mode), executable))
