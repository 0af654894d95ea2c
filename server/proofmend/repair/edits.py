"""Edits to the text of a Python file, and the draft that they make. Every kind of repair is built from these."""

import ast
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from proofmend.analysis.source import Source
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.text import Text

CodeNode = ast.expr | ast.stmt | ast.keyword | ast.alias


@dataclass(frozen=True, order=True)
class TextEdit:
    """Replaces the characters of a file from offset `start` up to `stop` with `text`."""

    start: int
    stop: int
    text: str


FileEdit = tuple[str, TextEdit]
"""The path of a file, and an edit to it."""


def span_of(source: Source, node: CodeNode) -> tuple[int, int]:
    """Return the offsets at which the node starts and stops."""
    last_line = node.end_lineno or node.lineno
    return source.offset(node.lineno, node.col_offset), source.offset(last_line, node.end_col_offset or 0)


def apply_edits(content: str, edits: Iterable[TextEdit], offset: int = 0) -> str:
    """Return `content` with the edits made. If it is only a part of the file, `offset` is where that part starts."""
    for edit in sorted(edits, reverse=True):
        content = content[: edit.start - offset] + edit.text + content[edit.stop - offset :]
    return content


def have_overlap(edits: Iterable[TextEdit]) -> bool:
    return any(first.stop > second.start for first, second in itertools.pairwise(sorted(edits)))


def by_file(found: Iterable[FileEdit]) -> dict[str, set[TextEdit]]:
    edits: dict[str, set[TextEdit]] = {}
    for file, edit in found:
        edits.setdefault(file, set()).add(edit)
    return edits


def draft_with(edits: dict[str, set[TextEdit]], shadow: Shadow) -> Draft:
    """Return the draft that makes these edits to the snapshot's files."""
    changes = {}
    for file, own in edits.items():
        text = Text.decode(base := shadow.original(file) or b"", file)
        changes[file] = Change(base, text.encode(apply_edits(text.content, own), file))
    return Draft(changes)
