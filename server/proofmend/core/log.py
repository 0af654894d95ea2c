"""A conversation on disk: one JSON object a line, only ever appended to, and a folder for what is large."""

import hashlib
import json
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from proofmend.core.errors import NewerFormatError
from proofmend.core.events import Asked, Event
from proofmend.core.folders import state_folder
from proofmend.core.log_format import EVENT_TYPES, FORMAT, from_record, to_record

_HEADER = json.dumps({"format": FORMAT})
_private = partial(os.open, mode=0o600)


def new_id() -> str:
    """Make an id for a conversation. It sorts by time, and ends in a part that is short enough to type."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()[:20]


def stat_logs() -> dict[str, tuple[int, int]]:
    """Return, by the id of each log, when it was last written and its size."""
    written = {}
    for file in state_folder("conversations").glob("*.jsonl"):
        with suppress(OSError):
            written[file.stem] = (status := file.stat()).st_mtime_ns, status.st_size
    return written


def all_logs() -> list["Log"]:
    """Return the logs of all projects, the most recently written first."""
    written = stat_logs()
    return [Log(name) for name in sorted(written, key=written.__getitem__, reverse=True)]


class Log:
    """Reads and appends to one conversation's file of events, and stores the file contents that they refer to."""

    def __init__(self, conversation: str) -> None:
        self.id = conversation
        self.path = state_folder("conversations") / f"{conversation}.jsonl"
        self._read_to = 0
        self._question_ids: set[str] = set()

    @property
    def folder(self) -> Path:
        return self.path.with_suffix(".files")

    def unread(self) -> Iterator[Event]:
        """Yield the events that others have written since the last reading. A torn line is passed over."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._read_to)
            for line in file:
                event = self.parse_line(line)
                if not (event or line.endswith(b"\n")):
                    return  # it may be being written
                self._read_to += len(line)
                if event:
                    yield event

    @property
    def has_damaged_lines(self) -> bool:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            return any(not self.parse_line(line) and line.strip() != _HEADER.encode() for line in file)
        return False

    def append(self, event: Event) -> None:
        """Add the event to the file, or raise `OSError`. There must be nothing `unread`."""
        line = json.dumps({**to_record(event), "time": round(time.time(), 3)})
        self._note_question(event)
        with open(self.path, "a+b", opener=_private) as file:
            if not (size := file.seek(0, os.SEEK_END)):
                line = f"{_HEADER}\n{line}"
            elif file.seek(size - 1) and file.read(1) != b"\n":
                line = f"\n{line}"
            file.write(f"{line}\n".encode())
            file.flush()
            self._read_to = file.tell()

    def put_blob(self, data: bytes) -> str:
        """Store the data and return the name by which `get_blob` finds it, or raise `OSError`."""
        name = str(digest(data))
        if not (file := self.folder / name).exists():
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with open(staged := file.with_suffix(".new"), "wb", opener=_private) as stream:
                stream.write(zlib.compress(data, 1))
            staged.replace(file)
        return name

    def get_blob(self, name: str) -> bytes | None:
        try:
            return zlib.decompress((self.folder / name).read_bytes()) if re.fullmatch("[0-9a-f]+", name) else None
        except (OSError, zlib.error):
            return None

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def parse_line(self, line: bytes) -> Event | None:
        """Return the line's event, or None if it is the header or is damaged."""
        try:
            record = json.loads(line)
            if record.get("format", FORMAT) > FORMAT or record["type"] not in EVENT_TYPES:
                raise NewerFormatError(f"The conversation {self.id}")
            event = from_record(record, self._question_ids)
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        self._note_question(event)
        return event

    def _note_question(self, event: Event) -> None:
        if isinstance(event, Asked):
            self._question_ids.add(event.id)
