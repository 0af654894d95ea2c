"""Completing commands and mentions in the input line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from proofmend.analysis.mention_completion import Mentionable
from proofmend.core.errors import SetupError
from proofmend.core.text import escape_controls
from proofmend.session import queries


class MessageCompleter(Completer):
    """Completes from the project as it is when first asked. Each message gets a new one, since files change."""

    def __init__(self, root: Path, has_commands: bool) -> None:
        self._root = root
        self._has_commands = has_commands

    @cached_property
    def _commands(self) -> dict[str, str]:
        return {command.name: command.description for command in queries.list_slash_commands(self._root)}

    @cached_property
    def _mentionable(self) -> Mentionable | None:
        with suppress(SetupError, OSError):
            return Mentionable(self._root)
        return None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if self._has_commands and re.fullmatch(r"/[\w-]*", typed):
            for name, about in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=escape_controls(about))
        elif (mention := re.search(r"(?:^|\s)@(\S*)$", typed)) and self._mentionable:
            yield from (Completion(name, -len(mention[1])) for name in self._mentionable.like(mention[1]))
