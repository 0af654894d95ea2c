"""The editor as a session's client: progress, notices, questions and edits for one turn."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

from lsprotocol import types

from proofmend.core import events
from proofmend.core.command_lines import join_words
from proofmend.core.errors import BusyError
from proofmend.core.proposal_status import ProposalStatus
from proofmend.lsp import model_relay
from proofmend.lsp.apply_edit import apply_edit
from proofmend.lsp.editor import WARNING, Editor, escape_message
from proofmend.lsp.event_encoding import AnyEvent, encode_event
from proofmend.lsp.protocol import EVENT
from proofmend.probe.records import TestResult
from proofmend.session.remote import RemoteSession
from proofmend.session_api.client import Capabilities, Client, Edit
from proofmend.session_api.relay import EditorModel, PartCallback, RelayedOutcome, RelayedRequest
from proofmend.session_api.requests import AcceptPart, Rebase, Request
from proofmend.session_api.results import ApplyResult

T = TypeVar("T")
_ABOUT_A_PROPOSAL = (events.ProposalResolved, events.Committed, events.UpdateCommandOffered)


class EditorTurn(Client):
    """Runs the requests of one turn for the editor, one at a time, each with a progress report that can cancel it."""

    session: RemoteSession

    def __init__(self, editor: Editor) -> None:
        self.title = ""
        """The title of the request that is running, if one is."""
        self.request: Request[object] | None = None
        self.shows_notices = True
        self.was_steered = False
        """The user has typed while it ran, so whatever is still queued at its end is sent then."""
        self.seen_failures: tuple[TestResult, ...] = ()
        """The tests that failed in the first run of the latest request that reproduced any."""
        self.on_proposal: Callable[[], None] | None = None
        """This is called when a proposal is shown before its verdict is final, and whenever that changes."""
        # Only our own clients can update or withdraw what they show, and are sure to be able to ask.
        self.capabilities = Capabilities(shows_provisional=editor.has_panel, confirms_cost=editor.has_panel)
        self._editor = editor
        self._token: types.ProgressToken | None = None
        self._step = ""
        self._one_at_a_time = asyncio.Lock()

    @classmethod
    async def create(cls, editor: Editor, root: Path, is_logged: bool = True) -> Self:
        """Begin the first turn of a new conversation."""
        turn, settings = cls(editor), await editor.settings(root)
        turn.session = await RemoteSession.create(editor.worker, turn, root, is_logged)
        await turn.session.begin_turn(settings)
        return turn

    @classmethod
    async def reopen(cls, editor: Editor, wanted: str) -> Self:
        """Begin a turn in a stored conversation, named by its id or that of a proposal or question in it."""
        turn = cls(editor)
        turn.session = await RemoteSession.reopen(editor.worker, turn, wanted)
        await turn.session.begin_turn(await editor.settings(turn.root))
        return turn

    @property
    def root(self) -> Path:
        return self.session.conversation.root

    @property
    def conversation(self) -> str:
        return self.session.conversation.id

    @property
    def is_accepted(self) -> bool:
        """Whether the user has accepted the conversation's latest proposal whole."""
        return self.session.conversation.proposal_status == ProposalStatus.ACCEPTED

    @property
    def _is_answering(self) -> bool:
        return isinstance(self.request, Rebase | AcceptPart)

    async def run(self, title: str, request: Request[T], token: types.ProgressToken | None = None) -> T:
        """Run a request. `token` is the editor's own progress token, if its command came with one."""
        async with self._one_at_a_time:
            self.title, self.request, progress = title, request, self._editor.server.work_done_progress
            try:
                self._token = token if token is not None else await self._editor.create_progress_token()
                if self._token is not None:
                    progress.begin(self._token, types.WorkDoneProgressBegin(escape_message(title), cancellable=True))
                    progress.tokens[self._token].add_done_callback(lambda _: self.session.cancel())
                return await self.session.run(request)
            finally:
                if self._token is not None:
                    progress.end(self._token, types.WorkDoneProgressEnd())
                self.title, self.request, self._token = "", None, None

    async def steer(self, text: str) -> None:
        """Take what the user has typed while this turn runs."""
        if self.session.conversation.request and not self.session.conversation.is_resumable:
            raise BusyError(self.conversation)
        await self.session.steer(text)
        self.was_steered = True

    async def ask(self, question: events.Asked) -> events.QuestionAnswered | None:
        if not self._editor.has_panel:
            chosen = await self._editor.choose(question.text, question.choices)
            return events.QuestionAnswered(question.id, chosen) if chosen else None
        self._editor.questions[question.id] = asyncio.get_running_loop().create_future()
        try:
            return await self._editor.questions[question.id]
        finally:
            del self._editor.questions[question.id]

    async def confirm(self, question: str) -> bool:
        return await self._editor.confirm(question)

    async def unsaved_files(self) -> Mapping[str, bytes]:
        return self._editor.documents.unsaved(self.root)

    async def list_models(self) -> tuple[EditorModel, ...] | None:
        return await model_relay.list_models(self._editor)

    async def call_model(self, request: RelayedRequest, on_part: PartCallback) -> RelayedOutcome:
        return await model_relay.call_model(self._editor, request, on_part)

    async def apply(self, edit: Edit) -> ApplyResult:
        return await apply_edit(self._editor, edit)

    def send_event(self, event: AnyEvent) -> None:
        """Send an event to the editor, if that is one of our own clients. A set-up notice is sent only once."""
        if not self._editor.has_panel or not self._editor.notices_in_panel[self.conversation].admit(event):
            return
        conversation = self.session.conversation
        number = len(conversation.rewind_points) if conversation.is_resumable else 0
        if encoded := encode_event(event, conversation.usage, number):
            # An undo or a commit is a turn of its own, but it is about another conversation's proposal.
            about = event.id.partition(".")[0] if isinstance(event, _ABOUT_A_PROPOSAL) else self.conversation
            params = {"conversation": about, "event": encoded.model_dump(exclude_unset=True)}
            self._editor.server.protocol.notify(EVENT, params)

    def on_event(self, event: events.Event) -> None:
        editor = self._editor
        self.send_event(event)
        match event:
            case events.Step():
                self._step = event.text
                self._report_progress(event.text)
            case events.Progress():
                self._report_progress(f"{self._step}: {event.done:,} of {event.total:,}")
            case events.ToolCalled():
                self._report_progress(event.title)
                editor.log(event.title)
            case events.Notice() if event.is_progress or not self.shows_notices:
                editor.log(event.text)
            case events.Notice() if not (editor.has_panel and self.session.conversation.is_resumable):
                if editor.notices_in_messages[self.root].admit(event):
                    editor.show_message(event.text, WARNING)
                else:
                    editor.log(event.text)
            case events.PaidModelChosen() if not editor.has_panel and event.text not in editor.cost_notices:
                editor.cost_notices.add(event.text)
                editor.show_message(event.text)
            case events.Proposed() | events.ProposalVerdictUpdated() if self.on_proposal:
                if not event.verdict.is_final or isinstance(event, events.ProposalVerdictUpdated):
                    self.on_proposal()
            case events.FailuresSeen():
                self.seen_failures = event.results
            # A refused merge ends in an error that says as much.
            case events.ProposalResolved(status=ProposalStatus.WITHDRAWN) if not self._is_answering:
                editor.show_message(f"The proposal is withdrawn: {event.reason}.", WARNING)
            case events.UpdateCommandOffered() if not editor.has_panel:
                editor.show_message(
                    f"To update your environment, run this in {event.folder}: {join_words(event.command)}"
                )
            case events.Asked():
                self._report_progress("Waiting for your answer")
            case events.Retrying():
                self._report_progress(event.reason)
                editor.log(event.reason)
            case events.PytestStarted():
                editor.log(f"$ {event.command}")
            case events.Replied() if event.text:
                editor.log(event.text)

    def _report_progress(self, message: str) -> None:
        if self._token is not None:
            report = types.WorkDoneProgressReport(cancellable=True, message=escape_message(message))
            self._editor.server.work_done_progress.report(self._token, report)
