"""What a front end can look up or do without a turn: the history, reports, slash commands and the doctor's remedies."""

from itertools import islice
from pathlib import Path

from proofmend.conversation.history import conversations_in, find_conversation, messages_in, summarize
from proofmend.conversation.rewinding import surviving
from proofmend.core.configuration import Configuration
from proofmend.core.events import Event, Step
from proofmend.core.log import Log
from proofmend.core.settings import Settings
from proofmend.model.catalog import list_models, resolve_model
from proofmend.model.factory import check_model, model_name
from proofmend.report.page import render_page, save_report
from proofmend.session_api.results import ConversationSummary, WaitingProposal
from proofmend.tasks.doctor import apply_remedy, report_set_up_error
from proofmend.tasks.pasted_images import store_clipboard_image, store_pasted_image
from proofmend.tasks.proposals.outside_undo import describe_applied, find_applied, record_held
from proofmend.tasks.request_checks import check_has_model
from proofmend.tasks.slash_commands import describe_name_clash, list_help, list_slash_commands

__all__ = [
    "apply_remedy",
    "check_has_model",
    "check_model",
    "describe_applied",
    "describe_name_clash",
    "find_applied",
    "list_help",
    "list_models",
    "list_slash_commands",
    "model_name",
    "record_held",
    "report_set_up_error",
    "resolve_model",
    "store_clipboard_image",
    "store_pasted_image",
]


def effective_settings(root: Path, overrides: Settings) -> Settings:
    return Configuration(root, overrides, lambda notice: None).settings()


def list_conversations(root: Path, limit: int) -> list[ConversationSummary]:
    """Return the project's conversations, the latest first."""
    return [summarize(conversation) for conversation in islice(conversations_in(root), max(0, limit))]


def list_conversations_and_proposals(root: Path, limit: int) -> tuple[list[ConversationSummary], list[WaitingProposal]]:
    """Return the project's latest conversations, and the proposals in those that wait for an answer."""
    summaries, waiting = [], []
    for conversation in islice(conversations_in(root), limit):
        summaries.append(summary := summarize(conversation))
        if (proposal := conversation.state.proposal) and not proposal.is_users_own:
            waiting.append(WaitingProposal(proposal.id, summary.title, proposal.verdict, tuple(proposal.draft)))
    return summaries, waiting


def list_messages(root: Path, limit: int) -> list[str]:
    """Return what the user has asked for in the project, the latest first."""
    return list(islice(messages_in(root), limit))


def summarize_conversation(wanted: str | Path) -> ConversationSummary:
    """Describe the conversation with this id, or a project's latest."""
    return summarize(find_conversation(wanted))


def read_events(conversation: str) -> tuple[list[Event], Log]:
    """Return the events that have not been rewound, and the log from which `read_later_events` goes on."""
    log = Log(conversation)
    return surviving(event for event in log.unread() if not isinstance(event, Step)), log


async def read_later_events(log: Log) -> list[Event]:
    """Return what has been logged since. This runs on the loop, so no event is emitted until it has been answered."""
    return [event for event in log.unread() if not isinstance(event, Step)]


def delete_conversation(wanted: str) -> None:
    with (conversation := find_conversation(wanted)).lock():
        conversation.log.delete()


def render_report(wanted: str | Path) -> str:
    return render_page(find_conversation(wanted))


def write_report(wanted: str | Path, file: Path | None = None) -> tuple[str, Path]:
    """Save the conversation as a web page, by default in the cache. Returns its id and the file."""
    conversation = find_conversation(wanted)
    return conversation.id, save_report(conversation, file)
