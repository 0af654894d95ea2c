"""Interrupts a test that hangs, so that its failure shows where."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .system import Real

_AT_ONCE = 0.001
_DEFAULT_HANDLER = int(signal.SIG_DFL)


class Hang(BaseException):
    """Raised in a test that has run too long.

    It is no `Exception`, which the hanging code may be catching in a loop.
    """


def ring_now() -> None:
    """Make the running `alarm` go off at once, if there is one."""
    if sys.platform != "win32" and getattr(Real.get_handler(signal.SIGALRM), "__module__", None) == __name__:
        signal.setitimer(signal.ITIMER_REAL, _AT_ONCE)


@contextmanager
def alarm(seconds: float, doing: str = "running") -> Iterator[None]:
    """Raise `Hang` in the block after `seconds`.

    It does nothing where there is no such signal, or someone else uses it: Proofmend then ends the process.
    """
    if sys.platform == "win32" or Real.get_handler(signal.SIGALRM) != _DEFAULT_HANDLER:
        yield
        return

    def interrupt(number: int, frame: object) -> None:
        raise Hang(f"still {doing} after {seconds:g} s (the testTimeout setting)")

    set_timer = signal.setitimer
    Real.set_handler(signal.SIGALRM, interrupt)
    set_timer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        if Real.get_handler(signal.SIGALRM) is interrupt:
            set_timer(signal.ITIMER_REAL, 0)
            Real.set_handler(signal.SIGALRM, _DEFAULT_HANDLER)
