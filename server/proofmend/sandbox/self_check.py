"""Seeing a back end keep its promises on this machine, before it is relied on."""

import socket
import sys
import tempfile
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.settings import Settings
from proofmend.core.words import cut
from proofmend.sandbox.backend import Backend, View
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.limits import Limits
from proofmend.sandbox.process import run_process
from proofmend.sandbox.python import installation, showable

_ATTEMPTS = """
import _socket, sys
private, planted, port = sys.argv[1:]
open("written", "w").close()
for what, attempt in {
    "read a private file": lambda: open(private).read(),
    "reach the network": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
    "": lambda: open(planted, "w"),
}.items():
    try:
        attempt()
        print(what)
    except OSError:
        pass
"""
_USER_NAMESPACES = "It needs unprivileged user namespaces, which containers and Ubuntu's AppArmor rules often restrict."


async def check(backend: Backend) -> None:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as name, socket.create_server(("127.0.0.1", 0)) as server:
        project, shadow, shown, temporary = folders = [
            Path(name, part) for part in ("project", "shadow", "shown", "tmp")
        ]
        for folder in folders:
            folder.mkdir()
        (private := Path(name, "private")).write_text("private")
        readable = (*showable(installation(Path(sys.executable))), shown)
        view = View(project, shadow, project if backend.mounts else shadow, temporary, readable=readable)
        targets = [str(private), str(shown / "planted"), str(server.getsockname()[1])]
        async with backend.launch([sys.executable, "-I", "-S", "-c", _ATTEMPTS, *targets], view) as launch:
            limits = Limits(20, Settings(), shadow)
            finished = await run_process(launch.argv, shadow, base_environment(), limits, contained=backend.mounts)
        if finished.status or not (shadow / "written").exists():
            message = f"{backend.name} cannot start ({cut(finished.output.strip(), 300) or finished.ending})."
            raise SetupError("no-sandbox", message, _USER_NAMESPACES if backend.name == "bubblewrap" else "")
        leaks = finished.output.split("\n") + ["write outside the shadow"] * (shown / "planted").exists()
        if leaks := list(filter(None, leaks)):
            raise SetupError("no-sandbox", f"{backend.name} failed its self-check: a command could {', '.join(leaks)}.")
