"""Writing to the terminal. Text from files, tests and the model is shown, and never obeyed."""

import io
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

    def confirm(self, question: str) -> bool:
        self.console.print(styled((f"{question} [y/N] ", "bold")), end="")
        try:
            return input().strip().lower() in ("y", "yes")
        except EOFError:
            self.line()
            return False
