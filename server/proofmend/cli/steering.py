"""What becomes of a line that the user enters while a turn runs: an answer, a command, or a queued message."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from proofmend.cli.errors import report_error
from proofmend.cli.live import LiveView
from proofmend.cli.pager import render
from proofmend.cli.questions import offer_choices
from proofmend.cli.screen import Screen
from proofmend.core.errors import ProofmendError
from proofmend.core.events import Asked, QuestionAnswered
from proofmend.session.session import Session

if TYPE_CHECKING:
    from proofmend.cli.input_line import InputLine

CommandHandler = Callable[[str], bool | None]
"""Carries out a line that is a command. It returns whether that could be done now, or None for a message in words."""


class Steering:
    """Connects the input line to one running request."""

    def __init__(
        self, line: "InputLine", session: Session, view: LiveView, screen: Screen, handle: CommandHandler
    ) -> None:
        self._line = line
        self._session = session
        self._view = view
        self._screen = screen
        self._handle_command = handle
        self._question: Asked | None = None
        self._answer: asyncio.Future[QuestionAnswered] | None = None
        self._one_question = asyncio.Lock()
        self._activity = ""
        self._holds_up_turn = False

    def render_status(self) -> str:
        status = self._view.status(self._session.conversation.queued, self._activity, self._holds_up_turn)
        return render(self._screen, lambda: self._screen.console.print(status, soft_wrap=False)).removesuffix("\n")

    def cancel(self) -> None:
        self._activity = "Stopping"
        self._session.cancel()

    async def ask(self, question: Asked, offer: str = "") -> QuestionAnswered:
        """Show a question once the user pauses in their typing, and wait for a line that answers it.

        One that comes with its own `offer` is not the session's, and does not hold up the turn.
        """
        async with self._one_question:
            self._activity = "A question will appear when you stop typing"
            try:
                await self._line.wait_for_pause()
            finally:
                self._activity = ""
            if not offer:
                self._view.show_question(question)
            self._screen.prose((offer or offer_choices(self._screen, question), "bold"))
            self._question, self._answer = question, asyncio.get_running_loop().create_future()
            self._holds_up_turn = not offer
            try:
                with self._line.open_for_answer():
                    return await self._answer
            finally:
                self._question = self._answer = None
                self._holds_up_turn = False

    def take_line(self, text: str) -> bool:
        text = text.strip()
        try:
            is_a_choice = self._question and text in self._question.choices
            if not is_a_choice and (was_run := self._handle_command(text)) is not None:
                return was_run
            if not self._try_as_answer(text) and text:
                self._session.steer(text, may_answer=False)
        except ProofmendError as error:
            report_error(error)
            return False
        return True

    def _try_as_answer(self, text: str) -> bool:
        if not (self._question and self._answer) or self._answer.done():
            return False
        if not (answered := self._question.read_answer(text) if text else QuestionAnswered(self._question.id)):
            self._screen.hint("That is none of the choices, so the question is still open.")
            return False
        self._screen.prose(("answer> ", "bold yellow"), answered.answer or text or "none")
        self._answer.set_result(answered)
        return True
