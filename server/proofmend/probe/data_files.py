"""Finds out which of the project's data files a test reads, itself or through a cache."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dis import findlinestarts
from itertools import islice
from os import O_TRUNC, O_WRONLY
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, Callable, NamedTuple

from . import audit
from .project_files import ProjectFiles, seen_from
from .records import TEMPLATE_ENGINE
from .system import Real

_TEMPLATE_ENGINES = ("jinja2.", "django.template.", "mako.", "chameleon.", "tornado.template")
_TOOL_FOLDERS = ("__pycache__", ".pytest_cache", ".hypothesis", ".git")
_NEAREST_CALLERS = 2

LinesRun = Mapping[str, Container[int]]


class _Caller(NamedTuple):
    """A frame of the project's code that was on the way to opening a file."""

    file: str
    line: int
    code: CodeType


class _Reading(NamedTuple):
    """One way in which a file was opened."""

    path: str
    reader: str
    callers: tuple[_Caller, ...]
    """The nearest frames of the project, innermost first."""
    is_at_import: bool

    def is_reused_by(self, ran: LinesRun) -> bool:
        """Return whether a later test seems to use what was read: it came to the same code, and did not read again."""
        if self.is_at_import:
            return True
        if not self.callers or self.callers[0].line in ran.get(self.callers[0].file, ()):
            return False
        return any(line in ran.get(file, ()) for file, _, code in self.callers for _, line in findlinestarts(code))


class DataFiles:
    """Records the project's files that are opened for reading, other than modules, and whose code opens them.

    It listens to Python's audit events. That slows a process a little and cannot be undone, so it is only for traces.
    A file that C code opens by itself raises no such event, and is not seen.
    """

    def __init__(
        self, project: ProjectFiles, remembers: bool = False, on_read: Callable[[str, str], None] | None = None
    ) -> None:
        self._on_read = on_read
        self._project = project
        self._remembers = remembers
        self._earlier: set[_Reading] = set()
        self._current: set[_Reading] = set()
        self._overwritten: set[str] = set()

    def listen(self) -> None:
        """Begin a new test, or the start-up."""
        audit.listen(["open"], self._on_open)
        if self._remembers:
            self._earlier |= self._current
        self._current, self._overwritten = set(), set()

    def list_opened(self) -> dict[str, set[str]]:
        """Return the readers of each file that was opened since `listen`."""
        return _readers_by_file(iter(self._current.copy()))

    def list_reused(self, ran: LinesRun) -> dict[str, set[str]]:
        """Return the readers of each file that was opened before `listen`, and that a test with these lines uses."""
        return _readers_by_file(each for each in self._earlier if each.is_reused_by(ran))

    def _on_open(self, event: str, arguments: tuple[Any, ...], opener: FrameType) -> None:
        if type(path := arguments[0]) is not int:
            filename = path.decode(errors="surrogateescape") if isinstance(path, bytes) else str(path)
            self.record(filename, arguments[2], opener)

    def record(self, filename: str, flags: int, opener: FrameType) -> None:
        if filename.endswith((".py", ".pyc")):
            return
        filename = seen_from(Real.getcwd(), filename)
        if flags & O_TRUNC:
            self._overwritten.add(filename)  # what is read from it next is not the project's
        if flags & O_WRONLY or filename in self._overwritten or not (path := self._project.relative(filename)):
            return
        if any(part in _TOOL_FOLDERS for part in path.split("/")) or Real.access(f"{filename}/.", 0):
            return
        callers = list(self._find_callers(opener))
        reader = self._find_reader(opener)
        # An engine's cache is not guessed at, since the rendering of a template is seen.
        nearest = () if reader == TEMPLATE_ENGINE else tuple(islice(callers, _NEAREST_CALLERS))
        is_at_import = bool(nearest) and any(caller.code.co_name == "<module>" for caller in callers)
        self._current.add(_Reading(path, reader, nearest, is_at_import))
        if self._on_read:
            self._on_read(path, reader)

    def _find_callers(self, opener: FrameType) -> Iterator[_Caller]:
        for frame, line in walk_stack(opener):
            if file := self._project.relative(frame.f_code.co_filename):
                yield _Caller(file, line, frame.f_code)

    def _find_reader(self, opener: FrameType) -> str:
        for frame, _ in walk_stack(opener):
            if str(frame.f_globals.get("__name__")).startswith(_TEMPLATE_ENGINES):
                return TEMPLATE_ENGINE
            if path := self._project.relative(frame.f_code.co_filename):
                return path
        return ""


def _readers_by_file(readings: Iterator[_Reading]) -> dict[str, set[str]]:
    readers: dict[str, set[str]] = {}
    for reading in readings:
        readers.setdefault(reading.path, set()).add(reading.reader)
    return readers
