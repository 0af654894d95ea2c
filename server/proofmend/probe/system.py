"""The system calls that the probe makes while a test may be faking them.

Tests patch `os` and `time`. pyfakefs and freezegun go further, and replace any module's own name for such a function.
None of them looks inside a class.
"""

import os
import time
from importlib import import_module

BINARY: int = getattr(os, "O_BINARY", 0)
"""The flag without which Windows changes line ends."""
_signal = import_module("_signal")
"""The functions behind `signal`, whose wrappers are slow enough to add a tenth to the time of a quick test."""


class Real:
    """The functions as they were before any of the project's code ran."""

    access = staticmethod(os.access)
    close = staticmethod(os.close)
    dup = staticmethod(os.dup)
    dup2 = staticmethod(os.dup2)
    getcwd = staticmethod(os.getcwd)
    getpid = staticmethod(os.getpid)
    getppid = staticmethod(os.getppid)
    listdir = staticmethod(os.listdir)
    open = staticmethod(os.open)
    putenv = staticmethod(os.putenv)
    read = staticmethod(os.read)
    seek = staticmethod(os.lseek)
    readlink = staticmethod(os.readlink)
    times = staticmethod(os.times)
    truncate = staticmethod(os.ftruncate)
    write = staticmethod(os.write)
    clock = staticmethod(time.perf_counter)
    cpu_clock = staticmethod(time.process_time)
    get_handler = staticmethod(_signal.getsignal)
    set_handler = staticmethod(_signal.signal)
