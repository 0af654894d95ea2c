"""The Linux back end. A command starts from an empty file system, and gets only what is listed here."""

import os
import shlex
import subprocess
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path

from proofmend.sandbox.backend import (
    TEMPORARY_SIZE,
    AccessPolicy,
    HostCommand,
    ProgramBackend,
    host_sockets,
    scratch_folders,
    user_and_group,
)
from proofmend.sandbox.backends.port_forwarder import PortForwarder
from proofmend.workspace.paths import read_if_there

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys", "/nix/store", "/gnu/store")
_ONLY_ROOT_READS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_MOUNT = "PATH=/usr/bin:/bin:/run/wrappers/bin mount"  # never from the project's PATH, as it runs unconfined
_SEAL_DEVICES = ("/bin/sh", "-c", f'{_MOUNT} -o remount,bind,ro /dev && exec "$@"', "sh")
"""A sandbox's devices are the host's own files, so their owner could `chmod /dev/null` for the whole machine.

A read-only mount prevents that, and the devices still work. Bubblewrap keeps such a mount, but cannot make one.
"""
_APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_PROFILE = "/etc/apparmor.d/bwrap"
"""AppArmor's own, stricter `bwrap-userns-restrict` will do in its place, except for root."""

Mount = tuple[str | int | Path, ...]


class Bubblewrap(ProgramBackend):
    """Confines a command with Linux namespaces, through the `bwrap` program."""

    name = "bubblewrap"
    mounts = True

    def advise(self) -> str:
        if (read_if_there(_APPARMOR_RESTRICTION) or b"").strip() != b"1":
            return "It needs unprivileged user namespaces, which containers often restrict."
        if _owns_devices():
            return "AppArmor keeps it from making /dev read-only, which it must for root. Run as an ordinary user."
        profile = f'abi <abi/4.0>, profile bwrap "{Path(self.program).resolve()}" flags=(unconfined) {{ userns, }}'
        save, load = f"sudo tee {_APPARMOR_PROFILE}", f"sudo apparmor_parser -r {_APPARMOR_PROFILE}"
        command = f"echo {shlex.quote(profile)} | {save} && {load}"
        return f"AppArmor keeps it from making user namespaces. To allow that, run: {command}"

    @cached_property
    def _size_limit(self) -> Mount:
        """The option that caps a temporary folder. Bubblewrap before 0.7, as on Ubuntu 22.04, does not have it."""
        usage = subprocess.run([self.program, "--help"], capture_output=True, check=False).stdout
        return ("--size", TEMPORARY_SIZE) if b"--size " in usage else ()

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], policy: AccessPolicy) -> AsyncIterator[HostCommand]:
        empty = policy.temporary / "empty"
        empty.touch()
        mounts = list(_mounts(policy, empty, self._size_limit))
        if not policy.endpoints:
            shared = [("--share-net",), _read_only(Path("/etc/resolv.conf").resolve())]
            network = shared if policy.has_open_network else []
            yield HostCommand([*self._seal(), *self._command(argv, policy, [*network, *mounts])])
            return
        async with PortForwarder(policy.endpoints) as forwarder:
            (hosts := policy.temporary / "hosts").write_text(forwarder.hosts_file)
            command = self._command(argv, policy, [("--unshare-user",), *mounts, ("--ro-bind", hosts, "/etc/hosts")])
            yield HostCommand([*self._seal(), *forwarder.listener_command, *command], forwarder.pass_fds)

    def hides(self, path: Path, policy: AccessPolicy) -> bool:
        return not (policy.includes(path) or any(map(path.is_relative_to, (*_SYSTEM, "/proc", "/dev"))))

    def _seal(self) -> list[str]:
        """Return the start of a command that confines nothing, but makes the devices read-only for their owner."""
        outer = ["--unshare-user-try", "--cap-add", "ALL", "--die-with-parent", "--dev-bind", "/", "/"]
        return [self.program, *outer, *_SEAL_DEVICES] if _owns_devices() else []

    def _command(self, argv: Sequence[str], policy: AccessPolicy, options: Sequence[Mount]) -> list[str]:
        # Root keeps its capabilities unless told otherwise, and could then remount what is read-only.
        isolation = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        words = [str(word) for option in options for word in option]
        sealed = ["--remount-ro", "/dev", "--remount-ro", "/"]
        return [self.program, *isolation, *words, *sealed, "--chdir", str(policy.cwd), "--", *argv]


def _owns_devices() -> bool:
    return os.stat(os.devnull).st_uid == user_and_group()[0]


def _mounts(policy: AccessPolicy, empty: Path, size_limit: Mount) -> Iterator[Mount]:
    """Yield the mounts in order: a later one covers an earlier one."""
    everything = [path for path in Path("/").iterdir() if path.name not in ("dev", "proc", "run")]
    system = everything if policy.reads_everything else list(map(Path, _SYSTEM))
    for folder in system:
        yield ("--symlink", folder.readlink(), folder) if folder.is_symlink() else _read_only(folder)
    yield "--proc", "/proc"
    yield "--dev", "/dev"
    for folder in () if policy.reads_everything else scratch_folders():
        yield *size_limit, "--tmpfs", folder
    yield from map(_read_only, policy.readable)
    yield "--ro-bind" if policy.reads_everything else "--bind", policy.shadow, policy.project
    yield from map(_read_only, policy.borrowed)
    for path in policy.writable:
        yield "--bind", path, path
    # A read-only mount does not keep anyone from connecting to a socket in it.
    shown = (*map(Path, _SYSTEM), *policy.readable, *policy.borrowed)
    sockets = [path for path in host_sockets() if any(map(path.is_relative_to, shown))]
    for path in (*policy.hidden, *sockets, *map(Path, _ONLY_ROOT_READS if user_and_group()[0] == 0 else ())):
        if os.path.exists(path) and not path.is_symlink():
            yield ("--tmpfs", path, "--remount-ro", path) if path.is_dir() else ("--ro-bind", empty, path)
    yield from map(_read_only, policy.sockets)


def _read_only(path: Path) -> Mount:
    return "--ro-bind-try", path, path
