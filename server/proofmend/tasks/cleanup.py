"""Finding the files that Proofmend has left on disk and will never use again. A conversation is never among them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from proofmend.core.folders import state_folder
from proofmend.core.log_format import FORMAT
from proofmend.shadow.pool import KEPT_DAYS, StaleFile, days_since, unused

_NO_CONVERSATIONS = ("test", "explain")


def find_stale_files() -> list[StaleFile]:
    return [found for found in (*unused(), *_find_among_conversations()) if not found.is_in_use]


def _find_among_conversations() -> Iterator[StaleFile]:
    for path in state_folder("conversations").iterdir():
        if path.suffix == ".lock" and not path.with_suffix(".jsonl").exists():
            yield StaleFile("stale lock", path, path)
        elif path.suffix == ".jsonl" and days_since(path) > KEPT_DAYS and _is_only_of_a_run(path):
            yield StaleFile("old test log", path, path.with_suffix(".lock"))


def _is_only_of_a_run(log: Path) -> bool:
    """Return whether the log is certainly of nothing but test runs and explanations, which the history omits."""
    with suppress(OSError, ValueError, AttributeError), log.open("rb") as lines:
        tasks = []
        for record in map(json.loads, lines):
            if record.get("format", FORMAT) != FORMAT:
                return False
            if record.get("type") == "Started":
                tasks.append(record.get("task"))
                if tasks[-1] not in _NO_CONVERSATIONS:
                    return False
        return bool(tasks)
    return False
