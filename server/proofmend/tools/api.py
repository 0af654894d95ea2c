"""The public API for a tool of your own. Name the tool in the entry point group `proofmend.tools`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from proofmend.agent.tool import ToolError, ToolFunction
from proofmend.conversation.agent_state import AgentState
from proofmend.tools.context import ToolContext
from proofmend.tools.edit import write_file

__all__ = ["Project", "ToolError", "tool"]


class Project:
    """A plug-in's view of the user's files, as the draft has them, under the rules on `read_file` and `edit_file`."""

    def __init__(self, desk: ToolContext, may_read: Callable[[str], bool], only_reads: bool) -> None:
        """Proofmend makes the `Project`. The parameters' names are public, and so must stay as they are."""
        state = AgentState()
        self._context = desk.fork(state, state.apply)
        self._may_read = may_read
        self._only_reads = only_reads

    @property
    def paths(self) -> list[str]:
        return self._context.shadow.paths

    def read(self, path: str) -> str:
        path, text = self._context.open(path)
        if not self._may_read(path):
            raise ToolError(f"A permission rule keeps this tool from reading {path}.")
        return text.content

    async def write(self, path: str, text: str) -> None:
        """Write a file into the draft, and so into the proposal. The file keeps its encoding and line ends."""
        if self._only_reads:
            raise ToolError("This tool is declared only_reads, so it cannot write.")
        if not self._context.may_change(path := self._context.resolve(path)):
            raise ToolError(f"A permission rule keeps this tool from changing {path}.")
        self._context.mark_read(path)
        await write_file(self._context, path, text)


@dataclass(frozen=True)
class Declared:
    """A function that `@tool()` has marked as a plug-in's tool."""

    function: ToolFunction
    only_reads: bool


def tool(*, only_reads: bool = False) -> Callable[[ToolFunction], Declared]:
    """Declare a tool: an async function that takes a `Project` and then the model's arguments, and returns text.

    Its docstring is its description, and its annotations are its schema. One that `only_reads` changes nothing
    anywhere, so it needs no approval, is offered in every mode, and can run beside others.
    """

    def declare(function: ToolFunction) -> Declared:
        if not (inspect.iscoroutinefunction(function) and function.__doc__ and inspect.signature(function).parameters):
            raise TypeError("a tool is an async function with a docstring, and takes a Project first")
        return Declared(function, only_reads)

    return declare
