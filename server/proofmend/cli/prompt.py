"""Reading the user's next message, with editing, pasting of several lines, and completion."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyBindings

from proofmend.analysis.mention_completion import Mentionable
from proofmend.core.errors import SetupError


class Prompt:
    """The chat's input line. On a terminal it offers editing and completion, and otherwise it reads plain lines."""

    def __init__(self, root: Path, commands: Callable[[], Mapping[str, str]]) -> None:
        self._root = root
        self._commands = commands
        self._session: PromptSession[str] | None = None
        if sys.stdin.isatty() and sys.stdout.isatty():
            keys = KeyBindings()
            keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
            self._session = PromptSession(key_bindings=keys, complete_in_thread=True, reserve_space_for_menu=5)

    def read(self, mode: str) -> str | None:
        """Return the next message, or None at the end of the input. From a pipe, each line is a message."""
        if self._session is None:
            return sys.stdin.buffer.readline().decode(errors="replace") or None
        try:
            label = [("", "\n"), ("bold ansicyan", f"{mode}> ")]
            return self._session.prompt(list(label), completer=_Completer(self._root, self._commands()))
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None


class _Completer(Completer):
    def __init__(self, root: Path, commands: Mapping[str, str]) -> None:
        self._root = root
        self._commands = commands

    @cached_property
    def _mentionable(self) -> Mentionable | None:
        with suppress(SetupError, OSError):
            return Mentionable(self._root)
        return None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if re.fullmatch(r"/[\w-]*", typed):
            for name, about in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=about)
        elif (mention := re.search(r"(?:^|\s)@(\S*)$", typed)) and self._mentionable:
            yield from (Completion(name, -len(mention[1])) for name in self._mentionable.like(mention[1]))
