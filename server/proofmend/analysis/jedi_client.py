"""Follows names with Jedi, in a process of its own: Jedi can take long, and it keeps all that it has read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofmend.analysis.ripgrep import Match
from proofmend.analysis.worker import AnalysisWorker, NoAnswerError
from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder

_REFERENCE_SECONDS = 20
_LONGEST_SECONDS = 90


@dataclass(frozen=True)
class FoundReferences:
    """The lines that use a name, parted by how sure Jedi is of them."""

    sure: list[Match]
    unsure: list[Match]
    """The lines where the name is code, but Jedi could not tell what it means or had no time to."""
    unchecked: int
    """The number of unsure lines that there was no time to check."""


class Navigator:
    """Asks the Jedi worker about a folder's code. The process starts with the first request, and must be closed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker = AnalysisWorker("proofmend.analysis.jedi_worker", cache_folder("jedi"))

    async def definitions(self, sys_path: Sequence[Path], path: str, line: int, name: str) -> list[Match]:
        """Return where the `name` on this line is defined."""
        places = await self._ask("definitions", sys_path, folder=self._folder, path=path, line=line, name=name)
        return [Match(*place) for place in places]

    async def references(
        self, sys_path: Sequence[Path], targets: Sequence[Match], name: str, files: Sequence[str]
    ) -> FoundReferences:
        """Return the uses of `name` in `files` that mean one of the definitions `targets`."""
        places = [(target.path, target.line, target.text) for target in targets]
        arguments = {"targets": places, "name": name, "files": files, "seconds": _REFERENCE_SECONDS}
        found = await self._ask("references", sys_path, folder=self._folder, **arguments)
        sure, unsure = ([Match(*place) for place in found[kind]] for kind in ("sure", "unsure"))
        return FoundReferences(sure, unsure, found["unchecked"])

    async def manual(self, sys_path: Sequence[Path], version: tuple[int, int], name: str) -> tuple[bool, str]:
        """Return whether the dotted name was found on `sys_path`, and its documentation or else the reason."""
        is_found, text = await self._ask("library_docs", sys_path, version=version, name=name)
        return is_found, text

    async def close(self) -> None:
        await self._worker.close()

    async def _ask(self, action: str, sys_path: Sequence[Path], **arguments: object) -> Any:
        try:
            return await self._worker.ask(action, _LONGEST_SECONDS, sys_path=sys_path, **arguments)
        except NoAnswerError:
            raise SetupError("no-answer", "Jedi could not follow this name.", "Try search.") from None
