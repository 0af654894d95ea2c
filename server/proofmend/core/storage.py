"""Recognises a full disk, so that it is not mistaken for a fault of the tests, the interpreter or Proofmend."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from proofmend.core.errors import NoStorageError, ProofmendError

LEAST_FREE_DISK = 128 * 2**20
LEAST_FREE_INODES = 100
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def check_room(folder: Path) -> None:
    """Raise `NoStorageError` if the disk that holds a folder of the cache is too full for a test run to be trusted."""
    advice = "Make room there, or set XDG_CACHE_HOME to a folder on another disk."
    if shutil.disk_usage(folder).free < LEAST_FREE_DISK:
        raise NoStorageError(f"The disk that holds {folder} has less than {LEAST_FREE_DISK >> 20} MB free.", advice)
    # A file system that has no fixed number of inodes reports none at all.
    if sys.platform != "win32" and (disk := os.statvfs(folder)).f_files and disk.f_favail < LEAST_FREE_INODES:
        raise NoStorageError(f"The disk that holds {folder} has almost no inodes left for new files.", advice)


def as_storage_error(error: BaseException | None) -> NoStorageError | None:
    """Return the error to report if a full disk is the cause of `error`, and otherwise None."""
    if error is None or isinstance(error, NoStorageError):
        return error
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(as_storage_error, error.exceptions)), None)
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        what = error.filename2 or error.filename or "its own files"
        advice = "Make room, or set XDG_CACHE_HOME and XDG_STATE_HOME to folders on another disk."
        return NoStorageError(f"Proofmend could not write {what}: {error.strerror}.", advice)
    return None if isinstance(error, ProofmendError) else as_storage_error(error.__cause__ or error.__context__)


@contextmanager
def explain_storage_errors() -> Iterator[None]:
    """Raise `NoStorageError` in place of any error from the block that a full disk has caused."""
    try:
        yield
    except Exception as error:
        if no_storage := as_storage_error(error):
            raise no_storage from None
        raise
