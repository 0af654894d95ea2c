"""One turn of work: what it runs on, where its events go, and how it is cancelled."""

import traceback
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from proofmend.checks.members import all_members, member_of
from proofmend.checks.runner import Runner
from proofmend.core.cancel import CancelScope, off_loop
from proofmend.core.errors import ProofmendError
from proofmend.core.events import Emit, Event, Notice, Replied, Step, Stopped
from proofmend.core.log import Log, new_id
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.probe.records import EVERYTHING, file_of
from proofmend.sandbox.choice import choose_backend
from proofmend.sandbox.lease import lease
from proofmend.sandbox.sandbox import Sandbox
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.snapshot import take_snapshot

T = TypeVar("T")
Buffers = Callable[[], Mapping[str, bytes]]
"""Gives the unsaved files as they are now, by their paths in the project."""


class Turn:
    def __init__(
        self, root: Path, settings: Settings, show: Emit, buffers: Buffers = dict, conversation: str | None = None
    ) -> None:
        self.root = root
        self.settings = settings
        self.conversation = conversation or new_id()
        self.scope = CancelScope()
        self.usage = Usage()
        self.log = Log(self.conversation)
        self._show = show
        self._buffers = buffers
        self.notices: list[Notice] = []

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            if event in self.notices:
                return
            self.notices.append(event)
        if isinstance(event, Replied):
            self.usage = event.total
        self.log.append(event)
        self._show(event)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Raises only `ProofmendError`: a fault of our own is logged, and reported as one."""
        try:
            return await self.scope.run(work)
        except ProofmendError as error:
            self.emit(Stopped(error.code, str(error)))
            raise
        except Exception as error:
            self.emit(Stopped("internal", "".join(traceback.format_exception(error))))
            message = f"Proofmend itself failed ({type(error).__name__}: {error})."
            raise ProofmendError("internal", message, f"Please report it, with the end of {self.log.path}.") from error

    def current(self, path: str) -> bytes | None:
        """The file as the user sees it at this moment."""
        buffers = self._buffers()
        return buffers[path] if path in buffers else read_if_there(self.root / path)

    @asynccontextmanager
    async def runner(self, selectors: Sequence[str]) -> AsyncIterator[Runner]:
        """A runner for these tests, on a shadow of a new snapshot."""
        self.emit(Step("Copying the project"))
        snapshot = await off_loop(take_snapshot, self.root, self._buffers())
        backend = await choose_backend(self.settings.sandbox, self.emit)
        if selectors and EVERYTHING not in selectors:
            members = list(dict.fromkeys(member_of(self.root, file) for file in dict.fromkeys(map(file_of, selectors))))
        else:
            members = await off_loop(all_members, self.root, snapshot.paths)
        async with lease(snapshot, backend.mounts) as shadow:
            yield Runner(Sandbox(backend, shadow, self.settings), self.settings, members, self.emit)
