"""One turn of work: what it runs on, where its events and questions go, and how it is cancelled."""

import os
import secrets
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from proofmend.checks.members import all_members, member_of
from proofmend.checks.runner import Runner
from proofmend.core.cancel import CancelScope, off_loop
from proofmend.core.configuration import Configuration
from proofmend.core.errors import ProofmendError
from proofmend.core.events import Answered, Ask, Asked, Emit, Event, Notice, Replied, Step, Stopped
from proofmend.core.log import Log, new_id
from proofmend.core.secrets import Redactor, secrets_among
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.probe.records import EVERYTHING, file_of
from proofmend.sandbox.choice import choose_backend
from proofmend.sandbox.environment import secret_values
from proofmend.sandbox.lease import lease
from proofmend.sandbox.sandbox import Sandbox
from proofmend.workspace.apply import recover
from proofmend.workspace.draft import Read
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.snapshot import take_snapshot

T = TypeVar("T")
Buffers = Callable[[], Mapping[str, bytes]]
"""Gives the unsaved files as they are now, by their paths in the project."""


async def nobody(question: Asked) -> None:
    return None


class Turn:
    def __init__(self, root: Path, given: Settings, show: Emit, buffers: Buffers = dict, ask: Ask = nobody) -> None:
        """`given` are the settings from the command line or the editor."""
        self.root = root
        self.conversation = new_id()
        self.scope = CancelScope()
        self.usage = Usage()
        self.notices: list[Notice] = []
        self.redact = Redactor(secrets_among(os.environ))
        self.log = Log(self.conversation)
        self._show = show
        self._buffers = buffers
        self._ask = ask
        self._configuration = Configuration(root, given, self.emit)
        self.settings = self._configuration.settings()

    def allow(self, more: Settings) -> None:
        """For the rest of this turn."""
        self._configuration = Configuration(self.root, self._configuration.given.overlaid(more), self.emit)
        self.settings = self._configuration.settings()

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            if event in self.notices:
                return
            self.notices.append(event)
        if isinstance(event, Replied):
            self.usage = event.total
        self.log.append(self.redact.within(event))
        self._show(event)

    def answerable_id(self) -> str:
        """For a question or a proposal. It starts with the conversation's, by which `undo` finds one."""
        return f"{self.conversation}.{secrets.token_hex(2)}"

    async def ask(self, text: str, *choices: str) -> str:
        """One of `choices`: the last, which must be the refusal, if there is nobody to ask."""
        self.emit(question := Asked(self.answerable_id(), text, choices))
        answer = await self._ask(question)
        answer = answer if answer and answer in choices else choices[-1]
        self.emit(Answered(question.id, answer))
        return answer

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

    def reader(self) -> Read:
        """Reads files as the user sees them at this moment."""
        buffers = self._buffers()
        return lambda path: buffers[path] if path in buffers else read_if_there(self.root / path)

    def sees(self, files: Mapping[str, bytes | None]) -> bool:
        """Whether these files are, to the user at this moment, as given."""
        read = self.reader()
        return all(read(path) == data for path, data in files.items())

    @asynccontextmanager
    async def runner(self, selectors: Sequence[str]) -> AsyncIterator[Runner]:
        """A runner for these tests, on a shadow of a new snapshot."""
        self.emit(Step("Copying the project"))
        if await off_loop(recover, self.root):
            self.emit(Notice("An earlier proposal was interrupted while being applied, and has now been taken back."))
        snapshot = await off_loop(take_snapshot, self.root, self._buffers())
        self.redact = await off_loop(self.redact.knowing, secret_values(snapshot, self.settings))
        backend = await choose_backend(self.settings.sandbox, self.emit)
        if selectors and EVERYTHING not in selectors:
            members = list(dict.fromkeys(member_of(self.root, file) for file in dict.fromkeys(map(file_of, selectors))))
        else:
            members = await off_loop(all_members, self.root, snapshot.paths)
        async with lease(snapshot, backend.mounts, self.settings) as shadow:
            sandbox = Sandbox(backend, shadow, self.settings, self.redact)
            yield Runner(sandbox, self._configuration.settings, members, self.emit)
