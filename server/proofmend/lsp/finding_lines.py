"""Chooses the line at which a difference is shown, and follows a draft's lines through the decisions on its hunks."""

from collections.abc import Iterator

from proofmend.analysis.source import Source, assigned_names, lines_of
from proofmend.core.behaviour import Difference
from proofmend.core.verdict import Verdict
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunk_selection import PendingFileDiff
from proofmend.workspace.hunks import hunks
from proofmend.workspace.text import Text


def locate_differences(verdict: Verdict, draft: Draft, path: str) -> Iterator[tuple[int, Difference, int]]:
    """Yield each difference in a file: its number in the behaviour diff, itself, and its line in the draft."""
    differences = verdict.behaviour.differences if verdict.behaviour else ()
    if path in draft and (in_file := [pair for pair in enumerate(differences) if pair[1].file == path]):
        source, changed = Source(Text.decode(draft[path].new or b"", path).content), _changed_lines(draft[path])
        for number, difference in in_file:
            yield number, difference, _choose_line(difference, source, changed)


def find_in_pending(diff: PendingFileDiff, line: int) -> tuple[int, int] | None:
    """Return where a line of the draft is on the old and the new side. Return None if its hunk has been decided."""
    for piece, (old_side, new_side) in diff.places.items():
        if not piece.hunk:
            return line, line
        if 0 <= (offset := line - 1 - piece.hunk.new_start) < max(len(new_side), 1):
            return max(min(old_side.start + offset, old_side.stop - 1), 1), new_side.start + offset
    return None


def _changed_lines(change: Change) -> list[int]:
    """Return the changed lines, counted from 1. Deleted lines stand at the line after their gap."""
    old, new = ((data or b"").splitlines(keepends=True) for data in (change.base, change.new))
    spans = (range(hunk.new_start, max(hunk.new_stop, hunk.new_start + 1)) for hunk in hunks(old, new))
    return [index + 1 for span in spans for index in span]


def _choose_line(difference: Difference, source: Source, changed: list[int]) -> int:
    """Return the last changed line that the call ran in its function, or else the best guess at its cause."""
    spans = [found.lines for found in source.definitions if found.name == difference.function]
    spans += [lines_of(node) for node in source.tree.body if difference.function in assigned_names(node)]
    own = [line for line in changed if any(span.start <= line <= span.stop for span in spans)]
    ran = set(difference.lines)
    return max(ran.intersection(own), default=0) or next(iter(own or sorted(ran.intersection(changed)) or changed), 1)
