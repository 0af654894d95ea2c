"""Keeps varied inputs from taking the test process down: limits on time and memory, and a fork to run them in."""

# This module is never imported on Windows, which lacks its signals, limits and forks.
# mypy: disable-error-code="attr-defined"

from __future__ import annotations

import gc
import mmap
import os
import resource
import select
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Callable

from ..system import Real
from .observer import OutOfCpuTime, OutOfTime

_MORE_MEMORY = 256 * 2**20
_WAITING_FACTOR = 8
"""A trial may take this many times its CPU limit in real time."""
_KILLING_FACTOR = 4


class Progress:
    """Counts that survive the fork which wrote them, so that the next fork can go on where that one ended."""

    def __init__(self) -> None:
        self._counts = memoryview(mmap.mmap(-1, 12)).cast("i")

    @property
    def position(self) -> int:
        """The number of trials that have been started."""
        return self._counts[0]

    @property
    def hangs(self) -> int:
        return self._counts[1]

    @property
    def is_finished(self) -> bool:
        return bool(self._counts[2])

    def advance(self) -> None:
        self._counts[0] += 1

    def add_hangs(self, number: int) -> None:
        self._counts[1] += number

    def finish(self) -> None:
        self._counts[2] = 1


class Timers:
    """Interrupts a trial that takes too long. In a fork, it ends the process if C code ignores the interruption."""

    def __init__(self, may_kill: bool) -> None:
        self._may_kill = may_kill
        self._is_armed = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        before = {number: Real.set_handler(number, self._interrupt) for number in (signal.SIGPROF, signal.SIGALRM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                Real.set_handler(number, handler)
            signal.setitimer(signal.ITIMER_REAL, left)

    @contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        self._set(seconds)
        self._is_armed = True
        try:
            yield
        finally:
            self._is_armed = False
            self._set(0)

    def _set(self, seconds: float) -> None:
        # They repeat, in case the code catches the exception and goes on.
        signal.setitimer(signal.ITIMER_PROF, seconds, seconds)
        signal.setitimer(signal.ITIMER_REAL, _WAITING_FACTOR * seconds, _WAITING_FACTOR * seconds)
        if self._may_kill:
            signal.setitimer(signal.ITIMER_VIRTUAL, _KILLING_FACTOR * seconds)

    def _interrupt(self, number: int, frame: object) -> None:
        if self._is_armed:
            raise OutOfCpuTime if number == signal.SIGPROF else OutOfTime


def run_isolated(work: Callable[[Timers], None], seconds: float) -> bool:
    """Do the work in a fork that is ended after `seconds`. Return False if it did not get to its end.

    A fork would lose any other thread, such as a fixture's server. Beside those, the work is done in this process.
    """
    if threading.active_count() > 1:
        if threading.current_thread() is threading.main_thread():  # no other thread can be interrupted
            with (timers := Timers(may_kill=False)).installed():
                work(timers)
        return True
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the threads of C libraries
        child = os.fork()
    if not child:
        leave = os._exit
        try:
            os.setpgid(0, 0)
            gc.freeze()  # or the collector would touch, and so copy, every page
            _limit_memory()
            with (timers := Timers(may_kill=True)).installed():
                work(timers)
            Real.write(writing, b".")
        finally:
            leave(0)
    os.close(writing)
    try:
        return bool(select.select([reading], [], [], max(seconds, 0))[0] and os.read(reading, 1))
    finally:
        os.close(reading)
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(child, signal.SIGKILL)
        with suppress(OSError):
            os.waitpid(child, 0)


def _limit_memory() -> None:
    with suppress(OSError, ValueError), open("/proc/self/statm", "rb") as file:
        used = int(file.read().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_DATA, (used + _MORE_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))
