"""Our end of the warm runner, `probe/warm.py`: a sandbox that lasts for the turn, and forks for each run of pytest."""

import asyncio
import json
import secrets
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from proofmend.core.cancel import run_in_thread, uninterruptible
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.process import Output, ProcessResult, Watch, offspring
from proofmend.sandbox.sandbox import Sandbox

_GRACE_SECONDS = 5


class _Line(Output):
    stdin = subprocess.PIPE

    def __init__(self) -> None:
        super().__init__()
        self.transport: asyncio.Future[asyncio.SubprocessTransport] = asyncio.Future()
        self._mark = secrets.token_hex(8).encode()
        self._tail = b""
        self._answers: asyncio.Queue[ProcessResult] = asyncio.Queue()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport.set_result(transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        super().pipe_data_received(fd, data)
        _, mark, rest = (self._tail + data).partition(self._mark)
        self._tail = (self._tail + data)[-64:]
        status, newline, _ = rest.partition(b"\n")
        if mark and newline:
            self._answers.put_nowait(ProcessResult(int(status), self.text.partition(mark.decode())[0]))
            self._tail = b""
            self.forget()

    async def ask(self, request: Mapping[str, object]) -> ProcessResult:
        pipe = (await asyncio.shield(self.transport)).get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(json.dumps({**request, "mark": self._mark.decode()}).encode() + b"\n")
        return await self._answers.get()


class WarmRunner:
    def __init__(
        self, sandbox: Sandbox, python: Interpreter, folder: str, exchange: Sequence[Path], forks: bool
    ) -> None:
        """One that never `forks` is a fresh process that has merely been started early, and ends with its one run."""
        self.is_safe = True
        self._sandbox = sandbox
        self._place = python, folder, exchange
        self._forks = forks
        self._life: asyncio.Task[ProcessResult] | None = None
        self._watch: Watch | None = None
        self._runs, self._seconds = 0, 0.0
        self._may_load_libraries = True

    async def start(self) -> None:
        """Without waiting for it."""
        # The cap on CPU time counts all of a sandbox's processes, and is meant for one run.
        if self._life and (self._life.done() or self._seconds > self._sandbox.settings.max_cpu_seconds / 10):
            await self.close()
        if self.is_safe and not self._life:
            for file in self._place[2]:
                file.touch()
            self._line, self._runs, self._seconds = _Line(), 0, 0.0
            self._life = asyncio.create_task(await self._sandbox.keep_warm(*self._place, self._line, self._watched))

    async def run(self, arguments: Sequence[str], variables: Mapping[str, str], watch: Watch) -> ProcessResult | None:
        """None if it has not been started or is not safe, and pytest must start cold. What is written is discarded."""
        if not self._life:
            return None
        try:
            if not await self._is_ready():
                return None
            self._watch, started = watch, time.monotonic()
            finished = await self._ask({"arguments": arguments, "variables": variables, "forks": self._forks})
            self._watch, self._runs, self._seconds = None, self._runs + 1, self._seconds + time.monotonic() - started
            await run_in_thread(self._kill_strays)
            return ProcessResult(
                finished.status, await self._sandbox.sanitize_output(finished.output), finished.stopped
            )
        except BaseException:
            await self.close()
            raise
        finally:
            await self._sandbox.shadow.restore()

    async def close(self) -> None:
        life, self._life, self._watch = self._life, None, None
        if life:
            life.cancel()
            await uninterruptible(asyncio.gather(life, return_exceptions=True))

    async def _is_ready(self) -> bool:
        if self._runs == 1 and self._may_load_libraries and not await self._prepared():
            self._may_load_libraries = False
            await self.start()
        if self._runs == 0:
            self.is_safe = await self._prepared()
            self._standing = await run_in_thread(self._processes) if self._forks else set()
        return self.is_safe

    async def _prepared(self) -> bool:
        """It loads what it can, and says whether that has left it safe to fork."""
        deadline = time.monotonic() + self._sandbox.settings.test_timeout + _GRACE_SECONDS
        self._watch = lambda: "did not start" if time.monotonic() > deadline else None
        finished = await self._ask({})
        if finished.status or finished.stopped:
            await self.close()
        return self._life is not None

    def _watched(self) -> str | None:
        return self._watch() if self._watch else None

    async def _ask(self, request: Mapping[str, object]) -> ProcessResult:
        """How the whole sandbox ended, if it did so before answering."""
        assert self._life
        asking = asyncio.create_task(self._line.ask(request))
        try:
            await asyncio.wait((self._life, asking), return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if asking.done():
            return asking.result()
        life, self._life = self._life, None
        return life.result()

    def _processes(self) -> set[psutil.Process]:
        return offspring(self._line.transport.result().get_pid(), self._sandbox.backend.mounts) if self._life else set()

    def _kill_strays(self) -> None:
        for process in self._processes() - self._standing:
            with suppress(psutil.Error):
                process.kill()
