"""Keeps the costly parts of a project's test environment from one turn to the next.

A turn makes its own snapshot, settings and rules, and so cannot have stale ones. What it takes over from the last is
checked as it is used: the shadow against the snapshot, and a process against the one that the turn would start itself.
"""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from proofmend.core.cancel import is_set_within, run_in_thread, uninterruptible
from proofmend.core.events import Emit, Event, Notice
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import Backend, ProgramBackend
from proofmend.sandbox.backends.selection import choose_backend
from proofmend.sandbox.warm import WarmProcess
from proofmend.shadow.pool import Home
from proofmend.workspace.snapshot import signature

IDLE_SECONDS = 300.0
_SAVE_AFTER_SECONDS = 1.0
_MOST_IDLE = 3


class KeptEnvironment:
    """What one turn leaves for the next in a project: its shadow, its checked sandbox and its waiting processes."""

    def __init__(self, root: Path, settings: Settings, outlasts_turn: bool) -> None:
        self.root = root
        self.settings = settings
        self.outlasts_turn = outlasts_turn
        self.home = Home(root, settings)
        self.processes: dict[Path, WarmProcess] = {}
        """The processes that are waiting, each by the file from which it reads the probe's request."""
        self._backend: Backend | None = None
        self._program: object = None
        self._notices: list[Event] = []

    async def choose_backend(self, emit: Emit) -> Backend:
        """Return the sandbox. One that has passed its self-check is not checked again while its program is the same."""
        if self._backend and self._program and self._program == _identify_program(self._backend):
            for notice in self._notices:
                emit(notice)
            return self._backend

        def note(event: Event) -> None:
            event = replace(event, is_about_set_up=True) if isinstance(event, Notice) else event
            self._notices.append(event)
            emit(event)

        self._notices = []
        self._backend = await choose_backend(self.settings, note)
        self._program = _identify_program(self._backend)
        return self._backend

    async def close(self) -> None:
        """End the processes, and let go of the shadow."""
        try:
            await uninterruptible(asyncio.gather(*(each.channel.close() for each in self.processes.values())))
        finally:
            await run_in_thread(self.home.release)


def _identify_program(backend: Backend) -> object:
    """Return what tells one back end's program from another, or None if the back end has to be chosen each time."""
    if isinstance(backend, ProgramBackend) and (found := shutil.which(os.path.basename(backend.program))):
        with suppress(OSError):
            return found, signature(os.stat(found))
    return None  # an image may have been built again, or a missing sandbox installed


class _Keeper:
    """Holds the environments that no turn is using, and closes each when it has been idle for long enough."""

    def __init__(self) -> None:
        self._idle: dict[Path, tuple[KeptEnvironment, asyncio.Event, asyncio.Task[None]]] = {}
        self._waiting: set[asyncio.Task[None]] = set()

    async def take(self, root: Path, settings: Settings) -> KeptEnvironment | None:
        """Return the project's idle environment, if it has one that was made with these settings."""
        if root not in self._idle:
            return None
        kept, is_wanted, waiting = self._idle.pop(root)
        is_wanted.set()
        try:
            await uninterruptible(waiting)
            if kept.settings == settings and kept.home.is_intact:
                return kept
        except BaseException:
            await kept.close()
            raise
        await kept.close()
        return None

    async def put(self, kept: KeptEnvironment) -> None:
        if kept.root in self._idle:  # two turns have run at once
            await kept.close()
            return
        waiting = asyncio.create_task(self._close_when_idle(kept, is_wanted := asyncio.Event()))
        self._idle[kept.root] = kept, is_wanted, waiting
        self._waiting.add(waiting)
        waiting.add_done_callback(self._waiting.discard)
        if len(self._idle) > _MOST_IDLE:
            await self._close(next(iter(self._idle)))

    async def close_all(self) -> None:
        while self._idle:
            await self._close(next(iter(self._idle)))
        await asyncio.gather(*self._waiting)

    async def _close(self, root: Path) -> None:
        if (kept := self._idle[root][0]) is await self.take(root, kept.settings):
            await kept.close()

    async def _close_when_idle(self, kept: KeptEnvironment, is_wanted: asyncio.Event) -> None:
        if await is_set_within(_SAVE_AFTER_SECONDS, is_wanted):
            return
        await run_in_thread(kept.home.save)
        if not await is_set_within(IDLE_SECONDS, is_wanted):
            del self._idle[kept.root]
            await kept.close()


_keeper: _Keeper | None = None


@asynccontextmanager
async def keep_environments() -> AsyncIterator[None]:
    """Let test environments outlast their turns while the block runs. At its end, all their processes have ended.

    It is for a process that runs many tasks, all on one event loop. Elsewhere each turn closes its own environment.
    """
    global _keeper
    outer, _keeper = _keeper, (keeper := _Keeper())
    try:
        yield
    finally:
        _keeper = outer
        await uninterruptible(keeper.close_all())


@asynccontextmanager
async def take_environment(root: Path, settings: Settings) -> AsyncIterator[KeptEnvironment]:
    """Yield an environment that no other turn is using. It is not kept after an error or a cancel."""
    keeper = _keeper
    kept = (keeper and await keeper.take(root, settings)) or KeptEnvironment(root, settings, keeper is not None)
    try:
        yield kept
    except BaseException:
        await kept.close()
        raise
    await (keeper.put(kept) if keeper and keeper is _keeper else kept.close())
