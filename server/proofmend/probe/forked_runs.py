"""Running tests many times over, each time in a fork of the process that has collected them."""

from __future__ import annotations

import gc
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Callable, NoReturn

import pytest

from .hot_patch import Functions
from .project_files import ProjectFiles
from .records import ForkedRuns, ForkResult, FunctionPatch, Outcome

RunTest = Callable[[int], Outcome]
"""Runs the test with this index."""

_MARKS = {"passed": b"p", "failed": b"f", "skipped": b"s"}
_NOT_SWAPPED = b"n"
_DONE = b"."
_MOST_FILES = 1024


def _may_fork(trials: ForkedRuns) -> bool:
    """On macOS, and beside other threads, a fork may hang or crash for reasons that are not the test's.

    That would make a steady test look flaky, whereas a search for a swap that passes only loses a candidate.
    """
    return (sys.platform == "linux" and threading.active_count() == 1) or any(trials.swaps)


def spare_the_reports(items: Iterable[pytest.Item]) -> None:
    """Only outcomes are wanted, and wording a failure takes longer than most tests do."""
    for item in items:
        for method in ("repr_failure", "_repr_failure_py"):
            setattr(item, method, lambda *arguments, **options: "")


def run_trials(
    trials: ForkedRuns, tests: Sequence[str], run_test: RunTest, project: ProjectFiles
) -> Iterator[ForkResult]:
    """Gives nothing where it cannot fork."""
    if sys.platform == "win32" or not _may_fork(trials):
        return
    functions = Functions(project) if any(trials.swaps) else None
    gc.freeze()  # or each fork's collector would touch, and so copy, every page
    deadline, ending = time.monotonic() + trials.total_seconds, 0
    for index, swap in enumerate(trials.swaps):
        if index and time.monotonic() > deadline:
            return
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.setpgid(0, 0)
            _be_the_fork(writing, functions, swap, len(tests), run_test, trials.stop_at_failure)
        os.close(writing)
        marks = _listen(reading, trials.each_seconds)
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(child, signal.SIGKILL)
        if ending:
            os.waitpid(ending, 0)
        # One that is done has let go of its files and ports, so the next need not wait for its memory to be freed.
        if not (ending := child if marks.endswith(_DONE) else 0):
            os.waitpid(child, 0)
        os.close(reading)
        if not marks.endswith(_DONE):
            marks += _MARKS["failed"]
        passed, failed = ([test for test, mark in zip(tests, marks) if mark == ord(wanted)] for wanted in "pf")
        yield ForkResult(index, passed, failed, swapped=not marks.startswith(_NOT_SWAPPED))


def _be_the_fork(
    pipe: int,
    functions: Functions | None,
    swap: FunctionPatch | None,
    size: int,
    run_test: RunTest,
    stop_at_failure: bool,
) -> NoReturn:
    write, leave = os.write, os._exit
    try:
        if swap and functions and not functions.swap(swap):
            write(pipe, _NOT_SWAPPED)
        else:
            for index in range(size):
                outcome = run_test(index)
                write(pipe, _MARKS[outcome])
                if stop_at_failure and outcome != "passed":
                    break
        os.dup2(pipe, 0)
        os.closerange(1, _MOST_FILES)
        write(0, _DONE)
    finally:
        leave(0)


def _listen(pipe: int, seconds: float) -> bytes:
    """What the fork says, until it is done, dies, or takes longer than `seconds` over one test."""
    marks = b""
    while not marks.endswith(_DONE) and select.select([pipe], [], [], seconds)[0] and (more := os.read(pipe, 4096)):
        marks += more
    return marks
