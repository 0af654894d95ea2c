"""One chat in the editor: it runs requests in a `Session`, shows their results, and offers their proposals."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from acp import schema

from proofmend.acp import chat_history, options, proposals
from proofmend.acp.client import EditorClient
from proofmend.acp.wording import reword_summary
from proofmend.core import events
from proofmend.core.cancel import CancelScope
from proofmend.core.errors import CancelledByUserError, SetupError, UnknownConversationError
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.settings import Settings
from proofmend.core.text import escape_controls, format_list, truncate_middle
from proofmend.session.remote import RemoteSession, queries
from proofmend.session.worker import Worker
from proofmend.session_api import requests
from proofmend.session_api.results import Proposal, TaskResult
from proofmend.workspace.draft import Draft

T = TypeVar("T")
_LONGEST_TITLE = 100


class Chat:
    """What the protocol calls a session. It holds one conversation at a time, and the user's mode and model."""

    def __init__(self, worker: Worker, client: EditorClient, session: RemoteSession, overrides: Settings) -> None:
        self.worker = worker
        self.client = client
        self.session = session
        self.overrides = overrides
        self.mode: events.Mode = "edit"
        self.model: str | None = None
        self.models: list[str] = []
        """The models that the editor's menu offers."""
        self.has_hit_limit = False
        self.is_offering = False
        self._running: RemoteSession | None = None
        self._asking = CancelScope()

    @property
    def root(self) -> Path:
        return self.client.files.root

    @property
    def is_running(self) -> bool:
        return self._running is not None

    async def find_models(self) -> None:
        settings = await self.worker.query(queries.effective_settings, self.root, self.overrides)
        self.model = await self.worker.query(queries.model_name, settings)
        self.models = [each.name for each in await self.worker.query(queries.list_models, settings)]

    def forget_last_ending(self) -> None:
        self.client.is_cancelled = self.has_hit_limit = False
        self._asking = CancelScope()

    async def begin_turn(self) -> None:
        await self.session.begin_turn(self.overrides)
        self._show_model(self.session.turn.model)  # the user may have changed their settings

    def cancel(self) -> None:
        """Stop the turn. An edit that has begun is finished first, so that no proposal is left half applied."""
        self.client.is_cancelled = True
        self._asking.cancel()
        if self._running and not self.client.must_finish:
            self._running.cancel()

    def describe_options(self) -> list[options.ConfigOption]:
        return options.describe_options(self.mode, self.model, self.models)

    def set_mode(self, mode: events.Mode) -> None:
        if mode != self.mode:
            self.mode = mode
            self.client.channel.send(schema.CurrentModeUpdate(current_mode_id=mode))
            self.client.channel.send(schema.ConfigOptionUpdate(config_options=self.describe_options()))

    async def set_model(self, name: str) -> str:
        """Use this model from the next message on, and return its full name."""
        model = await self.worker.query(queries.resolve_model, name)
        self.overrides = self.overrides.overlaid(Settings(model=model))
        self._show_model(None if model == options.NO_MODEL else model)
        return model

    def _show_model(self, model: str | None) -> None:
        if model != self.model:
            self.model = model
            self.client.channel.send(schema.ConfigOptionUpdate(config_options=self.describe_options()))

    async def begin_conversation(self) -> None:
        if self.session.conversation.request:
            await self.switch_to(await RemoteSession.create(self.worker, self.client, self.root))

    async def switch_to(self, session: RemoteSession) -> None:
        self._check_project_of(session)
        await session.begin_turn(self.overrides)
        chat_history.add_conversation(self.client.channel.session_id, session.conversation.id)
        self.session = session
        self.client.transcript.usage = session.conversation.usage
        self.client.channel.send(schema.AgentPlanUpdate(entries=[]))

    def _check_project_of(self, session: RemoteSession) -> None:
        if (root := session.conversation.root) != self.root:
            raise SetupError("bad-project", f"That conversation is about {root}.", "Open that folder first.")

    async def restore(self, replays: bool) -> None:
        """Go on where the chat with this id was left, in this process or another. It may show the past again."""
        chat, stored = self.client.channel.session_id, {}
        for conversation in (conversations := chat_history.conversations_of(chat)):
            with suppress(UnknownConversationError):
                stored[conversation] = await RemoteSession.reopen(self.worker, self.client, conversation)
                self._check_project_of(stored[conversation])
        if not stored:
            raise UnknownConversationError(f"There is no conversation {chat}.", "Begin a new chat.")
        for session in stored.values():
            logged = await self.recall(session.conversation.id)
            if replays:
                self.client.transcript.replay(logged)
        if conversations[-1] in stored:
            self.session = stored[conversations[-1]]
        else:
            chat_history.add_conversation(chat, self.session.conversation.id)
        self.client.transcript.usage = self.session.conversation.usage
        if request := self.session.conversation.request:
            self.mode = request.mode
        if replays:
            self.say_what_is_left()

    async def recall(self, conversation: str) -> list[events.Event]:
        """Return a stored conversation's events, and from now on ask the editor about the files that it touched."""
        logged, _ = await self.worker.query(queries.read_events, conversation)
        for event in logged:
            self.client.watch_files_of(event)
        return logged

    def say_what_is_left(self) -> None:
        conversation = self.session.conversation
        if conversation.queued or conversation.was_interrupted or conversation.question:
            self.client.transcript.tell("The work so far is kept, and /continue goes on with it.")
        if conversation.proposal_status == ProposalStatus.WAITING:
            self.client.transcript.tell("A proposal is waiting: /diff shows it, and /accept or /reject answers it.")

    async def run(self, request: requests.Request[T], session: RemoteSession | None = None) -> T:
        """Run a request in the chat's own session, or in the one given."""
        if self.client.is_cancelled:
            raise CancelledByUserError
        self._running, self.client.must_finish = session or self.session, False
        try:
            return await self._running.run(request)
        finally:
            self._running = None

    async def run_aside(self, request: requests.Request[T]) -> T:
        """Run what is no part of the conversation, such as an undo."""
        session = await RemoteSession.create(self.worker, self.client, self.root, is_logged=False)
        await session.begin_turn(self.overrides)
        if applied := await self.worker.query(queries.find_applied, self.root):
            self.client.files.watch(applied.draft)
        return await self.run(request, session)

    async def perform(self, request: requests.Request[TaskResult]) -> None:
        """Run a task, then whatever was queued too late for it, and offer what it proposes."""
        is_first = not self.session.conversation.request
        while True:
            result = await self.run(request)
            if not self.session.conversation.queued:
                break
            self._show_result(result)
            await self.session.begin_turn(self.overrides)
            request = requests.Resume()
        if latest := self.session.conversation.request:
            if latest.mode == "edit" and self.mode == "plan" and latest.task == "run":
                self.set_mode("edit")  # an approved plan leads on to editing
            if is_first:
                title = escape_controls(truncate_middle(" ".join(latest.title.split()), _LONGEST_TITLE))
                self.client.channel.send(schema.SessionInfoUpdate(title=title))
        self._show_result(result)
        if result.proposal and result.summary:  # the model has left the proposal as it was
            self.say_what_is_left()
        elif result.proposal:
            await self.offer(result.proposal)

    def _show_result(self, result: TaskResult) -> None:
        self.has_hit_limit = bool(result.halt and result.halt.code == events.HaltCode.LIMIT)
        verdict = None if result.proposal else result.verdict
        brief = "" if self.session.turn.usage.calls else result.brief
        self.client.transcript.show_ending(events.Finished(result.summary, result.halt, verdict, result.advice, brief))

    def show_draft(self, draft: Draft, title: str) -> None:
        self.client.channel.send(proposals.draft_call(draft, title, "completed", self.client.files.full_path))

    async def offer(self, proposal: Proposal) -> None:
        """Show a proposal with its verdict, and ask once whether to apply it."""
        transcript = self.client.transcript
        if not proposal.is_worth_offering or proposal.is_users_own:
            self._show_verdict(proposal)
            self.show_draft(proposal.draft, f"Not offered: {proposals.proposal_title(proposal)}")
            return
        proposal = await self.run(requests.Rebase(proposal.id))  # only now is it known which unsaved files matter
        self._show_verdict(proposal)
        title = proposals.proposal_title(proposal)
        call = proposals.draft_call(proposal.draft, title, "pending", self.client.files.full_path)
        outcome, is_done, self.is_offering = "Not applied: ", False, True
        try:
            answer = await self._asking.run(self.client.channel.ask(call, proposals.ANSWERS))
            if answer == proposals.ACCEPT:
                await self.accept(proposal, proposal.draft)
                outcome, is_done = "", True
            elif answer == proposals.REJECT:
                await self.session.reject(proposal.id)
                outcome = "Rejected: "
                transcript.tell("The proposal is rejected, and no file was changed.")
            else:
                outcome, is_done = "Not applied yet: ", True
                transcript.tell("The proposal is waiting: /accept or /reject answers it, or say what to change.")
        finally:
            self.is_offering = False
            transcript.finish_call(call.tool_call_id, is_done, outcome + title)

    def _show_verdict(self, proposal: Proposal) -> None:
        transcript = self.client.transcript
        transcript.say_once(reword_summary(proposal.summary))
        if proposal.has_nothing_to_judge:
            transcript.tell(proposals.describe_verdict(proposal))
        else:
            transcript.show_verdict(proposal.verdict)
        if (usage := self.session.turn.usage).calls:
            transcript.tell(str(usage))

    async def accept(self, proposal: Proposal, part: Draft) -> None:
        if part == proposal.draft:
            applied = (await self.run(requests.Accept(proposal.id))).proposal
        else:
            applied = (await self.run(requests.AcceptPart(proposal.id, part))).proposal
            self.client.transcript.show_verdict(applied.verdict)
        self.client.transcript.tell(f"Applied to {format_list(applied.draft)}. /undo takes it back.")
