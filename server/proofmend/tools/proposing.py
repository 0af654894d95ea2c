"""The tool with which the model ends its work."""

from proofmend.tools.desk import Desk


async def propose(desk: Desk, summary: str) -> str:
    """Finish, and have your edits tested and offered. summary: the cause and the change, in a sentence or two."""
    desk.summary = summary.strip()
    return "Proposed."
