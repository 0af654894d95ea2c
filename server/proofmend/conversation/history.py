"""Finding past conversations, and saying in a line how each stands."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from proofmend.conversation.state import RESUMABLE
from proofmend.conversation.store import Conversation
from proofmend.core.errors import SetupError, UnknownConversationError
from proofmend.core.events import Finished, Started, Stopped
from proofmend.core.log import Log, all_logs
from proofmend.core.text import format_list
from proofmend.session_api.results import ConversationSummary


def conversations_in(root: Path) -> Iterator[Conversation]:
    """The latest first."""
    for log in all_logs():
        with suppress(SetupError, OSError):
            if (first := _beginning(log)) and first.root == str(root):
                ledger = (conversation := Conversation(log)).state
                is_false_start = isinstance(ledger.end_event, Stopped) and not (
                    ledger.transcript or ledger.requests or ledger.last_proposal
                )
                if not is_false_start:
                    yield conversation


def latest_conversation(root: Path) -> Conversation:
    if not (conversation := next(conversations_in(root), None)):
        raise UnknownConversationError(f"There are no conversations about {root}.", "`proofmend chat` begins one.")
    return conversation


def find_conversation(wanted: str) -> Conversation:
    """By its id, the start or end of that, or the id of one of its proposals or questions."""
    name = wanted.partition(".")[0]
    logs = [log for log in all_logs() if name and (log.id.startswith(name) or log.id.endswith(name))]
    logs = [log for log in logs if _beginning(log)]
    if len(logs) > 1:
        message = f"{wanted} could be any of {format_list(log.id for log in logs)}."
        raise UnknownConversationError(message, "Give more of the id.")
    if not logs:
        raise UnknownConversationError(f"There is no conversation {wanted}.", "`proofmend history` lists them.")
    return Conversation(logs[0])


def summarize(conversation: Conversation) -> ConversationSummary:
    ledger = conversation.state
    assert ledger.first
    title = " ".join(ledger.first.title.split())
    time = datetime.fromtimestamp(conversation.log.path.stat().st_mtime).astimezone().isoformat(timespec="seconds")
    verdict = ledger.last_proposal.verdict.status.value if ledger.last_proposal else None
    return ConversationSummary(
        conversation.id,
        time,
        title[:200],
        _state(conversation),
        verdict,
        ledger.usage.calls,
        round(ledger.usage.dollars, 6),
    )


def _state(conversation: Conversation) -> str:
    ledger = conversation.state
    if conversation.is_busy:
        return "running"
    if ledger.is_unfinished and not (isinstance(ledger.end_event, Finished) and ledger.proposal):
        return "asking" if ledger.question else "unfinished"
    return ledger.proposal_status.value if ledger.proposal_status else "finished"


def _beginning(log: Log) -> Started | None:
    """None for the log of a test run or an undo."""
    for event in Log(log.id).unread():
        if isinstance(event, Started):
            return event if event.task in RESUMABLE else None
    return None
