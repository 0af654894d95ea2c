"""Carries a conversation's draft over to a new snapshot, and works out what the model must be told of that."""

from collections.abc import Mapping

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import DraftChanged, FilesRead, Notice, StoredChange
from proofmend.core.log import digest
from proofmend.core.text import format_list, truncate_middle
from proofmend.shadow.shadow import Shadow
from proofmend.tasks.turn import Turn
from proofmend.workspace import git_read
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Draft

_LONGEST_DIFF = 8000


async def rebase_draft(turn: Turn, shadow: Shadow) -> tuple[Draft, str]:
    """Put the conversation's draft on top of the files as they are now. Returns it, and what the model must know."""
    conversation, state, agent = turn.conversation, turn.state, turn.state.agent
    earlier = await run_in_thread(conversation.load_draft, agent.draft)
    draft, conflicts = await run_in_thread(earlier.rebase_dropping_conflicts, shadow.original)
    changed = await run_in_thread(lambda: [p for p in agent.seen if digest(shadow.original(p)) != agent.seen[p]])
    branch = await run_in_thread(git_read.branch, shadow.snapshot.root) if shadow.snapshot.ignores.uses_git else None
    await shadow.set(draft)

    notes = list(state.pending_notes) if state.transcript else []
    if draft and not state.transcript:
        diff = truncate_middle(unified_diff(draft), _LONGEST_DIFF)
        notes.append(f"These edits have been drafted, and are in your copy:\n{diff}")
    if state.edited_files and state.last_proposal:
        files, verdict = format_list(state.edited_files, 20), state.last_proposal.verdict
        notes.append(f"The user has edited the proposal. Keep their version, and read these again: {files}.")
        notes.append(f"The verdict on their version is {verdict}.")
    if agent.branch and branch and branch != agent.branch:
        notes.append(f"The user has switched from {agent.branch} to {branch}.")
    if changed:
        notes.append(f"The user has changed these since you saw them, so read them again: {format_list(changed, 30)}.")
    if conflicts:
        notes.append(f"Some of your edits to {format_list(conflicts, 30)} clashed with the user's, and are gone.")
        files = format_list(conflicts)
        turn.emit(Notice(f"You have changed the same lines of {files}, so the draft's edits there are dropped."))
    if draft != earlier:
        turn.emit(DraftChanged(conversation.save_draft(draft), agent.shell))
    if changed or branch != agent.branch:
        turn.emit(FilesRead(dict.fromkeys(changed), branch))
    return draft, "\n".join(notes)


async def load_rebased(turn: Turn, stored: Mapping[str, StoredChange], shadow: Shadow) -> Draft:
    """Return a logged draft on top of the files as they are now, without the edits that clash with the user's."""
    draft = await run_in_thread(turn.conversation.load_draft, stored)
    return (await run_in_thread(draft.rebase_dropping_conflicts, shadow.original))[0]
