"""A task's events as they happen: one line that changes, and above it what is worth keeping."""

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from proofmend.cli.screen import Screen, styled
from proofmend.core import events
from proofmend.core.verdict import Status
from proofmend.core.words import listed


class LiveView:
    def __init__(self, screen: Screen, quiet: bool) -> None:
        self._screen = screen
        self._quiet = quiet
        self._animated = screen.console.is_terminal and not quiet
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(self._spinner, console=screen.console, transient=True, redirect_stdout=False)
        self._step = ""
        self._unfinished_line = ""
        self._shown_command = False
        self._has_model = False

    def __enter__(self) -> None:
        if self._animated:
            self._live.start()

    def __exit__(self, *error: object) -> None:
        self._finish_line()
        if self._animated:
            self._live.stop()

    def show(self, event: events.Event) -> None:
        line = self._screen.line
        if isinstance(event, events.Notice):
            self._finish_line()
            self._screen.prose(("note: ", "bold yellow"), event.text)
        if self._quiet:
            return
        match event:
            case events.Step():
                self._step = event.text
                self._update()
                if not self._animated:
                    line(event.text)
            case events.Progress():
                self._update(f" {event.done:,} of {event.total:,}")
            case events.PytestStarted() if not self._shown_command:
                self._shown_command = True  # the later ones differ only in their files, and are in the log
                line((f"$ {event.command}", "dim"))
            case events.TextStreamed():
                *whole, self._unfinished_line = (self._unfinished_line + event.text).split("\n")
                for text in whole:
                    line(text)
                self._update()
            case events.Replied():
                self._has_model = True
                self._finish_line()
            case events.ToolCalled() if event.name != "propose":
                self._step = event.name
                self._update()
                line(("  > ", "cyan"), (event.title, "dim"))
            case events.ToolReturned() if event.failed:
                line((f"    {event.text.partition(chr(10))[0]}", "yellow"))
            case events.Judged() if event.verdict.status == Status.FAILED and self._has_model:
                line(("  x ", "red"), f"The draft failed: {listed(event.verdict.reasons, 1)}")

    async def ask(self, question: events.Asked) -> str | None:
        self.__exit__()
        self._screen.line()
        try:
            return await self._screen.choose(question.text, question.choices)
        finally:
            self.__enter__()

    def _update(self, detail: str = "") -> None:
        text: Text = styled(self._unfinished_line) if self._unfinished_line else styled(self._step, (detail, "dim"))
        self._spinner.update(text=text or " ")

    def _finish_line(self) -> None:
        text, self._unfinished_line = self._unfinished_line, ""
        if text:
            self._update()
            self._screen.line(text)
