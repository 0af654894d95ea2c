"""The handlers of the custom requests, which the chat panel and diff view of our own clients send."""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol.types import LSPErrorCodes
from pydantic import BaseModel, ValidationError
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcMethodNotFound

from proofmend.analysis.mention_completion import Mentionable
from proofmend.core.errors import ProofmendError, SetupError
from proofmend.core.events import ProposalVerdictUpdated, Proposed, QuestionAnswered
from proofmend.core.log import stat_logs
from proofmend.core.storage import as_storage_error
from proofmend.core.text import escape_controls
from proofmend.lsp import model_relay, protocol
from proofmend.lsp.chat_input import ChatInput
from proofmend.lsp.commands import Commands
from proofmend.lsp.editor import Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.finding_lines import find_in_pending, locate_differences
from proofmend.lsp.operations import Operation
from proofmend.lsp.replay import replay
from proofmend.lsp.reviews import Review
from proofmend.lsp.wording import reword
from proofmend.session.remote import RemoteSession, queries
from proofmend.session_api.client import Client
from proofmend.session_api.requests import Commit, Resume
from proofmend.session_api.results import Proposal, WaitingProposal
from proofmend.workspace.hunk_selection import HunkSelection, PendingFileDiff
from proofmend.workspace.text import Text

_MOST_LISTED = 30
_MENTIONS_KEPT_SECONDS = 10


