"""Runs tests many times, each time in a fork of the process that collected them, and maybe with a patched function."""

from __future__ import annotations
import __future__

import ast
import gc
import os
import random
import select
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Callable, NoReturn

import pytest

from .conditions import ConditionsPlugin
from .project_files import ProjectFiles
from .records import ForkedRuns, ForkResult, FunctionPatch, Outcome
from .system import Real

RunTest = Callable[[int], Outcome]
"""A function that runs the test with this index."""

_MARKS = {"passed": b"p", "failed": b"f", "skipped": b"s"}
_NOT_SWAPPED = b"n"
_DONE = b"."
_MOST_FILES = 1024
_QUICK_SECONDS = 0.2


def _may_fork(request: ForkedRuns) -> bool:
    """Return whether forking is safe enough for this request.

    On macOS, and beside other threads, a fork may hang or crash for reasons that are not the test's. That would make a
    steady test look flaky, whereas a search for a patch that passes only loses a candidate.
    """
    return (sys.platform == "linux" and threading.active_count() == 1) or any(request.swaps)


def skip_failure_reports(items: Iterable[pytest.Item]) -> None:
    """Stop pytest from wording failures, which takes longer than most tests do. Only outcomes are wanted."""
    for item in items:
        for method in ("repr_failure", "_repr_failure_py"):
            setattr(item, method, lambda *arguments, **options: "")
        item.location  # noqa: B018 (pytest remembers it, so no fork has to work it out again)


def run_in_forks(
    request: ForkedRuns, tests: Sequence[str], run_test: RunTest, project: ProjectFiles, conditions: ConditionsPlugin
) -> Iterator[ForkResult]:
    """Run the tests once for each of the request's patches. It yields nothing where it cannot fork."""
    if sys.platform == "win32" or not (tests and _may_fork(request)):
        return
    patcher = FunctionPatcher(project) if any(request.swaps) else None
    gc.freeze()  # or each fork's collector would touch, and so copy, every page
    random_state = random.getstate()

    def fork(index: int) -> _Fork:
        def prepare() -> bool:
            random.setstate(random_state)  # a fork is seeded anew, which would undo a seed that was set at import
            if request.conditions:
                conditions.switch(request.conditions[index])
            return patcher.apply(patch) if patcher and (patch := request.swaps[index]) else True

        return _Fork(prepare, len(tests), run_test, request.stop_at_failure)

    deadline, unreaped = time.monotonic() + request.total_seconds, 0
    cpu_deadline = sum(Real.times()[2:4]) + request.total_cpu_seconds
    waiting = fork(0) if request.swaps else None
    for index in range(len(request.swaps)):
        assert waiting
        started = time.monotonic()
        (running := waiting).release()
        waiting = fork(index + 1) if index + 1 < len(request.swaps) else None  # on another core, meanwhile
        marks = _read_marks(running.marks, request.each_seconds)
        running.kill()
        if unreaped:
            os.waitpid(unreaped, 0)
        # One that is done has let go of its files and ports, so the next need not wait for its memory to be freed.
        # A slow one is waited for all the same, since only then does its processor time count.
        is_quick = time.monotonic() - started < _QUICK_SECONDS
        if not (unreaped := running.pid if marks.endswith(_DONE) and is_quick else 0):
            os.waitpid(running.pid, 0)
        if not marks.endswith(_DONE):
            marks += _MARKS["failed"]
        passed, failed = ([test for test, mark in zip(tests, marks) if mark == ord(wanted)] for wanted in "pf")
        yield ForkResult(index, passed, failed, swapped=not marks.startswith(_NOT_SWAPPED))
        if waiting and (time.monotonic() > deadline or sum(Real.times()[2:4]) > cpu_deadline):
            waiting.kill()
            return


class _Fork:
    """A fork that gets ready, and runs the tests once it is released. It writes one mark for each to a pipe."""

    def __init__(self, prepare: Callable[[], bool], count: int, run_test: RunTest, stop_at_failure: bool) -> None:
        (self.marks, writing), (self._gate, self._opener) = os.pipe(), os.pipe()
        if sys.platform == "win32":
            raise NotImplementedError("Windows cannot fork.")
        self.pid = os.fork()
        if not self.pid:
            self._run(writing, prepare, count, run_test, stop_at_failure)
        os.close(writing)

    def release(self) -> None:
        os.write(self._opener, _DONE)

    def kill(self) -> None:
        if sys.platform == "win32":
            raise NotImplementedError("Windows cannot fork.")
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(self.pid, signal.SIGKILL)
        for end in (self.marks, self._gate, self._opener):
            os.close(end)

    def _run(
        self, pipe: int, prepare: Callable[[], bool], count: int, run_test: RunTest, stop_at_failure: bool
    ) -> NoReturn:
        if sys.platform == "win32":
            raise NotImplementedError("Windows cannot fork.")
        write, leave = os.write, os._exit
        try:
            os.setpgid(0, 0)
            os.close(self._opener)
            is_ready = prepare()
            if not (os.read(self._gate, 1) and is_ready):
                write(pipe, _NOT_SWAPPED)
            else:
                for index in range(count):
                    outcome = run_test(index)
                    write(pipe, _MARKS[outcome])
                    if stop_at_failure and outcome != "passed":
                        break
            os.dup2(pipe, 0)
            os.closerange(1, _MOST_FILES)
            write(0, _DONE)
        finally:
            leave(0)


def _read_marks(pipe: int, seconds: float) -> bytes:
    """Read the fork's marks until it is done, dies, or takes longer than `seconds` over one test."""
    marks = b""
    while not marks.endswith(_DONE) and select.select([pipe], [], [], seconds)[0] and (more := os.read(pipe, 4096)):
        marks += more
    return marks


class FunctionPatcher:
    """Replaces the code of the project's live functions, which it knows by file and first line."""

    def __init__(self, project: ProjectFiles) -> None:
        self._by_place: dict[tuple[str, int], list[FunctionType]] = {}
        gc.unfreeze()  # or those that were loaded before the probe would be missed
        for found in gc.get_objects():
            if type(found) is FunctionType and (file := project.relative(found.__code__.co_filename)):
                self._by_place.setdefault((file, found.__code__.co_firstlineno), []).append(found)

    def apply(self, patch: FunctionPatch) -> bool:
        """Replace a function's code, also in closures made from it earlier.

        Return False if that cannot be done faithfully.
        """
        live = self._by_place.get((patch.file, patch.line))
        if not live:
            return False
        swapped = False
        for code in _nested_code(_compile_patch(patch, live[0].__code__)):
            for function in self._by_place.get((patch.file, code.co_firstlineno), ()):
                if function.__code__.co_name == code.co_name:
                    if function.__code__.co_freevars != code.co_freevars:
                        return False
                    function.__code__ = code
                    swapped = True
        return swapped


def _compile_patch(patch: FunctionPatch, original: CodeType) -> CodeType:
    """Compile the function alone, at its own lines, and in its classes so that `super()` and private names work."""
    indented = patch.source[:1].isspace()
    module = ast.parse(f"if 1:\n{patch.source}" if indented else patch.source)
    ast.increment_lineno(module, patch.line - (2 if indented else 1))
    for name in reversed(patch.classes):
        outer = ast.parse(f"class {name}: pass")
        outer.body[0].body = module.body  # type: ignore[attr-defined]
        module = outer
    flags = original.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(module, original.co_filename, "exec", flags=flags, dont_inherit=True)
    return code


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)
