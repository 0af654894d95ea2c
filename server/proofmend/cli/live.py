"""Showing a task's progress at the terminal while it works."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from proofmend.cli import questions, steps
from proofmend.cli.screen import Screen, read_typed, styled
from proofmend.core import events
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import cap_list, format_list
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict

if TYPE_CHECKING:
    from proofmend.cli.markdown import MarkdownStream


class LiveView:
    """Shows events as they happen: a status with a spinner, and above it the lines that are worth keeping."""

    def __init__(self, screen: Screen, quiet: bool) -> None:
        self.shown = ""
        """The last text of the model's that has been shown in full."""
        self.has_input_line = False
        """The input line draws the status, so this view does not."""
        self._screen = screen
        self._quiet = quiet
        console = screen.console
        self._animated = console.is_interactive and console.file.isatty() and not quiet
        is_plain = console.options.ascii_only or console.legacy_windows
        self._spinner = Spinner("line" if is_plain else "dots", style="cyan")
        self._live = Live(console=console, transient=True, redirect_stdout=False)
        self._step = self._detail = self._thought = self._unfinished_line = ""
        self._reply: MarkdownStream | None = None
        self._preview: tuple[str, list[Text]] = ("", [])
        self._running_calls: dict[str, str] = {}
        self._usage = Usage()
        self._shown_command = self._is_provisional = self._is_listening = False

    def __enter__(self) -> None:
        if self._animated and not self.has_input_line:
            self._live.update(self.status())
            self._live.start()

    def __exit__(self, *error: object) -> None:
        self._finish_reply()
        self._live.stop()

    def status(self, queued: Sequence[str] = (), activity: str = "", is_idle: bool = False) -> RenderableType:
        """Return the end of the reply so far, what is being done, and the messages that wait."""
        rows: list[RenderableType] = list(self._render_preview())
        if not is_idle:
            doing = [activity] if activity else [*self._running_calls.values(), self._step or "Working"][:1]
            text = styled(*doing, ("" if activity else self._detail + self._cost, "dim"))
            self._spinner.update(text=self._fit(text, 2))
            rows += [Text(), self._spinner] if self.has_input_line or rows else [self._spinner]
        for message in cap_list(list(queued), 4):
            rows.append(self._fit(styled(("queued: ", "yellow"), " ".join(message.split()))))
        return Group(*rows)

    def show(self, event: events.Event) -> None:
        line = self._screen.line
        if (
            isinstance(event, events.VerdictReached | events.ProposalVerdictUpdated)
            and not event.verdict.is_provisional
        ):
            self._stop_listening()
        elif isinstance(event, events.Notice) and not (event.is_progress and self._quiet):
            self._finish_reply()
            if self._is_listening:
                line()
            self._screen.prose(("note: ", "bold yellow"), event.text)
        elif isinstance(event, events.CommandRan):
            steps.show_command_result(self._screen if self._animated else Screen(sys.stdout), event)
        if self._quiet:
            return
        match event:
            case events.Step():
                self._step, self._thought, self._detail = event.text, "", ""
                if not self._animated:
                    line(event.text + self._cost)
            case events.Progress():
                self._detail = f" {event.done:,} of {event.total:,}"
            case events.PytestStarted() if not (self._shown_command or self.has_input_line):
                self._shown_command = True  # the later ones differ only in their files, and are in the log
                line((f"$ {event.command}", "dim"))
            case events.Streamed(is_thinking=True):
                self._thought = (self._thought + event.text)[-200:]
                self._detail = f": {' '.join(self._thought.split())[-(self._screen.console.width // 3) :]}"
            case events.Streamed():
                self._detail = ""
                self._add_to_reply(event.text)
            case events.Retrying():
                self._finish_reply()
                self._screen.prose((event.reason, "yellow"))
            case events.UsageRecorded():
                self._usage += event.usage
            case events.Replied():
                self._finish_reply()
                self.shown = event.message.text.strip()
            case events.MessageDequeued(was_sent=True):
                line()
                steps.show_user_message(self._screen, event.text)
            case events.Compacted():
                line(("  (the earlier conversation has been summarised)", "dim"))
            case events.ToolCalled() if event.is_listed:
                self._finish_reply()
                self._running_calls[event.id], self._detail = event.title, ""
            case events.ToolReturned() if event.id in self._running_calls:
                steps.show_call(self._screen, self._running_calls.pop(event.id), event)
            case events.ToolReturned() if event.failed:
                self._screen.row((f"    {event.text.partition(chr(10))[0]}", "yellow"))
            case events.Stopped():
                self._finish_reply()
                for call in list(self._running_calls):
                    steps.show_call(self._screen, self._running_calls.pop(call), None)
            case events.TodosUpdated():
                self._finish_reply()
                steps.show_todos(self._screen, event.todos)
            case events.Proposed() | events.ProposalVerdictUpdated():
                self._is_provisional = event.verdict.is_provisional
            case events.VerdictReached(Verdict(Status.FAILED)) if self._usage.calls and not self._is_provisional:
                line(("  x ", "red"), f"The draft failed: {format_list(event.verdict.reason_texts, 1)}")
            case events.ProposalResolved(status=ProposalStatus.WITHDRAWN):
                self._screen.prose(("The proposal is withdrawn", "bold yellow"), f": {event.reason}.")
        if self._live.is_started:
            self._live.update(self.status())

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

    def show_question(self, question: events.Asked) -> None:
        self._finish_reply()
        if question.text != self.shown:
            questions.show_question(self._screen, question)
        if events.Choice.APPROVE in question.choices:
            self.shown = question.text

    async def ask(self, question: events.Asked) -> events.QuestionAnswered:
        with self.paused():
            self.show_question(question)
            return await questions.choose(self._screen, question)

    @property
    def _cost(self) -> str:
        return f"  ({self._usage.brief})" if self._usage.calls else ""

    def _fit(self, text: Text, margin: int = 0) -> Text:
        text.truncate(self._screen.console.width - margin - 1, overflow="crop")
        return text

    def _add_to_reply(self, piece: str) -> None:
        """Print what the piece completes: a block of Markdown, or where that is not rendered, a line."""
        if not self._screen.renders_markdown:
            whole, newline, self._unfinished_line = (self._unfinished_line + piece).rpartition("\n")
            if newline:
                self._screen.line(whole)
            return
        from proofmend.cli.markdown import MarkdownStream  # it is slow to import

        self._reply = self._reply or MarkdownStream()
        self._print_blocks(self._reply.add(piece))

    def _finish_reply(self) -> None:
        text, self._unfinished_line = self._unfinished_line, ""
        blocks = self._reply.finish() if self._reply else ""
        if self._live.is_started:
            self._live.update(self.status())
        if text:
            self._screen.line(text)
        self._print_blocks(blocks)

    def _print_blocks(self, blocks: str) -> None:
        if blocks.strip():
            self._screen.line()
            self._screen.markdown(blocks)

    def _render_preview(self) -> list[Text]:
        if not self._reply:
            return [styled(self._unfinished_line)] if self._unfinished_line else []
        from proofmend.cli.markdown import render_markdown

        room = max(1, self._screen.console.height // 2)
        if (text := self._reply.preview(room)) != self._preview[0]:
            lines = render_markdown(self._screen.console, text)[-room:]
            self._preview = (text, [Text(), *lines] if lines else [])
        return self._preview[1]
