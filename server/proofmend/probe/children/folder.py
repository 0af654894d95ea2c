"""The files through which a test's process and its children talk.

This runs in the middle of tests, which may fake the file system, and in children, which may close any descriptor. So it
uses only the calls in `Real`, and keeps no file open.
"""

from __future__ import annotations

from contextlib import suppress
from json import dumps, loads
from os import O_APPEND, O_CREAT, O_RDONLY, O_WRONLY, SEEK_SET, sep
from typing import Any

from ..system import BINARY, Real

SETTINGS = "settings"
STATE = "state"
"""Holds a byte that changes with each test, and a byte that says whether calls are traced."""
LOG = ".log"
STDERR = ".stderr"
_CHUNK = 2**20


class SharedFolder:
    """A folder with a log and a copy of stderr for each child, named by its process id."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._read_so_far: dict[str, int] = {}

    def file(self, name: str) -> str:
        return f"{self.path}{sep}{name}"

    def write(self, name: str, data: bytes, appends: bool = True) -> None:
        """Write to a file. A child that has outlived the folder, or has given up its rights, goes on without."""
        with suppress(OSError):
            descriptor = Real.open(self.file(name), O_WRONLY | O_CREAT | BINARY | (O_APPEND if appends else 0), 0o600)
            try:
                Real.write(descriptor, data)
            finally:
                Real.close(descriptor)

    def log(self, *record: object) -> None:
        self.write(f"{Real.getpid()}{LOG}", f"{dumps(record, default=vars)}\n".encode())

    def read(self, name: str, offset: int = 0) -> bytes:
        try:
            descriptor = Real.open(self.file(name), O_RDONLY | BINARY)
        except OSError:
            return b""
        try:
            Real.seek(descriptor, offset, SEEK_SET)
            return b"".join(iter(lambda: Real.read(descriptor, _CHUNK), b""))
        finally:
            Real.close(descriptor)

    def read_new_records(self) -> dict[int, list[list[Any]]]:
        """Return what each child has logged since the last call, by its process id."""
        records: dict[int, list[list[Any]]] = {}
        with suppress(OSError):  # a test may empty the temporary folder
            for name in sorted(name for name in Real.listdir(self.path) if name.endswith(LOG)):
                offset = self._read_so_far.get(name, 0)
                whole_lines, end, _ = self.read(name, offset).rpartition(b"\n")
                self._read_so_far[name] = offset + len(whole_lines + end)
                for line in whole_lines.splitlines():
                    with suppress(ValueError):  # the disk was full
                        records.setdefault(int(name.removesuffix(LOG)), []).append(loads(line))
        return records
