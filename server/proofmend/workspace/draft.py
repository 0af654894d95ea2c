"""The changes made on top of a snapshot, as a value."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from proofmend.core.errors import SetupError
from proofmend.workspace.hunks import ConflictError, merge

Read = Callable[[str], bytes | None]
"""Gives the bytes at a path relative to the project, or None where there is no file."""


class StaleError(SetupError):
    def __init__(self, path: str) -> None:
        message = f"{path} has changed in the same lines as the proposal, so nothing was applied."
        super().__init__("stale", message, "Your changes are as you left them. Ask for a new fix.")
        self.path = path


@dataclass(frozen=True)
class Change:
    base: bytes | None
    """None for a file that the draft creates."""
    new: bytes | None
    """None for a file that the draft deletes."""
    executable: bool | None = None
    """None leaves the mode as it is."""


class Draft(Mapping[str, Change]):
    """The changed files by path, in order. A change that changes nothing is left out."""

    def __init__(self, changes: Mapping[str, Change] | None = None) -> None:
        self._changes = {
            path: change
            for path, change in sorted((changes or {}).items())
            if change.base != change.new or (change.new is not None and change.executable is not None)
        }

    def __getitem__(self, path: str) -> Change:
        return self._changes[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._changes)

    def __len__(self) -> int:
        return len(self._changes)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, schema_of: Callable[[object], Any]) -> dict[str, Any]:
        """Let pydantic read and write a draft as a plain mapping of changes."""
        writing = {"type": "function-plain", "function": dict, "return_schema": (plain := schema_of(dict[str, Change]))}
        reading = {"type": "no-info", "function": cls}
        return {"type": "function-after", "function": reading, "schema": plain, "serialization": writing}

    def __repr__(self) -> str:
        return f"Draft({self._changes!r})"

    def with_change(self, path: str, change: Change) -> "Draft":
        """This draft, followed by a change to what it has made of `path`."""
        if earlier := self.get(path):
            executable = earlier.executable if change.executable is None else change.executable
            change = Change(earlier.base, change.new, executable)
        return Draft({**self, path: change})

    def rebased(self, read: Read) -> "Draft":
        """The same changes on top of the files as they are now. Raises `StaleError` where they conflict."""
        return Draft({path: _rebased(path, change, read(path)) for path, change in self.items()})

    def rebase_dropping_conflicts(self, read: Read) -> tuple["Draft", list[str]]:
        """As `rebased`, but the hunks that conflict are left out. Also gives the files that have lost some."""
        changes, conflicts = {}, []
        for path, change in self.items():
            try:
                changes[path] = _rebased(path, change, read(path))
            except StaleError:
                conflicts.append(path)
                with suppress(StaleError):
                    changes[path] = _rebased(path, change, read(path), yielding=True)
        return Draft(changes), conflicts


def _rebased(path: str, change: Change, current: bytes | None, yielding: bool = False) -> Change:
    if current in (change.base, change.new):
        return Change(current, change.new, change.executable)
    if current is None or change.base is None or change.new is None:
        raise StaleError(path)
    try:
        return Change(current, merge(change.base, change.new, current, yielding), change.executable)
    except ConflictError:
        raise StaleError(path) from None
