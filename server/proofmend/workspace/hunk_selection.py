"""Lets the user go through a draft piece by piece, accepting some changes and rejecting others."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunks import Hunk, apply_hunks, hunks

_ALIKE = 0.6
_MOST_PAIRS = 400


@dataclass(frozen=True)
class SelectableChange:
    """A hunk, or a file that can only be taken whole: one that is new, deleted or moved, or whose mode changes."""

    path: str
    hunk: Hunk[bytes] | None = None
    moved_from: str | None = None


@dataclass(frozen=True)
class PendingFileDiff:
    """The changes that are left to decide in one file. What has been accepted is on both sides."""

    path: str
    moved_from: str | None
    old: bytes | None
    new: bytes | None
    places: dict[SelectableChange, tuple[range, range]]
    """This holds each piece's lines on the old and the new side, counted from 1."""


class HunkSelection:
    """Tracks which pieces of a draft are accepted, rejected or still pending."""

    def __init__(self, draft: Draft) -> None:
        self.pending = list(_split_draft(draft))
        self.accepted: list[SelectableChange] = []
        self.rejected: list[SelectableChange] = []
        self._draft = draft

    @property
    def chosen(self) -> Draft:
        """The draft that holds only the accepted pieces."""
        return self._draft_of(self.accepted)

    @property
    def unrejected(self) -> Draft:
        """The draft that holds the accepted pieces and the pending ones."""
        return self._draft_of([*self.accepted, *self.pending])

    def _draft_of(self, pieces: list[SelectableChange]) -> Draft:
        whole = {path for piece in pieces if not piece.hunk for path in (piece.path, piece.moved_from) if path}
        changes = {path: self._draft[path] for path in whole}
        for path in {piece.path for piece in pieces} - whole:
            change = self._draft[path]
            changes[path] = Change(change.base, _apply(change, (piece for piece in pieces if piece.path == path)))
        return Draft(changes)

    def decide(self, accept: bool, path: str | None = None, line: int | None = None, on_old_side: bool = False) -> None:
        """Accept or reject all that is pending, or all in one file, or the piece nearest to a line."""
        pieces = [piece for piece in self.pending if path in (None, piece.path)]
        if path and line and pieces:
            spans = {piece: sides[0 if on_old_side else 1] for piece, sides in self._compare_file(path).places.items()}
            pieces = [min(pieces, key=lambda piece: _distance(line, spans[piece]))]
        (self.accepted if accept else self.rejected).extend(pieces)
        decided = set(pieces)
        self.pending = [piece for piece in self.pending if piece not in decided]

    def comparisons(self) -> list[PendingFileDiff]:
        """Return a diff for each file that has pending pieces."""
        return [self._compare_file(path) for path in dict.fromkeys(piece.path for piece in self.pending)]

    def _compare_file(self, path: str) -> PendingFileDiff:
        pending, accepted = ([piece for piece in some if piece.path == path] for some in (self.pending, self.accepted))
        change, first = self._draft[path], pending[0]
        if first.hunk is None:
            old = self._draft[first.moved_from or path].base
            return PendingFileDiff(path, first.moved_from, old, change.new, {first: (range(1, 2), range(1, 2))})
        places, old_shift, new_shift = {}, 1, 1
        by_hunk = {piece.hunk: piece for piece in (*pending, *accepted) if piece.hunk}
        for hunk, piece in sorted(by_hunk.items(), key=lambda pair: pair[0].start):
            growth = len(hunk.lines) - (hunk.stop - hunk.start)
            if piece in accepted:
                old_shift += growth
            else:
                old_side = range(hunk.start + old_shift, hunk.stop + old_shift)
                places[piece] = old_side, range(hunk.start + new_shift, hunk.stop + new_shift + growth)
            new_shift += growth
        return PendingFileDiff(path, None, _apply(change, accepted), _apply(change, [*accepted, *pending]), places)


def _distance(line: int, span: range) -> int:
    """Return how far a line is from a hunk. A hunk with no lines on this side stands at the line after its gap."""
    return max(span.start - line, line - max(span.start, span.stop - 1), 0)


def _apply(change: Change, pieces: Iterable[SelectableChange]) -> bytes:
    return b"".join(apply_hunks(_lines(change.base), (piece.hunk for piece in pieces if piece.hunk)))


def _lines(data: bytes | None) -> list[bytes]:
    return (data or b"").splitlines(keepends=True)


def _split_draft(draft: Draft) -> Iterator[SelectableChange]:
    origins = _find_moves(draft)
    for path, change in draft.items():
        if change.base is not None and change.new is not None and change.executable is None:
            yield from (SelectableChange(path, hunk) for hunk in hunks(_lines(change.base), _lines(change.new)))
        elif path not in origins.values():
            yield SelectableChange(path, moved_from=origins.get(path))


def _find_moves(draft: Draft) -> dict[str, str]:
    """Map each new file to the deleted one that it is most like, if they are alike enough."""
    deleted = {path: change.base for path, change in draft.items() if change.new is None}
    created = {path: change.new for path, change in draft.items() if change.base is None}
    is_small = len(deleted) * len(created) <= _MOST_PAIRS

    def likeness(old: bytes | None, new: bytes | None) -> float:
        return 1 if old == new else SequenceMatcher(None, _lines(old), _lines(new)).quick_ratio() if is_small else 0

    origins = {}
    for path, content in created.items():
        best, origin = max(((likeness(old, content), name) for name, old in deleted.items()), default=(0, ""))
        if best >= _ALIKE:
            origins[path] = origin
            del deleted[origin]
    return origins
