"""What a back end must do: turn a command into one that sees only what it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class View:
    """What a command may touch beyond the system's own folders."""

    project: Path
    shadow: Path
    cwd: Path
    borrowed: tuple[Path, ...] = ()
    """In the project, and read-only."""
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    reads_everything: bool = False


class Backend(Protocol):
    name: str
    confines: bool
    mounts: bool
    """Commands find the shadow at the project's own path, in a PID namespace of their own."""

    def wrap(self, argv: Sequence[str], view: View) -> list[str]: ...


class Unconfined:
    name = "none"
    confines = False
    mounts = False

    def wrap(self, argv: Sequence[str], view: View) -> list[str]:
        return list(argv)
