"""A conversation's log: one JSON object a line, only ever appended to."""

import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial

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
        # A full disk must not keep the user from hearing that it is full.
        with suppress(OSError), open(self.path, "a", encoding="ascii", opener=partial(os.open, mode=0o600)) as file:
            file.write(json.dumps(record) + "\n")
