"""Finding past conversations, and saying in a line how each stands."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from proofmend.conversation.state import RESUMABLE
from proofmend.conversation.store import Conversation
from proofmend.core.errors import NewerFormatError, SetupError, UnknownConversationError
from proofmend.core.events import Finished, Started, Stopped
from proofmend.core.log import Log, all_logs
from proofmend.core.text import format_list
from proofmend.session_api.results import ConversationSummary


def conversations_in(root: Path) -> Iterator[Conversation]:
    """Yield the project's conversations, the latest first. Those that failed before any work are left out."""
    for log in _logs_in(root):
        with suppress(SetupError, OSError):
            state = (conversation := Conversation(log)).state
            has_content = state.transcript or state.requests or state.last_proposal or state.queued
            if has_content or not isinstance(state.end_event, Stopped):
                yield conversation


def messages_in(root: Path) -> Iterator[str]:
    """Yield the messages that began a turn in the project's conversations, the latest first."""
    for log in _logs_in(root):
        with suppress(SetupError, OSError):
            messages = [event.as_typed for event in log.unread() if isinstance(event, Started)]
            yield from filter(None, reversed(messages))


def _logs_in(root: Path) -> Iterator[Log]:
    """Yield the logs of the project's conversations, the latest first. One that cannot be read is left out."""
    for log in all_logs():
        with suppress(SetupError, OSError):
            if (first := _read_first_request(log)) and first.root == str(root):
                yield log


def damaged_logs() -> Iterator[Path]:
    """Yield the logs that no command can find, since their request is lost. Other damaged lines are passed over."""
    for log in all_logs():
        try:
            if not any(isinstance(event, Started) for event in log.unread()) and log.has_damaged_lines:
                yield log.path
        except NewerFormatError:
            continue
        except OSError:
            yield log.path


def find_conversation(wanted: str | Path) -> Conversation:
    """Find a conversation by its id, the start or end of that, or the id of one of its proposals or questions.

    A project's folder stands for its latest conversation.
    """
    if isinstance(wanted, Path):
        if latest := next(conversations_in(wanted), None):
            return latest
        raise UnknownConversationError(f"There are no conversations about {wanted}.", "`proofmend chat` begins one.")
    name = wanted.partition(".")[0]
    logs = [log for log in all_logs() if name and (log.id.startswith(name) or log.id.endswith(name))]
    logs = [log for log in logs if _read_first_request(log)]
    if len(logs) > 1:
        message = f"{wanted} could be any of {format_list(log.id for log in logs)}."
        raise UnknownConversationError(message, "Give more of the id.")
    if not logs:
        raise UnknownConversationError(f"There is no conversation {wanted}.", "`proofmend history` lists them.")
    return Conversation(logs[0])


def summarize(conversation: Conversation) -> ConversationSummary:
    state = conversation.state
    assert state.opening
    title = " ".join((state.first or state.opening).title.split())
    time = datetime.fromtimestamp(conversation.log.path.stat().st_mtime).astimezone().isoformat(timespec="seconds")
    verdict = state.last_proposal.verdict.status.value if state.last_proposal else None
    label, usage = _describe_state(conversation), state.usage
    cost = round(usage.dollars, 6)
    return ConversationSummary(
        conversation.id, time, title[:200], label, verdict, usage.calls, cost, usage.editor_calls
    )


def _describe_state(conversation: Conversation) -> str:
    state = conversation.state
    if conversation.is_busy:
        return "running"
    if state.is_unfinished and not (isinstance(state.end_event, Finished) and state.proposal):
        return "asking" if state.question else "unfinished"
    is_only_a_check = state.last_proposal and state.last_proposal.is_users_own
    return state.proposal_status.value if state.proposal_status and not is_only_a_check else "finished"


def _read_first_request(log: Log) -> Started | None:
    """Return the request that began the conversation, or None for the log of a test run or an undo."""
    for event in Log(log.id).unread():
        if isinstance(event, Started):
            return event if event.task in RESUMABLE else None
    return None
