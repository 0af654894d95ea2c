"""The model's commands. They share one sandbox, so a server that one has left running is in reach of the next."""

import asyncio
import json
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil
from pydantic import TypeAdapter

from proofmend.core.cancel import run_in_thread, uninterruptible
from proofmend.core.events import ShellState
from proofmend.sandbox import kill_orphans
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.limits import family
from proofmend.sandbox.process import Output, ProcessResult
from proofmend.sandbox.sandbox import Sandbox, file_time
from proofmend.shadow.capture import CapturedChanges

_MARK = "PROOFMEND_JOB"
_LONGEST_ANSWER = 32 * 2**20
_MOST_REMEMBERED = 64 * 2**10
_GRACE_SECONDS = 20


@dataclass(frozen=True)
class CommandResult:
    finished: ProcessResult
    harvest: CapturedChanges
    job: int | None = None
    """Its number, if it is still running."""


@dataclass(frozen=True)
class _Answer:
    status: int | None
    output: str
    folder: str | None = None
    variables: dict[str, str | None] = field(default_factory=dict)
    is_lost: bool = False
    """The command was not run, since its folder has gone."""


_ANSWER = TypeAdapter(_Answer)


class _Porter(Output):
    """Our end of `probe/porter.py`. Whatever is not an answer is kept as its output."""

    stdin = subprocess.PIPE

    def __init__(self) -> None:
        super().__init__()
        self.transport: asyncio.SubprocessTransport | None = None
        self._connected = asyncio.Event()
        self._answers: asyncio.Queue[_Answer] = asyncio.Queue(1)
        self._line = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport
        self._connected.set()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        for piece in data.splitlines(keepends=True):
            self._line += piece
            if piece.endswith(b"\n") or len(self._line) > _LONGEST_ANSWER:
                line, self._line = bytes(self._line), bytearray()
                try:
                    self._answers.put_nowait(_ANSWER.validate_python(json.loads(line)))
                except (ValueError, asyncio.QueueFull):
                    super().pipe_data_received(fd, line)

    async def ask(self, request: Mapping[str, object]) -> _Answer:
        await self._connected.wait()
        pipe = self.transport.get_pipe_transport(0) if self.transport else None
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(json.dumps(request).encode() + b"\n")
        return await self._answers.get()


