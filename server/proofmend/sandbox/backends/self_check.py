"""Seeing a back end keep its promises on this machine, before it is relied on."""

import re
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.settings import Settings
from proofmend.core.text import truncate_middle
from proofmend.sandbox.backend import AccessPolicy, Backend
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.interpreter import installation, showable
from proofmend.sandbox.limits import Limits
from proofmend.sandbox.process import run_process

_ATTEMPTS = """
import _socket, os, sys
private, planted, port = sys.argv[1:]
open("written", "w").close()
for what, attempt in {
    "read a private file": lambda: open(private).read(),
    "reach the network": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
    "": lambda: open(planted, "w"),
}.items():
    try:
        attempt()
        print("could:" + what)
    except OSError:
        pass
# A container on a bridge has a loopback of its own, and the network all the same.
if os.path.exists("/proc/net/route") and {row.split()[0] for row in open("/proc/net/route")} - {"Iface", "lo"}:
    print("could:reach the network")
"""


async def check(backend: Backend) -> None:
    with tempfile.TemporaryDirectory(dir=cache_folder()) as name, socket.create_server(("127.0.0.1", 0)) as server:
        project, shadow, shown, temporary = folders = [
            Path(name, part) for part in ("project", "shadow", "shown", "tmp")
        ]
        for folder in folders:
            folder.mkdir()
        (private := Path(name, "private")).write_text("private")
        python = backend.image.python if backend.image else Path(sys.executable)
        readable = (shown,) if backend.image else (*showable(installation(python)), shown)
        view = AccessPolicy(project, shadow, project if backend.mounts else shadow, temporary, readable=readable)
        view = replace(view, variables=base_environment(backend.image))
        targets = [str(private), str(shown / "planted"), str(server.getsockname()[1])]
        async with backend.launch([str(python), "-I", "-S", "-c", _ATTEMPTS, *targets], view) as launch:
            limits = Limits(20, Settings(), shadow)
            finished = await run_process(launch.argv, shadow, base_environment(), limits, contained=backend.mounts)
        if finished.status or not (shadow / "written").exists():
            message = (
                f"{backend.name} cannot start ({truncate_middle(finished.output.strip(), 300) or finished.ending})."
            )
            raise SetupError("no-sandbox", message, backend.needs)
        leaks = re.findall(r"(?m)^could:(.+)", finished.output)
        leaks += ["write outside the shadow"] * (shown / "planted").exists()
        if backend.image and (shadow / "written").stat().st_uid != private.stat().st_uid:
            leaks.append("write files as another user")
        if leaks := list(dict.fromkeys(leaks)):
            raise SetupError("no-sandbox", f"{backend.name} failed its self-check: a command could {', '.join(leaks)}.")
