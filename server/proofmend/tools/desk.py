"""What the tools work on: the draft in its shadow, and what the model has seen of it."""

from collections.abc import Awaitable, Callable, Iterable
from difflib import get_close_matches

from proofmend.agent.tool import ToolError
from proofmend.checks.runner import Runner
from proofmend.workspace.draft import Change
from proofmend.workspace.text import Text

Approve = Callable[[str, str], Awaitable[bool]]
"""Asks the user about a command, given why it is dangerous."""


class Desk:
    def __init__(self, runner: Runner, targets: Iterable[str], seen: Iterable[str], approve: Approve) -> None:
        self.approve = approve
        self.runner = runner
        self.shadow = runner.shadow
        self.targets = list(targets)
        self.seen = set(seen)
        """The files that the model has read, and so may overwrite."""
        self.summary = ""

    def resolve(self, name: str) -> str:
        path = self.shadow.file_at(name)
        if self.shadow.is_secret(path):
            raise ToolError(f"{name} may hold secrets, so it is kept from you. The tests can still read it.")
        return path

    def open(self, name: str) -> tuple[str, Text]:
        """The path that `name` means, and its text as the draft has it."""
        path = self.resolve(name)
        if (data := self.shadow.read(path)) is not None:
            return path, Text.decode(data, path)
        near = get_close_matches(path, self.shadow.paths, n=3)
        raise ToolError(f"There is no file {path}." + (f" Did you mean {' or '.join(near)}?" if near else ""))

    async def write(self, path: str, data: bytes) -> None:
        await self.shadow.set(self.shadow.draft.then(path, Change(self.shadow.read(path), data)))
        self.seen.add(path)
