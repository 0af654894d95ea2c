"""Showing a task's progress at the terminal while it works."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.spinner import Spinner

from proofmend.cli.screen import Screen, read_typed, styled
from proofmend.core import events
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import format_list
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict


class LiveView:
    """Shows events as they happen: one status line with a spinner, and above it the lines that are worth keeping."""

    def __init__(self, screen: Screen, quiet: bool) -> None:
        self.shown = ""
        """The last text of the model's that has been shown in full."""
        self._screen = screen
        self._quiet = quiet
        console = screen.console
        self._animated = console.is_interactive and console.file.isatty() and not quiet
        is_plain = console.options.ascii_only or console.legacy_windows
        self._spinner = Spinner("line" if is_plain else "dots", style="cyan")
        self._live = Live(self._spinner, console=console, transient=True, redirect_stdout=False)
        self._step = self._unfinished_line = self._thought = ""
        self._usage = Usage()
        self._shown_command = self._is_provisional = self._is_listening = False

    def __enter__(self) -> None:
        if self._animated:
            self._live.start()

    def __exit__(self, *error: object) -> None:
        self._finish_line()
        if self._animated:
            self._live.stop()

    def show(self, event: events.Event) -> None:
        line = self._screen.line
        if isinstance(event, events.VerdictReached | events.ProposalVerdictUpdated):
            self._stop_listening()
        elif isinstance(event, events.Notice):
            self._finish_line()
            if self._is_listening:
                line()
            self._screen.prose(("note: ", "bold yellow"), event.text)
        if self._quiet:
            return
        match event:
            case events.Step():
                self._step, self._thought = event.text, ""
                self._update()
                if not self._animated:
                    line(event.text + self._cost)
            case events.Progress():
                self._update(f" {event.done:,} of {event.total:,}")
            case events.PytestStarted() if not self._shown_command:
                self._shown_command = True  # the later ones differ only in their files, and are in the log
                line((f"$ {event.command}", "dim"))
            case events.Streamed(is_thinking=True):
                self._thought = (self._thought + event.text)[-200:]
                self._update(f": {' '.join(self._thought.split())[-(self._screen.console.width // 3) :]}")
            case events.Streamed():
                whole, newline, self._unfinished_line = (self._unfinished_line + event.text).rpartition("\n")
                if newline:
                    self._screen.markdown(whole, goes_on=True)
                self._update()
            case events.Retrying():
                self._finish_line()
                self._screen.prose((event.reason, "yellow"))
            case events.UsageRecorded():
                self._usage += event.usage
                self._update()
            case events.Replied():
                self._finish_line()
                self.shown = event.message.text.strip()
            case events.Compacted():
                line(("  (the earlier conversation has been summarised)", "dim"))
            case events.ToolCalled() if event.is_listed:
                self._finish_line()
                self._step = event.name
                self._update()
                line(("  > ", "cyan"), (event.title, "dim"))
            case events.ToolReturned() if event.failed:
                line((f"    {event.text.partition(chr(10))[0]}", "yellow"))
            case events.TodosUpdated():
                for todo in event.todos:
                    line((f"  {todo}", {"done": "dim", "doing": "bold", "todo": ""}[todo.status]))
            case events.Proposed() | events.ProposalVerdictUpdated():
                self._is_provisional = event.verdict.is_provisional
            case events.VerdictReached(Verdict(Status.FAILED)) if self._usage.calls and not self._is_provisional:
                line(("  x ", "red"), f"The draft failed: {format_list(event.verdict.reason_texts, 1)}")
            case events.ProposalResolved(status=ProposalStatus.WITHDRAWN):
                self._screen.prose(("The proposal is withdrawn", "bold yellow"), f": {event.reason}.")

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def listen(self, question: str, on_answer: Callable[[str], None]) -> None:
        """Ask without holding up the work. The question lapses when the verdict comes."""

        def read() -> None:
            typed = read_typed()
            self._stop_listening(is_answered=typed.endswith("\n"))
            on_answer(typed.strip())

        self.__exit__()
        self._screen.prompt(question)
        self._is_listening = True
        asyncio.get_running_loop().add_reader(sys.stdin.fileno(), read)

    def _stop_listening(self, is_answered: bool = False) -> None:
        if self._is_listening:
            self._is_listening = False
            asyncio.get_running_loop().remove_reader(sys.stdin.fileno())
            if not is_answered:
                self._screen.drop_prompt()
            self.__enter__()

    async def ask(self, question: events.Asked) -> events.QuestionAnswered:
        with self.paused():
            if question.text != self.shown:
                self._screen.line()
                self._screen.markdown(question.text)
                self.shown = question.text
            return await self._screen.choose(question)

    @property
    def _cost(self) -> str:
        return f"  ({self._usage.brief})" if self._usage.calls else ""

    def _update(self, detail: str = "") -> None:
        pieces = [self._unfinished_line] if self._unfinished_line else [self._step, (detail + self._cost, "dim")]
        self._spinner.update(text=styled(*pieces) or " ")

    def _finish_line(self) -> None:
        text, self._unfinished_line = self._unfinished_line, ""
        if text:
            self._update()
            self._screen.markdown(text)
