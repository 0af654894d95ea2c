"""The back end for Docker and Podman: each command has a new container of the user's image."""

import asyncio
import json
import os
import re
import secrets
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder
from proofmend.core.settings import Settings
from proofmend.core.text import truncate_middle
from proofmend.sandbox.backend import (
    TEMPORARY_SIZE,
    AccessPolicy,
    Backend,
    HostCommand,
    Image,
    host_sockets,
    user_and_group,
)
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.kill_orphans import INIT
from proofmend.sandbox.process import THREADS_PER_PROCESS, Limits, ProcessResult, run_process
from proofmend.workspace.snapshot import is_environment

_HOME = "/home/proofmend"
_VARIABLES = Path("/.proofmend-variables")
_PROXIES = [spell(f"{kind}_proxy") for kind in ("http", "https", "ftp", "all", "no") for spell in (str, str.upper)]
"""An engine adds these by itself, and they can hold a password."""
# The shell stays as process 1, which reaps orphans and ignores signals that the command must not.
_INIT_SCRIPT = f'. {_VARIABLES}; "$@"; exit $?'
# With no line to read, Proofmend has been killed, and its client may be about to start the container.
_REMOVAL_SCRIPT = 'read -r line || { "$@"; sleep 3; } >/dev/null 2>&1; exec "$@"'
_REMOVAL_SECONDS = 30
_IS_GONE = re.compile(r"(?i)no such container|no container with|already in progress")
_ENGINE_FAILED, _KILLED = (125, 126, 127), 137
_ENGINE_ERROR = re.compile(r"(?m)^(docker|Error): ")
_ENGINE_SECONDS = 30
_JSON_OBJECT = re.compile(r'(?m)^\{".*\}$|^\{\n(?:[ \t].*\n)+\}$')  # old versions of Podman indent it
_IMAGE_NAME = re.compile(r"[A-Za-z0-9][\w./:@-]*")
_DOCKER_CONTROLS = {"memory": "MemoryLimit", "cpu": "CpuCfsQuota", "pids": "PidsLimit"}
CONTROLS = frozenset(_DOCKER_CONTROLS)


@dataclass(frozen=True)
class Engine:
    """Docker or Podman, as it is set up on this machine."""

    name: str
    program: str
    is_podman: bool
    """A program named docker can be Podman too."""
    is_rootless: bool
    cores: int
    controls: frozenset[str]
    """The members of `CONTROLS` that the engine can cap here."""

    async def image(self, name: str) -> Image:
        """Look up a local image. It is never pulled: that could take gigabytes, and the user's credentials."""
        if not _IMAGE_NAME.fullmatch(name):
            raise SetupError("no-image", f"{name!r} is not an image's name.", "Correct --image (the image setting).")
        found, message = await _query(self.program, "image", "inspect", "--format", "{{json .}}", name)
        if not found:
            advice = f"Build it or run `{self.name} pull {name}`, then try again."
            raise SetupError("no-image", f"{self.name} does not have the image {name} ({message}).", advice)
        entries = (found.get("Config") or {}).get("Env") or ()
        return Image(name, found["Id"], dict(entry.partition("=")[::2] for entry in entries))


class Container(Backend):
    """Confines each command in a new container of the user's image, which is removed afterwards."""

    mounts = True
    image: Image

    def __init__(self, engine: Engine, image: Image, settings: Settings) -> None:
        self.name = engine.name
        self.image = image
        self._engine = engine
        self._settings = settings

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], policy: AccessPolicy) -> AsyncIterator[HostCommand]:
        name = f"proofmend-{secrets.token_hex(8)}"
        # A file, since a command line is for all to see, and the client's own variables choose its engine.
        (variables := policy.temporary / "variables").write_bytes(os.fsencode(self._export_script(policy.variables)))
        (empty := policy.temporary / "empty").touch()
        options = [
            *("--rm", "--interactive", f"--name={name}", "--label=proofmend", "--pull=never", "--log-driver=none"),
            *("--network=none", "--read-only", "--cap-drop=ALL", "--no-healthcheck"),
            # Under SELinux, the other way to read a mount is to relabel the user's files.
            *("--security-opt=no-new-privileges", "--security-opt=label=disable"),
            *self._user_options(),
            *self._cap_options(),
            *(f"--tmpfs={path}:exec,mode=1777,size={TEMPORARY_SIZE}" for path in ("/tmp", "/var/tmp", _HOME)),
            *(_mount_option(place, *source) for place, source in _mounts(policy, empty).items()),
            _mount_option(_VARIABLES, variables, False),
            *(f"--shm-size={TEMPORARY_SIZE}", f"--workdir={policy.cwd}", "--entrypoint=/bin/sh"),
        ]
        command = [self._engine.program, "run", *options, self.image.id, "-c", _INIT_SCRIPT, INIT, *argv]
        async with self._remove_afterwards(name):
            yield HostCommand(command, env=base_environment())

    def is_own_failure(self, result: ProcessResult) -> bool:
        return result.status in _ENGINE_FAILED and bool(_ENGINE_ERROR.search(result.output))

    def why_stopped(self, status: int) -> str | None:
        if status != _KILLED:
            return None
        return f"was killed, probably for using more than {self._settings.max_memory:,} MB (the maxMemory setting)"

    def _export_script(self, variables: Mapping[str, str]) -> str:
        wanted = {"USER": "proofmend", **variables, "HOME": _HOME}
        unwanted = [name for name in (*self.image.variables, *_PROXIES) if name not in wanted]
        lines = [f"unset {name}" for name in unwanted if _is_exportable(name)]
        # With `command`, a name that the shell keeps for itself is passed over.
        exports = [shlex.quote(f"{name}={value}") for name, value in wanted.items() if _is_exportable(name)]
        lines += [f"command export {export} 2>/dev/null" for export in exports]
        return "".join(f"{line}\n" for line in lines)

    def _user_options(self) -> list[str]:
        """Return the options that make the container write files as the user."""
        own = "--user={}:{}".format(*user_and_group())
        if not self._engine.is_rootless:
            return [own]
        return ["--userns=keep-id", own] if self._engine.is_podman else ["--user=0:0"]

    def _cap_options(self) -> Iterator[str]:
        settings, controls = self._settings, self._engine.controls
        if "memory" in controls:
            yield from (f"--memory={settings.max_memory}m", f"--memory-swap={settings.max_memory}m")
        if "pids" in controls:
            yield f"--pids-limit={settings.max_processes * THREADS_PER_PROCESS}"
        if "cpu" in controls:
            yield f"--cpus={max(1, self._engine.cores - 1)}"

    @asynccontextmanager
    async def _remove_afterwards(self, name: str) -> AsyncIterator[None]:
        """Keep a process waiting to remove the container, which outlives its client. It acts if we are killed too."""
        at_once = ["--time=0"] if self._engine.is_podman else []
        removal = [self._engine.program, "rm", "--force", "--volumes", *at_once, name]
        starting = asyncio.ensure_future(
            asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _REMOVAL_SCRIPT, "sh", *removal),
                env=base_environment(),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        )

        async def remove() -> None:
            process, message = await starting, "it did not answer"
            try:
                async with asyncio.timeout(_REMOVAL_SECONDS):
                    message = (await process.communicate(b"\n"))[1].decode(errors="replace").strip()
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
            if process.returncode and not _IS_GONE.search(message):
                problem = f"could not remove a container, which may still run ({truncate_middle(message, 300)})."
                raise SetupError("no-sandbox", f"{self.name} {problem}", f"Run `{self.name} rm --force {name}`.")

        try:
            await asyncio.shield(starting)
            yield
        finally:
            await uninterruptible(remove())


