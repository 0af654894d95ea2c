"""Runs one command within caps on time, memory and processes, and ends all that it leaves behind."""

import asyncio
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from proofmend.core.cancel import is_set_within, run_in_thread, uninterruptible
from proofmend.core.process_marks import MARK_VARIABLE, new_mark, processes_marked
from proofmend.core.secrets import Redactor
from proofmend.core.settings import Settings
from proofmend.core.storage import check_room
from proofmend.core.text import truncate_middle

KEPT_OUTPUT = 256 * 2**10
"""The number of bytes that are kept from each end of a command's output."""
LARGEST_FILE = 2 * 2**30
THREADS_PER_PROCESS = 8
_TICK, _RESTING_TICK = 0.2, 10
_SIGXCPU = 24
_TOO_MUCH_CPU = "was stopped for using too much CPU time (the maxCpuSeconds setting)"
_CRASH_REPORT = re.compile(r"(?m)^(Traceback \(most recent|Fatal Python error|bwrap: )")
_LOGGED_LINES = 40
_logger = logging.getLogger(__name__)

Watch = Callable[[], str | None]
"""A function that is called now and then while a command runs. It returns why the command must be stopped, or None."""


@dataclass(frozen=True)
class ProcessResult:
    """How a process ended, and what it printed on stdout and stderr together."""

    status: int
    output: str
    stopped: str | None = None
    """Why Proofmend ended the process, worded to follow "it"."""

    @property
    def ending(self) -> str:
        """How the process ended, worded to follow "it"."""
        if self.stopped:
            return self.stopped
        if self.status in (-_SIGXCPU, 128 + _SIGXCPU):
            return _TOO_MUCH_CPU
        with suppress(ValueError):  # shells and bubblewrap report a signal as 128 plus its number
            return f"was killed by {signal.Signals(-self.status if self.status < 0 else self.status - 128).name}"
        return f"exited with status {self.status}"

    @property
    def excerpt(self) -> str:
        """The output, short enough for an error message."""
        return truncate_middle(self.output.strip(), 300)


@dataclass(frozen=True)
class Limits:
    """The caps on what one command may use. The kernel enforces what it can, and `excess` checks the rest."""

    seconds: float | None
    settings: Settings
    disk: Path
    """A folder on the disk that the command writes to."""

    def wrap(self, argv: Sequence[str], own_users: bool, variables: Mapping[str, str]) -> list[str]:
        """Return a command that sets the kernel's caps, and then runs `argv`.

        `own_users` says that it runs in a user namespace, where the kernel counts only its own processes.
        `variables` are those that the command is started with.
        """
        if sys.platform == "win32":
            return list(argv)
        cpu_seconds = self.settings.max_cpu_seconds
        limits = ["-c 0", f"-f {LARGEST_FILE // 512}", f"-t {cpu_seconds + 5}", f"-S -t {cpu_seconds}"]
        if sys.platform == "linux":
            # This stops one runaway allocation at once. Unlike an address-space limit it leaves room
            # for threads; what it misses, shared maps and many processes, `excess` catches.
            limits.append(f"-d {self.settings.max_memory * 1024}")
        script = "".join(f"ulimit {limit}; " for limit in limits)
        if own_users:  # bash and dash spell it differently, and the kernel counts threads
            script += "ulimit -u {0} || ulimit -p {0}; ".format(self.settings.max_processes * THREADS_PER_PROCESS)
        if sys.platform == "darwin":  # macOS drops these as it starts one of its own programs, such as this shell
            dropped = (name for name in variables if re.fullmatch(r"DYLD_\w+|LD_LIBRARY_PATH", name, re.ASCII))
            script += "".join(f"export {name}={shlex.quote(variables[name])}; " for name in dropped)
        return ["/bin/sh", "-c", f'{{ {script}}} 2>/dev/null; exec "$@"', "sh", *argv]

    def excess(self, pid: int) -> str | None:
        """Return why the process and its descendants must be stopped, worded to follow "it", or None."""
        caps, processes = self.settings, process_tree(pid)
        if len(processes) > caps.max_processes:
            return f"was stopped for running more than {caps.max_processes:,} processes (the maxProcesses setting)"
        if sum(map(_cpu_seconds, processes)) > caps.max_cpu_seconds:
            return _TOO_MUCH_CPU
        # Resident sizes are quick to read but count shared pages many times, so they only raise the question.
        if all(sum(_memory(each, exact) for each in processes) > caps.max_memory * 2**20 for exact in (False, True)):
            return f"was stopped for using more than {caps.max_memory:,} MB of memory (the maxMemory setting)"
        return None


