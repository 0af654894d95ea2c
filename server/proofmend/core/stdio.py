"""Reads and writes the standard streams between an editor and the server, and the server and its worker."""

import asyncio
import os
import stat
import sys
import threading
from contextlib import suppress


class Writer:
    """The stream to the process that started this one. It writes at once, and ignores a reader that has gone."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, data: bytes) -> None:
        # Work that is being ended still reports, to an editor that may have gone. pygls would tell it that, endlessly.
        with suppress(OSError):
            while data:
                data = data[os.write(self._descriptor, data) :]

    def close(self) -> None:
        os.close(self._descriptor)


def take_stdio() -> tuple[asyncio.StreamReader, Writer]:
    """Take over stdin and stdout, so that nothing else in the process can read or write them.

    A plug-in's `print` would garble a message. On Windows, a child that inherits stdin hangs while we are reading it.
    """
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    reader, mode = asyncio.StreamReader(), os.fstat(incoming).st_mode
    if sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        _read_on_the_loop(incoming, reader)
    else:
        read_in_a_thread(incoming, reader)  # the loop cannot wait for a pipe on Windows, or for a plain file anywhere
    return reader, Writer(outgoing)


def _read_on_the_loop(descriptor: int, reader: asyncio.StreamReader) -> None:
    """Read without a thread. While a task keeps the interpreter busy, each handover would wait for its lock."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        if data := _read(descriptor):
            reader.feed_data(data)
        else:
            loop.remove_reader(descriptor)
            reader.feed_eof()

    loop.add_reader(descriptor, read)


def read_in_a_thread(descriptor: int, reader: asyncio.StreamReader) -> None:
    """Read in a daemon thread, so that the process can end in the middle of a read."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            while data := _read(descriptor):
                loop.call_soon_threadsafe(reader.feed_data, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    threading.Thread(target=read, daemon=True).start()


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 2**16)
    except OSError:
        return b""
