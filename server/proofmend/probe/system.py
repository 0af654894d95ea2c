"""The system calls that the probe makes while a test may be faking them.

Tests patch `os` and `time`. pyfakefs and freezegun go further, and replace any module's own name for such a function.
None of them looks inside a class.
"""

import os
import signal
import time


class Real:
    """The functions as they were before any of the project's code ran."""

    access = staticmethod(os.access)
    getcwd = staticmethod(os.getcwd)
    getpid = staticmethod(os.getpid)
    readlink = staticmethod(os.readlink)
    times = staticmethod(os.times)
    write = staticmethod(os.write)
    clock = staticmethod(time.perf_counter)
    get_handler = staticmethod(signal.getsignal)
    set_handler = staticmethod(signal.signal)
