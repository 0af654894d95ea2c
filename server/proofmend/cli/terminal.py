"""The terminal as a session's client: it runs requests, shows their events, and cancels them on a signal."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import TypeVar

from proofmend.cli.errors import report_error
from proofmend.cli.live import LiveView
from proofmend.cli.results import show_proposal, show_result, show_verdict
from proofmend.cli.screen import Screen
from proofmend.core.errors import ProofmendError, SetupError
from proofmend.core.events import Asked, Choice, Event, Notice, Proposed, PytestStarted, QuestionAnswered
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.core.verdict import Status
from proofmend.session.session import Session
from proofmend.session_api.client import Capabilities, Client
from proofmend.session_api.requests import Accept, Request
from proofmend.session_api.results import ApplyResult, Proposal, TaskResult

T = TypeVar("T")
YES, NO = ("y", "yes"), ("n", "no")


def _ending_signals() -> list[signal.Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    return numbers


class Terminal(Client):
    """Connects one session at a time to the user's terminal."""

    session: Session

    def __init__(self, quiet: bool, as_json: bool, shows_remarks: bool = True) -> None:
        self.overrides = Settings()
        self.screen = Screen(sys.stdout)
        self.has_user = sys.stdin.isatty() and sys.stderr.isatty() and not as_json
        self.is_told_to_end = False
        """A signal other than Ctrl-C's has come."""
        self.asks_provisional = self.has_user and sys.platform != "win32"  # there the loop cannot watch keys
        self.is_chat = False
        self.confirms_all = False
        # A pipe is given only the last word.
        self.capabilities = Capabilities(shows_provisional=sys.stdout.isatty() and not (as_json or quiet))
        self._quiet = quiet
        self._shows_remarks = shows_remarks
        self._answers: list[asyncio.Task[None]] = []

    def open(self, root: Path, overrides: Settings, is_logged: bool = True) -> "Terminal":
        """Begin a new conversation, and its first turn."""
        self.session = Session.create(self, root, is_logged)
        self.overrides = overrides
        self.begin_turn()
        return self

    def begin_turn(self) -> None:
        self._view = LiveView(Screen(sys.stderr), self._quiet)
        self._shown_early: Proposal | None = None
        self.session.begin_turn(self.overrides)

    @property
    def root(self) -> Path:
        return self.session.conversation.root

    def run(self, request: Request[T]) -> T:
        """Run a request. Ctrl-C, and being told to terminate, cancel it and wait until its processes are gone."""

        async def run_with_signals() -> T:
            loop = asyncio.get_running_loop()

            def cancel(number: int, frame: object) -> None:
                self.is_told_to_end |= number != signal.SIGINT
                loop.call_soon_threadsafe(self.session.cancel)

            numbers = _ending_signals()
            earlier = [signal.signal(number, cancel) for number in numbers]
            try:
                return await self.session.run(request)
            finally:
                while self._answers:
                    await self._answers.pop()
                for number, handler in zip(numbers, earlier, strict=True):
                    signal.signal(number, handler)

        with self._view:
            return asyncio.run(run_with_signals())

    def on_event(self, event: Event) -> None:
        if self._shows_remarks or not isinstance(event, Notice | PytestStarted):
            self._view.show(event)
        is_early = isinstance(event, Proposed) and not event.verdict.is_final
        if is_early and (proposal := self.session.latest_proposal()):
            self._show_provisional(proposal)

    async def ask(self, question: Asked) -> QuestionAnswered | None:
        return await self._view.ask(question) if self.has_user else None

    async def confirm(self, question: str) -> bool:
        if self.confirms_all:
            return True
        if not self.has_user:
            raise SetupError("needs-consent", question, "Nothing was committed or pushed. To approve that, pass --yes.")
        screen = Screen(sys.stderr)
        screen.prose(question)
        return (await screen.choose(Asked("", question, (Choice.YES, Choice.NO)))).answer == Choice.YES

    def accept(self, proposal: Proposal) -> Proposal:
        """Apply the proposal. Returns what was applied, which after a merge is a new proposal."""
        return self.run(Accept(proposal.id)).proposal

    def has_applied(self, result: TaskResult) -> bool:
        is_ours = bool(result.proposal and not result.proposal.is_users_own)
        return is_ours and self.session.conversation.proposal_status == ProposalStatus.ACCEPTED

    def report(self, result: TaskResult) -> None:
        is_one_screen = sys.stdout.isatty() and sys.stderr.isatty()
        on_screen = [self._view.shown] if is_one_screen else []
        if (early := self._shown_early) and result.verdict:
            # The diff is shown again if there are now unrun lines to mark in it.
            on_screen += [early.diff] if early.verdict.unrun_lines == result.verdict.unrun_lines else []
            on_screen += [str(early.verdict)] if early.verdict.reasons == result.verdict.reasons else []
        self._shown_early = None
        show_result(self.screen, result, self.session.turn.usage, on_screen, self._how_to_resume)
        if self.has_applied(result) and result.status not in (Status.VERIFIED, None):
            self.screen.prose(("It is applied, and is not verified.", "bold yellow"), self._how_to_undo)

    def report_error(self, error: ProofmendError) -> None:
        report_error(error)
        screen, turn = Screen(sys.stderr), self.session.turn
        if turn.usage.calls:
            screen.hint(str(turn.usage))
        if self.session.conversation.was_interrupted and turn.has_worked:
            screen.hint(f"The work so far is kept, and {self._how_to_resume} goes on with it.")

    def report_applied(self, proposal: Proposal) -> None:
        self.screen.line((f"Applied to {format_list(proposal.draft)}.", "green"), (self._how_to_undo, "dim"))

    @property
    def _how_to_undo(self) -> str:
        return f" {'/undo' if self.is_chat else '`proofmend undo`'} takes it back."

    @property
    def _how_to_resume(self) -> str:
        return "/continue" if self.is_chat else f"`proofmend resume {self.session.conversation.id}`"

    def _show_provisional(self, proposal: Proposal) -> None:
        def take_answer(typed: str) -> None:
            self._answers.append(asyncio.create_task(self._answer_provisional(proposal, typed.lower())))

        with self._view.paused():
            show_proposal(self.screen, proposal)
            self.screen.line()
            show_verdict(self.screen, proposal.verdict)
        self._shown_early = proposal
        if self.asks_provisional:
            awaited = "the verdict" if proposal.verdict.is_provisional else "what else it changes"
            self._view.listen(f"Apply it now? [y/n], or wait for {awaited}:", take_answer)

    async def _answer_provisional(self, proposal: Proposal, typed: str) -> None:
        with self._view.paused():
            try:
                if typed in NO:
                    self.session.reject(proposal.id)
                    self.screen.hint("Not applied.")
                elif typed not in YES:
                    self.screen.hint("Waiting for the verdict.")
                elif (await self.session.accept(proposal.id)).result == ApplyResult.STALE:
                    self.screen.line(("Its files have changed, so it can be applied only after the verdict.", "yellow"))
                else:
                    self.report_applied(proposal)
            except ProofmendError as error:
                self.screen.prose(("error: ", "bold red"), str(error))
