"""What the user types while a turn is running: an answer to the open question, or a message for the next step."""

import secrets

from proofmend.core.errors import SetupError
from proofmend.core.events import MessageDequeued, MessageQueued
from proofmend.model.factory import model_name
from proofmend.session_api.chat_commands import SLASH_COMMAND, is_shell_command
from proofmend.tasks.request_checks import check_has_model, check_length
from proofmend.tasks.turn import Turn


def steer(turn: Turn, text: str, may_answer: bool) -> None:
    if not (text := text.strip()):
        return
    if (command := SLASH_COMMAND.fullmatch(text)) or is_shell_command(text):
        message = f"{command[1] if command else 'A command'} cannot be used while a turn is running."
        raise SetupError("busy", message, "Wait for the turn to end, or cancel it.")
    check_length("\n\n".join([*turn.state.queued.values(), text]))
    if not (may_answer and turn.answer_open_question(text)):
        check_has_model(model_name(turn.settings))
        turn.emit(MessageQueued(secrets.token_hex(4), text))


def unqueue(turn: Turn) -> str:
    """Empty the queue without sending it, and return its text."""
    turn.conversation.refresh()
    queued = dict(turn.state.queued)
    for message_id, text in queued.items():
        turn.emit(MessageDequeued(message_id, text))
    return "\n\n".join(queued.values())
