"""Keeps the record that lets a half-applied draft be taken back, whatever interrupted it.

This file also runs as a script, and so uses only the standard library. Given a journal's path, the script waits for its
standard input to close and then settles the journal.

The record is stored as JSON. It has no `format` field, which stands for format 1.
"""

import hashlib
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class JournalStep(NamedTuple):
    """The replacement of one file. It is stored as a list, so the order of the fields must stay."""

    target: str
    old: str | None
    """The path of a staged copy of what the file held, or None if it is being created."""
    new: str | None
    """The path of a staged copy of what the file will hold, or None if it is being deleted."""
    new_digest: str | None


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def write_durably(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def put(staged: str | None, target: str) -> None:
    """Replace `target` with a staged file, or delete it if there is none."""
    if staged is None:
        os.unlink(target)
    elif _has_hard_links(target):
        shutil.copy(staged, target)  # a rename would leave the other links with the old content
    else:
        os.replace(staged, target)


def _has_hard_links(path: str) -> bool:
    return os.path.isfile(path) and os.stat(path).st_nlink > 1  # a folder always has several


class Journal:
    """The record on disk of one draft that is being applied."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unfinished = path.with_suffix(".unfinished")
        """This file exists from before the first file is replaced until after the last."""

    def open(self, steps: list[JournalStep], new_folders: list[str]) -> None:
        staged = self.path.with_suffix(".staged")
        try:
            write_durably(staged, json.dumps({"steps": steps, "folders": new_folders}).encode())
            staged.replace(self.path)
        finally:
            staged.unlink(missing_ok=True)

    @property
    def is_unfinished(self) -> bool:
        """Whether some of the files may have been replaced, and others not."""
        return self._unfinished.exists()

    def read(self) -> tuple[list[JournalStep], list[str]]:
        """Return the steps and the new folders. Raise `ValueError` if the record is damaged."""
        try:
            record = json.loads(self.path.read_bytes())
            steps, folders = [JournalStep(*step) for step in record["steps"]], list(record["folders"])
            staged = [path for step in steps for path in (step.old, step.new) if path is not None]
            if all(os.path.isabs(path) for path in (*(step.target for step in steps), *staged, *folders)):
                return steps, folders
        except (KeyError, TypeError) as error:
            raise ValueError(f"{self.path} is not a journal.") from error
        raise ValueError(f"{self.path} holds something that is not a path.")

    def set_aside(self) -> None:
        """Give up a damaged record. The staged files stay, since one may be the only copy of what a file held."""
        self.path.replace(self.path.with_suffix(".broken"))
        self._unfinished.unlink(missing_ok=True)

    def carry_out(self, steps: list[JournalStep]) -> None:
        write_durably(self._unfinished, b"")
        for step in steps:
            put(step.new, step.target)
        self._unfinished.unlink()

    def half_applied(self) -> list[str]:
        """Return the files that `settle` would take back."""
        return [step.target for step in self.read()[0] if _was_made(step)] if self.is_unfinished else []

    def settle(self) -> bool:
        """Take back the change if it is unfinished, and delete the staged files. Return whether it was unfinished."""
        try:
            steps, folders = self.read()
        except FileNotFoundError:
            return False
        was_unfinished = self.is_unfinished
        for step in steps if was_unfinished else ():
            with suppress(FileNotFoundError):  # it has been taken back already
                if _was_made(step):
                    put(step.old, step.target)
        self._unfinished.unlink(missing_ok=True)
        for staged in (path for step in steps for path in (step.old, step.new) if path):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(staged)
        for folder in reversed(folders):
            with suppress(OSError):  # it holds a new file
                os.rmdir(folder)
        self.path.unlink(missing_ok=True)
        return was_unfinished


def _was_made(step: JournalStep) -> bool:
    """Return whether the step was made and the file not edited since, for a journal may be settled days later."""
    current = Path(step.target).read_bytes() if os.path.isfile(step.target) else None
    if step.new and current is not None and _has_hard_links(step.target):
        return Path(step.new).read_bytes().startswith(current)  # it is written in place, perhaps in part
    return digest(current) == step.new_digest


if __name__ == "__main__":
    sys.stdin.read()
    Journal(Path(sys.argv[1])).settle()
