"""Starts pytest's process before it is needed, and runs tests in it. `probe/warm.py` is the other end."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from proofmend.core.cancel import run_in_thread
from proofmend.sandbox.channel import Channel
from proofmend.sandbox.interpreter import Interpreter, Launch
from proofmend.sandbox.process import ProcessResult, Watch, kill_each, log_process, processes_started_by
from proofmend.sandbox.sandbox import LastingCommand, Sandbox, file_time

_GRACE_SECONDS = 5
_STALE = 98
"""The status `STALE` of `probe/warm.py`: a file that the process has loaded has changed."""


@dataclass(frozen=True)
class _Reply:
    status: int
    has_new_processes: bool


def _parse_reply(value: object) -> _Reply:
    match value:
        case [int(status), bool(has_new_processes)]:
            return _Reply(status, has_new_processes)
    raise ValueError(value)


@dataclass
class WarmProcess:
    """A sandboxed process that has imported pytest. Unlike the `WarmRunner` that uses it, it can outlast a turn."""

    command: LastingCommand
    started: int = field(default_factory=file_time)
    channel: Channel[_Reply] = field(default_factory=lambda: Channel("The warm runner", _parse_reply))
    watch: Watch | None = None
    seconds: float = 0
    """The time that its runs have taken."""
    own_processes: set[psutil.Process] = field(default_factory=set)

    def supervise(self) -> str | None:
        return self.watch() if self.watch else None

    @property
    def is_running(self) -> bool:
        return self.channel.task is not None and not self.channel.task.done()


class WarmRunner:
    """Runs a turn's tests in a process that imports pytest ahead of time. `forks` chooses between its two uses.

    With `forks`, it is the warm runner: a fork server that forks for each run.
    Without, it is a fresh process that was only started early. It ends with its one run, so a verdict can rely on it.

    It takes over the process that an earlier turn has `kept` only if this turn would start the very same, and only if
    nothing that the process has loaded has changed since.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        python: Interpreter,
        folder: str,
        launch: Launch,
        exchange: Sequence[Path],
        forks: bool,
        kept: WarmProcess | None = None,
    ) -> None:
        self.is_safe = True
        """False once the process has failed to start, or has loaded something that makes forking unsafe."""
        self.process = kept
        self.python, self.exchange = python, exchange
        self._sandbox, self._folder = sandbox, folder
        self._launch, self._forks = launch, forks
        self._is_from_earlier_turn = kept is not None
        self._runs = 0
        self._may_load_libraries = True

    async def start(self) -> None:
        """Start the process, or replace one that is used up. This does not wait until it is ready."""
        if process := self.process:
            # The cap on CPU time counts all of a sandbox's processes, and is meant for one run.
            is_used_up = not process.is_running or process.seconds > self._sandbox.settings.max_cpu_seconds / 10
            if is_used_up or (self._is_from_earlier_turn and process.command != await self._make_command()):
                await self.close()
        self._is_from_earlier_turn = False
        if self.is_safe and not self.process:
            self.process = process = WarmProcess(await self._make_command())
            self._runs, process.channel.is_resting = 0, True
            await self._sandbox.start_lasting(process.command, process.channel, process.supervise)

    async def _make_command(self) -> LastingCommand:
        return await self._sandbox.plan_warm_runner(self.python, self._folder, self._launch, self.exchange, self._forks)

    async def run(self, arguments: Sequence[str], variables: Mapping[str, str], watch: Watch) -> ProcessResult | None:
        """Run pytest, and discard what it writes. Return None if the process is not started or is not safe."""
        if not self.process:
            return None
        try:
            if not (process := await self._get_ready()):
                return None
            request, started = {"action": "run", "arguments": arguments, "variables": variables}, time.monotonic()
            result = await self._ask(process, request, watch)
            self._runs += 1
            process.seconds += time.monotonic() - started
            result = replace(result, output=await self._sandbox.sanitize_output(result.output))
            if process.channel.task:  # a process that has ended is in the log already
                log_process([self._launch.module, *arguments], result, started)
            else:
                self.process = None
            return result
        except BaseException:
            await self.close()
            raise
        finally:
            await self._sandbox.shadow.restore()

    async def close(self) -> None:
        process, self.process = self.process, None
        if process:
            await process.channel.close()

    async def _get_ready(self) -> WarmProcess | None:
        """Check the process before its first run of the turn, and load that run's libraries before the second."""
        if self._runs == 1 and self._may_load_libraries and await self._prepare("load"):
            self._may_load_libraries = False
            await self.start()
        if self._runs == 0 and (status := await self._prepare("check")):
            if status == _STALE:
                await self.start()
                status = await self._prepare("check")
            self.is_safe = status in (0, _STALE)
        return self.process

    async def _prepare(self, action: str) -> int:
        """Make a request that runs no test, and return its status. Any but 0 ends the process."""
        assert self.process
        deadline = time.monotonic() + self._sandbox.settings.test_timeout + _GRACE_SECONDS
        request = {"action": action, "started": self.process.started}
        result = await self._ask(
            self.process, request, lambda: "did not start" if time.monotonic() > deadline else None
        )
        if status := result.status or int(not self.process.channel.task):
            await self.close()
        return status

    async def _ask(self, process: WarmProcess, request: Mapping[str, object], watch: Watch) -> ProcessResult:
        channel, is_run = process.channel, request["action"] == "run"
        process.watch, channel.is_resting = watch, False
        try:
            # A run's output quotes the user's code, which the debug log leaves out.
            reply = await channel.ask(request, log_output=not is_run)
        finally:
            process.watch, channel.is_resting = None, True
        if isinstance(reply, ProcessResult):
            return reply
        if self._forks and (reply.has_new_processes or not process.own_processes):
            found = await run_in_thread(processes_started_by, channel.transport.get_pid(), self._sandbox.backend.mounts)
            if is_run:
                await run_in_thread(kill_each, found - process.own_processes)
            else:
                process.own_processes = found
        return ProcessResult(reply.status, channel.last_output)
