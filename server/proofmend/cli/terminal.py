"""The terminal as a session's client: it runs requests, shows their events, and cancels them on a signal."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from proofmend.cli.errors import report_error
from proofmend.cli.live import LiveView
from proofmend.cli.pager import needs_pager, render, run_pager
from proofmend.cli.questions import DIFF, NO, PICK, YES, choose
from proofmend.cli.results import ShowLong, show_diff, show_proposal, show_proposal_verdict, show_result, show_verdict
from proofmend.cli.screen import Screen
from proofmend.cli.steering import CommandHandler, Steering
from proofmend.cli.update_offer import offer_update
from proofmend.core import events
from proofmend.core.errors import ProofmendError, SetupError
from proofmend.core.events import Asked, Choice, QuestionAnswered
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.settings import Settings
from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Status
from proofmend.session.environments import keep_environments
from proofmend.session.session import Session
from proofmend.session_api.chat_commands import ChatCommand
from proofmend.session_api.client import Capabilities, Client
from proofmend.session_api.requests import Accept, AcceptPart, Request
from proofmend.session_api.results import ApplyResult, Proposal, TaskResult
from proofmend.session_api.set_up_notices import SetUpNotices
from proofmend.workspace.draft import Draft

if TYPE_CHECKING:
    from proofmend.cli.input_line import InputLine

T = TypeVar("T")
_EARLY_QUESTION = Asked("", "", (Choice.YES, Choice.NO, *DIFF, *PICK, ChatCommand.ACCEPT, ChatCommand.REJECT))
"""A proposal that is still being checked takes the answers that a final one does, so that none goes to the model."""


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
        # A pipe is given only the final verdict.
        self.capabilities = Capabilities(shows_provisional=sys.stdout.isatty() and not (as_json or quiet))
        self.input_line: InputLine | None = None
        self.handle_command: CommandHandler = lambda text: None
        """This is offered each line that is entered during a turn."""
        self._quiet = quiet
        self._shows_remarks = shows_remarks
        self._set_up_notices = SetUpNotices()
        self._steering: Steering | None = None
        self._side_tasks: list[asyncio.Task[None]] = []
        self._early_question: asyncio.Task[None] | None = None
        self._update_offers: list[events.UpdateCommandOffered] = []
        self._is_paging = False
        self._lasting_loop: asyncio.Runner | None = None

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

    @property
    def is_taking_input(self) -> bool:
        """Whether a request is running behind the input line."""
        return self._steering is not None

    def use_input_line(self) -> None:
        """From now on let the user edit what they type, and type while a turn runs, if the terminal can do that."""
        if not self.input_line and sys.stdin.isatty() and sys.stdout.isatty():
            from proofmend.cli.input_line import InputLine  # prompt_toolkit is slow to import

            if not self.screen.console.is_dumb_terminal:
                self.input_line = InputLine(self.root, self.is_chat, self._run_loop)

    def run(self, request: Request[T]) -> T:
        """Run a request. Ctrl-C, and being told to terminate, cancel it and wait until its processes are gone."""

        async def run_with_signals() -> T:
            loop = asyncio.get_running_loop()

            def cancel(number: int, frame: object) -> None:
                if self._is_paging and number == signal.SIGINT:
                    return
                self.is_told_to_end |= number != signal.SIGINT
                loop.call_soon_threadsafe(self.session.cancel)

            numbers = _ending_signals()
            earlier = [signal.signal(number, cancel) for number in numbers]
            try:
                async with self._taking_input():
                    try:
                        return await self.session.run(request)
                    finally:
                        self._drop_early_question()
                        while self._side_tasks:
                            await self._side_tasks.pop()
            finally:
                for number, handler in zip(numbers, earlier, strict=True):
                    signal.signal(number, handler)

        # The old Windows console is coloured by calls, and not by text that could be held back.
        self._view.has_input_line = bool(self.input_line and self.has_user and not self.screen.console.legacy_windows)
        with self._view:
            return self._run_loop(run_with_signals())

    @contextmanager
    def keeping_environments(self) -> Iterator[None]:
        """Let the block's requests share a test environment.

        Its processes belong to one event loop, which the input line keeps running between requests, so that they can
        be ended when they are idle. Without an input line, nothing is kept.
        """
        if not self.input_line:
            yield
            return
        with asyncio.Runner() as self._lasting_loop:
            self._run_loop((stack := AsyncExitStack()).enter_async_context(keep_environments()))
            try:
                yield
            finally:
                self._run_loop(stack.aclose())
                self._lasting_loop = None

    def _run_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return self._lasting_loop.run(work) if self._lasting_loop else asyncio.run(work)

    @asynccontextmanager
    async def _taking_input(self) -> AsyncIterator[None]:
        if not (self.input_line and self._view.has_input_line):
            yield
            return
        self._steering = Steering(self.input_line, self.session, self._view, self.screen, self.handle_command)
        try:
            async with self.input_line.during_turn(self._steering):
                yield
                if self._update_offers:
                    await self.input_line.wait_for_pause()
        finally:
            self._steering = None

    def on_event(self, event: events.Event) -> None:
        if not self._set_up_notices.admit(event):
            return
        if self._shows_remarks or not isinstance(event, events.Notice | events.PytestStarted):
            self._view.show(event)
        if isinstance(event, events.UpdateCommandOffered):
            self._update_offers.append(event)
        elif (
            isinstance(event, events.VerdictReached | events.ProposalVerdictUpdated)
            and not event.verdict.is_provisional
        ):
            self._drop_early_question()
        is_early = isinstance(event, events.Proposed) and not event.verdict.is_final
        if is_early and (proposal := self.session.latest_proposal()):
            self._show_provisional(proposal)

    async def ask(self, question: Asked) -> QuestionAnswered | None:
        if self._steering:
            self._drop_early_question()
            return await self._steering.ask(question)
        return await self._view.ask(question) if self.has_user else None

    def ask_line(self, question: str) -> str | None:
        """Ask between requests. None means that the input has ended."""
        if not self.input_line:
            return self.screen.ask(question)
        self.screen.prose((question, "bold"))
        typed = self.input_line.ask()
        return typed and typed.strip()

    def page(self, show: Callable[[], None]) -> None:
        """Call a function that prints on the screen. If that is more than fits, it goes to the user's pager."""
        if not self.is_too_long(show):
            show()
        elif self._steering:
            self._start_side_task(self._page_during_turn(render(self.screen, show)))
        else:
            earlier = signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is the pager's
            try:
                run_pager(render(self.screen, show))
            finally:
                signal.signal(signal.SIGINT, earlier)

    async def _page_during_turn(self, rendered: str) -> None:
        assert self.input_line
        async with self.input_line.lend_terminal():
            self._is_paging = True
            try:
                await asyncio.to_thread(run_pager, rendered)
            finally:
                self._is_paging = False

    def is_too_long(self, show: Callable[[], None]) -> bool:
        """Return whether `page` would open the pager for what this function prints."""
        return self.screen.console.is_terminal and needs_pager(self.screen, render(self.screen, show))

    def show_if_short(self, show: Callable[[], None]) -> None:
        """Print a diff that fits on the screen. A pager that opened unasked would take the user's next keys."""
        if self.is_too_long(show):
            length = pluralize(render(self.screen, show).count("\n"), "line")
            self.screen.hint(f"The diff has {length}. {'/diff' if self.is_chat else 'The answer d'} shows it.")
        else:
            show()

    def _start_side_task(self, work: Coroutine[Any, Any, None]) -> None:
        self._side_tasks.append(asyncio.create_task(work))

    async def confirm(self, question: str) -> bool:
        if self.confirms_all:
            return True
        if not self.has_user:
            raise SetupError("needs-consent", question, "Nothing was committed or pushed. To approve that, pass --yes.")
        screen = Screen(sys.stderr)
        screen.prose(question)
        return (await choose(screen, Asked("", question, (Choice.YES, Choice.NO)))).answer == Choice.YES

    def accept(self, proposal: Proposal, part: Draft | None = None) -> Proposal:
        """Apply the proposal, or a part, which is then tested. Returns what was applied, with the verdict on that."""
        if part is None or part == proposal.draft:
            return self.run(Accept(proposal.id)).proposal
        return self.run(AcceptPart(proposal.id, part)).proposal

    def has_applied(self, result: TaskResult) -> bool:
        is_ours = bool(result.proposal and not result.proposal.is_users_own)
        status = self.session.conversation.proposal_status
        return is_ours and status in (ProposalStatus.ACCEPTED, ProposalStatus.PARTLY_ACCEPTED)

    def report(self, result: TaskResult, show_long: ShowLong = lambda show: show()) -> None:
        is_one_screen = sys.stdout.isatty() and sys.stderr.isatty()
        on_screen = [self._view.shown] if is_one_screen else []
        if (early := self._shown_early) and result.verdict:
            # The diff is shown again if there are now unrun lines to mark in it.
            on_screen += [early.diff] if early.verdict.unrun_lines == result.verdict.unrun_lines else []
            on_screen += [str(early.verdict)] if early.verdict.reasons == result.verdict.reasons else []
        self._shown_early = None
        show_result(self.screen, result, self.session.turn.usage, on_screen, self._how_to_resume, show_long)
        if self.has_applied(result) and result.status not in (Status.VERIFIED, None):
            self.screen.prose(("It is applied, and is not verified.", "bold yellow"), self._how_to_undo)

    def report_error(self, error: ProofmendError) -> None:
        report_error(error)
        screen, turn = Screen(sys.stderr), self.session.turn
        if turn.usage.calls:
            screen.hint(str(turn.usage))
        if self.session.conversation.was_interrupted and turn.has_worked:
            screen.hint(f"The work so far is kept, and {self._how_to_resume} goes on with it.")
        if not self.is_chat and (count := len(self.session.conversation.queued)):
            screen.hint(f"{self._how_to_resume} also sends the {pluralize(count, 'message')} that you queued.")

    def report_applied(self, proposal: Proposal) -> None:
        is_part = self.session.conversation.proposal_status == ProposalStatus.PARTLY_ACCEPTED
        if is_part:
            self.screen.line()
            show_proposal_verdict(self.screen, proposal)
        applied = f"{'Your part is applied' if is_part else 'Applied'} to {format_list(proposal.draft)}"
        if is_part and proposal.verdict.status != Status.VERIFIED and not proposal.has_nothing_to_judge:
            self.screen.prose((f"{applied}, and is not verified.", "bold yellow"), (self._how_to_undo, "dim"))
        else:
            self.screen.prose((f"{applied}.", "green"), (self._how_to_undo, "dim"))

    def offer_updates(self, may_ask: bool = True) -> None:
        """Show the commands that would update the user's environment after an accept, and offer to run them."""
        while self._update_offers:
            if may_ask and self.has_user and sys.stdout.isatty():
                offer_update(self.screen, self._update_offers.pop(0), self.ask_line)
            else:
                offer_update(Screen(sys.stderr), self._update_offers.pop(0), None)

    @property
    def _how_to_undo(self) -> str:
        return f" {'/undo' if self.is_chat else '`proofmend undo`'} takes it back."

    @property
    def _how_to_resume(self) -> str:
        return "/continue" if self.is_chat else f"`proofmend resume {self.session.conversation.id}`"

    def _show_provisional(self, proposal: Proposal) -> None:
        def take_answer(typed: str) -> None:
            self._start_side_task(self._answer_provisional(proposal, typed.lower()))

        async def ask_in_input_line(steering: Steering, offer: str) -> None:
            while (typed := (await steering.ask(_EARLY_QUESTION, offer)).answer) in DIFF + PICK:
                if typed in DIFF:
                    self.page(lambda: show_diff(self.screen, proposal.diff))
                else:
                    self.screen.hint("Parts can be picked once the checks have ended.")
            take_answer(typed)

        with self._view.paused():
            show_proposal(self.screen, proposal, self.show_if_short if self.is_chat else lambda show: show())
            self.screen.line()
            show_verdict(self.screen, proposal.verdict)
        self._shown_early = proposal
        awaited = "the verdict" if proposal.verdict.is_provisional else "what else it changes"
        question = f"Apply it now? [y/n], or wait for {awaited}:"
        if self.asks_provisional and self._steering:
            self._drop_early_question()
            self._early_question = asyncio.create_task(ask_in_input_line(self._steering, question))
        elif self.asks_provisional:
            self._view.listen(question, take_answer)

    def _drop_early_question(self) -> None:
        if self._early_question:
            self._early_question.cancel()

    async def _answer_provisional(self, proposal: Proposal, typed: str) -> None:
        with self._view.paused():
            try:
                if typed in (*NO, ChatCommand.REJECT):
                    self.session.reject(proposal.id)
                    self.screen.hint("Not applied.")
                elif typed not in (*YES, ChatCommand.ACCEPT):
                    self.screen.hint("Waiting for the verdict.")
                elif (await self.session.accept(proposal.id)).result == ApplyResult.STALE:
                    self.screen.line(("Its files have changed, so it can be applied only after the verdict.", "yellow"))
                else:
                    self.report_applied(proposal)
            except ProofmendError as error:
                self.screen.prose(("error: ", "bold red"), str(error))
