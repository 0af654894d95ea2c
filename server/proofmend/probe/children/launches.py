"""Notices when this process starts another, and has that one load the tracer if it is Python.

`os.environ` is left alone, so the test sees no difference. The variable is set in the C library's copy, which children
inherit, and in a copy of any environment that is given to `subprocess`.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from os import O_CREAT, O_WRONLY, fsdecode, fsencode, pathsep
from types import FrameType
from typing import Any, Callable, ClassVar

from .. import audit
from ..attributes import fields_of
from ..safe_repr import show
from ..system import BINARY, Real
from .folder import SharedFolder

_PYTHON = re.compile(r"(?i)(^|[/\\])(python|pypy)[\w.]*$")
_EVENTS = frozenset(("os.system", "os.exec", "os.spawn", "os.posix_spawn"))
_STDOUT, _DEVNULL = -2, -3
"""The values of these names in `subprocess`, which a child may never import."""


@dataclass
class Launch:
    """A process that was started. Its `pid` is 0 where that is not known."""

    command: str
    pid: int = 0
    status: int | None = None
    stderr: str = ""
    """What the test has read of it."""
    stderr_file: str = ""
    """The name in the shared folder of the file that took the place of the null device."""
    is_merged: bool = False
    """Its stderr goes to its stdout."""
    handle: object = None
    """For `multiprocessing`, its object that will have the process id and the status."""

    def refresh(self) -> None:
        if self.handle:
            fields: dict[str, Any] = fields_of(self.handle)
            self.pid, self.status = fields.get("pid", 0), fields.get("returncode")


class Launcher:
    """Stands between this process and the children that it starts. There is one in a process, for good."""

    current: ClassVar[Launcher | None] = None

    def __init__(self, folder: SharedFolder, on_launch: Callable[[Launch], None], keeps_stderr: bool) -> None:
        self.on_launch = on_launch
        self.keeps_stderr = keeps_stderr
        self._folder = folder
        self._by_pid: dict[int, Launch] = {}
        self._count = 0

    def install(self) -> None:
        Launcher.current = self
        audit.listen(_EVENTS, self._on_audit_event)
        self._set_variable()

    def _with_folder(self, python_path: str | None) -> str:
        return f"{self._folder.path}{pathsep}{python_path}" if python_path else self._folder.path

    def _set_variable(self) -> None:
        Real.putenv("PYTHONPATH", self._with_folder(os.environ.get("PYTHONPATH")))

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...], caller: FrameType) -> None:
        if caller.f_globals.get("__name__") != "subprocess":
            self._set_variable()
            self.on_launch(Launch(event, Real.getpid() if event == "os.exec" else 0))

    def note_multiprocessing(self, frame: FrameType) -> None:
        """Take note of a frame of one of the `popen` modules of `multiprocessing`, if it starts a process."""
        variables = frame.f_locals if frame.f_code.co_name == "__init__" else {}
        # One `__init__` calls another.
        if "process_obj" in variables and frame.f_back and frame.f_back.f_code.co_name != "__init__":
            self._set_variable()
            target = fields_of(variables["process_obj"]).get("_target") or type(variables["process_obj"])
            self.on_launch(Launch(f"multiprocessing.Process(target={show(target)})", handle=variables["self"]))

    def patch_subprocess(self, popen: Any) -> None:
        """Wrap the class `subprocess.Popen`. No instance is kept, since that would keep its pipes open."""
        begin, communicate = popen.__init__, popen.communicate

        @wraps(begin)
        def __init__(process: Any, *arguments: Any, **options: Any) -> None:  # noqa: N807
            launch, stderr = Launch(""), None
            with suppress(Exception):  # `Popen` has its own errors for bad arguments
                words = _words_of(arguments[0] if arguments else options["args"])
                launch.command, launch.is_merged = _format_command(words), options.get("stderr") == _STDOUT
                self._set_variable()
                if options.get("env") is not None:
                    options["env"] = self._extend_environment(options["env"], words[0])
                if self.keeps_stderr and options.get("stderr") == _DEVNULL:
                    options["stderr"] = stderr = self._open_stderr_file(launch)
            try:
                begin(process, *arguments, **options)
            finally:
                if stderr is not None:
                    Real.close(stderr)
            launch.pid = vars(process).get("pid") or 0
            self._by_pid[launch.pid] = launch
            self.on_launch(launch)

        @wraps(communicate)
        def communicate_and_keep(process: Any, *arguments: Any, **options: Any) -> Any:
            output = communicate(process, *arguments, **options)
            if self.keeps_stderr and (launch := self._by_pid.get(vars(process).get("pid", -1))) and launch.status:
                text = output[0 if launch.is_merged else 1] or ""
                launch.stderr = text if isinstance(text, str) else text.decode(errors="replace")
            return output

        popen.__init__, popen.communicate, popen.returncode = __init__, communicate_and_keep, _Status(self._by_pid)

    def _extend_environment(self, given: Mapping[Any, Any], program: str) -> Mapping[Any, Any]:
        """Add the folder, unless the test has made a bare environment for a program that may not be Python."""
        names = {fsdecode(name): name for name in given}
        if "PATH" not in names and "PYTHONPATH" not in names and not _PYTHON.search(program):
            return given
        name = names.get("PYTHONPATH", "PYTHONPATH")
        value = self._with_folder(fsdecode(given.get(name, "")))
        return {**given, name: value if isinstance(name, str) else fsencode(value)}

    def _open_stderr_file(self, launch: Launch) -> int:
        self._count += 1
        launch.stderr_file = f"discarded-{self._count}"
        return Real.open(self._folder.file(launch.stderr_file), O_WRONLY | O_CREAT | BINARY, 0o600)


class _Status:
    """The attribute `Popen.returncode`, which `wait`, `poll` and asyncio each set in their own way."""

    def __init__(self, launches: Mapping[int, Launch]) -> None:
        self._launches = launches

    def __set__(self, process: object, status: int | None) -> None:
        vars(process)["returncode"] = status  # with no `__get__` here, it is read from there as usual
        if status is not None and (launch := self._launches.get(vars(process).get("pid", -1))):
            launch.status = status

    def __delete__(self, process: object) -> None:
        del vars(process)["returncode"]


def _words_of(command: Any) -> list[str]:
    return [fsdecode(word) for word in (command if isinstance(command, (list, tuple)) else [command])]


def describe_command(command: Any) -> str:
    return _format_command(_words_of(command))


def _format_command(words: Iterable[str]) -> str:
    first, *rest = words
    quoted = (word if re.fullmatch(r"[\w@%+=:,./\\-]+", word) else repr(word) for word in rest)
    return " ".join([first.replace(sys.executable, "python"), *quoted])