def _mounts(policy: AccessPolicy, empty: Path) -> dict[Path, tuple[Path, bool]]:
    """Return each source and whether it is writable, by mount point: an engine refuses two mounts at one."""
    # An environment in the project was made for this machine, not for the image.
    borrowed = [path for path in policy.borrowed if not is_environment(path)]
    shown = [path for path in (*policy.readable, *borrowed) if path.exists()]
    mounts = {path: (path, False) for path in shown} | {policy.project: (policy.shadow, True)}
    mounts |= {path: (path, True) for path in policy.writable}
    # A read-only mount does not keep anyone from connecting to a socket in it.
    for path in (*policy.hidden, *host_sockets()):
        if any(map(path.is_relative_to, shown)) and os.path.exists(path) and not path.is_symlink():
            mounts[path] = (empty, False)
    return mounts


def _mount_option(place: Path, source: Path, is_writable: bool) -> str:
    """Return a `--mount` option. Its value is a row of CSV, and a path can hold a comma or a quote."""
    fields = ["type=bind", f"source={source}", f"target={place}", *([] if is_writable else ["readonly"])]
    quoted = ('"{}"'.format(field.replace('"', '""')) if re.search(r'[,"\r\n]', field) else field for field in fields)
    return f"--mount={','.join(quoted)}"


def _is_exportable(name: str) -> bool:
    return name.isascii() and name.isidentifier()


async def find_engine(name: str) -> Engine:
    """Ask the program of this name which engine it is, and what it can cap."""
    if sys.platform == "win32":
        raise SetupError("no-sandbox", "A container cannot show a Windows path.", "Run Proofmend in WSL.")
    if not (program := shutil.which(name)):
        raise SetupError("no-sandbox", f"{name} is not installed.", "Install it, or choose another --sandbox.")
    info, message = await _query(program, "info", "--format", "{{json .}}")
    if host := info.get("host"):
        if re.match(r"[0-3]\.", version := info.get("version", {}).get("Version", "")):  # it has no `rm --time`
            message = f"Podman {version} is too old: Proofmend needs 4.0 or later."
            raise SetupError("no-sandbox", message, "Upgrade it, or choose another --sandbox.")
        controls = CONTROLS.intersection(host.get("cgroupControllers") or ())
        return Engine(name, program, True, host["security"]["rootless"], host["cpus"], controls)
    if not info.get("NCPU"):
        advice = f"Start it, and see that `{name} info` works for you."
        raise SetupError("no-sandbox", f"The {name} engine does not answer ({message}).", advice)
    controls = frozenset(control for control, key in _DOCKER_CONTROLS.items() if info.get(key))
    return Engine(name, program, False, "name=rootless" in (info.get("SecurityOptions") or ()), info["NCPU"], controls)


async def _query(*argv: str) -> tuple[dict[str, Any], str]:
    """Run the engine's client. Return the JSON object that it prints (empty if it fails), and its other output."""
    folder = cache_folder()
    result = await run_process(
        argv, folder, base_environment(), Limits(_ENGINE_SECONDS, Settings(), folder), contained=True
    )
    found = _JSON_OBJECT.findall(result.output)
    answer = json.loads(found[-1]) if found else {}
    remarks = filter(None, _JSON_OBJECT.sub("", result.output).split("\n"))
    message = " ".join(answer.get("ServerErrors") or remarks).strip() or f"it {result.ending}"
    return {} if result.status else answer, truncate_middle(message, 300).rstrip(".")
