"""The interface of a sandbox back end, which turns a command into one that can reach only what its policy allows."""

import os
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proofmend.core.endpoints import EVERYWHERE, Endpoint
from proofmend.sandbox.process import Limits, ProcessResult, run_process

TEMPORARY_SIZE = 2**30


@dataclass(frozen=True)
class AccessPolicy:
    """The files, services and variables that a command may use, beyond the system's own folders."""

    project: Path
    shadow: Path
    cwd: Path
    temporary: Path
    """An empty folder, for a back end that cannot give the command a /tmp of its own."""
    borrowed: tuple[Path, ...] = ()
    """Parts of the project that were not copied to the shadow. They are read-only."""
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Files that the command may not read, though their folders are shown."""
    network: tuple[str, ...] = ()
    is_test_run: bool = False
    reads_everything: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_open_network(self) -> bool:
        return EVERYWHERE in self.network

    @property
    def endpoints(self) -> list[Endpoint]:
        return [] if self.has_open_network else list(dict.fromkeys(filter(None, map(Endpoint.parse, self.network))))

    def includes(self, path: Path) -> bool:
        """Return whether the path is in the project, or in what the command is given besides."""
        return any(map(path.is_relative_to, (self.project, *self.readable, *self.writable)))

    @property
    def sockets(self) -> list[Path]:
        return [Path(service) for service in self.network if service.startswith("/")]


@dataclass(frozen=True)
class HostCommand:
    """The process to start on this machine, in order to run a command in a sandbox."""

    argv: Sequence[str]
    pass_fds: Sequence[int] = ()
    env: Mapping[str, str] | None = None
    """These replace the policy's variables, for a program that does not pass its own on to the command."""


@dataclass(frozen=True)
class Image:
    """A container image, with the variables that it sets and the interpreter to use in it."""

    name: str
    id: str
    variables: Mapping[str, str]
    python: Path = Path("python3")


class Backend(ABC):
    """A way to confine commands, such as bubblewrap or Docker."""

    name: str
    confines = True
    mounts = False
    """Whether commands find the shadow at the project's own path, with a /tmp and process ids of their own."""
    refusal: str | None = None
    """The system's words for all that is denied, if the back end refuses access instead of hiding things."""
    image: Image | None = None
    """With an image, commands use its programs and variables, and Proofmend cannot see their processes."""

    @abstractmethod
    def launch(self, argv: Sequence[str], policy: AccessPolicy) -> AbstractAsyncContextManager[HostCommand]:
        """Yield the process to start, and keep up whatever it needs for as long as it runs."""

    async def run(self, argv: Sequence[str], policy: AccessPolicy, limits: Limits, **options: Any) -> ProcessResult:
        """Run a command under `policy`. The `options` go to `run_process`."""
        cwd = policy.shadow / policy.cwd.relative_to(policy.project) if self.mounts else policy.cwd
        async with self.launch(argv, policy) as launch:
            options |= {"contained": self.mounts, "pass_fds": launch.pass_fds}
            return await run_process(launch.argv, cwd, launch.env or policy.variables, limits, **options)

    def advise(self) -> str:
        """Return what the user can do, if the back end is installed and yet cannot start."""
        return ""

    def hides(self, path: Path, policy: AccessPolicy) -> bool:
        """Return whether a path of this machine's is kept from a command, and a setting could show it."""
        return False

    def is_own_failure(self, result: ProcessResult) -> bool:
        """Return whether a launch that has failed never got as far as the command."""
        return False

    def why_stopped(self, status: int) -> str | None:
        """Return the reason, worded to follow "it", if one of the back end's own caps gives this exit status."""
        return None


class Unconfined(Backend):
    """The back end that confines nothing: commands run in the shadow with all of the user's access."""

    name = "none"
    confines = False

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], policy: AccessPolicy) -> AsyncIterator[HostCommand]:
        if sys.platform == "darwin":
            with shorten_temporary_folder(policy.variables, policy.temporary) as variables:
                yield HostCommand(argv, env=variables)
        else:
            yield HostCommand(argv)


@dataclass
class ProgramBackend(Backend):
    """A back end that runs each command under one program on this machine."""

    program: str

    def is_own_failure(self, result: ProcessResult) -> bool:
        return result.output.startswith(f"{Path(self.program).name}: ")


@contextmanager
def shorten_temporary_folder(variables: Mapping[str, str], folder: Path) -> Iterator[dict[str, str]]:
    """Yield the variables with a short link in place of `folder`. On macOS a socket's path may have only 103 bytes."""
    with tempfile.TemporaryDirectory(prefix="proofmend-", dir="/tmp") as holder:
        (short := Path(holder, "tmp")).symlink_to(folder)
        yield {name: str(short) if value == str(folder) else value for name, value in variables.items()}


def scratch_folders() -> list[Path]:
    """Return the folders that a back end which mounts replaces with empty ones."""
    folders = (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"), Path.home())
    return [folder for folder in folders if folder != Path("/") and folder.exists()]


def host_sockets() -> set[Path]:
    """Return the paths of the Unix sockets that are open on this machine."""
    with suppress(OSError):
        rows = (os.fsdecode(row).split(None, 7) for row in Path("/proc/net/unix").read_bytes().splitlines())
        return {Path(row[7]) for row in rows if len(row) == 8 and row[7].startswith("/")}
    return set()


def user_and_group() -> tuple[int, int]:
    if sys.platform == "win32":
        raise NotImplementedError("No back end mounts on Windows.")
    return os.getuid(), os.getgid()
