"""Writing to the terminal, and asking on it. Control characters in any text are shown as escapes."""

import asyncio
import io
import json
import os
import re
import sys
import textwrap
from collections.abc import Mapping
from typing import TextIO, cast

from rich.console import Console
from rich.text import Text

from proofmend.cli.streams import PipeSafeStream, write
from proofmend.core.text import escape_controls

StyledText = str | tuple[str, str]
"""A piece of text, alone or with its style."""


def styled(*pieces: StyledText) -> Text:
    return Text.assemble(*(escape_controls(p) if isinstance(p, str) else (escape_controls(p[0]), p[1]) for p in pieces))


def print_json(record: Mapping[str, object]) -> None:
    """Print the record on stdout, in ASCII, so that the console's encoding does not matter."""
    write(sys.stdout, f"{json.dumps(record)}\n")


class Screen:
    """One output stream, with methods that print styled text on it and ask questions."""

    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        file = cast(TextIO, PipeSafeStream(stream))
        self.console = Console(file=file, soft_wrap=True, highlight=False, markup=False, emoji=False)

    @property
    def renders_markdown(self) -> bool:
        """A pipe gets Markdown as it is written, and so does a console that could not show a bullet."""
        return self.console.is_terminal and not self.console.options.ascii_only

    def line(self, *pieces: StyledText) -> None:
        self.console.print(styled(*pieces))

    def row(self, *pieces: StyledText, end: StyledText = "") -> None:
        """Print a line that is cut to the terminal's width, with room kept for its `end`."""
        text, ending = styled(*pieces), styled(end)
        if self.console.is_terminal:
            text.expand_tabs(4)
            if text.cell_len > (room := max(20, self.console.width - ending.cell_len)):
                text.truncate(room - 3, overflow="crop")
                text.append("...", "dim")
        self.console.print(text + ending)

    def hint(self, text: str) -> None:
        self.prose((text, "dim"))

    def prose(self, *pieces: StyledText) -> None:
        """Print text that is wrapped between words on a terminal, and left as one line for a pipe."""
        self.console.print(styled(*pieces), soft_wrap=not self.console.is_terminal)

    def wrapped(self, text: str, margin: int) -> list[str]:
        """Return the lines of `text`, wrapped for a column that starts at `margin`. A pipe gets them unwrapped."""
        width = max(30, self.console.width - margin) if self.console.is_terminal else sys.maxsize
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        return [part for line in text.split("\n") for part in wrapper.wrap(line)]

    def markdown(self, text: str) -> None:
        if not self.renders_markdown:
            self.line(text)
            return
        from proofmend.cli.markdown import render_markdown  # it is slow to import

        if lines := render_markdown(self.console, text):
            self.console.print(Text("\n").join(lines))

    def verbatim(self, text: str) -> None:
        """Print Markdown coloured but not rewritten, for text in which every character counts."""
        is_in_code = False
        for line in text.split("\n"):
            is_fence = line.lstrip().startswith("```")
            is_in_code ^= is_fence
            if is_fence or is_in_code:
                self.line((line, "dim" if is_fence else "cyan"))
            else:
                pieces = re.split(r"(`[^`]+`)", line)
                self.prose(*((piece, "cyan" if place % 2 else "") for place, piece in enumerate(pieces)))

    def prompt(self, question: str) -> None:
        _forget_typing()
        self.console.print(styled((f"{question} ", "bold")), end="")

    def drop_prompt(self) -> None:
        """Abandon a prompt, so that half an answer does not become the answer to the next question."""
        _forget_typing()
        self.line()

    def ask(self, question: str) -> str | None:
        """Return the answer, or None at the end of the input."""
        self.prompt(question)
        if not (typed := _decode(sys.stdin.buffer.readline())).endswith("\n"):
            self.line()
        return typed.strip() if typed else None

    async def ask_async(self, question: str) -> str:
        self.prompt(question)
        return (await _wait_for_line()).strip()


def _forget_typing() -> None:
    """Discard what was typed before a question, which is no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


async def _wait_for_line() -> str:
    """Wait for a line of input. A cancel leaves no reader behind, which would take the user's next line."""
    if sys.platform == "win32":
        return _decode(await asyncio.to_thread(sys.stdin.buffer.readline))  # there Ctrl-C ends the read
    loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
    return read_typed()


def read_typed() -> str:
    """Read what has been typed. The input must be ready, or this blocks."""
    return _decode(os.read(sys.stdin.fileno(), 4096))


def _decode(typed: bytes) -> str:
    return typed.decode(sys.stdin.encoding, "replace")
