"""Offers the command that brings the user's own environment up to date with what they have accepted."""

from proofmend.core.events import UpdateCommandOffered
from proofmend.dependencies.overlays import Overlays
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Draft


async def offer_update_command(turn: Turn, proposal_id: str, applied: Draft) -> None:
    """Emit the command if the user's files now declare packages that were installed only for the shadow."""
    overlays = Overlays(turn.conversation.id)
    if not overlays.needed:
        return
    read = await turn.reader()  # an editor may have applied the draft where we cannot see it
    if overlay := overlays.choose(lambda path: applied[path].new if path in applied else read(path)):
        turn.emit(UpdateCommandOffered(proposal_id, overlay.update_command, str(turn.root / overlay.update_folder)))
