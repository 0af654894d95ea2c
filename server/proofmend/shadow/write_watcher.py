"""Learns from Linux's inotify that nothing has written to a folder, which saves a stat of every file in it.

It never says what has changed. Anything unexpected, or any trouble, means that all must be checked.
"""

import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_ANY_CHANGE = 0xFCE  # IN_MODIFY, IN_ATTRIB and IN_CLOSE_WRITE; and entries or the folder itself coming or going
_NO_LINK = 0x3000000  # IN_ONLYDIR and IN_DONT_FOLLOW
_IS_FOLDER = 0x40000000
_EVENT = struct.Struct("iIII")
_PYTEST_CACHE = (b".pytest_cache", b"pytest-cache-files-")
_SHARE = 4  # the user's editor needs watches too


class WriteWatcher:
    """Watches a folder tree, and can say that nothing has written to it since the last `reset`."""

    def __init__(self, top: Path, folders: Iterable[str]) -> None:
        self._top = top
        self._descriptor = self._top_watch = -1
        self._watches_left = 0
        self._libc: Any = None
        if sys.platform != "linux":
            return
        with suppress(ImportError, AttributeError, OSError, ValueError):
            import ctypes

            self._watches_left = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // _SHARE
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._top_watch = self._watch("")
        self.reset(folders)

    def reset(self, new_folders: Iterable[str]) -> None:
        """Watch these folders too, and forget the writes so far."""
        for folder in new_folders:
            self._watch(folder)
        for _ in self._events():
            pass

    def saw_no_writes(self) -> bool:
        """Return whether nothing was written, except for bytecode and for pytest's cache at the top.

        Those folders are not watched, so a write through a hard link in one is unseen until the next full scan.
        """
        return self._descriptor >= 0 and all(
            mask & _IS_FOLDER
            and (name == b"__pycache__" or (watch == self._top_watch and name.startswith(_PYTEST_CACHE)))
            for watch, mask, name in self._events()
        )

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _watch(self, folder: str) -> int:
        self._watches_left -= 1
        path, watch = os.fsencode(f"{self._top}/{folder}"), -1
        if self._descriptor >= 0 and self._watches_left >= 0:
            watch = self._libc.inotify_add_watch(self._descriptor, path, _ANY_CHANGE | _NO_LINK)
        if watch < 0:
            self.close()
        return watch

    def _events(self) -> Iterator[tuple[int, int, bytes]]:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                data, at = os.read(self._descriptor, 2**16), 0
                while at < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    yield watch, mask, data[at - length : at].rstrip(b"\0")
