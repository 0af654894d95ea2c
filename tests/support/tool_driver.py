"""Calling the tools as a model would, with no model."""

import itertools
from contextlib import asynccontextmanager

from proofmend.agent.tool_executor import ToolExecutor, ToolPolicy
from proofmend.core.events import ModelInputAdded, Replied, ShellState
from proofmend.core.messages import Message, ToolCall
from proofmend.tasks.agent_run.run import AgentRun
from proofmend.tools.registry import tools_for
from proofmend.tools.working_copy import WorkingCopy
from proofmend.workspace.draft import Draft
from tests.support.programs import needs_posix


async def _always(call, asks):
    return None


class ToolDriver:
    """Calls a tool by its name, checks that it fails only if it should, and returns its text."""

    def __init__(self, turn, runner, targets):
        self.turn, self.runner, self.shadow = turn, runner, runner.environment.shadow
        self._ids = map(str, itertools.count())
        policy = ToolPolicy(turn.permissions, _always, turn.redact, turn.conversation.put_blob)
        self.context = context = AgentRun(turn, None, runner, "edit", targets, Draft()).tools
        self.working_copy = context.working_copy
        self.executor = ToolExecutor(tools_for("edit", context), policy, turn.emit)
        turn.emit(ModelInputAdded("Go."))

    async def __call__(self, name, /, fails=False, **arguments):
        call, transcript = ToolCall(next(self._ids), name, arguments), self.turn.state.transcript
        self.turn.emit(Replied(Message("assistant", (call,)), 0))
        await self.executor.run([call], transcript.results, 200_000)
        result = transcript.results[call.id]
        assert result.failed == fails, result.text
        return result.text

    async def edit(self, path, old, new, fails=False):
        return await self("edit_file", path=path, old_string=old, new_string=new, fails=fails)

    async def run(self, command, **options):
        needs_posix("POSIX shell")
        return await self("run_command", command=command, **options)


@asynccontextmanager
async def tool_driver(project, targets=(), **settings):
    turn = project.turn(**settings)
    async with turn.runner([]) as runner:
        yield ToolDriver(turn, runner, targets)


def shell_of(runner):
    """A shell such as the model's commands run in."""
    needs_posix("POSIX shell")
    return WorkingCopy(runner.environment, Draft(), ShellState()).shell
