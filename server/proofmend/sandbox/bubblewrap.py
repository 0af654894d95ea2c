"""The Linux back end. A command starts from an empty file system, and gets only what is listed here."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from proofmend.sandbox.backend import View

TEMPORARY_SIZE = 2**30
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys", "/nix/store", "/gnu/store")


class Bubblewrap:
    name = "bubblewrap"
    confines = True
    mounts = True

    def __init__(self, program: str) -> None:
        self._program = program

    def wrap(self, argv: Sequence[str], view: View) -> list[str]:
        # Root keeps its capabilities unless told otherwise, and could then remount what is read-only.
        isolation = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        mounts = [str(word) for mount in _mounts(view) for word in mount]
        return [self._program, *isolation, *mounts, "--chdir", str(view.cwd), "--", *argv]


def _mounts(view: View) -> Iterator[tuple[str | int | Path, ...]]:
    """In order: a later mount covers an earlier one."""
    everything = [path for path in Path("/").iterdir() if path.name not in ("dev", "proc", "run")]
    for folder in everything if view.reads_everything else map(Path, _SYSTEM):
        yield ("--symlink", folder.readlink(), folder) if folder.is_symlink() else ("--ro-bind-try", folder, folder)
    yield "--proc", "/proc"
    yield "--dev", "/dev"
    for folder in (Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"), Path.home()):
        if folder != Path("/") and folder.exists() and not view.reads_everything:
            yield "--size", TEMPORARY_SIZE, "--tmpfs", folder
    for path in view.readable:
        yield "--ro-bind-try", path, path
    yield "--ro-bind" if view.reads_everything else "--bind", view.shadow, view.project
    for path in view.borrowed:
        yield "--ro-bind-try", path, path
    for path in view.writable:
        yield "--bind", path, path
    yield "--remount-ro", "/dev"
    yield "--remount-ro", "/"
