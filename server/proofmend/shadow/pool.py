"""Manages the shadows in the cache folder. One turn at a time uses each, and it is kept while there is room."""

import math
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from proofmend.core.cancel import run_in_thread
from proofmend.core.folders import cache_folder, project_key
from proofmend.core.settings import Settings
from proofmend.shadow.shadow import Shadow
from proofmend.shadow.sync import BYTECODE, remove
from proofmend.workspace.snapshot import Snapshot

KEPT_DAYS = 14
_SIZE = "size"
"""The file in a shadow's home that holds its size. Its time is that of the shadow's last use."""


@dataclass(frozen=True)
class StaleFile:
    """A file or folder that can be deleted. `kind` names it for the user."""

    kind: str
    path: Path
    lock: Path | None = None
    """A lock file. If another process holds it, the path is in use after all."""

    @property
    def size(self) -> int:
        with suppress(OSError):
            return sum(file.lstat().st_size for file in (self.path, *self.path.rglob("*")) if not file.is_dir())
        return 0

    @property
    def is_in_use(self) -> bool:
        if self.lock is None or not self.lock.exists():
            return False
        try:
            with _file_lock(self.lock):
                return False
        except OSError:  # which a `Timeout` is
            return True

    def remove(self) -> None:
        """Delete the path unless it is in use. This can raise `OSError`."""
        if self.lock is None:
            remove(self.path)
            return
        with suppress(Timeout), _file_lock(self.lock):
            remove(self.path)
            with suppress(PermissionError):  # Windows removes no open file
                self.lock.unlink(missing_ok=True)


def _file_lock(file: Path) -> FileLock:
    return FileLock(file, blocking=False, thread_local=False, mode=0o600)


class Home:
    """A folder for one project's shadow, which no other process uses from the first `lease` until `release`."""

    def __init__(self, root: Path, settings: Settings) -> None:
        self._root = root
        self._settings = settings
        self._lock: FileLock | None = None
        self._path = Path()
        self._identity: object = None
        self._shadow: Shadow | None = None
        self._is_saved = True

    @property
    def is_intact(self) -> bool:
        """False once the folder has been deleted, as the user may do with the whole cache at any time."""
        return self._shadow is not None and self._identity == self._identify()

    @asynccontextmanager
    async def lease(self, snapshot: Snapshot, mounted: bool) -> AsyncIterator[Shadow]:
        """Yield a shadow of the snapshot, for one turn."""
        env_file = self._settings.env_file
        secrets = [os.path.relpath(snapshot.root / env_file, snapshot.root)] if env_file else []
        if not self._lock:
            self._path, self._lock = _lock_free_home(self._root)
            self._path.mkdir(exist_ok=True)
        self._shadow = shadow = await run_in_thread(Shadow, self._path, snapshot, mounted, secrets, self._shadow)
        self._is_saved = False
        try:
            await shadow.restore()
            self._identity = self._identify()
            async with shadow.on_release:
                yield shadow
        finally:
            await run_in_thread(self._remove_temporaries, "tmp", "*-tmp")

    def save(self) -> None:
        """Record what the shadow holds and how large it is."""
        if self._shadow and not self._is_saved:
            with suppress(OSError):  # all of this only saves time or room
                self._shadow.save()
                (self._path / _SIZE).write_text(str(_disk_usage(self._shadow)))
        self._is_saved = True

    def release(self) -> None:
        """Leave the folder to other processes, and trim the cache to its size limit."""
        if not (lock := self._lock):
            return
        try:
            if self._identity is None or self.is_intact:  # or else another process may have the folder by now
                self._remove_temporaries("*tmp")
                self.save()
        finally:
            if self._shadow:
                self._shadow.stop_watching()
            self._lock = self._shadow = None
            lock.release()
        _trim_cache(self._settings.max_cache * 2**20)

    def _identify(self) -> object:
        assert self._shadow
        with suppress(OSError):  # an open lock file keeps its number from being used again
            return self._path.with_suffix(".lock").stat().st_ino, self._shadow.path.stat().st_ino
        return None

    def _remove_temporaries(self, *patterns: str) -> None:
        with suppress(OSError):
            for temporary in [path for pattern in patterns for path in self._path.glob(pattern)]:
                remove(temporary)


def _lock_free_home(root: Path) -> tuple[Path, FileLock]:
    number = 0
    while True:
        home = cache_folder("shadows") / f"{project_key(root)}-{number}"
        with suppress(Timeout):
            (lock := _file_lock(home.with_suffix(".lock"))).acquire()
            return home, lock
        number += 1


def _disk_usage(shadow: Shadow) -> int:
    """Return the bytes that a shadow takes. The snapshot has already measured the copy, but not its bytecode."""
    tree, size = shadow.snapshot.tree, 0
    for folder in {path.rpartition("/")[0] for path in tree.files if path.endswith(".py")}:
        if os.path.isdir(cache := os.path.join(shadow.path, folder, BYTECODE)) and not os.path.islink(cache):
            size += _size_of(cache)
    beside = [path for path in shadow.home.iterdir() if path != shadow.path.parent]
    return tree.size + size + sum(_size_of(path) if path.is_dir() else path.stat().st_size for path in beside)


def _size_of(folder: str | Path) -> int:
    with os.scandir(folder) as entries:
        return sum(
            _size_of(entry.path) if entry.is_dir(follow_symlinks=False) else entry.stat(follow_symlinks=False).st_size
            for entry in entries
        )


def unused() -> Iterator[StaleFile]:
    """Yield the cache entries that have expired."""
    for path in cache_folder("shadows").iterdir():
        if path.suffix == ".lock" and not path.with_suffix("").exists():
            yield StaleFile("stale lock", path, path)
        elif path.is_dir() and _days_unused(path) > KEPT_DAYS:
            yield StaleFile("unused shadow", path, path.with_suffix(".lock"))
    made = (*cache_folder("documents").iterdir(), *cache_folder("pasted").iterdir(), *cache_folder("jedi").glob("*/*"))
    old = [path for path in (*made, *cache_folder("suites").iterdir()) if days_since(path) > KEPT_DAYS]
    installs = cache_folder("packages").iterdir()
    yield from (StaleFile("unused packages", path) for path in installs if days_since(path) > KEPT_DAYS)
    abandoned = [path for path in cache_folder().glob("tmp*") if days_since(path) > 1]  # by a killed self-check
    yield from (StaleFile("old temporary file", path) for path in (*old, *abandoned))


def _trim_cache(room: int) -> None:
    """Remove what is unused, and then the least recently used shadows until the rest fits."""
    with suppress(OSError):  # another process may be trimming too
        for stale in list(unused()):
            if stale.lock is None:
                remove(stale.path)
            elif stale.lock != stale.path:  # a turn that is starting may be about to take it
                _remove_if_free(stale.path)
        for home in sorted(filter(Path.is_dir, cache_folder("shadows").iterdir()), key=_days_unused):
            if (size := _recorded_size(home)) <= room:
                room -= int(size)
            else:
                _remove_if_free(home)


def _remove_if_free(home: Path) -> None:
    with suppress(Timeout), _file_lock(home.with_suffix(".lock")):
        remove(home)


def _days_unused(home: Path) -> float:
    return days_since(home / _SIZE if (home / _SIZE).exists() else home)


def days_since(path: Path) -> float:
    with suppress(OSError):
        return (time.time() - path.lstat().st_mtime) / (24 * 3600)
    return 0


def _recorded_size(home: Path) -> float:
    """Return a shadow's size. One whose first turn was killed has no record, and so never fits."""
    with suppress(OSError, ValueError):
        return int((home / _SIZE).read_text())
    return math.inf
