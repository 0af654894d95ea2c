"""Finds the files that a path may mean when it was written in another folder, or in another checkout."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath


class Listing:
    """The paths of a project's files and folders. They are listed only when they are first needed."""

    def __init__(self, root: Path, list_files: Callable[[], Iterable[str]]) -> None:
        self.root = root
        self._list_files = list_files

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(self._list_files())

    @cached_property
    def folders(self) -> frozenset[str]:
        holders = {path.rpartition("/")[0] for path in self.files}
        return frozenset(str(each) for path in map(PurePosixPath, holders) for each in (path, *path.parents)) - {"."}

    def find_longer(self, name: str) -> list[str]:
        """Return the paths that end in `name`, which it means if it was written in a subfolder."""
        return sorted(path for path in self.files | self.folders if path.endswith(f"/{name}"))

    def find_shorter(self, name: str) -> list[str]:
        """Return the paths in which `name` ends, longest first. It means one if it was written above the project."""
        parts = name.split("/")
        if ".." in parts or self._is_another_file(name):
            return []
        splits = [("/".join(parts[:at]), "/".join(parts[at:])) for at in range(1, len(parts))]
        if parts[0] in self.folders:
            # A path that begins as the project's own do is just wrong, unless it begins with the project's name.
            splits = [(head, tail) for head, tail in splits if self.root.as_posix().endswith(f"/{head}")]
        return [tail for _, tail in splits if tail in self.files or tail in self.folders]

    @cached_property
    def place_in_repository(self) -> str:
        """The project's folder as a git repository above it names it. It is empty if there is no such repository."""
        top = next((folder for folder in (self.root, *self.root.parents) if os.path.exists(folder / ".git")), self.root)
        return "" if top == self.root else self.root.relative_to(top).as_posix()

    def _is_another_file(self, name: str) -> bool:
        """Return whether `name` leads to something outside the project, from the top of its repository."""
        place = self.root.joinpath(*(".." for _ in PurePosixPath(self.place_in_repository).parts), name)
        return os.path.exists(place) and not place.resolve().is_relative_to(self.root)
