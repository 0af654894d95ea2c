"""A process that imports pytest ahead of time, and then forks for each run or becomes its one run.

It never imports the project, so every run does that afresh. Nor does it import the project's libraries, so a task's
first run is like the user's own. The runs after that are forked from a second process, which has loaded the libraries
that the first run used. Both processes can serve many tasks.

`sandbox/channel.py` describes the protocol. A request's `action` is `check`, `run` or `load`, and a reply is a status
and whether there are processes that were not there before.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import os
import runpy
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, Callable

from . import preload, staleness
from .project_files import ProjectFiles

assert sys.platform == "linux"

UNSAFE, STALE = 99, 98
# A plugin that was loaded beforehand keeps its plain assertions, which pytest would warn of.
_OPTIONS = ["-p", preload.__name__, "-W", "ignore::pytest.PytestAssertRewriteWarning"]
_CLOCK_SLACK_NS = 20 * 10**6  # file times come from a coarser clock than ours


class _InRun(BaseException):
    """Takes the process that is to run the tests out of the loops that serve requests."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request


class _Server:
    """Answers Proofmend's requests."""

    def __init__(self, root: str, own_folder: str, scratch_folders: Sequence[str], forks: bool) -> None:
        self._forks = forks
        self._project, self._folder = ProjectFiles(root), os.getcwd()
        self._scratch = [p for p in scratch_folders if os.access(p, os.W_OK) and not self._project.relative(p)]
        self._initial_files = set(_contents(self._scratch))
        self._is_safe = _can_fork(self._project)
        self._loaded = staleness.LoadedFiles(staleness.list_start_up_files(self._project, own_folder))
        self._surroundings = self._describe_surroundings()
        self._notebook, self._patterns = _open_nameless_file(), _open_nameless_file()
        self._libraries: _LibraryProcess | None = None
        self._is_first_run = True

    def wait_for_run(self) -> list[str]:
        """Serve requests. This returns only in a process that is to run the tests, with the arguments for that."""
        gc.freeze()  # or each fork's collector would touch, and so copy, every page
        try:
            for request in map(json.loads, sys.stdin):
                before = _list_processes()
                status = {"check": self._check, "run": self._run, "load": self._load}[request["action"]](request)
                reply = json.dumps([status, not _list_processes() <= before])
                sys.stdout.flush()
                os.write(1, f"{request['mark']}{reply}\n".encode())
        except _InRun as run:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.chdir(self._folder)
            os.environ.update(run.request["variables"])
            importlib.invalidate_caches()
            return list(run.request["arguments"])
        os._exit(0)

    def _check(self, request: dict[str, Any]) -> int:
        """Begin a task, and say whether a run from this process would be like one from a new process."""
        self._is_first_run = True
        if self._loaded.have_changed(request["started"]):
            return STALE
        self._empty_scratch()
        if self._describe_surroundings() != self._surroundings:
            return STALE
        return 0 if self._is_safe else UNSAFE

    def _describe_surroundings(self) -> object:
        """Return what a test may have changed for good, and the project's files that bear on what has been imported."""
        modes = {path: os.lstat(path).st_mode for path in (*self._scratch, *_contents(self._scratch))}
        return modes, staleness.read_kernel_tables(), staleness.list_hiding_names(self._project)

    def _empty_scratch(self) -> None:
        for path in set(_contents(self._scratch)) - self._initial_files:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)

    def _run(self, request: dict[str, Any]) -> int:
        self._empty_scratch()
        is_first, self._is_first_run = self._is_first_run, False
        if not self._forks:
            raise _InRun(request)
        if self._libraries and not is_first:
            if (status := self._libraries.ask(request)) is None:
                os._exit(1)
            return status
        if is_first:
            os.ftruncate(self._notebook, 0)
            os.ftruncate(self._patterns, 0)
        preload.notebook, preload.patterns = (self._notebook, self._patterns) if is_first else (None, None)
        return _fork_for_run(request)

    def _load(self, request: dict[str, Any]) -> int:
        """Have the libraries of this task's first run loaded, unless they still are from an earlier task."""
        preload.notebook = preload.patterns = None
        noted = preload.read_noted(self._notebook, self._project)
        settings = staleness.list_settings_files({self._folder, self._project.root})
        if (kept := self._libraries) and (kept.noted, kept.settings) == (noted, settings) and kept.ask(request) == 0:
            return 0
        self._drop_libraries()
        preload.compile_noted(self._patterns)
        self._libraries = _LibraryProcess(noted, settings, self._project)
        if self._libraries.ask({"action": "start"}) != 0:
            self._drop_libraries()
        return 0

    def _drop_libraries(self) -> None:
        if self._libraries:
            self._libraries.end()
        self._libraries = None


