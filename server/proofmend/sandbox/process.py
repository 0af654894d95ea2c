"""Running one command within limits, so that nothing of it is left afterwards."""

import asyncio
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from proofmend.core.cancel import run_in_thread, uninterruptible
from proofmend.sandbox.limits import Limits, family

KEPT_OUTPUT = 256 * 2**10
"""Bytes kept from each end of a command's output."""
_TICK = 0.2
_SIGXCPU = 24
_MARK = "PROOFMEND_RUN"

Watch = Callable[[], str | None]
"""Called now and then while a command runs. Returns why it must be stopped, or None."""


@dataclass(frozen=True)
class ProcessResult:
    status: int
    output: str
    stopped: str | None = None
    """Why we ended it, worded to follow "it"."""

    @property
    def ending(self) -> str:
        """How it ended, worded to follow "it"."""
        if self.stopped:
            return self.stopped
        if self.status in (-_SIGXCPU, 128 + _SIGXCPU):
            return "was stopped for using too much CPU time (the maxCpuSeconds setting)"
        with suppress(ValueError):  # shells and bubblewrap report a signal as 128 plus its number
            return f"was killed by {signal.Signals(-self.status if self.status < 0 else self.status - 128).name}"
        return f"exited with status {self.status}"


class Output(asyncio.SubprocessProtocol):
    stdin = subprocess.DEVNULL

    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()
        self._kept = bytearray()
        self._dropped = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * KEPT_OUTPUT) > 0:
            del self._kept[KEPT_OUTPUT : KEPT_OUTPUT + excess]
            self._dropped += excess

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def forget(self) -> None:
        self._kept, self._dropped = bytearray(), 0

    @property
    def text(self) -> str:
        gap = f"\n[... {self._dropped:,} bytes cut ...]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT_OUTPUT] + gap + self._kept[KEPT_OUTPUT:]).decode("utf-8", "replace")


async def run_process(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    limits: Limits,
    watch: Watch = lambda: None,
    contained: bool = False,
    pass_fds: Sequence[int] = (),
    listener: Output | None = None,
) -> ProcessResult:
    """`contained` says that the command's descendants cannot outlive it, as in a PID namespace.

    It must be called on the loop's thread: bubblewrap dies with the thread that started it.
    """
    mark, output = secrets.token_hex(8), listener or Output()
    # A cancel that reaches asyncio while it starts a process leaves it waiting for the process's children.
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: output,
            *argv,
            cwd=cwd,
            env={**env, _MARK: mark},
            stdin=output.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            pass_fds=pass_fds,
        )
    )

    async def end() -> None:
        transport, _ = await starting
        await run_in_thread(_kill_all, transport.get_pid(), not output.exited.is_set(), None if contained else mark)
        await output.exited.wait()
        await _within(1, output.closed)
        transport.close()

    try:
        transport, _ = await asyncio.shield(starting)
        stopped = await _supervise(transport.get_pid(), output.exited, limits, watch)
    finally:
        await uninterruptible(end())
    return ProcessResult(transport.get_returncode() or 0, output.text, stopped)


async def _supervise(pid: int, exited: asyncio.Event, limits: Limits, watch: Watch) -> str | None:
    clock = asyncio.get_running_loop().time
    started = clock()
    while not await _within(_TICK, exited):
        if limits.seconds is not None and clock() - started > limits.seconds:
            return f"was stopped after {limits.seconds:g} s"
        if reason := watch() or await run_in_thread(limits.excess, pid):
            return reason
    return None


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _kill_all(pid: int, running: bool, mark: str | None) -> None:
    doomed = family(pid) if running else []
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    for process in (*doomed, *(_marked(mark) if mark else ())):
        with suppress(psutil.Error):
            process.kill()


def offspring(pid: int, contained: bool) -> set[psutil.Process]:
    """A command that is still running, and all that it has started."""
    found = set(family(pid))
    with suppress(psutil.Error, KeyError):
        found.update(() if contained else _marked(psutil.Process(pid).environ()[_MARK]))
    return found


def _marked(mark: str) -> list[psutil.Process]:
    """A daemon has left both the family and the group, but it keeps its environment."""
    processes = psutil.process_iter(["environ"], ad_value=None)
    return [process for process in processes if (process.info["environ"] or {}).get(_MARK) == mark]
