"""The code actions that are not about a test: on another tool's diagnostic, on a function, and on a selection."""

from lsprotocol import types

from proofmend.analysis.source import Source
from proofmend.core.text import truncate_middle
from proofmend.lsp import code_actions
from proofmend.lsp.documents import BOM

_MOST_DIAGNOSTICS = 3


def on_diagnostics(params: types.CodeActionParams) -> list[types.CodeAction]:
    actions = []
    for found in params.context.diagnostics:
        if found.source != "proofmend" and found.severity != types.DiagnosticSeverity.Hint:
            message = found.message if isinstance(found.message, str) else found.message.value
            origin = " ".join(str(part) for part in (found.source, found.code) if part)
            text = f"{message} ({origin})" if origin else message
            title = "Fix with Proofmend: " + truncate_middle(message.strip().partition("\n")[0], 80)
            actions.append(
                code_actions.action(title, code_actions.FIX_DIAGNOSTIC, {**_lines(params, found.range), "text": text})
            )
    return actions[:_MOST_DIAGNOSTICS]


def on_code(params: types.CodeActionParams, text: str, is_test_code: bool, can_type: bool) -> list[types.CodeAction]:
    """`can_type`: the editor will ask the user what is to be changed."""
    where, titles = _lines(params, params.range), {}
    function = None if is_test_code else Source(text.removeprefix(BOM)).function_at(params.range.start.line + 1)
    if function:
        titles[code_actions.WRITE_TEST] = f"Write a test for {function.name}"
    start, end = params.range.start, params.range.end
    if end.line > start.line or end.character > start.character + 1:  # Helix's cursor is a selection of one character
        titles[code_actions.EXPLAIN_SELECTION] = "Explain the selection"
        if can_type:
            titles[code_actions.EDIT_SELECTION] = "Edit the selection..."
    return [
        code_actions.action(title, command, where, types.CodeActionKind.Refactor) for command, title in titles.items()
    ]


def _lines(params: types.CodeActionParams, span: types.Range) -> dict[str, object]:
    ends_on_a_line_start = span.end.character == 0 and span.end.line > span.start.line
    last = span.end.line if ends_on_a_line_start else span.end.line + 1
    return {"uri": params.text_document.uri, "first": span.start.line + 1, "last": last}