class Panel:
    """Answers the `proofmend/...` requests of `protocol.py`. A turn that one of them begins runs in the background."""

    def __init__(self, editor: Editor, commands: Commands) -> None:
        self._editor = editor
        self._commands = commands
        self._operations, self._reviews = commands.operations, commands.reviews
        self._mentions: dict[Path, asyncio.Task[Mentionable]] = {}
        """What can be mentioned in the project that was asked about last."""
        self._mentions_read_at = 0.0
        self._waiting: dict[Path, tuple[object, list[WaitingProposal]]] = {}
        """By project, how the logs stood when its waiting proposals were last listed, and that list."""
        self._handlers: dict[str, Callable[[Any], Awaitable[BaseModel]]] = {
            "proofmend/handshake": self._shake_hands,
            "proofmend/project": self._describe_project,
            "proofmend/waiting": self._list_waiting,
            "proofmend/send": ChatInput(editor, commands).send,
            "proofmend/answer": self._answer,
            "proofmend/replay": self._replay,
            "proofmend/review": self._review,
            "proofmend/draft": self._show_draft,
            "proofmend/revise": self._revise,
            "proofmend/commitMessage": self._write_commit_message,
            "proofmend/attach": self._attach,
            "proofmend/complete": self._complete,
            "proofmend/slashCommands": self._list_slash_commands,
            "proofmend/modelPart": partial(model_relay.pass_on_part, editor),
        }

    async def handle(self, method: str, params: Any) -> dict[str, Any]:
        if method not in protocol.REQUESTS:
            raise JsonRpcMethodNotFound.of(method)
        try:
            parsed = protocol.REQUESTS[method][0].model_validate(params if isinstance(params, dict) else {})
        except ValidationError as invalid:
            problem = invalid.errors()[0]
            raise JsonRpcInvalidParams(f"{method}: {problem['loc'][0]}: {problem['msg']}.") from None
        try:
            if not (self._editor.has_panel or isinstance(parsed, protocol.Handshake)):
                raise SetupError("no-handshake", f"{method} must follow proofmend/handshake.")
            return (await self._handlers[method](parsed)).model_dump()
        except (ProofmendError, OSError) as caught:
            if not (error := caught if isinstance(caught, ProofmendError) else as_storage_error(caught)):
                raise
            raise JsonRpcException(
                reword(str(error)), LSPErrorCodes.RequestFailed.value, {"code": error.code}
            ) from None

    async def _shake_hands(self, params: protocol.Handshake) -> protocol.HandshakeResult:
        if params.protocol != protocol.VERSION:
            older = "server" if params.protocol > protocol.VERSION else "editor's plugin"
            message = "The Proofmend server and the editor's plugin do not match."
            raise SetupError("bad-handshake", message, f"Upgrade the {older}.")
        self._editor.has_panel = True
        self._editor.has_models = params.has_models
        return protocol.HandshakeResult(protocol=protocol.VERSION, version=version("proofmend"))

    async def _describe_project(self, params: protocol.ProjectParams) -> protocol.ProjectInfo:
        root = self._editor.root_near(params.uri)
        settings = await self._editor.worker.query(queries.effective_settings, root, await self._editor.settings(root))
        latest, waiting = await self._editor.worker.query(queries.list_conversations_and_proposals, root, _MOST_LISTED)
        return protocol.ProjectInfo(
            root=str(root),
            model=await self._editor.worker.query(queries.model_name, settings),
            max_cost=settings.max_cost,
            max_steps=settings.max_steps,
            conversations=latest,
            waiting=list(map(self._describe_waiting, waiting)),
        )

    async def _list_waiting(self, params: protocol.ProjectParams) -> protocol.WaitingProposals:
        """List the waiting proposals.

        An editor asks whenever its window gets the focus, so an idle worker is only started if a log has changed.
        """
        root, logs = self._editor.root_near(params.uri), await asyncio.to_thread(stat_logs)
        listed_for, waiting = self._waiting.get(root, ({}, []))
        if logs != listed_for:
            _, waiting = await self._editor.worker.query(queries.list_conversations_and_proposals, root, _MOST_LISTED)
            self._waiting[root] = logs, waiting
        return protocol.WaitingProposals(waiting=list(map(self._describe_waiting, waiting)))

    def _describe_waiting(self, proposal: WaitingProposal) -> protocol.WireWaitingProposal:
        conversation = proposal.id.partition(".")[0]
        checked = self._reviews.being_checked(conversation)
        verdict = protocol.WireVerdict.of(
            checked.verdict if checked and checked.id == proposal.id else proposal.verdict
        )
        return protocol.WireWaitingProposal(
            id=proposal.id, conversation=conversation, title=proposal.title, verdict=verdict, files=list(proposal.files)
        )

    async def _answer(self, params: protocol.AnswerParams) -> protocol.ConversationRef:
        given = QuestionAnswered(params.id, params.answer, params.words)
        if (waiting := self._editor.questions.get(params.id)) and not waiting.done():
            waiting.set_result(given)
        else:  # it was asked before a restart, so the task must be taken up again
            turn = await EditorTurn.reopen(self._editor, params.id)
            if turn.session.conversation.question != params.id:
                raise SetupError("no-question", "That question has been answered, or has lapsed.")
            await self._operations.check_is_idle(turn)
            self._operations.start(turn, partial(self._commands.run_chat_turn, Resume(given)))
        return protocol.ConversationRef(conversation=params.id.partition(".")[0])

    async def _replay(self, params: protocol.ConversationRef) -> protocol.Replay:
        worker, state = self._editor.worker, None
        session = await RemoteSession.reopen(worker, Client(), params.conversation)
        conversation = session.conversation.id
        while not state:  # nothing may be awaited after the events have been read
            if not self._operations.is_running(conversation):
                state = (await session.summarize()).state.replace("running", "elsewhere")
            events = await replay(worker, conversation)
            if self._operations.is_running(conversation):
                state = "running"
        if checked := self._reviews.being_checked(conversation):  # the log never says that anything is still running
            with_verdict = (Proposed.__name__, ProposalVerdictUpdated.__name__)
            for index, event in enumerate(events):
                if event.type in with_verdict and getattr(event, "id", None) == checked.id:
                    events[index] = event.model_copy(update={"verdict": protocol.WireVerdict.of(checked.verdict)})
        return protocol.Replay(events=events, state=state)

    async def _review(self, params: protocol.ReviewParams) -> protocol.ReviewState:
        review = await self._reviews.find(params.id)
        selection = review.selection
        if params.decision and selection.pending and not review.is_being_checked:
            await self._operations.check_is_idle(review.turn)
        if params.decision and selection.pending:
            selection.decide(params.decision == "accept", params.path, params.line, params.on_old_side)
            if not selection.pending:
                self._operations.start(review.turn, partial(self._commands.conclude_review, review))
        return _state_of(review)

    async def _show_draft(self, params: protocol.ConversationRef) -> protocol.DraftSoFar:
        session = await RemoteSession.reopen(self._editor.worker, Client(), params.conversation)
        draft = await session.draft_so_far()

        def read() -> protocol.DraftSoFar:
            files = []
            for diff in HunkSelection(draft).comparisons():
                files.append(protocol.DraftFile(diff.path, _kind_of_change(diff), diff.moved_from, *_texts_of(diff)))
            return protocol.DraftSoFar(root=str(session.conversation.root), files=files)

        return await asyncio.to_thread(read)

    async def _revise(self, params: protocol.ReviseParams) -> protocol.ConversationRef:
        async def revise(operation: Operation) -> None:
            operation.set_proposal(await self._reviews.revise(review, params.files), applied=False)

        review = await self._reviews.find(params.id)
        if not review.is_being_checked:
            await self._operations.check_is_idle(review.turn)
        self._operations.start(review.turn, revise)
        return protocol.ConversationRef(conversation=review.turn.conversation)

    async def _write_commit_message(self, params: protocol.CommitMessageParams) -> protocol.CommitMessage:
        turn = await EditorTurn.create(self._editor, self._editor.root_near(params.uri), is_logged=False)
        return protocol.CommitMessage(message=(await turn.session.run(Commit(params.id, dry_run=True))).message)

    async def _attach(self, params: protocol.AttachParams) -> protocol.Attachment:
        if params.data is None:
            return protocol.Attachment(mention=await self._editor.worker.query(queries.store_clipboard_image))
        try:
            data = await asyncio.to_thread(base64.b64decode, params.data.rpartition(",")[2])  # it may be a data: URI
        except ValueError:
            raise SetupError("bad-image", "The pasted image is damaged.", "Copy it again.") from None
        return protocol.Attachment(mention=await self._editor.worker.query(queries.store_pasted_image, data))

    async def _complete(self, params: protocol.CompletionParams) -> protocol.Completions:
        root, now = self._editor.root_near(params.uri), time.monotonic()
        if root not in self._mentions or now - self._mentions_read_at > _MENTIONS_KEPT_SECONDS:
            self._mentions = {root: asyncio.create_task(asyncio.to_thread(Mentionable, root))}
            self._mentions_read_at = now
        return protocol.Completions(mentions=(await asyncio.shield(self._mentions[root])).like(params.text))

    async def _list_slash_commands(self, params: protocol.CompletionParams) -> protocol.SlashCommandList:
        typed, root = params.text.lower(), self._editor.root_near(params.uri)
        known = await self._editor.worker.query(queries.list_slash_commands, root)
        found = [command for command in known if typed in command.name.lower()]
        found.sort(key=lambda command: not command.name.lower().startswith(f"/{typed}"))
        items = [protocol.SlashCommandItem(command.name, escape_controls(command.description)) for command in found]
        return protocol.SlashCommandList(commands=items)


