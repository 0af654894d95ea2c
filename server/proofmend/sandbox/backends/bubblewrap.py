"""The Linux back end. A command starts from an empty file system, and gets only what is listed here."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from proofmend.sandbox.backend import AccessPolicy, Backend, Launch
from proofmend.sandbox.backends.port_forwarder import Gateway
from proofmend.sandbox.mounting import TEMPORARY_SIZE, host_sockets, scratch_folders, user_and_group
from proofmend.sandbox.process import ProcessResult

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys", "/nix/store", "/gnu/store")
_ONLY_ROOT_READS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_AS_ROOT = ("--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL")

Mount = tuple[str | int | Path, ...]


class Bubblewrap(Backend):
    name = "bubblewrap"
    mounts = True
    needs = "It needs unprivileged user namespaces, which containers and Ubuntu's AppArmor rules often restrict."

    def __init__(self, program: str) -> None:
        self._program = program

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], view: AccessPolicy) -> AsyncIterator[Launch]:
        empty = view.temporary / "empty"
        empty.touch()
        if not view.endpoints:
            network = (
                [("--share-net",), _read_only(Path("/etc/resolv.conf").resolve())] if view.has_open_network else []
            )
            yield Launch(self._command(argv, view, [*network, *_mounts(view, empty)]))
            return
        # An outer sandbox owns the network, where it may listen on any address and port. The inner one may not.
        async with Gateway(view.endpoints) as gateway:
            (hosts := view.temporary / "hosts").write_text(gateway.hosts_file)
            user, group = user_and_group()
            identity = ("--share-net", "--unshare-user", "--uid", user, "--gid", group)
            inner = self._command(argv, view, [identity, *_mounts(view, empty), ("--ro-bind", hosts, "/etc/hosts")])
            outer = [*_AS_ROOT, "--unshare-net", "--die-with-parent"]
            yield Launch([self._program, *outer, "--dev-bind", "/", "/", *gateway.doorman, *inner], gateway.pass_fds)

    def is_own_failure(self, finished: ProcessResult) -> bool:
        return finished.output.startswith("bwrap: ")

    def _command(self, argv: Sequence[str], view: AccessPolicy, options: Sequence[Mount]) -> list[str]:
        # Root keeps its capabilities unless told otherwise, and could then remount what is read-only.
        isolation = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        words = [str(word) for option in options for word in option]
        sealed = ["--remount-ro", "/dev", "--remount-ro", "/"]
        return [self._program, *isolation, *words, *sealed, "--chdir", str(view.cwd), "--", *argv]


def _mounts(view: AccessPolicy, empty: Path) -> Iterator[Mount]:
    """In order: a later mount covers an earlier one."""
    everything = [path for path in Path("/").iterdir() if path.name not in ("dev", "proc", "run")]
    system = everything if view.reads_everything else list(map(Path, _SYSTEM))
    for folder in system:
        yield ("--symlink", folder.readlink(), folder) if folder.is_symlink() else _read_only(folder)
    yield "--proc", "/proc"
    yield "--dev", "/dev"
    for folder in () if view.reads_everything else scratch_folders():
        yield "--size", TEMPORARY_SIZE, "--tmpfs", folder
    yield from map(_read_only, view.readable)
    yield "--ro-bind" if view.reads_everything else "--bind", view.shadow, view.project
    yield from map(_read_only, view.borrowed)
    for path in view.writable:
        yield "--bind", path, path
    # A read-only mount does not keep anyone from connecting to a socket in it.
    shown = (*map(Path, _SYSTEM), *view.readable, *view.borrowed)
    sockets = [path for path in host_sockets() if any(map(path.is_relative_to, shown))]
    for path in (*view.hidden, *sockets, *map(Path, _ONLY_ROOT_READS if user_and_group()[0] == 0 else ())):
        if os.path.exists(path) and not path.is_symlink():
            yield ("--tmpfs", path, "--remount-ro", path) if path.is_dir() else ("--ro-bind", empty, path)
    yield from map(_read_only, view.sockets)


def _read_only(path: Path) -> Mount:
    return "--ro-bind-try", path, path
