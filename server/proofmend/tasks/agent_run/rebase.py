"""Carrying a conversation over to a new snapshot, and what the model must be told of that."""

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import DraftChanged, FilesRead, Notice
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
    conversation, ledger, memo = turn.conversation, turn.state, turn.state.agent
    earlier = await run_in_thread(conversation.load_draft, memo.draft)
    draft, conflicts = await run_in_thread(earlier.rebase_dropping_conflicts, shadow.original)
    changed = await run_in_thread(lambda: [p for p, known in memo.seen.items() if digest(shadow.original(p)) != known])
    branch = await run_in_thread(git_read.branch, shadow.snapshot.root) if shadow.snapshot.ignores.uses_git else None
    await shadow.set(draft)

    news = list(ledger.pending_notes) if ledger.transcript else []
    if draft and not ledger.transcript:
        news.append(
            f"These edits have been drafted, and are in your copy:\n{truncate_middle(unified_diff(draft), _LONGEST_DIFF)}"
        )
    if memo.branch and branch and branch != memo.branch:
        news.append(f"The user has switched from {memo.branch} to {branch}.")
    if changed:
        news.append(f"The user has changed these since you saw them, so read them again: {format_list(changed, 30)}.")
    if conflicts:
        news.append(f"Some of your edits to {format_list(conflicts, 30)} clashed with the user's, and are gone.")
        turn.emit(
            Notice(
                f"You have changed the same lines of {format_list(conflicts)}, so the draft's edits there are dropped."
            )
        )
    if draft != earlier:
        turn.emit(DraftChanged(conversation.save_draft(draft), memo.shell))
    if changed or branch != memo.branch:
        turn.emit(FilesRead(dict.fromkeys(changed), branch))
    return draft, "\n".join(news)
