"""A process that imports pytest ahead of time, and then forks for each run or becomes its one run.

It never imports the project, so every run does that afresh. `sandbox/channel.py` describes the protocol: a reply is an
exit status. A request without `arguments` makes it import the libraries that its first run used.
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
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from . import preload
from .project_files import ProjectFiles, file_of_module

assert sys.platform == "linux"

UNSAFE = 99
# A plugin that was loaded beforehand keeps its plain assertions, which pytest would warn of.
_OPTIONS = ["-p", preload.__name__, "-W", "ignore::pytest.PytestAssertRewriteWarning"]


def serve(module: str, root: str, scratch_folders: Sequence[str]) -> None:
    """Serve runs of `module`: pytest, or the probe's package that runs a project's own command."""
    importlib.import_module(
        f"{__package__}.plugin" if module == "pytest" else f"{module}.main"
    )  # for the forks to share
    project, folder = ProjectFiles(root), os.getcwd()
    scratch = [path for path in scratch_folders if os.access(path, os.W_OK) and not project.relative(path)]
    initial_files = set(_contents(scratch))
    notebook = preload.notebook = os.memfd_create("libraries")
    for request in map(json.loads, sys.stdin):
        if "arguments" in request:
            for path in set(_contents(scratch)) - initial_files:
                _remove(path)
            if not (child := request["forks"] and os.fork()):
                _run_and_exit(module, folder, request)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            preload.notebook = None
        else:
            preload.load_noted(notebook, project)
            status = 0 if _can_fork(project) else UNSAFE
            gc.freeze()  # or each fork's collector would touch, and so copy, every page
        sys.stdout.flush()
        os.write(1, f"{request['mark']}{status}\n".encode())


def _can_fork(project: ProjectFiles) -> bool:
    """Return whether forking is safe: there is no other thread, and no module of the project is loaded.

    The project is loaded when pytest itself depends on it.
    """
    if len(os.listdir("/proc/self/task")) > 1:  # some libraries, such as OpenBLAS, end theirs before a fork
        os.waitpid(os.fork() or os._exit(0), 0)
    files = filter(None, map(file_of_module, list(sys.modules.values())))
    return len(os.listdir("/proc/self/task")) == 1 and not any(map(project.relative, files))


def _run_and_exit(module: str, folder: str, request: dict[str, Any]) -> NoReturn:
    status, leave = 1, os._exit
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.chdir(folder)
        os.environ.update(request["variables"])
        importlib.invalidate_caches()
        if module != "pytest":
            sys.exit(sys.modules[f"{module}.main"].main(request["arguments"], [preload]))
        sys.argv[1:] = [*_OPTIONS, *request["arguments"]]
        runpy.run_module("pytest", run_name="__main__")
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        with suppress(BaseException):
            if not request["forks"]:  # as an ordinary pytest process would, so that a verdict can see it hang
                threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        leave(status)


def _contents(folders: Sequence[str]) -> Iterator[str]:
    """Yield all the paths in these folders, without entering other mounts."""
    for folder in folders:
        with suppress(OSError):
            device = os.lstat(folder).st_dev
            for entry in list(os.scandir(folder)):
                yield entry.path
                if entry.is_dir(follow_symlinks=False) and entry.stat().st_dev == device:
                    yield from _contents([entry.path])


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.unlink(path)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], sys.argv[3:])
