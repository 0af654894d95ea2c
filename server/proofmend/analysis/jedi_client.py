"""Following names with Jedi, in a process of its own: it can take long, and it keeps all that it has read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofmend.analysis.ripgrep import Match
from proofmend.analysis.worker import NoAnswerError, Worker
from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder

_REFERENCE_SECONDS = 20
_LONGEST_SECONDS = 90


@dataclass(frozen=True)
class References:
    sure: list[Match]
    unsure: list[Match]
    """The name stands there as code, but Jedi cannot tell what it means, or had no time to."""
    unchecked: int
    """How many of those it had no time for."""


class Navigator:
    """Its process starts with the first question, and must be closed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker = Worker("proofmend.analysis.jedi_worker", cache_folder("jedi"))

    async def definitions(self, sys_path: Sequence[Path], path: str, line: int, name: str) -> list[Match]:
        places = await self._ask("definitions", sys_path, folder=self._folder, path=path, line=line, name=name)
        return [Match(*place) for place in places]

    async def references(
        self, sys_path: Sequence[Path], targets: Sequence[Match], name: str, files: Sequence[str]
    ) -> References:
        places = [(target.path, target.line, target.text) for target in targets]
        question = {"targets": places, "name": name, "files": files, "seconds": _REFERENCE_SECONDS}
        found = await self._ask("references", sys_path, folder=self._folder, **question)
        sure, unsure = ([Match(*place) for place in found[kind]] for kind in ("sure", "unsure"))
        return References(sure, unsure, found["unchecked"])

    async def manual(self, sys_path: Sequence[Path], version: tuple[int, int], name: str) -> tuple[bool, str]:
        """Whether the dotted name was found on `sys_path`; and its page, or else why not."""
        is_found, text = await self._ask("manual", sys_path, version=version, name=name)
        return is_found, text

    async def close(self) -> None:
        await self._worker.close()

    async def _ask(self, action: str, sys_path: Sequence[Path], **question: object) -> Any:
        try:
            return await self._worker.ask(action, _LONGEST_SECONDS, sys_path=sys_path, **question)
        except NoAnswerError:
            raise SetupError("no-answer", "Jedi could not follow this name.", "Try search.") from None
