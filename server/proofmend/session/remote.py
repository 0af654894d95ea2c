"""Stands in for a `Session` and for the queries, in a front end that has them run by a `Worker`.

Each call says which conversation and settings it is for, so a new worker can take it up. Only types of `session_api`
and the packages below it cross, and an error of another class arrives as its base class. A session's status comes with
each event, so its properties are current without a call.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from proofmend.core.errors import ProofmendError, WorkerCrashedError
from proofmend.core.events import Event, ProposalVerdictUpdated, QuestionAnswered, Stopped
from proofmend.core.log import digest
from proofmend.core.settings import Settings
from proofmend.session.worker import Worker
from proofmend.session_api.client import Capabilities, Client, Edit
from proofmend.session_api.requests import Accept, AcceptPart, Request, Undo
from proofmend.session_api.results import (
    ApplyResult,
    ConversationStatus,
    ConversationSummary,
    Proposal,
    Resolution,
    TurnStatus,
)
from proofmend.workspace.draft import Draft
from proofmend.workspace.paths import read_if_there

__all__ = ["RemoteSession", "SessionHandle", "queries"]

R = TypeVar("R")
_keys = itertools.count()


class _Names:
    def __getattr__(self, name: str) -> str:
        return name


# `Worker.query` is checked against the real functions, but is given only their names, so nothing imports them here.
if TYPE_CHECKING:
    from proofmend.session import queries
else:
    queries = _Names()


@dataclass(frozen=True)
class SessionHandle:
    """Names a session in each call, with all that a new worker needs to take it up from its log."""

    key: int
    capabilities: Capabilities
    root: Path
    conversation: str
    is_logged: bool
    overrides: Settings | None
    turn: TurnStatus | None


class RemoteSession:
    """A `Session` in the worker. It has the same methods, but those that wait for an answer are coroutines.

    The worker sends each change of status before the event or result that goes with it, so the properties never lag.
    """

    conversation: ConversationStatus
    turn: TurnStatus
    keeps_debug_log: bool

    def __init__(self, worker: Worker, client: Client, is_logged: bool = True) -> None:
        self.is_saved = True
        """This is False if the log could not be written, so that only the running worker has the conversation."""
        self.offered: Proposal | None = None
        """The last proposal that the turn has made in the present worker."""
        self._worker = worker
        self._client = client
        self._is_logged = is_logged
        self._key = next(_keys)
        self._overrides: Settings | None = None
        self._applying: tuple[Edit, asyncio.Task[ApplyResult]] | None = None
        """The edit that the latest accept or undo has sent, and the task that makes it."""
        worker.sessions[self._key] = self

    @classmethod
    async def create(cls, worker: Worker, client: Client, root: Path, is_logged: bool = True) -> Self:
        session = cls(worker, client, is_logged)
        await worker.call("create", session._key, client.capabilities, root, is_logged)
        return session

    @classmethod
    async def reopen(cls, worker: Worker, client: Client, wanted: str | Path) -> Self:
        session = cls(worker, client)
        await worker.call("reopen", session._key, client.capabilities, wanted)
        return session

    async def begin_turn(self, overrides: Settings) -> None:
        await self._call("begin_turn", overrides)
        self._overrides = overrides
        if self.keeps_debug_log:  # the front end logs there too, as do the libraries of its protocol
            from proofmend.core import debug_log

            debug_log.enable()

    async def run(self, request: Request[R]) -> R:
        try:
            return cast(R, await self._run(request))
        except WorkerCrashedError as error:
            self._show_crash(error)
            raise

    async def accept(self, proposal: str, needs_preview: bool = False) -> Resolution:
        return cast(Resolution, await self._outlast_crash(proposal, self._call("accept", proposal, needs_preview)))

    def cancel(self) -> None:
        self._worker.notify("tell_session", self._handle(), "cancel")

    def stop_checking(self) -> None:
        self._worker.notify("tell_session", self._handle(), "stop_checking")

    def latest_proposal(self) -> Proposal | None:
        return self.offered

    async def summarize(self) -> ConversationSummary:
        return cast(ConversationSummary, await self._call("summarize"))

    async def resolve_tests(self, tests: Sequence[str]) -> tuple[str, ...]:
        return cast(tuple[str, ...], await self._call("resolve_tests", tests))

    async def steer(self, text: str, may_answer: bool = True) -> None:
        await self._call("steer", text, may_answer)

    async def read_answer(self, text: str) -> QuestionAnswered | None:
        return cast(QuestionAnswered | None, await self._call("read_answer", text))

    async def unqueue(self) -> str:
        return cast(str, await self._call("unqueue"))

    async def draft_so_far(self) -> Draft:
        return cast(Draft, await self._call("draft_so_far"))

    async def describe_context(self) -> str:
        return cast(str, await self._call("describe_context"))

    async def check_is_idle(self) -> None:
        await self._call("check_is_idle")

    async def waiting_proposal(self) -> Proposal | None:
        return cast(Proposal | None, await self._call("waiting_proposal"))

    async def needs_rebase(self, proposal: str) -> bool:
        return cast(bool, await self._call("needs_rebase", proposal))

    async def reject(self, proposal: str | None = None) -> None:
        await self._call("reject", proposal)

    async def replace(self, proposal: str) -> None:
        await self._call("replace", proposal)

    async def _run(self, request: Request[R]) -> object:
        if isinstance(request, Accept | AcceptPart):
            return await self._outlast_crash(request.proposal, self._call("run", request))
        if isinstance(request, Undo):
            # After a crash, it may be too late to find out which proposal was the latest.
            applied = await self._worker.query(queries.find_applied, self.conversation.root, request.proposal)
            if applied:
                return await self._outlast_crash(applied.id, self._call("run", replace(request, proposal=applied.id)))
        return await self._call("run", request)

    async def _outlast_crash(self, proposal: str, call: Awaitable[object]) -> object:
        """Await an accept or an undo. If the worker crashes after it has sent the edit, the next one finishes it."""
        self._applying = None
        try:
            return await call
        except WorkerCrashedError:
            if self._applying and (outcome := await self._conclude_edit(proposal, *self._applying)):
                return outcome
            raise

    async def _conclude_edit(self, proposal: str, edit: Edit, applying: Awaitable[ApplyResult]) -> object:
        proposal = edit.proposal.id if edit.proposal else proposal  # a merge has made a new one
        try:
            result = await applying
        except ProofmendError:
            await self._call("conclude_edit", proposal, edit, ApplyResult.STALE)  # the editor has applied nothing
            raise
        return await self._call("conclude_edit", proposal, edit, result)

    async def _call(self, method: str, *args: object) -> object:
        return await self._worker.call("call_session", self._handle(), method, *args)

    def _handle(self) -> SessionHandle:
        root, conversation, turn = self.conversation.root, self.conversation.id, self.turn if self._overrides else None
        capabilities = self._client.capabilities
        return SessionHandle(self._key, capabilities, root, conversation, self._is_logged, self._overrides, turn)

    def _show_crash(self, error: WorkerCrashedError) -> None:
        """Give the front end the events that the worker would have, after any other error."""
        if (shown := self.offered) and not shown.verdict.is_final:
            self.offered = replace(shown, verdict=shown.verdict.cut_short())
            self._client.on_event(ProposalVerdictUpdated(shown.id, self.offered.verdict, {}))
        if self._overrides and self.turn.has_worked:
            self._client.on_event(Stopped(error.code, str(error)))

    # The worker calls the rest.

    def update(self, changes: Mapping[str, object], event: Event | None) -> None:
        """Take the attributes that have changed, and then show the event that changed them."""
        vars(self).update(changes)
        if event:
            self._client.on_event(event)

    async def call_client(self, method: str, *args: Any) -> object:
        if method != Client.apply.__name__:
            return await getattr(self._client, method)(*args)
        # An edit that has been sent cannot be called back, so it is seen through whatever becomes of the worker.
        (edit,) = args
        applying = asyncio.create_task(self._apply_if_unchanged(edit))
        self._applying = edit, applying
        return await asyncio.shield(applying)

    async def _apply_if_unchanged(self, edit: Edit) -> ApplyResult:
        """Check the files once more, since the user may have typed while the edit was on its way from the worker."""
        buffers = await self._client.unsaved_files()
        expected = {path: digest(change.base) for path, change in edit.draft.items()} | dict(edit.rests_on)
        for path, known in expected.items():
            if digest(buffers[path] if path in buffers else read_if_there(edit.root / path)) != known:
                return ApplyResult.STALE
        return await self._client.apply(edit)
