"""The process in which a long-lived front end has its tasks run, as that front end sees it."""

import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload
from weakref import WeakValueDictionary

from proofmend.core.errors import CancelledByUserError, WorkerCrashedError
from proofmend.session.connection import Connection

if TYPE_CHECKING:
    from proofmend.session.remote import RemoteSession

IDLE_SECONDS = 300.0
GRACE_SECONDS = 10.0
"""How long a worker may take to stop its work, before it is ended by force."""
GREETING = b"\0Proofmend's worker is listening.\0"
"""The worker sends this first. What comes before it was printed by something else as its interpreter started."""
_MOST_BUFFERED = 2**24
_logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


class WorkerProcess:
    """One process that runs `worker_main`. It ends when its input does, so it cannot outlive the front end."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._unsent = bytearray()
        self._mark = ""

    async def start(self) -> asyncio.StreamReader:
        """Start the process, and return its output."""
        from proofmend.core.process_marks import MARK_VARIABLE, new_mark

        self._mark = new_mark()
        # -P keeps the current folder, which is usually the project's, out of its imports.
        flags = ["-P", *(["-E"] if sys.flags.ignore_environment else []), *(["-s"] if sys.flags.no_user_site else [])]
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, *flags, "-X", "faulthandler", "-m", "proofmend.session.worker_main", str(os.getpid())),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, MARK_VARIABLE: self._mark},
            limit=_MOST_BUFFERED,
            # If the front end's whole group is killed, the worker is left to end the tests.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self.write(b"")
        assert process.stdout
        return process.stdout

    def write(self, data: bytes) -> None:
        """Send data, or keep it until the process has started."""
        self._unsent += data
        if self._process and (stdin := self._process.stdin) and not stdin.is_closing():
            stdin.write(bytes(self._unsent))
            self._unsent.clear()

    async def stop(self) -> str:
        """End the process and whatever it has left running. Return how it ended, worded to follow "it"."""
        from proofmend.core.process_marks import kill_commands_started_under

        if not (process := self._process):
            return "could not be started"
        assert process.stdin
        process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), GRACE_SECONDS)
        if process.returncode != 0:
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.to_thread(kill_commands_started_under, self._mark)  # without a sandbox, nothing else would
        status = await process.wait()
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


class Worker:
    """Starts a worker process when one is needed, and ends it after `IDLE_SECONDS` without a call.

    One process serves all of a front end's sessions. All that they need is on disk, so the next one can take over.
    """

    def __init__(self, make_process: Callable[[], WorkerProcess] = WorkerProcess) -> None:
        self.sessions: WeakValueDictionary[int, RemoteSession] = WeakValueDictionary()
        """The sessions that the front end still holds, by their keys."""
        self._make_process = make_process
        self._connection: Connection | None = None
        self._listening: asyncio.Task[None] | None = None
        self._lives: set[asyncio.Task[None]] = set()
        """A task for each process that has not ended. An idle one may still be ending when the next one starts."""
        self._has_started = self._is_closed = False
        self._calls = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    def start_ahead(self) -> None:
        """Have the first process load the tasks now, since the user is likely to ask for one. It runs nothing."""
        if not (self._has_started or self._is_closed):
            self._connect()
            self._restart_idle_timer()

    @overload
    async def query(self, function: Callable[P, Coroutine[Any, Any, T]], *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def query(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def query(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a function of `remote.queries` in the worker."""
        return await self.call("query", function, args, kwargs)

    async def call(self, method: str, *args: object) -> Any:
        """Call a method of the worker's `Service`. Raises `WorkerCrashedError` if the process ends first."""
        if self._is_closed:
            raise CancelledByUserError
        self._calls += 1
        try:
            (connection := self._connect()).notify("keep_only", set(self.sessions))
            return await connection.call(method, *args)
        finally:
            self._calls -= 1
            self._restart_idle_timer()

    def notify(self, method: str, *args: object) -> None:
        if not self._is_closed:
            self._connect().notify(method, *args)
            self._restart_idle_timer()

    async def close(self) -> None:
        """End the worker for good, and wait until all its processes have gone."""
        self._is_closed = True
        self._disconnect()
        await asyncio.gather(*self._lives)

    def _connect(self) -> Connection:
        if not self._connection:
            process, self._has_started = self._make_process(), True
            self._connection = connection = Connection(process.write, _Clients(self.sessions))
            starting = asyncio.create_task(process.start())
            self._listening = listening = asyncio.create_task(_listen(connection, starting))
            self._lives.add(life := asyncio.create_task(self._see_to_the_end(process, connection, starting, listening)))
            life.add_done_callback(self._lives.discard)
        return self._connection

    def _disconnect(self) -> None:
        if self._listening:
            self._listening.cancel()
        self._connection = self._listening = None

    async def _see_to_the_end(self, process: WorkerProcess, connection: Connection, *stages: Awaitable[Any]) -> None:
        for outcome in await asyncio.gather(*stages, return_exceptions=True):
            if isinstance(outcome, Exception):
                _logger.error("The connection to Proofmend's worker failed.", exc_info=outcome)
        if has_crashed := connection is self._connection:
            self._disconnect()
        ending = await process.stop()
        await connection.end(WorkerCrashedError(ending) if has_crashed else CancelledByUserError(""))

    def _restart_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end_if_idle)

    def _end_if_idle(self) -> None:
        if not self._calls and all(session.is_saved for session in self.sessions.values()):
            self._disconnect()


async def _listen(connection: Connection, starting: Awaitable[asyncio.StreamReader]) -> None:
    reader = await asyncio.shield(starting)
    with suppress(asyncio.IncompleteReadError):
        await reader.readuntil(GREETING)
        await connection.listen(reader)


class _Clients:
    """What the worker can call. Each call is passed to the session that it is for."""

    def __init__(self, sessions: "WeakValueDictionary[int, RemoteSession]") -> None:
        self._sessions = sessions

    def update(self, key: int, *news: Any) -> None:
        if session := self._sessions.get(key):
            session.update(*news)

    async def call_client(self, key: int, method: str, *args: object) -> object:
        return await self._sessions[key].call_client(method, *args)