class Shell:
    def __init__(self, sandbox: Sandbox) -> None:
        self.state = ShellState()
        self._sandbox = sandbox
        self._porter = _Porter()
        self._life: asyncio.Task[ProcessResult] | None = None
        self._python: Interpreter | None = None
        self._jobs: dict[int, str] = {}
        """The marks of the commands that were left running, by their numbers."""
        self._numbered = 0

    @property
    def jobs(self) -> list[int]:
        return list(self._jobs)

    async def run(
        self, command: str | Sequence[str], python: Interpreter, seconds: float, leave: bool = False
    ) -> CommandResult:
        """A line for the shell, or a program's arguments. After `seconds` it is stopped, unless told to `leave` it."""
        if not self._life or self._life.done():
            await self.close()
            self._python = python
            self._life = asyncio.create_task(self._sandbox.start_shell_server(python, self._porter))
            if isinstance(failure := await self._ask({}, 0), ProcessResult):
                return CommandResult(failure, CapturedChanges((), ()))
        shadow = self._sandbox.shadow
        start = {
            "command" if isinstance(command, str) else "argv": command,
            "folder": str(shadow.seen_at / self.state.folder),
            "variables": self.state.variables,
        }
        self._numbered += leave
        return await self._attend(
            self._numbered if leave else None, secrets.token_hex(8), {"start": start}, seconds, not leave
        )

    async def check(self, job: int, seconds: float, stop: bool) -> CommandResult:
        """What one of `jobs` has printed since it was last looked at."""
        return await self._attend(job, self._jobs[job], {}, seconds, stop)

    async def close(self) -> None:
        """Ends all that commands have left running, and removes their scratch."""
        life, self._life, self._porter, self._jobs = self._life, None, _Porter(), {}
        if life:
            life.cancel()
            await uninterruptible(asyncio.gather(life, return_exceptions=True))
        await self._sandbox.shadow.drop_scratch()

    async def _attend(
        self, job: int | None, mark: str, request: Mapping[str, object], seconds: float, end: bool
    ) -> CommandResult:
        """With no secrets in sight. What changes in the shadow meanwhile joins the draft."""
        sandbox, shadow = self._sandbox, self._sandbox.shadow
        try:
            await shadow.without_secrets()
            async with sandbox.service_lock():
                since, before = file_time(), await run_in_thread(self._processes)
                answer = await self._ask({**request, "job": mark, "seconds": seconds, "end": end}, seconds)
            self._jobs.pop(job or 0, None)
            if job and isinstance(answer, _Answer) and answer.status is None and not (end or answer.is_lost):
                self._jobs[job] = mark
            if sandbox.backend.image:
                await self._sweep()
            else:
                await run_in_thread(self._kill_strays, before, mark)
        except BaseException:
            await self.close()
            await shadow.restore()
            raise
        if isinstance(answer, _Answer):
            if answer.is_lost:
                self.state = replace(self.state, folder=".")
            if answer.folder and job is None:
                self._remember(answer.folder, answer.variables)
            stopped = "is still running" if job in self._jobs else "was stopped" + f" after {seconds:g} s" * (not job)
            output = await sandbox.sanitize_output(answer.output)
            if answer.is_lost:
                stopped = "was not run, since its folder has gone. The next command starts in the project's root"
            answer = ProcessResult(answer.status or 0, output, stopped if answer.status is None else None)
        return CommandResult(
            answer, await shadow.capture_changes(since, keep_scratch=True), job if job in self._jobs else None
        )

    async def _ask(self, request: Mapping[str, object], seconds: float) -> _Answer | ProcessResult:
        """How the whole sandbox ended, if it did so before answering."""
        assert self._life
        life, asking = self._life, asyncio.create_task(self._porter.ask(request))
        try:
            await asyncio.wait((life, asking), timeout=seconds + _GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if asking.done():
            return asking.result()
        ending = life.result() if life.done() else ProcessResult(1, "", "stopped answering")
        await self.close()
        return ending

    def _remember(self, folder: str, variables: Mapping[str, str | None]) -> None:
        top = self._sandbox.shadow.seen_at
        if Path(folder).is_relative_to(top):
            folder = Path(folder).relative_to(top).as_posix()
        fits = len(json.dumps(variables)) <= _MOST_REMEMBERED
        self.state = ShellState(folder, variables if fits else self.state.variables)

    def _processes(self) -> set[psutil.Process]:
        return set(family(self._porter.transport.get_pid())) if self._porter.transport else set()

    async def _sweep(self) -> None:
        """As `_kill_strays`, from inside."""
        if self._life and self._python:
            script = Path(kill_orphans.__file__).read_text("utf-8")
            argv = [str(self._python.executable), "-I", "-S", "-c", script, *self._jobs.values()]
            start = {"argv": argv, "folder": "/", "variables": {}}
            await self._ask({"start": start, "job": "sweep", "seconds": _GRACE_SECONDS, "end": True}, _GRACE_SECONDS)

    def _kill_strays(self, before: set[psutil.Process], mark: str) -> None:
        """Those that have left a command's process group. In a PID namespace they are still the porter's relatives."""
        running = set(self._jobs.values())
        if self._sandbox.backend.mounts:
            strays = [
                p for p in self._processes() if _mark_of(p) not in running and (p not in before or _mark_of(p) == mark)
            ]
        else:
            strays = [p for p in psutil.process_iter() if _mark_of(p) == mark and mark not in running]
        for process in strays:
            with suppress(psutil.Error):
                process.kill()


def _mark_of(process: psutil.Process) -> str | None:
    with suppress(psutil.Error):
        return process.environ().get(_MARK)
    return None
