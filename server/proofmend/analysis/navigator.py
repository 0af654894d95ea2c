"""Following names with Jedi, in a folder and without running anything of the project's.

Jedi would start the project's interpreter, outside any sandbox, to learn its `sys.path` and to
inspect compiled modules. It is given that path instead, and inspects only modules that are ours.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofmend.analysis.ripgrep import Match
from proofmend.analysis.source import source_of
from proofmend.core.folders import cache_folder

_REFERENCE_SECONDS = 20
_JEDI = threading.Lock()  # it is not thread-safe


@dataclass(frozen=True)
class Place:
    file: Path
    line: int
    text: str


@dataclass(frozen=True)
class References:
    sure: list[Match]
    unsure: list[Match]
    """The name stands there as code, but Jedi cannot tell what it means, or had no time to."""


class Navigator:
    def __init__(self, folder: Path, sys_path: Sequence[Path]) -> None:
        self._folder = folder
        self._sys_path = [folder, *sys_path]

    def definitions(self, path: str, line: int, name: str) -> list[Place]:
        with _JEDI:
            return next(filter(None, self._meanings(self._uses(path, name), line)), [])

    def references(self, targets: Sequence[Place], name: str, candidates: Sequence[Match]) -> References:
        """Checks each line that holds the name, since Jedi's own search silently stops after 30 files."""
        found = References([], [])
        deadline = time.monotonic() + _REFERENCE_SECONDS
        uses: dict[str, list[Any]] = {}
        with _JEDI:
            for match in candidates:
                if time.monotonic() > deadline:
                    found.unsure.append(match)
                    continue
                if match.path not in uses:
                    uses = {match.path: self._uses(match.path, name)}
                meanings = list(self._meanings(uses[match.path], match.line))
                if any(place in targets for places in meanings for place in places):
                    found.sure.append(match)
                elif not all(meanings):
                    found.unsure.append(match)
        return found

    def _uses(self, path: str, name: str) -> list[Any]:
        import jedi  # slow to import, and most fixes never need it

        jedi.settings.cache_directory = cache_folder("jedi")
        project = jedi.Project(self._folder, sys_path=list(map(str, self._sys_path)))
        code = source_of((self._folder / path).read_bytes()).content
        script = jedi.Script(code, path=self._folder / path, project=project, environment=jedi.InterpreterEnvironment())
        return [use for use in script.get_names(all_scopes=True, references=True) if use.name == name]

    def _meanings(self, uses: list[Any], line: int) -> Iterator[list[Place]]:
        """Where each use in the line is defined."""
        for use in uses:
            if use.line == line:
                places = []
                with suppress(Exception):  # Jedi has many ways to fail on unusual code
                    places = [self._place(found) for found in use.goto(follow_imports=True) if self._may_show(found)]
                yield places

    def _may_show(self, found: Any) -> bool:
        """Not when a link has led Jedi out of the project and its libraries."""
        if not found.module_path:
            return False
        file = Path(found.module_path)
        return not file.is_relative_to(self._folder) or file.resolve().is_relative_to(self._folder)

    def _place(self, found: Any) -> Place:
        file = Path(found.module_path)
        shown = file.relative_to(self._folder) if file.is_relative_to(self._folder) else file
        return Place(shown, found.line or 1, found.get_line_code().strip())
