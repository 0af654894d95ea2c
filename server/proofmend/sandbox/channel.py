"""Requests to a child process that stays alive, and its replies.

The shell server, the warm runner and the analysis workers all speak this protocol. A request is a line of JSON that
has a random `mark`. The child replies with that mark, then JSON, then a newline. All else that it prints is its output.
"""

import asyncio
import json
import logging
import os
import secrets
import subprocess
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Generic, TypeVar

from proofmend.core.cancel import uninterruptible
from proofmend.core.storage import check_room
from proofmend.sandbox.process import Output, ProcessResult

T = TypeVar("T")
_logger = logging.getLogger(__name__)


class Channel(Output, Generic[T]):
    """Sends requests to one child process, one at a time, and separates its replies from the rest of its output."""

    stdin = subprocess.PIPE

    def __init__(self, name: str, parse: Callable[[Any], T], longest_reply: int = 32 * 2**20) -> None:
        """`name` labels the output in the debug log. `parse` checks a reply's JSON, and may raise `ValueError`."""
        super().__init__()
        self.task: asyncio.Task[ProcessResult] | None = None
        """The task that runs the child. It is None before `start` and after `close`."""
        self.last_output = ""
        """What the child printed between its last two replies."""
        self._name, self._parse, self._longest_reply = name, parse, longest_reply
        self._mark = secrets.token_hex(8).encode()
        self._unread = bytearray()
        self._replies: asyncio.Queue[T] = asyncio.Queue(1)
        self._logs_output = True

    def start(self, child: Coroutine[Any, Any, ProcessResult]) -> None:
        """Run `child` in the background. It must call `run_process` with this channel as the `output`."""
        self.task = asyncio.create_task(child)

    async def wait_until_started(self) -> None:
        """Wait until the child has started, or has failed to."""
        assert self.task
        starting = asyncio.create_task(self.started.wait())
        try:
            await asyncio.wait((self.task, starting), return_when=asyncio.FIRST_COMPLETED)
        finally:
            starting.cancel()

    async def ask(
        self, request: Mapping[str, object], seconds: float | None = None, log_output: bool = True
    ) -> T | ProcessResult:
        """Return the reply. If the child ends first, or `seconds` pass, close the channel and return how it ended."""
        assert self.task
        self._logs_output = log_output
        child, reply = self.task, asyncio.create_task(self._exchange(request))
        try:
            await asyncio.wait((child, reply), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply.cancel()
        if reply.done():
            if self.limits:  # the reply may tell of a failure that a full disk has caused
                check_room(self.limits.disk)
            return reply.result()
        has_ended = child.done()
        await self.close()
        return child.result() if has_ended else ProcessResult(1, "", "stopped answering")

    async def close(self) -> None:
        """End the child and all that it has started."""
        child, self.task = self.task, None
        if child:
            child.cancel()
            await uninterruptible(asyncio.gather(child, return_exceptions=True))

    async def _exchange(self, request: Mapping[str, object]) -> T:
        await self.started.wait()
        pipe = self.transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(json.dumps({**request, "mark": self._mark.decode()}, default=os.fspath).encode() + b"\n")
        return await self._replies.get()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._unread += data
        start = self._unread.find(self._mark)
        if start < 0 or len(self._unread) > self._longest_reply:
            self._keep_as_output(-len(self._mark))  # the last bytes may be the start of a mark
            return
        self._keep_as_output(start)
        if (end := self._unread.find(b"\n")) >= 0:
            try:
                self._replies.put_nowait(self._parse(json.loads(self._unread[len(self._mark) : end])))
            except (ValueError, asyncio.QueueFull):
                self._keep_as_output(end + 1)
                return
            del self._unread[: end + 1]
            self._log_output()
            self.last_output = self.take_text()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._keep_as_output(len(self._unread))
            self._log_output()
        super().pipe_connection_lost(fd, exc)

    def _keep_as_output(self, end: int) -> None:
        super().pipe_data_received(1, bytes(self._unread[:end]))
        del self._unread[:end]

    def _log_output(self) -> None:
        # It is logged in one piece, since the log would not recognise a secret that was split over two records.
        if self._logs_output and _logger.isEnabledFor(logging.DEBUG) and (text := self.text.strip()):
            _logger.debug("%s printed:\n%s", self._name, text)
