"""Runs one of Proofmend's own modules in a separate process, and calls its functions.

It is for work that can take long or keeps much in memory: a cancel can end a process, and not a thread.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

from proofmend.sandbox.channel import Channel
from proofmend.sandbox.environment import secret_variables
from proofmend.sandbox.process import ProcessResult, run_process

_LONGEST_REPLY = 2**28


class NoAnswerError(Exception):
    """The worker's process has died, or was ended for taking too long."""


class AnalysisWorker:
    """A process that runs a module which calls `worker_main.serve`. It starts on first use, and must be closed."""

    def __init__(self, module: str, cwd: Path) -> None:
        """The process is outside the sandbox, so `cwd` must not be the project's folder."""
        self._module = module
        self._cwd = cwd
        self._channel: Channel[Any] | None = None
        self._lock = asyncio.Lock()

    async def ask(self, action: str, within: float, **arguments: object) -> Any:
        """Return the result of the module's `action`, or raise `NoAnswerError` after `within` seconds."""
        async with self._lock:
            channel = self._channel = self._channel or self._start()
            try:
                reply = await channel.ask({"action": action, "arguments": arguments}, within)
                if isinstance(reply, ProcessResult):
                    raise NoAnswerError
                return reply
            except BaseException:
                await self.close()  # or its reply would be taken for the next one's
                raise

    async def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            await channel.close()

    def _start(self) -> Channel[Any]:
        secret, argv = secret_variables(), [sys.executable, "-P", "-m", self._module]
        env = {name: value for name, value in os.environ.items() if name not in secret}
        channel = Channel(self._module, lambda reply: reply, _LONGEST_REPLY)
        channel.start(run_process(argv, self._cwd, env, limits=None, contained=True, output=channel))
        return channel
