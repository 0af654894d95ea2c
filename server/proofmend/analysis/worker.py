"""A module of ours in a process of its own, which answers one line of JSON with another.

It is for work that can take long or keeps much in memory: a cancel can end a process, and not a thread.
"""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from proofmend.core.cancel import uninterruptible
from proofmend.sandbox.environment import secret_variables

_LONGEST_ANSWER = 2**28


class NoAnswerError(Exception):
    """The process has died, or was ended for taking too long."""


class Worker:
    """Its process starts with the first question, and must be closed."""

    def __init__(self, module: str, cwd: Path) -> None:
        """It is outside the sandbox, so `cwd` must not be the project's."""
        self._module = module
        self._cwd = cwd
        self._process: asyncio.subprocess.Process | None = None
        self._asking = asyncio.Lock()

    async def ask(self, action: str, within: float, **arguments: object) -> Any:
        line = json.dumps([action, arguments], default=os.fspath)
        async with self._asking:
            process = self._process = self._process or await self._start()
            assert process.stdin
            assert process.stdout
            try:
                async with asyncio.timeout(within):
                    process.stdin.write(f"{line}\n".encode())
                    return json.loads(await process.stdout.readline())
            except BaseException as error:
                await self.close()  # or its answer would be taken for the next one's
                if isinstance(error, TimeoutError | ValueError):
                    raise NoAnswerError from None
                raise

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            if process.stdout and not process.stdout.at_eof():
                with suppress(ProcessLookupError):
                    process.kill()
            await uninterruptible(process.communicate())

    async def _start(self) -> asyncio.subprocess.Process:
        secret = secret_variables()
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self._module),
            cwd=self._cwd,
            env={name: value for name, value in os.environ.items() if name not in secret},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            limit=_LONGEST_ANSWER,
        )
