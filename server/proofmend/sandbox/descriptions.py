"""Remembers what interpreters have said of themselves, for as long as nothing that it rests on has changed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.ignores import CACHES
from proofmend.workspace.snapshot import is_settled, signature


@dataclass(frozen=True)
class _Record:
    question: str
    state: str
    python: Interpreter


@cache
def _make_adapter() -> TypeAdapter[_Record]:
    return TypeAdapter(_Record)


class KnownInterpreter:
    """One interpreter's description, in a file beside the shadow that no sandboxed command can write."""

    def __init__(self, shadow: Shadow, executable: Path, place: object, circumstances: object) -> None:
        """Each `place` in which it is asked has a file. The answer holds only under the same `circumstances`."""
        self._shadow = shadow
        self._executable = executable
        self._file = shadow.home / f"interpreter-{_digest((executable, place))[:12]}.json"
        self._question = _digest((executable, place, circumstances))

    def recall(self) -> Interpreter | None:
        with suppress(OSError, ValidationError):
            record = _make_adapter().validate_json(self._file.read_bytes())
            if (record.question, record.state) == (self._question, self._read_state(record.python)[0]):
                return record.python
        return None

    def remember(self, python: Interpreter, asked_at_ns: int) -> None:
        """Keep the description, unless its environment was still being changed when it was asked for."""
        with suppress(OSError, ValueError):
            state, statuses = self._read_state(python)
            if all(is_settled(status, asked_at_ns) for status in statuses):
                self._file.write_bytes(_make_adapter().dump_json(_Record(self._question, state, python)))

    def _read_state(self, python: Interpreter) -> tuple[str, list[os.stat_result]]:
        """Return a digest of what the description rests on. An installer always changes the folder that it adds to."""
        parts, statuses = list[object](), []
        for path in self._list_sources(python):
            with suppress(OSError):
                if (copy := self._shadow.counterpart(path)) != path:
                    parts.append((path, sorted(set(os.listdir(copy)) - CACHES)))
                else:
                    statuses.append(status := path.stat())
                    parts.append((path, status.st_ino, signature(status)))
        return _digest(parts), statuses

    def _list_sources(self, python: Interpreter) -> Iterator[Path]:
        yield from (self._executable, python.executable, python.prefix / "pyvenv.cfg", *python.sys_path)
        yield from python.possible_site_folders
        for folder in python.site_folders:
            yield from sorted((*folder.glob("*.pth"), *folder.glob("*.egg-link")))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
