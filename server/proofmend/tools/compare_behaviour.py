"""The tool that shows the model its draft's behaviour diff."""

from proofmend.agent.tool import ToolError
from proofmend.behaviour import compare
from proofmend.tools.context import ToolContext


async def compare_behaviour(context: ToolContext) -> str:
    """Run the tests' calls, with varied inputs, on the code before and after your edits; list what differs."""
    if not (seconds := context.environment.settings.compare_budget):
        raise ToolError("The user has turned this off.")
    if not (draft := context.working_copy.draft):
        raise ToolError("You have changed nothing yet.")
    if context.working_copy.shell.jobs:  # they would see the files change under them
        raise ToolError("Stop your background jobs first.")
    try:
        found = await compare.compare_behaviour(context.runner, draft, seconds=seconds, expected_by=context.targets)
    finally:
        await context.working_copy.check_out()
    return found.describe() or "No Python code has changed, so there is nothing to compare."
