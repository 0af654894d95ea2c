"""The order in which candidates are tried. There are often thousands, and time for a few hundred."""

import itertools
import time
from collections.abc import AsyncIterator, Sequence

from proofmend.core.events import Emit, Progress
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import screen_candidates
from proofmend.repair.site import Priority
from proofmend.runners.runner import TestRunner

# The oddest slips that each stage tries, how far down the list it goes, and its share of the time that is left.
_STAGES = (
    (Priority.MATCHES_HEAD, None, 1),
    (Priority.INDICATED, 150, 0.2),
    (Priority.RARE, 150, 1),
    (Priority.RARE, None, 1),
)
_LEAST_SECONDS = 2


class CandidateScheduler:
    def __init__(
        self, runner: TestRunner, candidates: Sequence[Candidate], test: str, each: float, total: float, emit: Emit
    ) -> None:
        """The most promising `candidates` come first. One has `each` seconds to pass the test, and all `total`."""
        self.untried = list(candidates)
        self._runner = runner
        self._test = test
        self._each = each
        self._left = total
        self._size = len(candidates)
        self._emit = emit

    async def levels(self) -> AsyncIterator[list[Candidate]]:
        """Groups that pass the test and are equally odd. A rare slip waits until no other is left to find."""
        rare: list[Candidate] = []
        for oddest, reach, share in _STAGES:
            passed = await self._try([c for c in self.untried[:reach] if c.slip.priority <= oddest], share)
            passed += await self._try([c for c in self.untried if any(_rivals(c, found) for found in passed)])
            for oddness, level in itertools.groupby(sorted(passed, key=_oddness), key=_oddness):
                if oddness == Priority.RARE:
                    rare += level
                else:
                    yield list(level)
        yield rare

    def has_untried_rival(self, best: Candidate) -> bool:
        return any(_rivals(rival, best) and rival.shares_line_with(best) for rival in self.untried)

    async def _try(self, batch: list[Candidate], share: float = 1) -> list[Candidate]:
        started, seconds = time.monotonic(), max(share * self._left, _LEAST_SECONDS)
        sifted = await screen_candidates(
            self._runner, batch, [self._test], each=self._each, total=seconds, tell=self._tell
        )
        self._left -= time.monotonic() - started
        tried = set(batch).difference(sifted.untried)
        self.untried = [candidate for candidate in self.untried if candidate not in tried]
        return sifted.passed

    def _tell(self, tried: int) -> None:
        self._emit(Progress(self._size - len(self.untried) + tried, self._size))


def _oddness(candidate: Candidate) -> Priority:
    return candidate.slip.priority


def _rivals(other: Candidate, found: Candidate) -> bool:
    """It is no odder, and on the same line, or in the same function if neither is rare."""
    is_near = other.shares_line_with(found) or (other.site is found.site and found.slip.priority < Priority.RARE)
    return is_near and other.slip.priority <= found.slip.priority
