"""A conversation's log: one JSON object a line, only ever appended to."""

import json
import os
import secrets
import time
from dataclasses import asdict

from proofmend.core.events import Event, Progress, TextStreamed
from proofmend.core.folders import state_folder

FORMAT = 1


def new_id() -> str:
    """Sorts by time, and is short enough to type."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Log:
    def __init__(self, conversation: str) -> None:
        self.path = state_folder("conversations") / f"{conversation}.jsonl"
        if not self.path.exists():
            self._write({"format": FORMAT})

    def append(self, event: Event) -> None:
        if not isinstance(event, Progress | TextStreamed):  # later events hold the whole of these
            self._write({"type": type(event).__name__, "time": round(time.time(), 3), **asdict(event)})

    def _write(self, record: dict[str, object]) -> None:
        with open(self.path, "a", encoding="ascii", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps(record) + "\n")
