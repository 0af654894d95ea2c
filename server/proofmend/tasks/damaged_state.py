"""Finds the stored records that can no longer be read, and sets them aside. Nothing is deleted."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from proofmend.conversation.history import damaged_logs
from proofmend.core.folders import writing_lock
from proofmend.core.text import format_list
from proofmend.session_api.results import DoctorCheck
from proofmend.tasks.proposals.undo_records import damaged_records
from proofmend.workspace.apply import damaged_journals

CHECK = "records"


def check_records(root: Path) -> Iterator[DoctorCheck]:
    """Yield one check that names every damaged record, or none if all are sound."""
    with writing_lock(root):
        journals = damaged_journals(root)
    if files := [*(journal.path for journal in journals), *damaged_records(root), *damaged_logs()]:
        message, fix = f"These cannot be read: {format_list(map(str, files))}.", "Set them aside, as .broken files"
        if any(journal.is_unfinished for journal in journals):
            message += " A proposal may be half applied."
            advice = "Look over your files. The .proofmend-* files beside them hold their content before and after."
            yield DoctorCheck(CHECK, "problem", message, advice, fix)
        else:
            yield DoctorCheck(CHECK, "warning", message, fix=fix)


def set_aside_damaged_records(root: Path) -> None:
    """Rename the damaged records, so that nothing reads them again. This can raise `OSError`."""
    with writing_lock(root):
        for journal in damaged_journals(root):
            journal.set_aside()
    for file in (*damaged_records(root), *damaged_logs()):
        with suppress(FileNotFoundError):
            file.replace(file.with_suffix(".broken"))
