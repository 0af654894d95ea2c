"""Finds the differences between two versions of a file as runs of lines, and merges two sets of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import AnyStr, Generic

# Above this many lines, very common lines are not used as anchors: that keeps diffing near linear.
_EXACT_DIFF_LINES = 2000


class ConflictError(Exception):
    """Raised when both sides of a merge have changed the same lines."""


@dataclass(frozen=True)
class Hunk(Generic[AnyStr]):
    """The old lines from `start` (counted from 0) up to `stop` become `lines`, which begin at `new_start`."""

    start: int
    stop: int
    lines: tuple[AnyStr, ...]
    new_start: int

    @property
    def new_stop(self) -> int:
        return self.new_start + len(self.lines)


def hunks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[Hunk[AnyStr]]:
    """Return the hunks that turn `old` into `new`."""
    head, tail = common_ends(old, new)
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _EXACT_DIFF_LINES)
    return [
        Hunk(head + start, head + stop, tuple(after[new_start:new_stop]), head + new_start)
        for kind, start, stop, new_start, new_stop in matcher.get_opcodes()
        if kind != "equal"
    ]


def common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """Return how many items the two share at the start, and how many more at the end."""
    most = min(len(old), len(new))
    head = next((i for i in range(most) if old[i] != new[i]), most)
    tail = next((i for i in range(most - head) if old[-1 - i] != new[-1 - i]), most - head)
    return head, tail


def apply_hunks(old: Sequence[AnyStr], changes: Iterable[Hunk[AnyStr]]) -> list[AnyStr]:
    lines = list(old)
    for hunk in sorted(changes, key=lambda hunk: (hunk.start, hunk.stop), reverse=True):
        lines[hunk.start : hunk.stop] = hunk.lines
    return lines


def merge(base: bytes, ours: bytes, theirs: bytes, drop_conflicts: bool = False) -> bytes:
    """Return `base` with the changes of both sides. A change that both made is made once.

    With `drop_conflicts`, those of our hunks that conflict are left out, and do not raise `ConflictError`.
    """
    lines = base.splitlines(keepends=True)
    mine, others = (hunks(lines, side.splitlines(keepends=True)) for side in (ours, theirs))
    made = {(hunk.start, hunk.stop, hunk.lines) for hunk in others}
    mine = [hunk for hunk in mine if (hunk.start, hunk.stop, hunk.lines) not in made]
    clear = [hunk for hunk in mine if not any(_collide(hunk, other) for other in others)]
    if len(clear) < len(mine) and not drop_conflicts:
        raise ConflictError
    merged = apply_hunks(lines, clear + others)
    if not all(line.endswith((b"\n", b"\r")) for line in merged[:-1]):
        raise ConflictError  # one side dropped the final newline, and the other added lines after it
    return b"".join(merged)


def _collide(a: Hunk[bytes], b: Hunk[bytes]) -> bool:
    if a.start == a.stop or b.start == b.stop:
        # An insertion that touches another change could belong before it or after it.
        return a.start <= b.stop and b.start <= a.stop
    return a.start < b.stop and b.start < a.stop
