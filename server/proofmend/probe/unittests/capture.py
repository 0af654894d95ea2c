"""Captures what each test prints. It works on file descriptors, so `sys.stdout` stays what the tests are used to."""

from __future__ import annotations

import faulthandler
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..system import Real

_MOST_BYTES = 2**16


class OutputCapture:
    """Sends standard output and standard error to one temporary file, which is emptied each time that it is read."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self._file = Real.dup(file.fileno())
        tempfile.tempdir = None  # it is remembered at first use, and the command may still set TMPDIR
        self._originals = {descriptor: Real.dup(descriptor) for descriptor in (1, 2)}

    @contextmanager
    def capturing(self) -> Iterator[None]:
        _flush()
        faulthandler.enable(self._originals[2])  # what a crash prints must outlive the process
        for descriptor in self._originals:
            Real.dup2(self._file, descriptor)
        try:
            yield
        finally:
            _flush()
            for descriptor, original in self._originals.items():
                Real.dup2(original, descriptor)

    def take(self) -> str:
        """Return what has been printed since the last call. Of a long output it returns the two ends."""
        _flush()
        with suppress(OSError):
            if size := Real.seek(self._file, 0, os.SEEK_END):
                Real.seek(self._file, 0, os.SEEK_SET)
                data = Real.read(self._file, _MOST_BYTES)
                Real.seek(self._file, max(len(data), size - _MOST_BYTES), os.SEEK_SET)
                data += Real.read(self._file, _MOST_BYTES)
                Real.seek(self._file, 0, os.SEEK_SET)
                Real.truncate(self._file, 0)
                return data.decode(errors="replace")
        return ""


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(OSError, ValueError):
            if stream:
                stream.flush()
