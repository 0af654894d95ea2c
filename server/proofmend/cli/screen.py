"""Writing to the terminal. Text from files, tests and the model is shown, and never obeyed."""

import asyncio
import io
import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TextIO

from rich.console import Console
from rich.text import Text

from proofmend.core.words import inert

Piece = str | tuple[str, str]
"""Text, or text and its style."""


def styled(*pieces: Piece) -> Text:
    return Text.assemble(*(inert(p) if isinstance(p, str) else (inert(p[0]), p[1]) for p in pieces))


class Screen:
    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        self.console = Console(file=stream, soft_wrap=True, highlight=False, markup=False, emoji=False)

    def line(self, *pieces: Piece) -> None:
        self.console.print(styled(*pieces))

    def prose(self, *pieces: Piece) -> None:
        """Wrapped between words on a terminal, and left as one line for a pipe."""
        self.console.print(styled(*pieces), soft_wrap=not self.console.is_terminal)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """By the start of a choice. Anything else is no answer."""
        self.line((question, "bold"))
        self.console.print(styled(" / ".join(f"[{c[0].lower()}]{c[1:]}" for c in choices), ": "), end="")
        typed = (await _typed_line()).strip().lower()
        return next((choice for choice in choices if typed and choice.lower().startswith(typed)), None)

    def confirm(self, question: str) -> bool:
        self.console.print(styled((f"{question} [y/N] ", "bold")), end="")
        try:
            return input().strip().lower() in ("y", "yes")
        except EOFError:
            self.line()
            return False


async def _typed_line() -> str:
    """Read in a thread that a cancel can leave behind, which is why it takes no lock on `sys.stdin`."""
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(sys.stdin.fileno(), 4096)), daemon=True).start()
    return (await asyncio.wrap_future(line)).decode(errors="replace")
