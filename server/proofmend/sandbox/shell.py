"""Runs the model's commands. They share one sandbox, so each can reach a server that an earlier one left running."""

import asyncio
import base64
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import psutil
from pydantic import TypeAdapter

from proofmend.core.cancel import run_in_thread, uninterruptible
from proofmend.core.events import ShellState
from proofmend.sandbox import kill_orphans
from proofmend.sandbox.channel import Channel
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.process import ProcessResult, kill_each, log_process, process_tree
from proofmend.sandbox.sandbox import Sandbox, file_time
from proofmend.shadow.capture import CapturedChanges

_MARK = "PROOFMEND_JOB"
_MOST_REMEMBERED = 64 * 2**10
_GRACE_SECONDS = 20


@dataclass(frozen=True)
class CommandResult:
    """How one of the model's commands ended, and which files it changed."""

    finished: ProcessResult
    changes: CapturedChanges
    job: int | None = None
    """The command's job number, if it is still running."""


@dataclass(frozen=True)
class _Reply:
    status: int | None
    output: str
    folder: str | None = None
    variables: dict[str, str | None] = field(default_factory=dict)
    folder_is_gone: bool = False


_new_channel = partial(Channel, "The shell server", TypeAdapter(_Reply).validate_python)


class Shell:
    """The model's shell. It sends commands to `probe/shell_server.py`, and adds the files they change to the draft."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.state = ShellState()
        self._sandbox = sandbox
        self._channel = _new_channel()
        self._python: Interpreter
        """The interpreter that the running shell server has made active."""
        self._jobs: dict[int, str] = {}
        """The marks of the commands that were left running, by their numbers."""
        self._last_job = 0
        self._reading = asyncio.Lock()

    @property
    def jobs(self) -> list[int]:
        return list(self._jobs)

    @property
    def temporary_folders(self) -> list[Path]:
        """The folders, as commands see them, in which they keep scratch files."""
        return [Path("/tmp"), self._sandbox.shell_temporary]

    async def read_temporary_file(self, name: str) -> bytes | None:
        """Return a file in one of `temporary_folders`, or None. It is read in the sandbox, whose /tmp is its own."""
        request = {"read": name, "folders": self.temporary_folders, "project": self._sandbox.shadow.snapshot.root}
        async with self._reading:  # tools that only read run side by side
            if not self._channel.task or self._channel.task.done():
                return None
            # A reply that nobody waited for would be taken for that of the next command.
            reply = await uninterruptible(self._ask(request, 0))
        return base64.b64decode(reply.output) if isinstance(reply, _Reply) and reply.status == 0 else None

    async def run(
        self, command: str | Sequence[str], python: Interpreter, seconds: float, leave: bool = False
    ) -> CommandResult:
        """Run a line of shell, or a program. After `seconds` it is stopped, or with `leave` it goes on as a job."""
        if not self._channel.task or self._channel.task.done() or python.executable != self._python.executable:
            await self.close()
            self._python, self._channel = python, _new_channel()
            await self._sandbox.start_shell_server(python, self._channel)
            if isinstance(failure := await self._ask({}, 0), ProcessResult):
                return CommandResult(failure, CapturedChanges((), ()))
        start = {
            "command" if isinstance(command, str) else "argv": command,
            "folder": str(self._sandbox.shadow.seen_at / self.state.folder),
            "variables": self.state.variables,
        }
        if leave:
            self._last_job += 1
        job, started = self._last_job if leave else None, time.monotonic()
        result = await self._wait_for(job, secrets.token_hex(8), {"start": start}, seconds, not leave)
        log_process([command] if isinstance(command, str) else command, result.finished, started)
        return result

    async def check(self, job: int, seconds: float, stop: bool) -> CommandResult:
        """Wait up to `seconds` for one of `jobs`, and return what it has printed since the last check."""
        started, result = time.monotonic(), await self._wait_for(job, self._jobs[job], {}, seconds, stop)
        log_process([f"Job {job}"], result.finished, started)
        return result

    async def close(self) -> None:
        """End all that commands have left running, and remove their scratch files."""
        self._jobs = {}
        await self._channel.close()
        await self._sandbox.shadow.drop_scratch()

    async def _wait_for(
        self, job: int | None, mark: str, request: Mapping[str, object], seconds: float, end: bool
    ) -> CommandResult:
        """Let a command run while the secret files are hidden. What changes in the shadow meanwhile joins the draft."""
        sandbox, shadow = self._sandbox, self._sandbox.shadow
        try:
            await shadow.hide_secrets()
            async with sandbox.service_lock():
                since, before = file_time(), await run_in_thread(self._processes)
                reply = await self._ask({**request, "job": mark, "seconds": seconds, "end": end}, seconds)
            if job and isinstance(reply, _Reply) and reply.status is None and not (end or reply.folder_is_gone):
                self._jobs[job] = mark
            elif job:
                self._jobs.pop(job, None)
            if sandbox.backend.image:
                await self._kill_orphans_in_container()
            else:
                await run_in_thread(self._kill_orphans, before, mark)
        except BaseException:
            await self.close()
            await shadow.restore()
            raise
        if isinstance(reply, _Reply):
            stopped = "is still running" if job in self._jobs else "was stopped"
            if reply.folder_is_gone:
                self.state = replace(self.state, folder=".")
                stopped = "was not run, since its folder has gone. The next command starts in the project's root"
            elif job is None:
                self._remember_state(reply)
                stopped = f"was stopped after {seconds:g} s"
            output = await sandbox.sanitize_output(reply.output)
            reply = ProcessResult(reply.status or 0, output, stopped if reply.status is None else None)
        changes = await shadow.capture_changes(since, keep_scratch=True)
        return CommandResult(reply, changes, job if job in self._jobs else None)

    async def _ask(self, request: Mapping[str, object], seconds: float) -> _Reply | ProcessResult:
        """Return the server's reply, or how the whole sandbox ended if it did so before replying."""
        reply = await self._channel.ask(request, seconds + _GRACE_SECONDS)
        if isinstance(reply, ProcessResult):
            await self.close()
        return reply

    def _remember_state(self, reply: _Reply) -> None:
        if folder := reply.folder:
            if Path(folder).is_relative_to(top := self._sandbox.shadow.seen_at):
                folder = Path(folder).relative_to(top).as_posix()
            fits = len(json.dumps(reply.variables)) <= _MOST_REMEMBERED
            self.state = ShellState(folder, reply.variables if fits else self.state.variables)

    def _processes(self) -> set[psutil.Process]:
        return set(process_tree(self._channel.transport.get_pid())) if self._channel.task else set()

    async def _kill_orphans_in_container(self) -> None:
        if self._channel.task:
            script = Path(kill_orphans.__file__).read_text("utf-8")
            argv = [str(self._python.executable), "-I", "-S", "-c", script, *self._jobs.values()]
            start = {"argv": argv, "folder": "/", "variables": {}}
            await self._ask({"start": start, "job": "orphans", "seconds": _GRACE_SECONDS, "end": True}, _GRACE_SECONDS)

    def _kill_orphans(self, before: set[psutil.Process], mark: str) -> None:
        """Kill the processes that have left the process group of a command which is over."""
        running = set(self._jobs.values())
        if self._sandbox.backend.mounts:  # in a PID namespace, they are still in the shell server's tree
            orphans = (process for process in self._processes() if process not in before or _mark_of(process) == mark)
        else:
            orphans = (process for process in psutil.process_iter() if _mark_of(process) == mark)
        kill_each([process for process in orphans if _mark_of(process) not in running])


def _mark_of(process: psutil.Process) -> str | None:
    with suppress(psutil.Error):
        return process.environ().get(_MARK)
    return None
