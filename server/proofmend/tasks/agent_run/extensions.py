"""Loads the tools beyond the built-in ones: research, skills, plug-ins and MCP servers."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec

from proofmend.agent.permissions import MCP, PermissionTarget
from proofmend.agent.tool import FunctionTool, Tool, ToolTraits
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import how_to_install
from proofmend.core.events import Notice, Step
from proofmend.core.text import format_list
from proofmend.extensions.plugins import load_plugins
from proofmend.extensions.prompt_files import skill_tools
from proofmend.tasks.agent_run.subagents import AgentFactory, research
from proofmend.tasks.turn import Turn
from proofmend.tools.registry import AgentRole

MOST_TOOLS = 100
"""Together with the built-in tools, this stays within the 128 that some providers accept."""


@asynccontextmanager
async def load_extensions(turn: Turn, role: AgentRole, agents: AgentFactory) -> AsyncIterator[list[Tool]]:
    """Yield the further tools for a role. A fix has none, so that it stays small and quick."""
    if role == "fix":
        yield []
        return
    async with AsyncExitStack() as stack:
        researcher = FunctionTool(research, agents, ToolTraits(only_reads=True, is_costly=True))
        library = await turn.load_prompt_files()
        tools: list[Tool] = [researcher, *skill_tools(library, turn.root, turn.may_read)]
        for plugin in await run_in_thread(lambda: list(load_plugins(agents.context, turn.may_read))):
            if isinstance(plugin, str):
                turn.emit(Notice(plugin))
            else:
                tools.append(plugin)
        tools += await _from_servers(turn, stack)
        tools = [t for t in tools if (role == "edit" or t.traits.only_reads) and not _is_denied(turn, t.spec.name)]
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
    await run_in_thread(import_module, "proofmend.extensions.mcp_client")  # the SDK takes a second to import
    from proofmend.extensions.mcp_client import connect_servers

    tools = await stack.enter_async_context(connect_servers(names, turn.root, turn.settings, turn.redact, turn.emit))
    _check_rules(turn, [tool.spec.name for tool in tools])
    return tools


def _check_rules(turn: Turn, tools: list[str]) -> None:
    """Warn of rules that name no MCP tool. It is no error: an upgrade can rename tools, and projects share rules."""
    silent = turn.settings.mcp_servers.keys() - {tool.split("__")[1] for tool in tools}
    for rule in turn.permissions.rules:
        if rule.tool.startswith(MCP) and not rule.is_for(tools):
            server = rule.tool.split("__")[1]
            if "*" not in server and server not in silent:
                advice = f"Did you mean {near[0]}?" if (near := get_close_matches(rule.tool, tools, n=1)) else ""
                turn.emit(Notice(f"The {rule.effect} rule {rule} names no tool of your MCP servers. {advice}".strip()))


def _is_denied(turn: Turn, tool: str) -> bool:
    """Return whether the rules deny a tool whatever its arguments are."""
    return turn.permissions.decide(tool, None, PermissionTarget("")).effect == "deny"
