"""The lists that the chat shows: its commands, earlier messages, and the models and conversations to choose from."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from proofmend.cli.screen import Screen, StyledText
from proofmend.cli.steps import show_user_message
from proofmend.cli.terminal import Terminal
from proofmend.core.errors import SetupError
from proofmend.core.text import truncate_middle
from proofmend.session import queries
from proofmend.session_api.chat_commands import HELP_REMARK, check_can_rewind, parse_chat_command
from proofmend.session_api.results import ConversationStatus

_MOST_CONVERSATIONS = 15
_KEYS = (
    f"{HELP_REMARK} /accept -p lets you pick parts of a proposal. "
    "What you enter while the model works reaches it at its next step. "
    "Alt-Enter begins a new line, Ctrl-V pastes an image, Ctrl-C stops the work, and Ctrl-D leaves."
)


def show_help(screen: Screen, root: Path) -> None:
    descriptions = queries.list_help(root)
    width = max(map(len, descriptions)) + 1
    for name, about in descriptions.items():
        for place, line in enumerate(screen.wrapped(_flatten(about), width) or [""]):
            screen.line(("" if place else name, "cyan"), " " * (width - (0 if place else len(name))), line)
    screen.hint(_KEYS)


def show_recap(screen: Screen, conversation: ConversationStatus) -> None:
    """Remind the user of their last messages in a conversation that is taken up again."""
    for message in conversation.messages[-3:]:
        screen.prose(("you: ", "bold cyan"), (_flatten(message), "dim"))
    show_queued(screen, conversation.queued)


def show_queued(screen: Screen, messages: Iterable[str]) -> None:
    for message in messages:
        screen.prose(("queued: ", "yellow"), _flatten(message))


def show_sent(screen: Screen, messages: Iterable[str]) -> None:
    screen.line()
    for message in messages:
        show_user_message(screen, message)


def pick_message(terminal: Terminal) -> str:
    """List the user's messages, and return the number of the one to rewind to, or nothing."""
    check_can_rewind(points := terminal.session.conversation.rewind_points)
    rows = [(str(point.number), [_flatten(point.title)]) for point in points]
    return _pick(terminal, rows, "Go back to before which message?", "/rewind NUMBER goes back to before that message.")


def pick_conversation(terminal: Terminal) -> str:
    """List the project's other conversations, and return the id of the one to open, or nothing."""
    listed = queries.list_conversations(terminal.root, _MOST_CONVERSATIONS + 1)
    others = [each for each in listed if each.id != terminal.session.conversation.id][:_MOST_CONVERSATIONS]
    if not others:
        raise SetupError("unknown-conversation", "There is no other conversation about this project.")
    rows: list[tuple[str, Sequence[StyledText]]] = [
        (each.id, [(f"{each.id}  {each.state:10} ", "dim"), _flatten(each.title)]) for each in others
    ]
    return _pick(terminal, rows, "Open which one?", "/resume ID opens one.")


def pick_model(terminal: Terminal) -> str:
    """List the models, and return the name of the one to switch to, or nothing."""
    models = queries.list_models(queries.effective_settings(terminal.root, terminal.overrides))
    width = max(len(model.name) for model in models)
    rows: list[tuple[str, Sequence[StyledText]]] = [
        (model.name, [f"{model.name:{width}}  ", (f"{model.short_name:8}", "cyan"), (model.remark, "green")])
        for model in models
    ]
    return _pick(terminal, rows, "Switch to which one?", "/model NAME switches to one.")


def _pick(terminal: Terminal, rows: Sequence[tuple[str, Sequence[StyledText]]], question: str, otherwise: str) -> str:
    """Show numbered rows, and return the value of the one that is chosen, or the name or id that is typed."""
    for number, (_, pieces) in enumerate(rows, 1):
        terminal.screen.row((f"{number:3}. ", "cyan"), *pieces)
    if not terminal.has_user:
        terminal.screen.hint(otherwise)
        return ""
    try:
        typed = terminal.ask_line(f"{question} A number, or Enter for none:") or ""
    except KeyboardInterrupt:
        return ""
    values = {str(number): value for number, (value, _) in enumerate(rows, 1)}
    if typed in values:
        return values[typed]
    if re.fullmatch(r"\d{1,3}", typed):  # four digits could be the end of an id
        raise SetupError("bad-arguments", f"There is no number {typed} in the list.", otherwise)
    if terminal.input_line and (" " in typed or parse_chat_command(typed)):  # the user has gone on to something else
        terminal.screen.hint("None was chosen.")
        terminal.input_line.put(typed)
        return ""
    return typed


def _flatten(text: str) -> str:
    return truncate_middle(" ".join(text.split()), 300)
