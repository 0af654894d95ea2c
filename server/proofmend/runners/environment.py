"""Where a project's tests run: the shadow, the sandbox around it, and an interpreter for each workspace member."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Emit
from proofmend.core.settings import Settings
from proofmend.probe.records import covers
from proofmend.runners.interpreter import check_can_run_tests, find_python
from proofmend.runners.members import members_of, members_with_tests
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.sandbox import Sandbox


class TestEnvironment:
    """Everything that running the project's code needs, whether that is a test, a linter or the model's command."""

    def __init__(
        self, sandbox: Sandbox, settings_for: Callable[[str], Settings], members: Sequence[str], emit: Emit
    ) -> None:
        self.sandbox = sandbox
        self.shadow = sandbox.shadow
        self.settings = sandbox.settings
        self.settings_for = cache(settings_for)
        """A member can have an interpreter and pytest arguments of its own."""
        self.members = list(members)
        """The folders that pytest is run from, the most important first."""
        self._emit = emit
        self._pythons: dict[str, Interpreter] = {}
        self._describing = asyncio.Lock()

    def member_for(self, path: str) -> str:
        """Return the innermost member that holds `path`, or else the first member."""
        holders = [member for member in self.members if covers(member, path)]
        return max(holders, key=len, default=self.members[0])

    async def python(self, member: str | None = None) -> Interpreter:
        """Return the member's interpreter, or raise `SetupError` if it cannot run tests."""
        member = member or self.members[0]
        return check_can_run_tests(await self.any_python(member), self.shadow.snapshot.root, member)

    async def any_python(self, member: str | None = None) -> Interpreter:
        """Return the member's interpreter, even if it lacks pytest."""
        member = member or self.members[0]
        async with self._describing:
            if member not in self._pythons:
                setting = self.settings_for(member).python
                self._pythons[member] = await find_python(self.sandbox, setting, member, self._emit)
        return self._pythons[member]

    async def add_members_of(self, paths: Iterable[str]) -> list[str]:
        """Add the members that hold these files. Return a note for each whose tests cannot be run."""
        root, notes = self.shadow.snapshot.root, []
        members = set(await run_in_thread(members_with_tests, root, self.shadow.paths)) - set(self.members)
        for member in await run_in_thread(members_of, root, paths if members else ()):
            if member in members:
                try:
                    await self.python(member)
                    self.members.append(member)
                except SetupError as error:
                    notes.append(f"the tests in {member} did not run: {error}")
        return notes
