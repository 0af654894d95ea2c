"""The files of installed libraries that the model may read: those on the import path of the tests' interpreter."""

import os
from dataclasses import dataclass
from pathlib import Path

from proofmend.agent.tool import ToolError
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow

_SITE_FOLDERS = ("site-packages", "dist-packages")


def check_is_not_in_image(python: Interpreter) -> None:
    if python.image:
        raise ToolError(f"The libraries are inside the image {python.image}, where only a command can read them.")


def library_folders(python: Interpreter, shadow: Shadow) -> list[Path]:
    """Return the folders on the import path that the sandbox shows, and that are not the project's own code."""
    # An environment can come with the repository, and name any folder.
    shown = python.visible_folders
    visible = [folder for folder in python.sys_path if any(map(folder.resolve().is_relative_to, shown))]
    return [folder for folder in visible if shadow.counterpart(folder) == folder]


@dataclass(frozen=True)
class Libraries:
    """Decides which files outside the project's own the model may read. All paths here have their links resolved."""

    folders: tuple[Path, ...]
    shadow: Shadow

    @classmethod
    async def of(cls, environment: TestEnvironment) -> "Libraries":
        pythons = [await environment.any_python(member) for member in environment.members]
        check_is_not_in_image(pythons[0])
        found = (folder.resolve() for python in pythons for folder in library_folders(python, environment.shadow))
        return cls(tuple(dict.fromkeys(folder for folder in found if folder.is_dir())), environment.shadow)

    def resolve(self, name: str) -> Path | None:
        """Return the path that `name` means, or None if that is not in a library."""
        path = Path(os.path.realpath(self.shadow.snapshot.root / name))
        return path if self._folder_of(path) else None

    def may_read(self, file: Path) -> bool:
        """Return whether a file can be shown. Of a folder that holds more than libraries, only the Python can."""
        root, folder = self.shadow.snapshot.root, self._folder_of(file)
        if not folder or any(part.startswith(".") for part in file.relative_to(folder).parts):
            return False
        spellings = [file, file.relative_to(root)] if file.is_relative_to(root) else [file]
        if any(self.shadow.was_secret(path.as_posix()) for path in spellings):
            return False
        return file.suffix in (".py", ".pyi") or folder.name in _SITE_FOLDERS or (folder / "os.py").exists()

    def list_files(self, top: Path) -> list[str]:
        """Return the readable files at or below `top`, without following any link."""
        files = [top] if top.is_file() else []
        for folder, inner, names in os.walk(top):
            inner[:] = [name for name in inner if name != "__pycache__" and not name.startswith(".")]
            files += [Path(folder, name) for name in names]
        return sorted(file.as_posix() for file in files if not file.is_symlink() and self.may_read(file))

    def _folder_of(self, path: Path) -> Path | None:
        if self.shadow.counterpart(path) != path:  # the project's own files are read from the draft
            return None
        return max(filter(path.is_relative_to, self.folders), key=lambda folder: len(folder.parts), default=None)
