"""Turns a draft into a `WorkspaceEdit` on the text that the editor holds."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from proofmend.lsp.documents import Documents
from proofmend.lsp.positions import Positions
from proofmend.workspace.buffers import BOM, same_text
from proofmend.workspace.draft import Change, Draft, StaleError
from proofmend.workspace.hunks import common_ends, hunks
from proofmend.workspace.replace import replace
from proofmend.workspace.text import Text, split_lines

_ANNOTATION = "proofmend"
_FileEdit = types.TextDocumentEdit | types.CreateFile | types.RenameFile | types.DeleteFile


def workspace_edit(
    root: Path, draft: Draft, documents: Documents, annotation: types.ChangeAnnotation | None = None
) -> types.WorkspaceEdit:
    tag = _ANNOTATION if annotation else None
    operations = [op for name, change in draft.items() for op in _file_edits(root / name, change, documents, tag)]
    annotations = {_ANNOTATION: annotation} if annotation else None
    return types.WorkspaceEdit(document_changes=operations, change_annotations=annotations)


def _file_edits(path: Path, change: Change, documents: Documents, tag: str | None) -> Iterator[_FileEdit]:
    uri, document = documents.uri(path), documents.get(path)
    if change.new is None:
        yield types.DeleteFile(uri=uri, annotation_id=tag)
        return
    if change.base is None and not document:
        yield types.CreateFile(uri=uri, annotation_id=tag)
    old, new = (Text.decode(data or b"", path.name).content for data in (change.base, change.new))
    if document and not same_text(document.text, old) and document.text.strip():
        raise StaleError(path.name)
    if document:
        old, new = document.text, _as_the_editor_has_it(document.text, old, new)
    edits: list[types.TextEdit | types.AnnotatedTextEdit | types.SnippetTextEdit] = [
        types.AnnotatedTextEdit(annotation_id=tag, range=edit.range, new_text=edit.new_text) if tag else edit
        for edit in text_edits(old, new, documents.encoding)
    ]
    version = document.version if document else None
    yield types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri=uri, version=version), edits)


def _as_the_editor_has_it(buffer: str, old: str, new: str) -> str:
    """Return `new` with the BOM, line ends and final newline that the editor has given `old` in `buffer`."""
    if buffer.endswith("\n") and not old.endswith("\n") and not new.endswith("\n"):
        new += "\n"
    return replace(buffer, (len(BOM) if buffer.startswith(BOM) else 0, len(buffer)), new)


def text_edits(old: str, new: str, encoding: str) -> list[types.TextEdit]:
    """Return one edit for each run of changed lines, narrowed to the characters that differ."""
    positions, lines = Positions(old, encoding), split_lines(old)
    starts = [0, *itertools.accumulate(map(len, lines))]
    edits = []
    for hunk in hunks(lines, split_lines(new)):
        start, stop, text = starts[hunk.start], starts[hunk.stop], "".join(hunk.lines)
        head, tail = common_ends(old[start:stop], text)
        # No position lies between a CR and its LF.
        if head and old[start + head - 1] == "\r":
            head -= 1
        if tail and old[stop - tail] == "\n" and "\r" in (old[stop - tail - 1], text[-tail - 1 : -tail]):
            tail -= 1
        span = types.Range(positions.position(start + head), positions.position(stop - tail))
        edits.append(types.TextEdit(span, text[head : len(text) - tail]))
    return edits
