"""What is known of a project's interpreter, once it has described itself."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Python:
    executable: Path
    version: tuple[int, int]
    prefix: Path
    is_virtual: bool
    pytest: str | None
    """Its version, if it is installed."""
    has_bytecode: bool
    """False for a fresh environment. Being read-only, it would then be compiled again in every run."""
    sys_path: tuple[Path, ...]
    site_folders: tuple[Path, ...]
    folders: tuple[Path, ...]
    """All that it needs to read: its installation, its links' targets, and editable installs."""

    @property
    def visible_folders(self) -> tuple[Path, ...]:
        """The interpreter is the project's, so it cannot have the home folder shown by naming it."""
        wanted = {folder for folder in self.folders if not Path.home().is_relative_to(folder) and folder.exists()}
        return tuple(sorted(folder for folder in wanted if wanted.isdisjoint(folder.parents)))
