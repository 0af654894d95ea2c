"""Asking Docker or Podman what it is, and what an image holds."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from typing import Any

from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.settings import Settings
from proofmend.core.text import truncate_middle
from proofmend.sandbox.backend import Image
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.limits import Limits
from proofmend.sandbox.process import run_process

_SECONDS = 30
_IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w./:@-]*")
_DOCKER_CONTROLS = {"memory": "MemoryLimit", "cpu": "CpuCfsQuota", "pids": "PidsLimit"}
CONTROLS = frozenset(_DOCKER_CONTROLS)


@dataclass(frozen=True)
class Engine:
    name: str
    program: str
    is_podman: bool
    """Which a program named docker can be too."""
    is_rootless: bool
    cores: int
    controls: frozenset[str]
    """Those of `CONTROLS` that it can cap here."""

    async def image(self, name: str) -> Image:
        """It is never pulled: that could take gigabytes, and the user's credentials."""
        if not _IMAGE_NAME.fullmatch(name):
            raise SetupError("no-image", f"{name!r} is not an image's name.", "Correct --image (the image setting).")
        found, said = await _ask(self.program, "image", "inspect", "--format", "{{json .}}", name)
        if not found:
            advice = f"Build it or run `{self.name} pull {name}`, then try again."
            raise SetupError("no-image", f"{self.name} does not have the image {name} ({said}).", advice)
        entries = (found.get("Config") or {}).get("Env") or ()
        return Image(name, found["Id"], dict(entry.partition("=")[::2] for entry in entries))


async def find_engine(name: str) -> Engine:
    if sys.platform == "win32":
        raise SetupError("no-sandbox", "A container cannot show a Windows path.", "Run Proofmend in WSL.")
    if not (program := shutil.which(name)):
        raise SetupError("no-sandbox", f"{name} is not installed.", "Install it, or choose another --sandbox.")
    info, said = await _ask(program, "info", "--format", "{{json .}}")
    if host := info.get("host"):
        controls = CONTROLS.intersection(host.get("cgroupControllers") or ())
        return Engine(name, program, True, host["security"]["rootless"], host["cpus"], controls)
    if not info.get("NCPU"):
        advice = f"Start it, and see that `{name} info` works for you."
        raise SetupError("no-sandbox", f"The {name} engine does not answer ({said}).", advice)
    controls = frozenset(control for control, key in _DOCKER_CONTROLS.items() if info.get(key))
    return Engine(name, program, False, "name=rootless" in (info.get("SecurityOptions") or ()), info["NCPU"], controls)


async def _ask(*argv: str) -> tuple[dict[str, Any], str]:
    """The object that it prints, which is empty if it fails, and what else it says."""
    folder = cache_folder()
    finished = await run_process(argv, folder, base_environment(), Limits(_SECONDS, Settings(), folder), contained=True)
    answer, remarks = {}, []
    for line in finished.output.strip().split("\n"):
        if line.startswith('{"') and line.endswith("}"):
            answer = json.loads(line)
        else:
            remarks.append(line)
    said = " ".join(answer.get("ServerErrors") or remarks).strip() or f"it {finished.ending}"
    return {} if finished.status else answer, truncate_middle(said, 300).rstrip(".")
