"""Decides which commit to try next in a bisection. It runs nothing.

Commits are numbered from 0, the newest. The number -1 stands for what comes after that one, where the test fails.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

_MOST_UNDECIDED = 12


class Outcome(Enum):
    """What a test did at one commit. Only the first two say on which side of the break the commit is."""

    PASSED = auto()
    FAILED = auto()
    FAILED_OTHERWISE = auto()
    NOT_RUN = auto()


@dataclass
class Bisector:
    """Goes back in steps that double until the test passes, and then halves the gap.

    Around commits that do not decide it, it closes in from both sides, and then tries a few in between.
    """

    count: int
    outcomes: dict[int, Outcome] = field(default_factory=lambda: {-1: Outcome.FAILED})

    @property
    def good(self) -> int | None:
        """The newest commit at which the test has passed."""
        return min((number for number, seen in self.outcomes.items() if seen == Outcome.PASSED), default=None)

    @property
    def bad(self) -> int:
        """The oldest commit since then at which it has failed as it does now."""
        end = self.count if (good := self.good) is None else good
        return max(number for number, seen in self.outcomes.items() if seen == Outcome.FAILED and number < end)

    def choose(self) -> int | None:
        """Return the commit to try next, or None if there is no more to learn."""
        good, bad = self.good, self.bad
        tried = sorted(number for number in self.outcomes if number >= bad and (good is None or number <= good))
        gaps = list(pairwise(tried))
        # A test that was added shortly before it broke passes only here, just before the oldest failure.
        wanted = gaps[:1]
        if good is not None:
            wanted.append(gaps[-1])
            if len(tried) - 2 < _MOST_UNDECIDED:
                wanted.append(max(gaps, key=lambda gap: gap[1] - gap[0]))
        for newer, older in wanted:
            if older - newer > 1:
                return (newer + older) // 2
        if good is None and tried[-1] < self.count - 1:
            return min(max(2 * tried[-1] + 1, 0), self.count - 1)
        return None
