"""Marks commands through their environment, so that what they start is found even after it has left their tree.

It takes one of Proofmend's processes to look. If all are killed at once, a command with no sandbox can run on.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import suppress

import psutil

MARK_VARIABLE = "PROOFMEND_RUN"


def new_mark() -> str:
    """Make a mark for a process that is about to be started. It begins with this process's own, if that has one."""
    return f"{os.environ.get(MARK_VARIABLE, '')}{secrets.token_hex(8)}"


def processes_marked(mark: str) -> list[psutil.Process]:
    """Return the processes that have this mark, or one that was made from it."""
    return [process for process, found in _read_marks() if found.startswith(mark)]


def kill_commands_started_under(mark: str) -> None:
    """Kill the processes whose mark was made from this one, for a marked process that cannot end them itself.

    Those that just inherit the mark are spared. They clean up after that process, such as its container, and then end.
    """
    for process, found in _read_marks():
        if found.startswith(mark) and found != mark:
            with suppress(psutil.Error):
                process.kill()


def _read_marks() -> Iterator[tuple[psutil.Process, str]]:
    for process in psutil.process_iter(["environ"], ad_value=None):
        yield process, (process.info["environ"] or {}).get(MARK_VARIABLE, "")
