"""Sends a draft to the editor's buffers, and finds out whether it was applied."""

import asyncio
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from proofmend.core.errors import SetupError
from proofmend.core.text import escape_controls, format_list
from proofmend.lsp.editor import Editor, if_answered
from proofmend.lsp.edits import workspace_edit
from proofmend.lsp.protocol import SAVE
from proofmend.session_api.client import Edit
from proofmend.session_api.results import ApplyResult
from proofmend.workspace.apply import apply_draft, with_execute_bit
from proofmend.workspace.buffers import same_text
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.text import NotTextError, Text

_SETTLE_SECONDS = 1.5
_SETTLE_STEPS = 30
_SAVE_SECONDS = 20


async def apply_edit(editor: Editor, edit: Edit) -> ApplyResult:
    """Send the edit, and tell from the editor's text what became of it, since editors claim edits that they drop."""
    root, draft = edit.root, edit.draft
    own_changes = editor.documents.unsaved(root).keys()
    try:
        is_claimed = (await editor.server.workspace_apply_edit_async(_make_params(editor, edit))).applied
    except JsonRpcException as error:
        if not (is_claimed := await _wait_for_text(editor, root, draft)):  # an answer of null is an error too
            message = f"The editor could not apply the edit ({error.message})."
            advice = "Run `proofmend resume` in a terminal to accept a proposal, or `proofmend undo` to take one back."
            raise SetupError("not-applied", message, advice) from None
    if not (is_claimed and await _wait_for_text(editor, root, draft)):
        return _why_not_applied(editor, edit, is_claimed)
    if editor.has_panel and edit.should_save:
        contents = {path: c.new for path, c in draft.items() if c.new is not None and path not in own_changes}
        with suppress(NotTextError):
            await _save(editor, root, contents)
    _set_modes(root, draft)
    if unsaved := editor.documents.unsaved(root).keys() & draft.keys():
        editor.show_message(f"Applied. Save {format_list(sorted(unsaved))} for pytest in a terminal to see it.")
    return ApplyResult.APPLIED


def is_untouched(editor: Editor, root: Path, draft: Draft) -> bool:
    """Return whether the user still sees the draft's files as they were before it."""
    unsaved = editor.documents.unsaved(root)
    return all(change.base == unsaved.get(path, read_if_there(root / path)) for path, change in draft.items())


def unopened_files(editor: Editor, root: Path, draft: Draft) -> list[str]:
    return [path for path in draft if not editor.documents.get(root / path)]


def _make_params(editor: Editor, edit: Edit) -> types.ApplyWorkspaceEditParams:
    label, annotation = "Proofmend: undo" if edit.purpose == "undo" else "Proofmend, part of a proposal", None
    if proposal := edit.proposal:
        label = f"Proofmend, {proposal.verdict}"
        if edit.needs_preview:
            annotation = types.ChangeAnnotation(str(proposal.verdict), True, escape_controls(proposal.summary))
    return types.ApplyWorkspaceEditParams(workspace_edit(edit.root, edit.draft, editor.documents, annotation), label)


def _why_not_applied(editor: Editor, edit: Edit, is_claimed: bool) -> ApplyResult:
    if not is_untouched(editor, edit.root, edit.draft):
        return ApplyResult.ALTERED if is_claimed else ApplyResult.STALE
    if editor.has_panel and edit.proposal:  # there the user has said yes, so this is no refusal
        raise SetupError("not-applied", "The editor did not take the edit.", "Check that the files are writable.")
    # An editor may change a buffer that it never tells us of.
    is_hidden = is_claimed and unopened_files(editor, edit.root, edit.draft)
    return ApplyResult.UNCONFIRMED if is_hidden else ApplyResult.DECLINED


async def _wait_for_text(editor: Editor, root: Path, draft: Draft) -> bool:
    """Wait a moment for the files to hold the draft, and return whether they do."""

    def holds(path: Path, data: bytes | None) -> bool:
        return not path.exists() if data is None else same_text(editor.documents.text(path), _text(data))

    for _ in range(_SETTLE_STEPS):
        if all(holds(root / path, change.new) for path, change in draft.items()):
            return True
        await asyncio.sleep(_SETTLE_SECONDS / _SETTLE_STEPS)
    return False


async def _save(editor: Editor, root: Path, contents: dict[str, bytes]) -> None:
    async with if_answered(_SAVE_SECONDS):
        uris = [editor.documents.uri(root / path) for path in contents]
        await editor.server.protocol.send_request_async(SAVE, {"uris": uris})
        # An editor evens out line ends as it saves, or adds a final one. Those are bytes outside the edit.
        saved = {path: Change(read_if_there(root / path), data) for path, data in contents.items()}
        if exact := Draft({path: c for path, c in saved.items() if c.base and same_text(_text(c.base), _text(c.new))}):
            apply_draft(root, exact)


def _text(data: bytes | None) -> str:
    return Text.decode(data or b"", "").content


def _set_modes(root: Path, draft: Draft) -> None:
    """Set the execute bits on disk, since a `WorkspaceEdit` cannot."""
    for path, change in draft.items():
        if change.executable is not None and (file := root / path).is_file():
            file.chmod(with_execute_bit(file.stat().st_mode, change.executable))
