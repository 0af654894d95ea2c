"""From the settings to a container back end that is seen to work."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.core.folders import cache_folder
from proofmend.core.settings import Settings
from proofmend.core.text import truncate_middle
from proofmend.sandbox.backend import AccessPolicy, Image
from proofmend.sandbox.backends.container import Container
from proofmend.sandbox.backends.engine import CONTROLS, find_engine
from proofmend.sandbox.backends.self_check import check
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.limits import Limits
from proofmend.sandbox.process import run_process

_SECONDS = 60
_FINDING = """
for name; do
  [ -d "$name" ] && name=$name/bin/python
  found=$(command -v "$name") && [ -x "$found" ] && echo "found:$found"
done
exit 0
"""


async def open_container(settings: Settings, emit: Emit) -> Container:
    if not settings.image:
        message = f"The {settings.sandbox} sandbox needs an image that has Python, pytest and the project's packages."
        raise SetupError("no-image", message, "Name one with --image (the image setting).")
    engine = await find_engine(settings.sandbox)
    image = await engine.image(settings.image)
    python = await _python_in(image, Container(engine, image, settings), settings.python, emit)
    await check(container := Container(engine, replace(image, python=python), settings))
    if uncapped := sorted(CONTROLS - engine.controls):
        emit(Notice(f"{engine.name} has no cgroup controller for {', '.join(uncapped)} here, so that is not capped."))
    if settings.allow_network:
        emit(Notice("A container has no network, so allowNetwork is ignored."))
    return container


async def _python_in(image: Image, container: Container, setting: str | None, emit: Emit) -> Path:
    if setting and (named := await _first_of([setting], container)):
        return named
    # An editor passes on the interpreter that the user has chosen for this machine.
    if setting and not os.path.exists(setting):
        message = f"There is no interpreter at {setting} in the image {image.name}."
        raise SetupError("no-interpreter", message, "Correct --python (the python setting).")
    if not (usual := await _first_of(["python3", "python"], container)):
        message = f"The image {image.name} has no python3 or python on its PATH that your user can run."
        raise SetupError("no-interpreter", message, "Name its interpreter with --python, or choose another --image.")
    if setting:
        emit(Notice(f"{setting} is not in the image {image.name}, so the tests run in its {usual}."))
    return usual


async def _first_of(names: list[str], container: Container) -> Path | None:
    """Each is a program, a path, or an environment's folder."""
    with tempfile.TemporaryDirectory(dir=cache_folder()) as name:
        empty, temporary = Path(name, "empty"), Path(name)
        empty.mkdir()
        view = AccessPolicy(empty, empty, empty, temporary, variables=base_environment(container.image))
        async with container.launch(["/bin/sh", "-c", _FINDING, "sh", *names], view) as launch:
            limits = Limits(_SECONDS, Settings(), empty)
            finished = await run_process(launch.argv, empty, base_environment(), limits, contained=True)
    if finished.status:
        message = f"{container.name} cannot start ({truncate_middle(finished.output.strip(), 300) or finished.ending})."
        raise SetupError("no-sandbox", message, "It needs a Linux image with /bin/sh, and an engine on this machine.")
    found = re.search(r"(?m)^found:(/.+)", finished.output)
    return Path(found[1]) if found else None
