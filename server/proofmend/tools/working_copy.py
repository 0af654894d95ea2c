"""The model's own work in a turn: its draft, and the shell that its commands share."""

from proofmend.core.events import ShellState
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.shell import Shell
from proofmend.workspace.draft import Draft


class WorkingCopy:
    """Holds the model's draft, which only tools change.

    The shadow is scratch space: a test run may leave another draft in it, and `check_out` puts this one back.
    """

    def __init__(self, environment: TestEnvironment, draft: Draft, shell_state: ShellState) -> None:
        self.draft = draft
        self.shell = Shell(environment.sandbox)
        self.shell.state = shell_state
        self._shadow = environment.shadow
        self._shadow.on_release.push_async_callback(self.shell.close)

    async def set(self, draft: Draft) -> None:
        """Replace the model's draft, and write it to the shadow."""
        self.draft = draft
        await self.check_out()

    async def check_out(self) -> None:
        """Make the shadow hold the model's draft again."""
        await self._shadow.set(self.draft)
