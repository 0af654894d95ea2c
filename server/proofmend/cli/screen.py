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
from proofmend.core.events import Asked, Choice, QuestionAnswered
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
        self._is_in_code = False

    def line(self, *pieces: StyledText) -> None:
        self.console.print(styled(*pieces))

    def hint(self, text: str) -> None:
        self.line((text, "dim"))

    def prose(self, *pieces: StyledText) -> None:
        """Print text that is wrapped between words on a terminal, and left as one line for a pipe."""
        self.console.print(styled(*pieces), soft_wrap=not self.console.is_terminal)

    def wrapped(self, text: str, margin: int) -> list[str]:
        """Return the lines of `text`, wrapped for a column that starts at `margin`. A pipe gets them unwrapped."""
        width = max(30, self.console.width - margin) if self.console.is_terminal else sys.maxsize
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        return [part for line in text.split("\n") for part in wrapper.wrap(line)]

    def markdown(self, text: str, goes_on: bool = False) -> None:
        """Print Markdown coloured but not rewritten, so that it can be shown a line at a time, and copied."""
        for line in text.split("\n"):
            is_fence = line.lstrip().startswith("```")
            self._is_in_code ^= is_fence
            if is_fence or self._is_in_code:
                self.line((line, "dim" if is_fence else "cyan"))
            else:
                plain = "bold" if re.match(r"#+ ", line) else ""
                pieces = re.split(r"(`[^`]+`|\*\*[^*]+\*\*)", line)
                styles = ({"`": "cyan", "*": "bold"}[piece[0]] if i % 2 else plain for i, piece in enumerate(pieces))
                self.prose(*zip(pieces, styles, strict=True))
        self._is_in_code &= goes_on

    async def choose(self, question: Asked) -> QuestionAnswered:
        """Ask a question. A choice is picked by its number, first letter or first word; anything else is words."""
        choices = question.choices
        letters = [choice[0].lower() for choice in choices]
        if len(set(letters)) == len(letters) and sum(map(len, choices)) < 50:
            offer = " / ".join(f"[{letter}]{choice[1:]}" for letter, choice in zip(letters, choices, strict=True))
        else:
            letters = [str(number) for number in range(1, len(choices) + 1)]
            for letter, choice in zip(letters, choices, strict=True):
                self.line((f"  {letter}. ", "cyan"), choice)
            offer = "a number"
        offer = ", or ".join(filter(None, (offer, question.in_words)))
        self.prompt(f"{offer}:")
        typed = (await _wait_for_line()).strip()
        for letter, choice in zip(letters, choices, strict=True):
            agrees = choice in (Choice.ONCE, Choice.APPROVE) and typed.lower() in ("y", "yes")
            first_word = [] if letter.isdigit() else choice.lower().split()[:1]
            if agrees or typed.lower() in (letter, choice.lower(), *first_word):
                return QuestionAnswered(question.id, choice)
        return QuestionAnswered(question.id, words=typed)

    def prompt(self, question: str) -> None:
        _forget_typing()
        self.console.print(styled((f"{question} ", "bold")), end="")

    def drop_prompt(self) -> None:
        """Abandon a prompt, so that half an answer does not become the answer to the next question."""
        _forget_typing()
        self.line()

    def ask(self, question: str) -> str:
        self.console.print(styled((f"{question} ", "bold")), end="")
        if not (typed := _decode(sys.stdin.buffer.readline())).endswith("\n"):
            self.line()
        return typed.strip()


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
