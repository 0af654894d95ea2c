"""Defines the draft: an immutable set of changes on top of a snapshot."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from proofmend.core.errors import SetupError
from proofmend.workspace.hunks import ConflictError, merge

Read = Callable[[str], bytes | None]
"""A function that returns the bytes at a path relative to the project, or None where there is no file."""


class StaleError(SetupError):
    """Raised when the user has changed a file in the same lines as a draft does."""

    def __init__(self, path: str) -> None:
        message = f"{path} has changed in the same lines as the proposal, so nothing was applied."
        super().__init__("stale", message, "Your changes are as you left them. Ask for a new fix.")
        self.path = path


@dataclass(frozen=True)
class Change:
    """The content of one file before and after a draft."""

    base: bytes | None
    """This is None for a file that the draft creates."""
    new: bytes | None
    """This is None for a file that the draft deletes."""
    executable: bool | None = None
    """None leaves the mode as it is."""


class Draft(Mapping[str, Change]):
    """Maps each changed file's path to its change, in order of path. A change that changes nothing is left out."""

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
        """Return this draft followed by one more change, whose base is what this draft has made of `path`."""
        if earlier := self.get(path):
            executable = earlier.executable if change.executable is None else change.executable
            change = Change(earlier.base, change.new, executable)
        return Draft({**self, path: change})

    def rebased(self, read: Read) -> "Draft":
        """Return the same changes on top of the files as they are now. Raise `StaleError` where they conflict."""
        return Draft({path: _rebased(path, change, read(path)) for path, change in self.items()})

    def rebase_dropping_conflicts(self, read: Read) -> tuple["Draft", list[str]]:
        """Rebase the draft without the hunks that conflict. Also return the files that have lost some."""
        changes, conflicts = {}, []
        for path, change in self.items():
            try:
                changes[path] = _rebased(path, change, read(path))
            except StaleError:
                conflicts.append(path)
                with suppress(StaleError):
                    changes[path] = _rebased(path, change, read(path), drop_conflicts=True)
        return Draft(changes), conflicts


def _rebased(path: str, change: Change, current: bytes | None, drop_conflicts: bool = False) -> Change:
    if current in (change.base, change.new):
        return Change(current, change.new, change.executable)
    if current is None or change.base is None or change.new is None:
        raise StaleError(path)
    try:
        return Change(current, merge(change.base, change.new, current, drop_conflicts), change.executable)
    except ConflictError:
        raise StaleError(path) from None
