"""What a back end must do: turn a command into one that sees only what it is given."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from proofmend.core.endpoints import EVERYWHERE, Endpoint
from proofmend.sandbox.process import ProcessResult


@dataclass(frozen=True)
class AccessPolicy:
    """What a command may touch beyond the system's own folders."""

    project: Path
    shadow: Path
    cwd: Path
    temporary: Path
    """For a back end that cannot give it a /tmp of its own."""
    borrowed: tuple[Path, ...] = ()
    """In the project, and read-only."""
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Files that it may not read, though their folders are shown."""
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

    @property
    def sockets(self) -> list[Path]:
        return [Path(service) for service in self.network if service.startswith("/")]


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    pass_fds: Sequence[int] = ()
    env: Mapping[str, str] | None = None
    """For a program that does not hand its own variables on, in place of the view's."""


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    variables: Mapping[str, str]
    python: Path = Path("python3")


class Backend(ABC):
    name: str
    confines = True
    mounts = False
    """Commands find the shadow at the project's own path, with a /tmp and process ids of their own."""
    image: Image | None = None
    """Commands find its programs and variables in place of this machine's, and we cannot see their processes."""
    needs = ""
    """A sentence for the user, if it is installed and yet cannot start."""

    @abstractmethod
    def launch(self, argv: Sequence[str], view: AccessPolicy) -> AbstractAsyncContextManager[Launch]:
        """The command to start, and whatever it needs for as long as it runs."""

    def is_own_failure(self, finished: ProcessResult) -> bool:
        """Whether a launch that has failed never got as far as the command."""
        return False

    def why_stopped(self, status: int) -> str | None:
        """If a cap of its own gives this exit status. Worded to follow "it"."""
        return None


class Unconfined(Backend):
    name = "none"
    confines = False

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], view: AccessPolicy) -> AsyncIterator[Launch]:
        yield Launch(argv)
