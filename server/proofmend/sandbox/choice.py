"""Choosing a back end that is seen to work on this machine."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.core.folders import cache_folder
from proofmend.sandbox.backend import Backend, Unconfined, View
from proofmend.sandbox.bubblewrap import Bubblewrap
from proofmend.sandbox.process import Limits, run_process

_UNCONFINED = "Tests run in a copy of the project, but with your own access to files and the network."


async def choose_backend(name: str, emit: Emit) -> Backend:
    if name == "none":
        emit(Notice(f"The sandbox is off. {_UNCONFINED}"))
        return Unconfined()
    try:
        return await _bubblewrap()
    except SetupError as error:
        if name != "auto":
            raise
        emit(Notice(f"There is no sandbox: {error.message} {_UNCONFINED} {error.next_step}".strip()))
        return Unconfined()


async def _bubblewrap() -> Backend:
    if sys.platform != "linux":
        raise SetupError("no-sandbox", "bubblewrap runs only on Linux.")
    if not (program := shutil.which("bwrap")):
        raise SetupError("no-sandbox", "bubblewrap is not installed.", "Install your system's bubblewrap package.")
    backend = Bubblewrap(program)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        view = View(project=Path(folder), shadow=Path(folder), cwd=Path(folder))
        finished = await run_process(
            backend.wrap(["true"], view), view.cwd, os.environ, Limits(10, 256), contained=True
        )
    if finished.status:
        raise SetupError(
            "no-sandbox",
            f"bubblewrap cannot start ({finished.output.strip() or finished.ending}).",
            "It needs unprivileged user namespaces, which containers and Ubuntu's AppArmor rules often restrict.",
        )
    return backend
