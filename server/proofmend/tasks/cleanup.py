"""Finding the files that Proofmend has left on disk and will never use again. A conversation is never among them."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from proofmend.core.folders import state_folder
from proofmend.core.log_format import FORMAT
from proofmend.shadow.pool import KEPT_DAYS, unused
from proofmend.shadow.sync import remove

_DAY = 24 * 3600
_NO_CONVERSATIONS = ("test", "explain")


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

    def remove(self) -> None:
        """Delete the path unless it is in use. This can raise `OSError`."""
        if self.lock is None:
            remove(self.path)
            return
        with suppress(Timeout), _file_lock(self.lock):
            remove(self.path)
            with suppress(PermissionError):  # Windows removes no open file
                self.lock.unlink(missing_ok=True)


def find_stale_files() -> list[StaleFile]:
    in_the_cache = (StaleFile(*found) for found in unused())
    return [found for found in (*in_the_cache, *_find_among_conversations()) if not _is_held(found.lock)]


def _find_among_conversations() -> Iterator[StaleFile]:
    for path in state_folder("conversations").iterdir():
        if path.suffix == ".lock" and not path.with_suffix(".jsonl").exists():
            yield StaleFile("stale lock", path, path)
        elif path.suffix == ".jsonl" and _age(path) > KEPT_DAYS * _DAY and _is_only_of_a_run(path):
            yield StaleFile("old test log", path, path.with_suffix(".lock"))


def _is_only_of_a_run(log: Path) -> bool:
    """Return whether the log is certainly of nothing but test runs and explanations, which the history omits."""
    with suppress(OSError, ValueError, AttributeError), log.open("rb") as lines:
        tasks = []
        for record in map(json.loads, lines):
            if record.get("format", FORMAT) != FORMAT:
                return False
            if record.get("type") == "Started":
                tasks.append(record.get("task"))
                if tasks[-1] not in _NO_CONVERSATIONS:
                    return False
        return bool(tasks)
    return False


def _age(path: Path) -> float:
    with suppress(OSError):
        return time.time() - path.lstat().st_mtime
    return 0


def _file_lock(file: Path) -> FileLock:
    return FileLock(file, blocking=False, mode=0o600)


def _is_held(lock: Path | None) -> bool:
    if lock is None or not lock.exists():
        return False
    try:
        with _file_lock(lock):
            return False
    except OSError:  # which a `Timeout` is
        return True
