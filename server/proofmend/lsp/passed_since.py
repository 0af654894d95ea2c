"""Stores which of the failures in pytest's cache have been seen to pass since, so that a restart does not mark them."""

import json
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from proofmend.core.errors import ProofmendError
from proofmend.core.folders import cache_folder, project_key


def load_passed(folder: Path, written_at: int) -> set[str]:
    """Return the tests that have passed since pytest wrote this folder's cache, at exactly that time."""
    with suppress(OSError, ProofmendError, ValueError, TypeError, KeyError):
        stored = json.loads(_file_for(folder).read_bytes())
        return set(stored["passed"]) if stored["written_at"] == written_at else set()
    return set()


def save_passed(folder: Path, written_at: int, tests: Set[str]) -> None:
    with suppress(OSError, ProofmendError):  # the only cost is a mark that the next run takes away
        _file_for(folder).write_text(json.dumps({"written_at": written_at, "passed": sorted(tests)}), "utf-8")


def _file_for(folder: Path) -> Path:
    return cache_folder("passed") / f"{project_key(folder)}.json"
