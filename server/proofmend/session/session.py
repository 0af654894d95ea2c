"""The one object through which a front end runs tasks and answers proposals."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Self, TypeVar

from proofmend.conversation.history import find_conversation, summarize
from proofmend.conversation.store import Conversation, UnloggedConversation
from proofmend.core.events import QuestionAnswered
from proofmend.core.log import Log
from proofmend.core.settings import Settings
from proofmend.session_api import requests
from proofmend.session_api.client import Client, Edit
from proofmend.session_api.results import (
    ApplyResult,
    ConversationStatus,
    ConversationSummary,
    Proposal,
    Resolution,
    TurnStatus,
    Undone,
)
from proofmend.tasks import pasted
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Draft

R = TypeVar("R")
_TASKS: dict[type, str] = {
    requests.Fix: "fix:fix",
    requests.Explain: "explain:explain",
    requests.RunTests: "explain:run_tests",
    requests.Verify: "verify:verify",
    requests.VerifyChanges: "verify_changes:verify_changes",
    requests.Chat: "chat:chat",
    requests.Resume: "resume:resume",
    requests.Rewind: "rewind:rewind",
    requests.Compact: "context_window:compact_now",
    requests.RunCommand: "user_commands:run_command",
    requests.Rebase: "proposals.lifecycle:rebase",
    requests.Accept: "proposals.lifecycle:rebase_and_accept",
    requests.AcceptPart: "proposals.lifecycle:accept_part",
    requests.Revise: "proposals.revise:revise",
    requests.KeepOldBehaviour: "differences:keep_old_behaviour",
    requests.AddAsTest: "differences:add_as_test",
    requests.Undo: "proposals.lifecycle:undo",
    requests.Commit: "publish:commit",
    requests.OpenPullRequest: "publish:open_pull_request",
    requests.Doctor: "doctor:run_checks",
}
"""The function in `tasks` for each request. They are named, so that a process imports only those that it runs."""


class Session:
    """One conversation in one project, as one front end sees it.

    Call `begin_turn` with the user's settings, and then `run` a request. Events and questions go to the `Client`.
    This class only forwards: the work is in `tasks`.
    """

    def __init__(self, client: Client, root: Path, conversation: Conversation) -> None:
        self._client = client
        self._root = root
        self._conversation = conversation
        self._turn: Turn

    @classmethod
    def create(cls, client: Client, root: Path, is_logged: bool = True) -> Self:
        """Begin a new conversation. One that is not logged leaves nothing in the history's folder."""
        return cls(client, root, Conversation() if is_logged else UnloggedConversation())

    @classmethod
    def reopen(cls, client: Client, wanted: str | Path) -> Self:
        """Load a stored conversation: by its id or that of a proposal or question in it, or a project's latest."""
        conversation = find_conversation(wanted)
        return cls(client, conversation.root, conversation)

    @classmethod
    def restore(cls, client: Client, root: Path, conversation: str, is_logged: bool) -> Self:
        """Take up a session that another process held. Its log may still be empty, or be only that of a test run."""
        return cls(client, root, (Conversation if is_logged else UnloggedConversation)(Log(conversation)))

    def begin_turn(self, overrides: Settings, so_far: TurnStatus | None = None) -> None:
        """Read the settings afresh, and start counting cost and notices again, or from where they were `so_far`.

        `overrides` are the front end's own settings.
        """
        self._turn = Turn(self._root, overrides, self._client, self._conversation)
        if so_far:
            self._turn.carry_on(so_far)

    @property
    def has_turn(self) -> bool:
        return hasattr(self, "_turn")

    @property
    def is_saved(self) -> bool:
        """Whether the log holds all of the conversation."""
        return self._conversation.write_error is None

    @property
    def keeps_debug_log(self) -> bool:
        return self._turn.settings.debug

    @property
    def conversation(self) -> ConversationStatus:
        return self._conversation.describe(self._root)

    @property
    def turn(self) -> TurnStatus:
        return self._turn.describe()

    def summarize(self) -> ConversationSummary:
        """Return the conversation's row in the history, with whatever another process has added to its log."""
        self._conversation.refresh()
        return summarize(self._conversation)

    async def run(self, request: requests.Request[R]) -> R:
        """Carry out a request, with the conversation locked. It raises only `ProofmendError`."""
        return await self._turn.run(self._dispatch(request))

    async def _dispatch(self, request: requests.Request[R]) -> R:
        task = resolve_name(f"proofmend.tasks.{_TASKS[type(request)]}")
        result: R = await task(self._turn, await pasted.resolve_request(self._turn, request))
        return result

    async def resolve_tests(self, tests: Sequence[str]) -> tuple[str, ...]:
        """Return the ids that `run` would take these tests for, for a front end that shows them first."""
        return await pasted.resolve_tests(self._turn, tests)

    def cancel(self) -> None:
        """Stop the running request, or else the next. `run` raises once all its processes have ended."""
        self._turn.cancel()

    def steer(self, text: str, may_answer: bool = True) -> None:
        """Take what the user types during `run`. It answers the open question if it can, and is otherwise queued.

        `may_answer` is False for text that was begun before the question appeared.
        """
        from proofmend.tasks import steering

        steering.steer(self._turn, text, may_answer)

    def read_answer(self, text: str) -> QuestionAnswered | None:
        """Return the answer, for `Resume`, that this text gives to a question at which a crash cut the work off."""
        state = self._conversation.state
        return state.question.read_answer(text) if state.question and not state.end_event else None

    def unqueue(self) -> str:
        """Take back the queued messages, and return their text."""
        from proofmend.tasks import steering

        return steering.unqueue(self._turn)

    def draft_so_far(self) -> Draft:
        """Return the model's edits as of its last finished step, also during `run` and after a cancel."""
        self._conversation.refresh()
        return self._conversation.load_draft(self._conversation.state.agent.draft)

    def describe_context(self) -> str:
        """Return, as Markdown, how full the model's context is."""
        from proofmend.tasks import context_window

        return context_window.describe_context(self._turn)

    def check_is_idle(self) -> None:
        """Raise `BusyError` if a request is running in this conversation, in any process."""
        self._conversation.check_is_idle()

    def waiting_proposal(self) -> Proposal | None:
        from proofmend.tasks.proposals.propose import waiting_proposal

        return waiting_proposal(self._turn)

    def latest_proposal(self) -> Proposal | None:
        """Return the last proposal that this turn made, with its latest verdict, whatever has become of it."""
        return self._turn.offer.proposal if self._turn.offer else None

    # These answer a proposal at once, even a provisional one while `run` is still testing it.

    async def needs_rebase(self, proposal: str) -> bool:
        """Return whether the user has changed files that the proposal's verdict rests on."""
        from proofmend.tasks.proposals import lifecycle

        return await lifecycle.needs_rebase(self._turn, proposal)

    async def accept(self, proposal: str, needs_preview: bool = False) -> Resolution:
        """Apply the proposal as it is. If the result is `STALE`, it needs a `Rebase` first."""
        from proofmend.tasks.proposals import lifecycle

        return await lifecycle.accept(self._turn, proposal, needs_preview)

    async def conclude_edit(self, proposal: str, edit: Edit, result: ApplyResult) -> Resolution | Undone | None:
        """Finish an accept or an undo whose process crashed after it had sent the edit. None means that it failed."""
        from proofmend.tasks.proposals.crash_recovery import conclude_edit

        return await conclude_edit(self._turn, proposal, edit, result)

    def reject(self, proposal: str | None = None) -> None:
        """Reject the proposal. With no id, that is the waiting one, or else the edits of unfinished work."""
        from proofmend.tasks.proposals import lifecycle

        lifecycle.reject(self._turn, proposal)

    def replace(self, proposal: str) -> None:
        """Drop the proposal, if it is still waiting, because the front end can only show a newer one."""
        from proofmend.tasks.proposals import lifecycle

        lifecycle.replace_proposal(self._turn, proposal)

    def stop_checking(self) -> None:
        """End the tests or the comparison behind a proposal, before a request that would have to wait for it."""
        from proofmend.tasks.proposals import lifecycle

        lifecycle.stop_checking(self._turn)
