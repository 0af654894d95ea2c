"""Shows a draft in the editor as diffs, and a proposal with its verdict and its answers."""

import secrets
from collections.abc import Callable

from acp import schema

from proofmend.acp.transcript import text_content
from proofmend.core.markdown import plain, span
from proofmend.core.text import encodable, format_list
from proofmend.session_api.results import Proposal
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.text import NotTextError, Text, with_line_ends

ACCEPT, REJECT = "accept", "reject"
ANSWERS = (
    schema.PermissionOption(option_id=ACCEPT, name="Accept", kind="allow_once"),
    schema.PermissionOption(option_id=REJECT, name="Reject", kind="reject_once"),
    schema.PermissionOption(option_id="later", name="Decide later", kind="reject_once"),
)
_Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def describe_verdict(proposal: Proposal) -> str:
    if proposal.has_nothing_to_judge:
        return f"nothing to judge: it changes no code; {proposal.verdict.tests}"
    return str(proposal.verdict)


def proposal_title(proposal: Proposal) -> str:
    """Return a title that says enough to decide by, for an editor that shows nothing else beside its buttons."""
    behaviour = proposal.verdict.behaviour
    also = "; it also changes other behaviour" if behaviour and behaviour.unexpected else ""
    return f"Change {span(format_list(proposal.draft))} ({describe_verdict(proposal)}{also})"


def draft_call(
    draft: Draft, title: str, status: schema.ToolCallStatus, full_path: Callable[[str], str]
) -> schema.ToolCallStart:
    content = [piece for path, change in draft.items() for piece in _show_change(path, full_path(path), change)]
    locations = [schema.ToolCallLocation(path=full_path(path)) for path in draft]
    return schema.ToolCallStart(
        tool_call_id=secrets.token_hex(6), title=title, kind="edit", status=status, content=content, locations=locations
    )


def _show_change(path: str, full_path: str, change: Change) -> list[_Content]:
    """Return the file's diff, and in words whatever a diff cannot show."""
    remarks = ["is deleted"] if change.new is None else []
    if change.executable is not None:
        remarks.append("is made executable" if change.executable else "is made not executable")
    pieces: list[_Content] = []
    try:
        old, new = (with_line_ends(Text.decode(data or b"", path).content) for data in (change.base, change.new))
    except NotTextError:
        remarks.append("cannot be shown as text")
    else:
        old_text = None if change.base is None else encodable(old)
        pieces.append(schema.FileEditToolCallContent(path=full_path, old_text=old_text, new_text=encodable(new)))
        if old == new and None not in (change.base, change.new) and change.base != change.new:
            remarks.append("changes only in its line ends or encoding")
    return [*pieces, text_content(f"{plain(path)} {' and '.join(remarks)}.")] if remarks else pieces
