"""The back end for Docker and Podman: each command has a new container of the user's image."""

import asyncio
import os
import re
import secrets
import shlex
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.core.text import truncate_middle
from proofmend.sandbox.backend import AccessPolicy, Backend, Image, Launch
from proofmend.sandbox.backends.engine import Engine
from proofmend.sandbox.environment import base_environment
from proofmend.sandbox.kill_orphans import INIT
from proofmend.sandbox.limits import THREADS_A_PROCESS
from proofmend.sandbox.mounting import TEMPORARY_SIZE, host_sockets, user_and_group
from proofmend.sandbox.process import ProcessResult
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
_ENGINE_SAYS = re.compile(r"(?m)^(docker|Error): ")


class Container(Backend):
    mounts = True

    def __init__(self, engine: Engine, image: Image, settings: Settings) -> None:
        self.name = engine.name
        self.image = image
        self._engine = engine
        self._image = image
        self._settings = settings

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], view: AccessPolicy) -> AsyncIterator[Launch]:
        name = f"proofmend-{secrets.token_hex(8)}"
        # A file, since a command line is for all to see, and the client's own variables choose its engine.
        (variables := view.temporary / "variables").write_bytes(os.fsencode(self._exports(view.variables)))
        (empty := view.temporary / "empty").touch()
        options = [
            *("--rm", "--interactive", f"--name={name}", "--label=proofmend", "--pull=never", "--log-driver=none"),
            *("--network=none", "--read-only", "--cap-drop=ALL", "--no-healthcheck"),
            # Under SELinux, the other way to read a mount is to relabel the user's files.
            *("--security-opt=no-new-privileges", "--security-opt=label=disable"),
            *self._identity(),
            *self._caps(),
            *(f"--tmpfs={path}:exec,mode=1777,size={TEMPORARY_SIZE}" for path in ("/tmp", "/var/tmp", _HOME)),
            *(_mount(place, *source) for place, source in _mounts(view, empty).items()),
            _mount(_VARIABLES, variables, False),
            *(f"--shm-size={TEMPORARY_SIZE}", f"--workdir={view.cwd}", "--entrypoint=/bin/sh"),
        ]
        command = [self._engine.program, "run", *options, self._image.id, "-c", _INIT_SCRIPT, INIT, *argv]
        async with self._removed_afterwards(name):
            yield Launch(command, env=base_environment())

    def is_own_failure(self, finished: ProcessResult) -> bool:
        return finished.status in _ENGINE_FAILED and bool(_ENGINE_SAYS.search(finished.output))

    def why_stopped(self, status: int) -> str | None:
        if status != _KILLED:
            return None
        return f"was killed, probably for using more than {self._settings.max_memory:,} MB (the maxMemory setting)"

    def _exports(self, variables: Mapping[str, str]) -> str:
        wanted = {"USER": "proofmend", **variables, "HOME": _HOME}
        unwanted = [name for name in (*self._image.variables, *_PROXIES) if name not in wanted]
        lines = [f"unset {name}" for name in unwanted if _is_exportable(name)]
        # With `command`, a name that the shell keeps for itself is passed over.
        lines += [
            f"command export {shlex.quote(f'{n}={v}')} 2>/dev/null" for n, v in wanted.items() if _is_exportable(n)
        ]
        return "".join(f"{line}\n" for line in lines)

    def _identity(self) -> list[str]:
        """Whoever writes files as the user."""
        own = "--user={}:{}".format(*user_and_group())
        if not self._engine.is_rootless:
            return [own]
        return ["--userns=keep-id", own] if self._engine.is_podman else ["--user=0:0"]

    def _caps(self) -> Iterator[str]:
        settings, controls = self._settings, self._engine.controls
        if "memory" in controls:
            yield from (f"--memory={settings.max_memory}m", f"--memory-swap={settings.max_memory}m")
        if "pids" in controls:
            yield f"--pids-limit={settings.max_processes * THREADS_A_PROCESS}"
        if "cpu" in controls:
            yield f"--cpus={max(1, self._engine.cores - 1)}"

    @asynccontextmanager
    async def _removed_afterwards(self, name: str) -> AsyncIterator[None]:
        """A container outlives its client. So a process waits to remove it, and does that if we are killed too."""
        removal = [self._engine.program, "rm", "--force", "--volumes", *["--time=0"] * self._engine.is_podman, name]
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
            process, said = await starting, "it did not answer"
            try:
                async with asyncio.timeout(_REMOVAL_SECONDS):
                    said = (await process.communicate(b"\n"))[1].decode(errors="replace").strip()
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
            if process.returncode and not _IS_GONE.search(said):
                message = (
                    f"{self.name} could not remove a container, which may still run ({truncate_middle(said, 300)})."
                )
                raise SetupError("no-sandbox", message, f"Run `{self.name} rm --force {name}`.")

        try:
            await asyncio.shield(starting)
            yield
        finally:
            await uninterruptible(remove())


def _mounts(view: AccessPolicy, empty: Path) -> dict[Path, tuple[Path, bool]]:
    """By place, since an engine refuses two at one: the source, and whether it is writable."""
    # An environment in the project was made for this machine, not for the image.
    borrowed = [path for path in view.borrowed if not is_environment(path)]
    shown = [path for path in (*view.readable, *borrowed) if path.exists()]
    mounts = {path: (path, False) for path in shown} | {view.project: (view.shadow, True)}
    mounts |= {path: (path, True) for path in view.writable}
    # A read-only mount does not keep anyone from connecting to a socket in it.
    for path in (*view.hidden, *host_sockets()):
        if any(map(path.is_relative_to, shown)) and os.path.exists(path) and not path.is_symlink():
            mounts[path] = (empty, False)
    return mounts


def _mount(place: Path, source: Path, is_writable: bool) -> str:
    """The value is a row of CSV, and a path can hold a comma or a quote."""
    fields = ["type=bind", f"source={source}", f"target={place}", *["readonly"] * (not is_writable)]
    quoted = ('"{}"'.format(field.replace('"', '""')) if re.search(r'[,"\r\n]', field) else field for field in fields)
    return f"--mount={','.join(quoted)}"


def _is_exportable(name: str) -> bool:
    return name.isascii() and name.isidentifier()
