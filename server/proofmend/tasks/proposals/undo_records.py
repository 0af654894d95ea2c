"""The stored records from which an accepted proposal can be undone or committed."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from proofmend.conversation.history import find_conversation
from proofmend.core.errors import DamagedStateError, NewerFormatError, SetupError, UnknownConversationError
from proofmend.core.folders import project_folder
from proofmend.core.trust import check_format
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.journal import write_durably

KEPT = 50


class UndoRecord(BaseModel):
    """The changes that take one proposal back."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: int = 1
    proposal: str
    changes: dict[str, Change]


def write_record(root: Path, proposal: str, draft: Draft) -> Path:
    """Store what would take back a draft that is about to be applied, and return the record's file."""
    changes = {path: Change(c.new, c.base, _earlier_mode(root / path, c)) for path, c in draft.items()}
    file = project_folder(root, "applied") / f"{time.time_ns():020}.json"
    staged = file.with_suffix(".staged")
    try:
        write_durably(staged, UndoRecord(proposal=proposal, changes=changes).model_dump_json().encode())
        staged.replace(file)
    except OSError as error:
        with suppress(OSError):
            staged.unlink()
        message = f"Could not write {file}: {error.strerror}."
        raise SetupError("no-storage", message, "No file was changed. Make room there.") from None
    return file


def delete_old_records(root: Path) -> None:
    for old in _list_records(root)[KEPT:]:
        old.unlink(missing_ok=True)


def latest_applied(root: Path, wanted: str | None) -> tuple[UndoRecord, Path] | None:
    """Return the record of the latest proposal, the latest of a conversation, or the one with that id; and its file."""
    if wanted and "." not in wanted:
        with suppress(UnknownConversationError):  # it may have been deleted
            wanted = find_conversation(wanted).id
    damaged = None
    for file in _list_records(root):
        if not (record := _read_record(file)):
            damaged = damaged or file
        # With no id, an earlier proposal must not be taken for the latest.
        elif record.proposal.startswith(wanted or "") and (wanted or not damaged):
            return record, file
    if damaged:
        raise DamagedStateError(f"{damaged}, the record of an accepted proposal, cannot be read.")
    return None


def damaged_records(root: Path) -> Iterator[Path]:
    for file in _list_records(root):
        with suppress(NewerFormatError):
            if not _read_record(file):
                yield file


def _read_record(file: Path) -> UndoRecord | None:
    """Return the record, or None if it is damaged."""
    with suppress(OSError, ValidationError):
        check_format(data := file.read_bytes(), file)
        return UndoRecord.model_validate_json(data)
    return None


def executable_or_none(file: Path) -> bool | None:
    """Return the mode for a `Change` that adds this file."""
    with suppress(OSError):
        return bool(file.stat().st_mode & 0o100) or None
    return None


def _earlier_mode(file: Path, change: Change) -> bool | None:
    if change.new is None:
        return executable_or_none(file)
    return None if change.executable is None or change.base is None else not change.executable


def _list_records(root: Path) -> list[Path]:
    """Return the records' files, the latest first."""
    return sorted(project_folder(root, "applied").glob("*.json"), reverse=True)