class _LibraryProcess:
    """A fork of the server that has loaded libraries, and to which the server passes on its requests."""

    def __init__(self, noted: preload.Noted, settings: list[str], project: ProjectFiles) -> None:
        self.noted, self.settings = noted, settings
        (requests, asking), (replies, replying) = os.pipe(), os.pipe()
        self._pid = os.fork()
        for end in (requests, replying) if self._pid else (asking, replies):
            os.close(end)
        if not self._pid:
            self._serve(requests, replying, project)
        self._asking, self._replies = asking, replies

    def ask(self, request: dict[str, Any]) -> int | None:
        """Return the status that the process replies with, or None if it has ended."""
        with suppress(OSError, ValueError), open(self._asking, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(request).encode() + b"\n")
            pipe.flush()
            return int(os.read(self._replies, 64))
        return None

    def end(self) -> None:
        os.close(self._asking)
        os.close(self._replies)
        os.waitpid(self._pid, 0)

    def _serve(self, requests: int, replying: int, project: ProjectFiles) -> None:
        try:
            started, before = time.time_ns() - _CLOCK_SLACK_NS, set(sys.modules)
            preload.load_noted(self.noted, project)
            loaded = staleness.LoadedFiles([*staleness.list_library_files(set(sys.modules) - before), *self.settings])
            actions: dict[str, Callable[[dict[str, Any]], int]] = {
                "start": lambda request: 0 if _can_fork(project) else UNSAFE,
                "load": lambda request: STALE if loaded.have_changed(started) else 0,
                "run": _fork_for_run,
            }
            gc.freeze()
            with open(requests, "rb") as lines, open(replying, "wb", buffering=0) as replies:
                for request in map(json.loads, lines):
                    sys.stdout.flush()
                    replies.write(str(actions[request["action"]](request)).encode())
        except Exception:
            os._exit(1)
        os._exit(0)


class _ServingPlugin:
    """Holds pytest after it has set up its own plugins, which the forks then share, and before it reads any file."""

    def __init__(self, wait_for_run: Callable[[], list[str]]) -> None:
        self._wait_for_run = wait_for_run

    def pytest_cmdline_parse(self, pluginmanager: Any, args: list[str]) -> None:
        pluginmanager.unregister(self)
        for plugin in pluginmanager.get_plugins():
            if isinstance(plugin, ModuleType):
                _shorten_listing(plugin)
        sys.argv[1:] = args[:] = [*_OPTIONS, *self._wait_for_run()]
        config = pluginmanager.get_plugin("pytestconfig")
        config.invocation_params = type(config.invocation_params)(
            args=args, plugins=None, dir=config.invocation_params.dir
        )


def _shorten_listing(plugin: ModuleType) -> None:
    """Leave what can be neither a hook nor a fixture out of `dir(plugin)`, which each run searches for fixtures."""

    def is_plain(value: object) -> bool:
        is_bare_function = isinstance(value, FunctionType) and not vars(value)
        return is_bare_function or isinstance(value, (type, ModuleType, str, dict, type(None)))

    names = [name for name, value in vars(plugin).items() if name.startswith("pytest_") or not is_plain(value)]
    vars(plugin)["__dir__"] = names.copy


def _fork_for_run(request: dict[str, Any]) -> int:
    if not (child := os.fork()):
        raise _InRun(request)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _can_fork(project: ProjectFiles) -> bool:
    """Return whether forking is safe: there is no other thread, and no module of the project is loaded.

    The project is loaded when pytest itself depends on it.
    """
    if len(os.listdir("/proc/self/task")) > 1:  # some libraries, such as OpenBLAS, end theirs before a fork
        os.waitpid(os.fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) == 1 and not any(map(project.relative, staleness.list_module_files()))


def _open_nameless_file() -> int:
    # conda's Pythons have no `memfd_create`. Left to find a folder, `tempfile` would keep it for every run.
    descriptor, name = tempfile.mkstemp(dir=os.environ.get("TMPDIR", "/tmp"))
    os.unlink(name)
    return descriptor


def _list_processes() -> set[str]:
    return set(filter(str.isdigit, os.listdir("/proc")))


def _contents(folders: Sequence[str]) -> Iterator[str]:
    """Yield all the paths in these folders, without entering other mounts."""
    for folder in folders:
        with suppress(OSError):
            device = os.lstat(folder).st_dev
            for entry in list(os.scandir(folder)):
                yield entry.path
                if entry.is_dir(follow_symlinks=False) and entry.stat().st_dev == device:
                    yield from _contents([entry.path])


def _run_tests(module: str, wait_for_run: Callable[[], list[str]], forks: bool) -> None:
    """Load `module`, and run the tests with it when that is asked for. This raises `SystemExit` as pytest does."""
    if module != "pytest":
        main = importlib.import_module(f"{module}.main").main
        sys.exit(main(wait_for_run(), [preload]))
    importlib.import_module(f"{__package__}.plugin")
    if forks:
        sys.exit(sys.modules["pytest"].main([], plugins=[_ServingPlugin(wait_for_run)]))
    for name in getattr(sys.modules["_pytest.config"], "default_plugins", ()):
        importlib.import_module(f"_pytest.{name}")
    sys.argv[1:] = [*_OPTIONS, *wait_for_run()]
    runpy.run_module("pytest", run_name="__main__")


def main(use: str, module: str, root: str, own_folder: str, *scratch_folders: str) -> None:
    """Serve runs of `module`: pytest, or the probe's package that runs a project's own command."""
    status, leave, forks = 1, os._exit, use == "forks"
    try:
        _run_tests(module, lambda: _Server(root, own_folder, scratch_folders, forks).wait_for_run(), forks)
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        with suppress(BaseException):
            if not forks:  # as an ordinary pytest process would, so that a verdict can see it hang
                threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        leave(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
