"""The commands that the chat itself carries out. Every front end takes their names, arguments and words from here."""

import re
import shlex
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import PurePosixPath

from proofmend.core.braces import close_up_braces
from proofmend.core.errors import SetupError
from proofmend.core.markdown import plain, span
from proofmend.core.text import format_list
from proofmend.core.usage import Usage
from proofmend.session_api.results import RewindPoint
from proofmend.workspace.draft import Draft
from proofmend.workspace.globs import Glob

SHELL_MARK = "!"
MOST_CONVERSATIONS = 30
"""The number that /resume lists in an editor."""
HELP_REMARK = "A mode, /reject or /commit can be followed by a message."
COMMAND_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
SLASH_COMMAND = re.compile(rf"(/{COMMAND_NAME})(?:\s+(.*))?", re.DOTALL)
"""Matches any slash command, also one of the user's own, and the words after it."""


class ChatCommand(StrEnum):
    """A command, as the user types it."""

    ASK = "/ask"
    PLAN = "/plan"
    EDIT = "/edit"
    FIX = "/fix"
    DIFF = "/diff"
    ACCEPT = "/accept"
    REJECT = "/reject"
    UNDO = "/undo"
    COMMIT = "/commit"
    CONTINUE = "/continue"
    UNQUEUE = "/unqueue"
    REWIND = "/rewind"
    MODEL = "/model"
    COST = "/cost"
    CONTEXT = "/context"
    COMPACT = "/compact"
    RESUME = "/resume"
    NEW = "/new"
    CLEAR = "/clear"
    HELP = "/help"
    QUIT = "/quit"
    SHELL = SHELL_MARK

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self]

    @property
    def works_during_a_turn(self) -> bool:
        return self in _DURING_A_TURN


_DESCRIPTIONS = {
    ChatCommand.ASK: "answer questions, and change nothing",
    ChatCommand.PLAN: "make a plan for you to approve, and then carry it out",
    ChatCommand.EDIT: "make changes, and propose them",
    ChatCommand.FIX: "fix the failing tests, or those named, in a new conversation",
    ChatCommand.DIFF: "show the proposal, or the model's changes so far",
    ChatCommand.ACCEPT: "apply the proposal, or only the files named",
    ChatCommand.REJECT: "drop the proposal, or the edits of unfinished work",
    ChatCommand.UNDO: "take back the last proposal that was applied",
    ChatCommand.COMMIT: "commit the last proposal that was applied, and none of your other changes",
    ChatCommand.CONTINUE: "go on with work that was cut off",
    ChatCommand.UNQUEUE: "take back the messages that wait for the model's next step",
    ChatCommand.REWIND: "go back to an earlier message; your files stay as they are",
    ChatCommand.MODEL: "list the models, or switch to the one named",
    ChatCommand.COST: "show what this conversation has cost",
    ChatCommand.CONTEXT: "show how full the model's context is",
    ChatCommand.COMPACT: "summarise the conversation to make room; you can say what to keep",
    ChatCommand.RESUME: "open an earlier conversation",
    ChatCommand.NEW: "begin a new conversation",
    ChatCommand.CLEAR: "the same as /new",
    ChatCommand.HELP: "list these commands",
    ChatCommand.QUIT: "leave the chat",
    ChatCommand.SHELL: "run a command on a sandboxed copy with the model's changes; the model sees its output",
}
_DURING_A_TURN = (ChatCommand.DIFF, ChatCommand.UNQUEUE, ChatCommand.COST, ChatCommand.CONTEXT, ChatCommand.HELP)
_WORD_AND_REST = re.compile(r"(/\w+)(?:\s+(.*))?", re.DOTALL)
_GLOB_MARK = re.compile(r"[*?\[{,]")


def parse_chat_command(text: str) -> tuple[ChatCommand, str] | None:
    """Return the command that `text` begins with, and the words after it. A message in words has none."""
    text = text.strip()
    if is_shell_command(text):
        return ChatCommand.SHELL, text.removeprefix(SHELL_MARK).strip()
    if (match := _WORD_AND_REST.fullmatch(text)) and match[1].lower() in _DESCRIPTIONS:
        return ChatCommand(match[1].lower()), match[2] or ""
    return None


def is_shell_command(text: str) -> bool:
    """A pasted Markdown image, or a banner of pytest's, begins with the same mark and is no command."""
    return text.startswith(SHELL_MARK) and not text.startswith(("![", "!!", "!="))


def help_in_markdown(descriptions: Mapping[str, str]) -> str:
    """Return the answer to /help. The descriptions are escaped, since a project's own commands describe themselves."""
    return "\n".join([*(f"- {span(name)}: {plain(text)}" for name, text in descriptions.items()), "", HELP_REMARK])


def describe_cost(usage: Usage) -> str:
    return "No model has been called in this conversation." if usage == Usage() else str(usage)


def check_can_rewind(points: Sequence[RewindPoint]) -> None:
    if not points:
        raise SetupError("bad-arguments", "This conversation has no message to go back to.")


def parse_message_number(words: str) -> int:
    """Return the number that follows /rewind, as in `2`, `#2` or `2.`. The request checks that the message exists."""
    if not re.fullmatch(r"[0-9]{1,9}", number := words.strip().strip("#.")):
        raise SetupError("bad-arguments", "/rewind takes the number of a message.", "By itself it lists them.")
    return int(number)


def choose_files(draft: Draft, words: str) -> Draft:
    """Return the part of a draft in the files, folders and globs that `words` name. A unique file name is enough.

    A name that begins with `!` is left out: of the other names' files, or else of the whole draft.
    """
    names = [words] if words in draft else _split_names(words)
    wanted = [name for name in names if name in draft or not name.startswith("!")]
    chosen = {path for name in wanted for path in _find_in_draft(draft, name)} if wanted else set(draft)
    chosen -= {path for name in names if name not in wanted for path in _find_in_draft(draft, name[1:] or name)}
    if not chosen:
        message = f"{words} leaves out every file, so nothing was applied."
        raise SetupError("bad-arguments", message, f"The proposal changes {format_list(draft, 20)}.")
    return Draft({path: draft[path] for path in chosen})


def _split_names(words: str) -> list[str]:
    words = close_up_braces(words.replace("\\", "/"))
    try:
        return shlex.split(words)
    except ValueError:  # an apostrophe
        return words.split()


def _find_in_draft(draft: Draft, name: str) -> list[str]:
    wanted = PurePosixPath(name if name in draft else name.removeprefix("@").rstrip(","))
    if inside := [path for path in draft if wanted.parts and PurePosixPath(path).is_relative_to(wanted)]:
        return inside
    found = [path for path in draft if path.endswith(f"/{wanted}")]
    if is_glob := not found and _GLOB_MARK.search(name):
        # Like a plain name, a glob may leave out the first folders, if it matches nothing otherwise.
        found = list(filter(Glob(str(wanted)).matches, draft)) or list(filter(Glob(f"**/{wanted}").matches, draft))
    if not found:
        message = f"The proposal does not change {name}, so nothing was applied."
        raise SetupError("bad-arguments", message, f"It changes {format_list(draft, 20)}.")
    if len(found) > 1 and not is_glob:
        message = f"{name} could be any of {format_list(found, 10)}, so nothing was applied."
        raise SetupError("bad-arguments", message, "Give more of its path.")
    return found
