"""The public API for a tool of your own. Name the tool in the entry point group `proofmend.tools`."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from proofmend.agent.tool import ToolError
from proofmend.conversation.agent_state import AgentState
from proofmend.tools.context import ToolContext
from proofmend.tools.edit import write_file

__all__ = ["Project", "ToolError", "tool"]
_Function = Callable[..., Awaitable[str]]


class Project:
    """The user's files as the draft has them, under the rules on `read_file` and `edit_file`."""

    def __init__(self, desk: ToolContext, may_read: Callable[[str], bool], only_reads: bool) -> None:
        memo = AgentState()
        self._desk = desk.fork(memo, memo.apply)
        self._may_read = may_read
        self._only_reads = only_reads

    @property
    def paths(self) -> list[str]:
        return self._desk.shadow.paths

    def read(self, path: str) -> str:
        path, text = self._desk.open(path)
        if not self._may_read(path):
            raise ToolError(f"A permission rule keeps this tool from reading {path}.")
        return text.content

    async def write(self, path: str, text: str) -> None:
        """Into the draft, and so into the proposal. A file keeps its encoding and line ends."""
        if self._only_reads:
            raise ToolError("This tool is declared only_reads, so it cannot write.")
        if not self._desk.may_change(path := self._desk.resolve(path)):
            raise ToolError(f"A permission rule keeps this tool from changing {path}.")
        self._desk.mark_read(path)
        await write_file(self._desk, path, text)


@dataclass(frozen=True)
class Declared:
    function: _Function
    only_reads: bool


def tool(*, only_reads: bool = False) -> Callable[[_Function], Declared]:
    """For an async function that takes a `Project` and then the model's arguments, and returns text.

    Its docstring is its description, and its annotations are its schema. One that `only_reads` changes nothing
    anywhere, so it needs no approval, is offered in every mode, and can run beside others.
    """

    def declare(function: _Function) -> Declared:
        if not (inspect.iscoroutinefunction(function) and function.__doc__ and inspect.signature(function).parameters):
            raise TypeError("a tool is an async function with a docstring, and takes a Project first")
        return Declared(function, only_reads)

    return declare
