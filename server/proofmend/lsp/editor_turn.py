"""The editor as a session's client: progress, notices, questions and edits for one turn."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

from lsprotocol import types

from proofmend.core import events
from proofmend.core.proposal_status import ProposalStatus
from proofmend.lsp.apply_edit import apply_edit
from proofmend.lsp.editor import Editor, plain
from proofmend.session.session import Session
from proofmend.session_api.client import Capabilities, Client, Edit
from proofmend.session_api.requests import Request
from proofmend.session_api.results import ApplyResult

T = TypeVar("T")


class EditorTurn(Client):
    """Runs the requests of one turn for the editor, one at a time, each with a progress report that can cancel it."""

    session: Session

    def __init__(self, editor: Editor) -> None:
        self.title = ""
        """The title of the request that is running, if one is."""
        self.shows_notices = True
        self.on_proposal: Callable[[], None] | None = None
        """This is called when a proposal is shown provisionally, and whenever its verdict changes."""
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
        turn.session = Session.create(turn, root, is_logged)
        turn.session.begin_turn(settings)
        return turn

    @classmethod
    async def reopen(cls, editor: Editor, wanted: str) -> Self:
        """Begin a turn in a stored conversation, named by its id or that of a proposal or question in it."""
        turn = cls(editor)
        turn.session = await asyncio.to_thread(Session.reopen, turn, wanted)
        turn.session.begin_turn(await editor.settings(turn.root))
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

    async def run(self, title: str, request: Request[T], token: types.ProgressToken | None = None) -> T:
        """Run a request. `token` is the editor's own progress token, if its command came with one."""
        async with self._one_at_a_time:
            self.title, progress = title, self._editor.server.work_done_progress
            try:
                self._token = token if token is not None else await self._editor.progress_token()
                if self._token is not None:
                    progress.begin(self._token, types.WorkDoneProgressBegin(plain(title), cancellable=True))
                    progress.tokens[self._token].add_done_callback(lambda _: self.session.cancel())
                return await self.session.run(request)
            finally:
                if self._token is not None:
                    progress.end(self._token, types.WorkDoneProgressEnd())
                self.title, self._token = "", None

    async def ask(self, question: events.Asked) -> events.QuestionAnswered | None:
        return await self._editor.ask(question)

    async def confirm(self, question: str) -> bool:
        return await self._editor.confirm(question)

    async def unsaved_files(self) -> Mapping[str, bytes]:
        return self._editor.documents.unsaved(self.root)

    async def apply(self, edit: Edit) -> ApplyResult:
        return await apply_edit(self._editor, edit)

    def on_event(self, event: events.Event) -> None:
        editor, conversation = self._editor, self.session.conversation
        # An undo is a turn of its own, but it answers another conversation's proposal.
        about = event.id.partition(".")[0] if isinstance(event, events.ProposalResolved) else conversation.id
        editor.relay(about, event, conversation.usage)
        match event:
            case events.Step():
                self._step = event.text
                self._report(event.text)
            case events.Progress():
                self._report(f"{self._step}: {event.done:,} of {event.total:,}")
            case events.ToolCalled():
                self._report(event.title)
                editor.log(event.title)
            case events.Notice() if not self.shows_notices:
                editor.log(event.text)
            case events.Notice() if not (editor.has_panel and conversation.is_resumable):
                editor.show_message(event.text, types.MessageType.Warning)
            case events.PaidModelChosen() if not editor.has_panel and event.text not in editor.announced:
                editor.announced.add(event.text)
                editor.show_message(event.text)
            case events.Proposed() | events.ProposalVerdictUpdated() if self.on_proposal:
                if event.verdict.is_provisional or isinstance(event, events.ProposalVerdictUpdated):
                    self.on_proposal()
            case events.ProposalResolved(status=ProposalStatus.WITHDRAWN):
                editor.show_message(f"The proposal is withdrawn: {event.reason}.", types.MessageType.Warning)
            case events.Asked():
                self._report("Waiting for your answer")
            case events.Retrying():
                self._report(event.reason)
                editor.log(event.reason)
            case events.PytestStarted():
                editor.log(f"$ {event.command}")
            case events.Replied() if event.text:
                editor.log(event.text)

    def _report(self, message: str) -> None:
        if self._token is not None:
            report = types.WorkDoneProgressReport(cancellable=True, message=plain(message))
            self._editor.server.work_done_progress.report(self._token, report)
