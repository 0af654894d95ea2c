"""Writing to stdout and stderr. If their reader goes, as `head` does, the work and its exit status stay the same."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any, AnyStr, TextIO

from proofmend.core.errors import SetupError

# Windows says EINVAL for a closed pipe, and a closed terminal says EIO.
_GONE = (errno.EPIPE, errno.EINVAL, errno.EIO)
_diversion: ContextVar[Callable[[str], None] | None] = ContextVar("diversion", default=None)


def write(stream: IO[AnyStr], data: AnyStr) -> None:
    try:
        stream.write(data)
        stream.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python would fail again, on flushing at its exit
            os.dup2(nowhere.fileno(), stream.fileno())
        if error.errno not in _GONE:
            raise SetupError("cannot-write", f"Could not write the output: {error.strerror}.") from None


@contextmanager
def divert_output(take: Callable[[str], None]) -> Iterator[None]:
    """Give `take` what any screen prints in the block, and in the tasks that it starts."""
    token = _diversion.set(take)
    try:
        yield
    finally:
        _diversion.reset(token)


class PipeSafeStream:
    """A stream for rich, which by itself exits with status 1 when a pipe closes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        if not (take := _diversion.get()):
            write(self._stream, text)
        elif text:
            take(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
