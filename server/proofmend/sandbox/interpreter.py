"""Describes a project's Python interpreter, and finds the folders that it needs in a sandbox."""

import os
import re
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_PYTHONS_NAMES = re.compile(r"(?s).*\.(py|so|dist-info)|pyproject\.toml|python.*")
_PYTHONS_PATHS = ("lib*/python3*", "*/__init__.py", "*/*/*.py")


@dataclass(frozen=True)
class Interpreter:
    """A Python interpreter, as `probe/describe.py` reports it."""

    executable: Path
    version: tuple[int, int]
    prefix: Path
    is_virtual: bool
    pytest: str | None
    """The version of pytest, if it is installed."""
    has_bytecode: bool
    """This is false for a fresh environment. Being read-only, it would be compiled again in every run."""
    sys_path: tuple[Path, ...]
    site_folders: tuple[Path, ...]
    folders: tuple[Path, ...]
    """The folders that the interpreter says it reads, editable installs included."""
    image: str | None = None
    """The image that the interpreter is in. Paths outside the project are then left out."""
    packages: tuple[str, ...] = ()
    """Which of the packages that decide how tests are run it has: `django` and `pytest_django`."""
    possible_site_folders: tuple[Path, ...] = ()
    """The folders in which it looks for packages, including those that do not exist yet."""
    made_from: Path | None = None
    """The interpreter that a virtual environment was made from."""
    underlying: "Interpreter | None" = None
    """The user's own interpreter, if this one has an overlay of added packages on top of that."""

    @property
    def own(self) -> "Interpreter":
        return self.underlying or self

    @property
    def base_executable(self) -> Path:
        """The interpreter outside any virtual environment, which loads none of the project's packages."""
        return (self.made_from or self.executable).resolve()

    @property
    def is_proofmends(self) -> bool:
        return self.executable == Path(sys.executable)

    @cached_property
    def visible_folders(self) -> tuple[Path, ...]:
        return () if self.image else showable([*installation(self.executable), *self.folders])


@dataclass(frozen=True)
class Launch:
    """How the interpreter starts a test run."""

    module: str = "pytest"
    """This is pytest, or the probe's module that runs a project's own command."""
    as_command: bool = False
    """Leave the current folder off `sys.path`, as the `pytest` command does."""
    python_options: tuple[str, ...] = ()


def installation(executable: Path) -> list[Path]:
    """Return the folders that an interpreter needs in order to start, found without starting it."""
    user_libraries = Path(site.getuserbase(), "lib").glob("python3*")
    import_path = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if os.path.isabs(entry)]
    return [*_follow_links(executable, depth=10), *user_libraries, *import_path]


def _follow_links(executable: Path, depth: int) -> Iterator[Path]:
    top = executable.parent.parent
    # ~/.local looks like an installation, but holds every program's data too.
    is_installation = any(top.glob("lib*/python3*")) and top != Path(site.getuserbase())
    yield top if is_installation else executable.parent
    with suppress(OSError, ValueError):
        if depth and (home := re.search(r"(?m)^home *= *(.+)", (top / "pyvenv.cfg").read_text("utf-8"))):
            yield from _follow_links(Path(home[1].strip(), "python3"), depth - 1)
    if depth and executable.is_symlink():
        yield from _follow_links(Path(os.path.normpath(executable.parent / executable.readlink())), depth - 1)


def showable(folders: Iterable[Path]) -> tuple[Path, ...]:
    """Return the outermost of `folders` that hold Python code and do not contain the user's home.

    An environment can come with the repository, so naming a folder is not enough to have it shown.
    """
    named = {path for folder in folders if folder.is_absolute() for path in (folder, folder.resolve())}
    wanted = {folder for folder in named if not Path.home().is_relative_to(folder.resolve()) and _holds_python(folder)}
    return tuple(sorted(folder for folder in wanted if wanted.isdisjoint(folder.parents)))


def find_unshown(programs: Iterable[Path], folders: Iterable[Path]) -> list[Path]:
    """Return the programs, and where their links lead, that are outside these folders and the system's.

    Only those are to be shown as single files, since nothing can be mounted on a link that is already in sight.
    """
    paths = dict.fromkeys(path for program in programs for path in (program, program.resolve()))
    shown = [*folders, *map(Path, ("/usr", "/bin", "/sbin", "/opt"))]
    return [path for path in paths if not any(map(path.is_relative_to, shown))]


def _holds_python(folder: Path) -> bool:
    if folder.is_file():
        return folder.suffix in (".zip", ".egg", ".whl")
    with suppress(OSError):
        names = map(os.path.normcase, os.listdir(folder))
        return any(map(_PYTHONS_NAMES.fullmatch, names)) or any(any(folder.glob(path)) for path in _PYTHONS_PATHS)
    return False
