"""The tools beyond a job's kit: research, skills, plug-ins and MCP servers. A fix has none, to stay small and quick."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec

from proofmend.agent.permissions import MCP, PermissionTarget
from proofmend.agent.tool import Tool
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import how_to_install
from proofmend.core.events import Notice, Step
from proofmend.core.text import format_list
from proofmend.extensions.plugins import plugins
from proofmend.extensions.skills import skill_tools
from proofmend.tasks.agent_run.subagents import AgentFactory, research_tool
from proofmend.tasks.turn import Turn
from proofmend.tools.context import ToolContext
from proofmend.tools.registry import ALL_NAMES, AgentRole

MOST_TOOLS = 100
"""With a kit's, that is within the 128 that some providers take."""


@asynccontextmanager
async def load_extensions(
    turn: Turn, job: AgentRole, desk: ToolContext, crew: AgentFactory
) -> AsyncIterator[list[Tool]]:
    if job == "fix":
        yield []
        return
    async with AsyncExitStack() as stack:
        tools: list[Tool] = [
            research_tool(crew),
            *skill_tools(await turn.load_prompt_files(), turn.root, turn.may_read),
        ]
        for plugin in await run_in_thread(lambda: list(plugins(desk, turn.may_read, ALL_NAMES))):
            if isinstance(plugin, str):
                turn.emit(Notice(plugin))
            else:
                tools.append(plugin)
        tools += await _from_servers(turn, stack)
        tools = [t for t in tools if (job == "edit" or t.traits.only_reads) and not _is_denied(turn, t.spec.name)]
        if extra := [tool.spec.name for tool in tools[MOST_TOOLS:]]:
            turn.emit(Notice(f"There are too many tools, so {format_list(extra)} are left out. Deny those of no use."))
        yield tools[:MOST_TOOLS]


async def _from_servers(turn: Turn, stack: AsyncExitStack) -> list[Tool]:
    if not (names := [name for name in turn.settings.mcp_servers if not _is_denied(turn, f"{MCP}{name}__")]):
        return []
    if not find_spec("mcp"):
        advice = how_to_install("mcp")
        turn.emit(Notice(f"Going on without {format_list(names)}: MCP servers need the extra mcp. {advice}"))
        return []
    turn.emit(Step(f"Connecting to {format_list(names)}"))
    await run_in_thread(import_module, "proofmend.extensions.mcp_tools")  # the SDK takes a second to import
    from proofmend.extensions.mcp_tools import connect_servers

    tools = await stack.enter_async_context(connect_servers(names, turn.root, turn.settings, turn.redact, turn.emit))
    _check_rules(turn, [tool.spec.name for tool in tools])
    return tools


def _check_rules(turn: Turn, tools: list[str]) -> None:
    """Only a notice, since an upgrade can rename a server's tools, and one rule can serve many projects."""
    silent = turn.settings.mcp_servers.keys() - {tool.split("__")[1] for tool in tools}
    for rule in turn.permissions.rules:
        if rule.tool.startswith(MCP) and not rule.is_for(tools):
            server = rule.tool.split("__")[1]
            if "*" not in server and server not in silent:
                advice = f"Did you mean {near[0]}?" if (near := get_close_matches(rule.tool, tools, n=1)) else ""
                turn.emit(Notice(f"The {rule.effect} rule {rule} names no tool of your MCP servers. {advice}".strip()))


def _is_denied(turn: Turn, tool: str) -> bool:
    """Whatever its arguments."""
    return turn.permissions.decide(tool, None, PermissionTarget("")).effect == "deny"
