"""Starts pytest's process before it is needed, and runs tests in it. `probe/warm.py` is the other end."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from proofmend.core.cancel import run_in_thread
from proofmend.sandbox.channel import Channel
from proofmend.sandbox.interpreter import Interpreter, Launch
from proofmend.sandbox.process import ProcessResult, Watch, kill_each, log_process, processes_started_by
from proofmend.sandbox.sandbox import Sandbox

_GRACE_SECONDS = 5


class WarmRunner:
    """A sandboxed process that imports pytest ahead of time. It has two uses, which `forks` chooses between.

    With `forks`, it is the warm runner: a fork server that lasts for the turn, and forks for each run.
    Without, it is a fresh process that was only started early. It ends with its one run, so a verdict can rely on it.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        python: Interpreter,
        folder: str,
        launch: Launch,
        exchange: Sequence[Path],
        forks: bool,
    ) -> None:
        self.is_safe = True
        """False once the process has failed to start, or has loaded something that makes forking unsafe."""
        self._sandbox, self._python, self._folder, self._exchange = sandbox, python, folder, exchange
        self._launch, self._forks = launch, forks
        self._channel = Channel("The warm runner", int)
        self._watch: Watch = lambda: None
        self._runs, self._seconds = 0, 0.0
        self._may_load_libraries = True

    async def start(self) -> None:
        """Start the process, or replace one that is used up. This does not wait until it is ready."""
        # The cap on CPU time counts all of a sandbox's processes, and is meant for one run.
        if (task := self._channel.task) and (
            task.done() or self._seconds > self._sandbox.settings.max_cpu_seconds / 10
        ):
            await self.close()
        if self.is_safe and not self._channel.task:
            for file in self._exchange:
                file.touch()
            self._channel, self._runs, self._seconds = Channel("The warm runner", int), 0, 0.0
            await self._sandbox.start_warm_runner(
                self._python, self._folder, self._launch, self._exchange, self._channel, lambda: self._watch()
            )

    async def run(self, arguments: Sequence[str], variables: Mapping[str, str], watch: Watch) -> ProcessResult | None:
        """Run pytest, and discard what it writes. Return None if the process is not started or is not safe."""
        if not self._channel.task:
            return None
        try:
            if not await self._get_ready():
                return None
            request, started = {"arguments": arguments, "variables": variables, "forks": self._forks}, time.monotonic()
            result = await self._ask(request, watch)
            self._runs, self._seconds = self._runs + 1, self._seconds + time.monotonic() - started
            await run_in_thread(lambda: kill_each(self._processes() - self._own_processes))
            result = replace(result, output=await self._sandbox.sanitize_output(result.output))
            if self._channel.task:  # a process that has ended is in the log already
                log_process([self._launch.module, *arguments], result, started)
            return result
        except BaseException:
            await self.close()
            raise
        finally:
            await self._sandbox.shadow.restore()

    async def close(self) -> None:
        await self._channel.close()

    async def _get_ready(self) -> bool:
        """Prepare the process for its first run, or load that run's libraries before the second."""
        if self._runs == 1 and self._may_load_libraries and not await self._preload():
            self._may_load_libraries = False
            await self.start()
        if self._runs == 0:
            self.is_safe = await self._preload()
            self._own_processes = await run_in_thread(self._processes) if self._forks else set()
        return self.is_safe

    async def _preload(self) -> bool:
        """Have the process import what it can, and return whether it is still safe to fork."""
        deadline = time.monotonic() + self._sandbox.settings.test_timeout + _GRACE_SECONDS
        result = await self._ask({}, lambda: "did not start" if time.monotonic() > deadline else None)
        if result.status or result.stopped:
            await self.close()
        return self._channel.task is not None

    async def _ask(self, request: Mapping[str, object], watch: Watch) -> ProcessResult:
        self._watch = watch
        try:
            # A run's output quotes the user's code, which the debug log leaves out.
            reply = await self._channel.ask(request, log_output=not request)
        finally:
            self._watch = lambda: None
        return reply if isinstance(reply, ProcessResult) else ProcessResult(reply, self._channel.last_output)

    def _processes(self) -> set[psutil.Process]:
        channel = self._channel
        return (
            processes_started_by(channel.transport.get_pid(), self._sandbox.backend.mounts) if channel.task else set()
        )
