"""The shadows in the cache folder. Each is used by one turn at a time, and kept for the next."""

import hashlib
import itertools
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from proofmend.core.cancel import off_loop
from proofmend.core.folders import cache_folder
from proofmend.sandbox.shadow import Shadow
from proofmend.workspace.snapshot import Snapshot


@asynccontextmanager
async def lease(snapshot: Snapshot, mounted: bool) -> AsyncIterator[Shadow]:
    with _free_home(snapshot.root) as home:
        shadow = await off_loop(Shadow, home, snapshot, mounted)
        try:
            await shadow.restore()
            yield shadow
        finally:
            with suppress(OSError):  # the manifest only saves time
                await off_loop(shadow.save)


@contextmanager
def _free_home(root: Path) -> Iterator[Path]:
    project = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    for number in itertools.count():
        home = cache_folder("shadows") / f"{project}-{number}"
        lock = FileLock(home.with_suffix(".lock"), blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            continue
        try:
            home.mkdir(exist_ok=True)
            yield home
            return
        finally:
            lock.release()
