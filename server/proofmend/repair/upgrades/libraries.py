"""Asks the project's interpreter what its libraries have under a dotted name."""

from collections.abc import Iterable
from contextlib import suppress

from pydantic import TypeAdapter

from proofmend.analysis.modules import Parts
from proofmend.probe.look_up_names import LibraryName
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.probe_install import PROBE

_SECONDS = 60
_MOST_AT_ONCE = 1000
_RESULTS = TypeAdapter(list[LibraryName])


class Libraries:
    """The installed libraries of one member of the project. Each name is asked for once, in the sandbox."""

    def __init__(self, environment: TestEnvironment, member: str) -> None:
        self._environment = environment
        self._member = member
        self._known: dict[Parts, LibraryName] = {}

    async def look_up(self, names: Iterable[Parts]) -> dict[Parts, LibraryName]:
        """Return what there is under each name. Its state is `unknown` if the interpreter could not tell."""
        wanted = list(dict.fromkeys(names))
        is_search = any(not name[0] and name not in self._known for name in wanted)  # the others must be loaded too
        if new := [name for name in wanted if is_search or name not in self._known][:_MOST_AT_ONCE]:
            self._known |= zip(new, await self._ask(new), strict=False)
        return {name: self._known.setdefault(name, LibraryName()) for name in wanted}

    async def _ask(self, names: list[Parts]) -> list[LibraryName]:
        environment = self._environment
        python, root = await environment.python(self._member), str(environment.shadow.seen_at)
        command = [str(python.executable), "-m", f"{PROBE}.look_up_names", root, *map(".".join, names)]
        result = await environment.sandbox.run_check(command, python, self._member, _SECONDS)
        with suppress(ValueError):
            return _RESULTS.validate_json(result.output.strip().rpartition("\n")[2])
        return []