class Output(asyncio.SubprocessProtocol):
    """Collects what a process prints. Of a very long output, it keeps only the two ends."""

    stdin = subprocess.DEVNULL
    transport: asyncio.SubprocessTransport
    """It exists once `started` is set."""
    limits: Limits | None = None
    """The caps that the process runs under."""
    is_resting = False
    """The process is only waiting for a request, so its caps need to be checked only now and then."""

    def __init__(self) -> None:
        self.started, self.exited, self.closed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._kept, self._dropped = bytearray(), 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport = transport
        self.started.set()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * KEPT_OUTPUT) > 0:
            del self._kept[KEPT_OUTPUT : KEPT_OUTPUT + excess]
            self._dropped += excess

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    @property
    def text(self) -> str:
        gap = f"\n[... {self._dropped:,} bytes cut ...]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT_OUTPUT] + gap + self._kept[KEPT_OUTPUT:]).decode("utf-8", "replace")

    def take_text(self) -> str:
        """Return the text so far, and start again from nothing."""
        text, self._kept, self._dropped = self.text, bytearray(), 0
        return text


async def run_process(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    limits: Limits | None,
    watch: Watch | None = None,
    contained: bool = False,
    pass_fds: Sequence[int] = (),
    output: Output | None = None,
    redact: Redactor | None = None,
) -> ProcessResult:
    """Run a command until it exits, passes its `limits` or is cancelled, and then kill all that it has started.

    `contained` says that there is no need to search for daemons, as in a PID namespace. `redact` is for the debug log.
    If the disk gets nearly full, this raises `NoStorageError`, since the command's result would then mean nothing.
    This must be called on the loop's thread: bubblewrap dies with the thread that started it.
    """
    mark, collector, started = new_mark(), output or Output(), time.monotonic()
    collector.limits = limits
    stopped: str | None = "was cancelled"
    # A cancel that reaches asyncio while it starts a process leaves it waiting for the process's children.
    starting = asyncio.ensure_future(
        asyncio.get_running_loop().subprocess_exec(
            lambda: collector,
            *argv,
            cwd=cwd,
            env={**env, MARK_VARIABLE: mark},
            stdin=collector.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            pass_fds=pass_fds,
        )
    )

    async def end() -> ProcessResult:
        try:
            transport, _ = await starting
        except OSError as error:
            log_process(argv, ProcessResult(1, "", f"could not start ({error})"), started)
            raise
        await run_in_thread(_kill_all, transport.get_pid(), not collector.exited.is_set(), None if contained else mark)
        await collector.exited.wait()
        await is_set_within(1, collector.closed)
        transport.close()
        log_process(
            argv, result := ProcessResult(transport.get_returncode() or 0, collector.text, stopped), started, redact
        )
        return result

    try:
        transport, _ = await asyncio.shield(starting)
        stopped = await _supervise(transport.get_pid(), collector, limits, watch)
        if limits:
            check_room(limits.disk)
    finally:
        result = await uninterruptible(end())
    return result


def log_process(argv: Sequence[str], result: ProcessResult, started: float, redact: Redactor | None = None) -> None:
    """Write a command, its ending and its duration to the debug log. If it crashed, add the end of its output."""
    if not _logger.isEnabledFor(logging.DEBUG):
        return
    # The words are not quoted, since the log would not recognise a secret that had been escaped.
    _logger.debug(
        "`%s` %s (status %d, %.2f s)", " ".join(argv), result.ending, result.status, time.monotonic() - started
    )
    # Status 1 usually means failing tests, whose output quotes the user's code.
    has_crashed = _CRASH_REPORT.search(result.output) if result.status == 1 else result.status
    # For the same reason, the output is redacted before it is cut.
    if has_crashed and (lines := (redact or Redactor())(result.output).strip().splitlines()):
        _logger.debug("Its output ended with:\n%s", "\n".join(lines[-_LOGGED_LINES:]))


async def _supervise(pid: int, output: Output, limits: Limits | None, watch: Watch | None) -> str | None:
    """Wait for the process to exit, and return None. If it must be stopped first, return why."""
    started = checked = time.monotonic()
    while not await is_set_within(_TICK if limits else None, output.exited) and limits:
        if output.is_resting and time.monotonic() - checked < _RESTING_TICK:
            continue
        checked = time.monotonic()
        check_room(limits.disk)
        if limits.seconds is not None and time.monotonic() - started > limits.seconds:
            return f"was stopped after {limits.seconds:g} s"
        if reason := (watch and watch()) or await run_in_thread(limits.excess, pid):
            return reason
    return None


def _kill_all(pid: int, is_running: bool, mark: str | None) -> None:
    tree = process_tree(pid) if is_running else []
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    kill_each((*tree, *(processes_marked(mark) if mark else ())))


def kill_each(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def process_tree(pid: int) -> list[psutil.Process]:
    """Return a process and its descendants, or nothing if it has gone."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def processes_started_by(pid: int, contained: bool) -> set[psutil.Process]:
    """Return a command that is still running, and all that it has started, daemons included."""
    found = set(process_tree(pid))
    with suppress(psutil.Error, KeyError):
        found.update(() if contained else processes_marked(psutil.Process(pid).environ()[MARK_VARIABLE]))
    return found


def _cpu_seconds(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return float(sum(process.cpu_times()[:4]))  # its own, and that of the children that it has waited for
    return 0


def _memory(process: psutil.Process, exact: bool) -> int:
    with suppress(psutil.Error):
        # Only Linux divides shared pages among processes. macOS would even refuse the question, to all but root.
        if sys.platform == "linux" and exact:
            return process.memory_full_info().pss
        return process.memory_info().rss
    return 0
