"""Tunes garbage collection, so that a server and its worker stay quick and small, even after days."""

import asyncio
import gc
import sys
from collections.abc import Callable
from contextlib import suppress

from proofmend.analysis.source import source_of

_SWITCH_SECONDS = 0.0002
_POLL_SECONDS = 0.5


def tune_interpreter() -> None:
    """Set the thread and garbage collection options that keep a server answering without pauses."""
    # While a thread computes, the loop waits this long after each system call. The default is 5 ms.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A collection stops every thread, so the partial ones are kept short and a full one waits for tasks to end.
    gc.freeze()
    gc.set_threshold(1000, 3, 200)


class Collector:
    """Runs a full garbage collection after a task, and exempts newly imported modules from later ones."""

    def __init__(self) -> None:
        self._modules = 0

    def after_task(self) -> None:
        source_of.cache_clear()
        gc.collect()
        if len(sys.modules) > self._modules:  # they stay for good, and need not be searched for garbage again
            self._modules = len(sys.modules)
            gc.freeze()


async def collect_between_tasks(is_busy: Callable[[], bool], activity: asyncio.Event) -> None:
    """Free memory whenever the server falls idle. `activity` is set by each request that may start a task."""
    collector = Collector()
    while await activity.wait():
        while activity.is_set() or is_busy():
            activity.clear()
            await asyncio.sleep(_POLL_SECONDS)
        collector.after_task()
        await asyncio.to_thread(_return_free_memory)


def _return_free_memory() -> None:
    """Give freed memory back to the system, since glibc keeps what each thread has freed."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError, OSError):
            import ctypes

            ctypes.CDLL(None).malloc_trim(0)
