"""Remembers which conversations an editor's chat has held, so that it can be loaded again under its own id.

A chat has the id of its first conversation. `/fix`, `/new` and `/resume` go on in another, unknown to the editor.
"""

import re
from contextlib import suppress
from pathlib import Path

from proofmend.core.errors import UnknownConversationError
from proofmend.core.folders import state_folder
from proofmend.core.storage import explain_storage_errors


def conversations_of(chat: str) -> list[str]:
    """Return the ids of the chat's conversations in order. Some may never have begun, or have been deleted."""
    later = []
    with suppress(OSError, ValueError):
        later = _file(chat).read_text("utf-8").split()
    return [*reversed(dict.fromkeys(reversed([chat, *later])))]


def add_conversation(chat: str, conversation: str) -> None:
    with explain_storage_errors(), _file(chat).open("a", encoding="utf-8") as file:
        file.write(f"{conversation}\n")


def _file(chat: str) -> Path:
    if not re.fullmatch(r"[0-9a-f-]{1,40}", chat):
        raise UnknownConversationError(f"There is no conversation {chat}.", "/resume lists them.")
    return state_folder("acp") / chat
