"""Chooses a back end from the settings, and checks that it really confines commands on this machine."""

import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.core.folders import cache_folder
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import AccessPolicy, Backend, ProgramBackend, Unconfined
from proofmend.sandbox.backends.bubblewrap import Bubblewrap
from proofmend.sandbox.backends.container import CONTROLS, Container, find_engine
from proofmend.sandbox.backends.seatbelt import Seatbelt
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.interpreter import installation, showable
from proofmend.sandbox.process import Limits

_BY_PLATFORM = {"linux": "bubblewrap", "darwin": "sandbox-exec"}
_UNCONFINED = "Tests run in a copy of the project, but with your own access to files and the network."
_SELF_CHECK_SCRIPT = """
import _socket, os, sys
private, planted, port, pid = sys.argv[1:]
def read_variables():
    if sys.platform != "darwin":
        return open("/proc/" + pid + "/environ", "rb").read()
    import ctypes
    name = (ctypes.c_int * 3)(1, 49, int(pid))  # CTL_KERN, KERN_PROCARGS2
    answer, size = ctypes.create_string_buffer(2**18), ctypes.c_size_t(2**18)
    if ctypes.CDLL(None).sysctl(name, 3, answer, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError
open("written", "w").close()
for what, attempt in {
    "read a private file": lambda: open(private).read(),
    "reach the network": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
    "read Proofmend's environment": read_variables,
    "": lambda: open(planted, "w"),  # only the caller can tell whether this reached the real folder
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
_FIND_PROGRAM_SCRIPT = """
for name; do
  [ -d "$name" ] && name=$name/bin/python
  found=$(command -v "$name") && [ -x "$found" ] && echo "found:$found"
done
exit 0
"""


async def choose_backend(settings: Settings, emit: Emit) -> Backend:
    """Return the back end that the settings name. If `auto` finds none that works, say so and go on unconfined."""
    if settings.sandbox == "none":
        emit(Notice(f"The sandbox is off. {_UNCONFINED}"))
        return Unconfined()
    if settings.sandbox != "auto":
        return await BACK_ENDS[settings.sandbox](settings, emit)
    if settings.image:
        advice = "To run the tests in it, pass --sandbox docker or podman."
        emit(Notice(f"The image {settings.image} is not used. {advice}"))
    try:
        if sys.platform not in _BY_PLATFORM:
            raise SetupError("no-sandbox", "Proofmend has none for this system.")
        return await BACK_ENDS[_BY_PLATFORM[sys.platform]](settings, emit)
    except SetupError as error:
        emit(Notice(f"There is no sandbox: {error.message} {_UNCONFINED} {error.next_step}".strip()))
        return Unconfined()


async def self_check(backend: Backend) -> None:
    """Run a command that tries to get out of the sandbox, and raise `SetupError` if it can, or cannot start."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as top, socket.create_server(("127.0.0.1", 0)) as server:
        project, shadow, shown, temporary = (Path(top, name) for name in ("project", "shadow", "shown", "tmp"))
        for folder in (project, shadow, shown, temporary):
            folder.mkdir()
        (private := Path(top, "private")).write_text("private")
        python = backend.image.python if backend.image else Path(sys.executable)
        readable = (shown,) if backend.image else (*showable(installation(python)), shown)
        cwd, variables = project if backend.mounts else shadow, base_environment(backend.image)
        policy = AccessPolicy(project, shadow, cwd, temporary, readable=readable, variables=variables)
        pid = 0 if backend.mounts else os.getpid()  # among process ids of its own, ours could be the command's
        argv = [python, "-I", "-S", "-c", _SELF_CHECK_SCRIPT, private, shown / "planted", server.getsockname()[1], pid]
        result = await backend.run(list(map(str, argv)), policy, Limits(20, Settings(), shadow))
        if result.status or not (shadow / "written").exists():
            message = f"{backend.name} cannot start ({result.excerpt or result.ending})."
            raise SetupError("no-sandbox", message, backend.advise())
        leaks = list(dict.fromkeys(re.findall(r"(?m)^could:(.+)", result.output)))
        if (shown / "planted").exists():
            leaks.append("write outside the shadow")
        if backend.image and (shadow / "written").stat().st_uid != private.stat().st_uid:
            leaks.append("write files as another user")
        if leaks:
            message = f"{backend.name} failed its self-check: a command could {', '.join(leaks)}."
            raise SetupError("no-sandbox", message, "Upgrade it, or choose another --sandbox.")


async def _open_program(kind: type[ProgramBackend], program: str, advice: str, *_: object) -> Backend:
    if not (found := shutil.which(program)):
        raise SetupError("no-sandbox", f"{kind.name} is not installed.", advice)
    await self_check(backend := kind(found))
    return backend


async def _open_container(settings: Settings, emit: Emit) -> Container:
    if not settings.image:
        message = f"The {settings.sandbox} sandbox needs an image that has Python, pytest and the project's packages."
        raise SetupError("no-image", message, "Name one with --image (the image setting).")
    engine = await find_engine(settings.sandbox)
    image = await engine.image(settings.image)
    python = await _find_python_in(Container(engine, image, settings), settings.python, emit)
    await self_check(container := Container(engine, replace(image, python=python), settings))
    if uncapped := sorted(CONTROLS - engine.controls):
        emit(Notice(f"{engine.name} has no cgroup controller for {', '.join(uncapped)} here, so that is not capped."))
    if settings.allow_network:
        emit(Notice("A container has no network, so allowNetwork is ignored."))
    return container


async def _find_python_in(container: Container, setting: str | None, emit: Emit) -> Path:
    if setting and (named := await _find_program([setting], container)):
        return named
    # An editor passes on the interpreter that the user has chosen for this machine.
    if setting and not os.path.exists(setting):
        message = f"There is no interpreter at {setting} in the image {container.image.name}."
        raise SetupError("no-interpreter", message, "Correct --python (the python setting).")
    if not (usual := await _find_program(["python3", "python"], container)):
        message = f"The image {container.image.name} has no python3 or python on its PATH that your user can run."
        raise SetupError("no-interpreter", message, "Name its interpreter with --python, or choose another --image.")
    if setting:
        emit(Notice(f"{setting} is not in the image {container.image.name}, so the tests run in its {usual}."))
    return usual


async def _find_program(names: list[str], container: Container) -> Path | None:
    """Return the first of `names` that the image has. Each is a program, a path, or an environment's folder."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as top:
        (empty := Path(top, "project")).mkdir()
        policy = AccessPolicy(empty, empty, empty, Path(top), variables=base_environment(container.image))
        argv = ["/bin/sh", "-c", _FIND_PROGRAM_SCRIPT, "sh", *names]
        result = await container.run(argv, policy, Limits(60, Settings(), empty))
    if result.status:
        message = f"{container.name} cannot start ({result.excerpt or result.ending})."
        raise SetupError("no-sandbox", message, "It needs a Linux image with /bin/sh, and an engine on this machine.")
    found = re.search(r"(?m)^found:(/.+)", result.output)
    return Path(found[1]) if found else None


BACK_ENDS: dict[str, Callable[[Settings, Emit], Awaitable[Backend]]] = {
    "bubblewrap": partial(_open_program, Bubblewrap, "bwrap", "Install your system's bubblewrap package."),
    "sandbox-exec": partial(_open_program, Seatbelt, "sandbox-exec", "It comes only with macOS."),
    "docker": _open_container,
    "podman": _open_container,
}
"""Each function returns a back end that has passed the self-check, or raises `SetupError`."""
