"""The tools with which the model finishes its turn or asks the user."""

from typing import Annotated

from pydantic import Field

from proofmend.tools.context import ToolContext


async def propose(context: ToolContext, summary: str) -> str:
    """Finish, and have your edits tested and offered. summary: the cause and the change, in a sentence or two."""
    return "Proposed."


async def propose_plan(context: ToolContext, plan: str) -> str:
    """Finish, and put your plan to the user, in Markdown."""
    return "The plan is with the user."


async def send_back(context: ToolContext, findings: Annotated[str, Field(pattern=r"\S")]) -> str:
    """Finish, and return the change to its author. findings: each defect, with its path:line and what it breaks."""
    return "Sent back."


async def ask_user(
    context: ToolContext, question: str, choices: Annotated[list[str], Field(max_length=8)] | None = None
) -> str:
    """Ask about what only the user can decide. Offer short choices if you can; they may answer in other words."""
    answered = await context.ask(question, list(dict.fromkeys(filter(None, map(str.strip, choices or ())))))
    if answer := answered.answer or answered.words:
        return f"The user answers: {answer}"
    return "There is no answer. Decide for yourself, and say what you assumed."
