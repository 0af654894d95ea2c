"""The server's side of our clients' chat panel and diff view."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol.types import LSPErrorCodes
from pydantic import BaseModel, ValidationError
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams

from proofmend.analysis.mention_completion import Mentionable
from proofmend.core.errors import BusyError, ProofmendError, SetupError
from proofmend.core.events import QuestionAnswered, Step, UsageRecorded
from proofmend.core.log import Log
from proofmend.core.text import escape_controls
from proofmend.core.usage import Usage
from proofmend.lsp import protocol
from proofmend.lsp.commands import Commands, focus_on
from proofmend.lsp.documents import path_of
from proofmend.lsp.editor import Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.event_encoding import on_the_wire
from proofmend.lsp.operations import Operation, Operations
from proofmend.lsp.reviews import Review, Reviews
from proofmend.session import queries
from proofmend.session.session import Session
from proofmend.session_api.client import Client
from proofmend.session_api.requests import Chat, Resume
from proofmend.workspace.hunk_selection import PendingFileDiff
from proofmend.workspace.text import Text

_MOST_LISTED = 30
_MENTIONS_KEPT_SECONDS = 10


@dataclass(frozen=True)
class _Mentions:
    root: Path
    begun_at: float
    reading: asyncio.Task[Mentionable]


class Panel:
    def __init__(self, editor: Editor, calls: Operations, commands: Commands, reviews: Reviews) -> None:
        self._editor = editor
        self._calls = calls
        self._commands = commands
        self._reviews = reviews
        self._mentions: _Mentions | None = None
        self._handlers: dict[str, Callable[[Any], Awaitable[BaseModel]]] = {
            "proofmend/handshake": self._handshake,
            "proofmend/project": self._project,
            "proofmend/send": self._send,
            "proofmend/answer": self._answer,
            "proofmend/replay": self._replay,
            "proofmend/review": self._review,
            "proofmend/complete": self._complete,
            "proofmend/shortcuts": self._shortcuts,
        }

    async def handle(self, method: str, params: Any) -> dict[str, Any]:
        try:
            parsed = protocol.REQUESTS[method][0].model_validate(params._asdict() if hasattr(params, "_asdict") else {})
        except ValidationError as error:
            problem = error.errors()[0]
            raise JsonRpcInvalidParams(f"{method}: {problem['loc'][0]}: {problem['msg']}.") from None
        try:
            if not (self._editor.has_panel or isinstance(parsed, protocol.Handshake)):
                raise SetupError("no-handshake", f"{method} must follow proofmend/handshake.")
            return (await self._handlers[method](parsed)).model_dump()
        except ProofmendError as error:
            raise JsonRpcException(str(error), LSPErrorCodes.RequestFailed.value, {"code": error.code}) from None

    async def _handshake(self, params: protocol.Handshake) -> protocol.HandshakeResult:
        if params.protocol != protocol.VERSION:
            older = "server" if params.protocol > protocol.VERSION else "editor's plugin"
            message = "The Proofmend server and the editor's plugin do not match."
            raise SetupError("bad-handshake", message, f"Upgrade the {older}.")
        self._editor.has_panel = True
        return protocol.HandshakeResult(protocol=protocol.VERSION, version=version("proofmend"))

    async def _project(self, params: protocol.ProjectParams) -> protocol.ProjectInfo:
        root = self._root_of(params.uri)
        settings = queries.effective_settings(root, await self._editor.settings(root))
        entries = await asyncio.to_thread(queries.list_conversations, root, _MOST_LISTED)
        return protocol.ProjectInfo(
            root=str(root), model=queries.model_name(settings), max_cost=settings.max_cost, conversations=entries
        )

    async def _send(self, params: protocol.SendParams) -> protocol.ConversationRef:
        if params.conversation:
            self._check_is_idle(work := await EditorTurn.reopen(self._editor, params.conversation))
        elif params.text is None:
            raise SetupError("bad-arguments", "A new conversation needs text.")
        else:
            work = await EditorTurn.create(self._editor, self._root_of(params.uri))
        focus = focus_on(work.root, path_of(params.uri or ""), params.first, params.last)
        task = Resume() if params.text is None else Chat(params.text, params.mode, focus)
        self._calls.start(work, partial(self._commands.run_chat_turn, task))
        return protocol.ConversationRef(conversation=work.conversation)

    async def _answer(self, params: protocol.AnswerParams) -> protocol.ConversationRef:
        given = QuestionAnswered(params.id, params.answer, params.words)
        if not self._editor.answer(given):  # it was asked before a restart, so the work must be taken up again
            work = await EditorTurn.reopen(self._editor, params.id)
            if work.session.conversation.question != params.id:
                raise SetupError("no-question", "That question has been answered, or has lapsed.")
            self._check_is_idle(work)
            self._calls.start(work, partial(self._commands.run_chat_turn, Resume(given)))
        return protocol.ConversationRef(conversation=params.id.partition(".")[0])

    async def _replay(self, params: protocol.ConversationRef) -> protocol.Replay:
        session = await asyncio.to_thread(Session.reopen, Client(), params.conversation)
        log, total = Log(session.conversation.id), Usage()

        def read() -> list[dict[str, Any]]:
            nonlocal total
            shown = []
            for event in log.unread():
                total += event.usage if isinstance(event, UsageRecorded) else Usage()
                shown.append(None if isinstance(event, Step) else on_the_wire(event, total))
            return list(filter(None, shown))

        # The last of it is read on the loop, so that no event falls between this answer and the next notification.
        events = await asyncio.to_thread(read) + read()
        if early := self._reviews.being_checked(log.id):  # the log never says that anything is still running
            for event in events:
                if (event["type"], event.get("id")) == ("Proposed", early.id):
                    event["verdict"] = protocol.shown_verdict(early.verdict)
        if self._calls.is_running(log.id):
            return protocol.Replay(events=events, state="running")
        state = session.summarize().state
        return protocol.Replay(events=events, state="elsewhere" if state == "running" else state)

    async def _review(self, params: protocol.ReviewParams) -> protocol.ReviewState:
        async def conclude(call: Operation) -> None:
            call.note(*await self._reviews.conclude(review))

        review = await self._reviews.find(params.id)
        choosing = review.selection
        if params.decision and choosing.pending:
            if not review.is_being_checked:
                self._check_is_idle(review.turn)
            choosing.decide(params.decision == "accept", params.path, params.line, params.on_old_side)
            if not choosing.pending:
                self._calls.start(review.turn, conclude)
        return _state_of(review)

    async def _complete(self, params: protocol.CompletionParams) -> protocol.Completions:
        root, kept = self._root_of(params.uri), self._mentions
        if not kept or kept.root != root or time.monotonic() - kept.begun_at > _MENTIONS_KEPT_SECONDS:
            reading = asyncio.create_task(asyncio.to_thread(Mentionable, root))
            self._mentions = kept = _Mentions(root, time.monotonic(), reading)
        return protocol.Completions(mentions=(await asyncio.shield(kept.reading)).like(params.text))

    async def _shortcuts(self, params: protocol.CompletionParams) -> protocol.SlashCommandList:
        typed = params.text.lower()
        found = [
            s
            for s in await asyncio.to_thread(queries.list_slash_commands, self._root_of(params.uri))
            if typed in s.name.lower()
        ]
        found.sort(key=lambda shortcut: not shortcut.name.lower().startswith(f"/{typed}"))
        return protocol.SlashCommandList(
            shortcuts=[protocol.SlashCommandItem(s.name, escape_controls(s.description)) for s in found]
        )

    def _root_of(self, uri: str | None) -> Path:
        return self._editor.root_near(path_of(uri or ""))

    def _check_is_idle(self, turn: EditorTurn) -> None:
        if self._calls.is_running(turn.conversation):
            raise BusyError(turn.conversation)
        turn.session.check_is_idle()


def _state_of(review: Review) -> protocol.ReviewState:
    proposal, choosing = review.proposal, review.selection
    return protocol.ReviewState(
        id=proposal.id,
        root=str(review.turn.root),
        summary=proposal.summary,
        verdict=protocol.shown_verdict(proposal.verdict),
        cost=str(review.turn.session.conversation.usage),
        files=list(map(_file, choosing.comparisons())),
        accepted=len(choosing.accepted),
        rejected=len(choosing.rejected),
    )


def _file(compared: PendingFileDiff) -> protocol.ReviewedFile:
    old, new = (Text.decode(data or b"", compared.path).content for data in (compared.old, compared.new))
    hunks = [new_side.start for _, new_side in compared.places.values()]
    return protocol.ReviewedFile(compared.path, _change(compared), compared.moved_from, old, new, hunks)


def _change(compared: PendingFileDiff) -> protocol.FileChange:
    if compared.moved_from:
        return "moved"
    if compared.old is None:
        return "added"
    return "deleted" if compared.new is None else "modified"