def _state_of(review: Review) -> protocol.ReviewState:
    proposal, selection = review.proposal, review.selection
    return protocol.ReviewState(
        id=proposal.id,
        root=str(review.turn.root),
        summary=proposal.summary,
        verdict=protocol.WireVerdict.of(proposal.verdict),
        cost=str(review.turn.session.conversation.usage),
        files=[_describe_file(diff, proposal) for diff in selection.comparisons()],
        accepted=len(selection.accepted),
        rejected=len(selection.rejected),
        accepted_files=list(dict.fromkeys(piece.path for piece in selection.accepted)),
    )


def _describe_file(diff: PendingFileDiff, proposal: Proposal) -> protocol.ReviewedFile:
    old, new = _texts_of(diff)
    hunks = [new_side.start for _, new_side in diff.places.values()]
    unrun_places = (find_in_pending(diff, line) for line in proposal.verdict.unrun_lines.get(diff.path, ()))
    unrun = [place[1] for place in unrun_places if place]
    differences = [
        protocol.PlacedDifference(protocol.WireDifference.of(number, difference), line=place[1], old_line=place[0])
        for number, difference, line in locate_differences(proposal.verdict, proposal.draft, diff.path)
        if (place := find_in_pending(diff, line))
    ]
    return protocol.ReviewedFile(diff.path, _kind_of_change(diff), diff.moved_from, old, new, hunks, unrun, differences)


def _texts_of(diff: PendingFileDiff) -> tuple[str, str]:
    return Text.decode(diff.old or b"", diff.path).content, Text.decode(diff.new or b"", diff.path).content


def _kind_of_change(diff: PendingFileDiff) -> protocol.FileChange:
    if diff.moved_from:
        return "moved"
    if diff.old is None:
        return "added"
    return "deleted" if diff.new is None else "modified"
