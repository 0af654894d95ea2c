"""Decides in which order candidates are tried. There are often thousands, and time for a few hundred."""

import itertools
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from operator import attrgetter

from proofmend.core.events import Emit, Progress, Step
from proofmend.core.text import pluralize
from proofmend.diagnosis.evidence import FailureGroup
from proofmend.probe.records import HANG
from proofmend.repair.candidates import Candidate
from proofmend.repair.screening import screen_candidates
from proofmend.repair.site import INDICATED, RARE, Priority
from proofmend.runners.runner import TestRunner

# The last priority that each stage tries, how far down the list it goes, and its share of the time that is left.
_STAGES = ((Priority.MATCHES_HEAD, None, 1), (INDICATED, 150, 0.2), (RARE, 150, 1), (RARE, None, 1))
_LEAST_SECONDS = 2
SEARCH_SECONDS = 10
"""The time for trying the candidates of one group of failures."""
_FEWEST_TRIED, _OVERTIME_SECONDS = 400, 15
"""The fix is nearly always among this many candidates, so they get more time if the test or the machine is slow."""
_priority = attrgetter("priority")


class CandidateScheduler:
    """Tries ranked candidates against a group's first failing test, in stages, until the time is used up."""

    def __init__(self, runner: TestRunner, candidates: Sequence[Candidate], group: FailureGroup, emit: Emit) -> None:
        self.untried = list(candidates)
        seconds_each = 0.25 + 5 * group.results[0].seconds if group.failure.kind != HANG else 1
        self._screen = partial(screen_candidates, runner, tests=[group.test], each=seconds_each)
        self._failed_once: list[Candidate] = []
        self._seconds_left: float = SEARCH_SECONDS
        self._size = len(candidates)
        self._likeliest = set(candidates[:_FEWEST_TRIED])
        self._emit = emit
        self._is_current_step = False
        """Whether the latest `Step` is ours. The caller emits other steps when it verifies a level."""

    async def levels(self) -> AsyncIterator[list[Candidate]]:
        """Yield batches of candidates that pass the test and have the same priority.

        The rare ones come last, unless one of them is far likelier than any candidate of a commoner kind.
        """
        rare: list[Candidate] = []
        for batch, seconds in self._plan_stages():
            passed = await self._try(batch, seconds)
            rivals = [each for each in self.untried if any(_is_rival(each, found) for found in passed)]
            rivals.sort(key=lambda rival: not any(map(rival.shares_line_with, passed)))  # these must not stay untried
            passed += await self._try(rivals, self._seconds_left)
            passed += await self._retry_likelier(passed)
            passed.sort(key=_rank)
            rare = sorted([*rare, *(each for each in passed if each.priority == RARE)], key=lambda each: -each.score)
            commoner = [each for each in (*passed, *self.untried) if each.priority < RARE]
            if rare and all(map(rare[0].is_far_likelier_than, commoner)) and not self.has_untried_rival(rare[0]):
                yield rare
                rare, self._is_current_step = [], False
            for _, level in itertools.groupby((each for each in passed if each.priority < RARE), key=_priority):
                yield list(level)
                self._is_current_step = False
        yield rare

    def has_untried_rival(self, best: Candidate) -> bool:
        return any(_is_rival(rival, best) and rival.shares_line_with(best) for rival in self.untried)

    def _plan_stages(self) -> Iterator[tuple[list[Candidate], float]]:
        """Yield each stage's candidates and seconds, which depend on what the earlier stages have left."""
        for last_priority, depth, share in _STAGES:
            yield [c for c in self.untried[:depth] if c.priority <= last_priority], share * self._seconds_left
        yield [candidate for candidate in self.untried if candidate in self._likeliest], _OVERTIME_SECONDS

    async def _try(self, batch: list[Candidate], seconds: float) -> list[Candidate]:
        if batch and not self._is_current_step:
            self._emit(Step(f"Trying {pluralize(self._size, 'small change')}"))
            self._is_current_step = True
        started, seconds = time.monotonic(), max(seconds, _LEAST_SECONDS)
        screened = await self._screen(batch, total=seconds, on_progress=self._emit_progress)
        self._seconds_left -= time.monotonic() - started
        tried = set(batch).difference(screened.untried)
        self.untried = [candidate for candidate in self.untried if candidate not in tried]
        self._failed_once += [each for each in batch if each in tried and each not in screened.passed]
        return screened.passed

    async def _retry_likelier(self, passed: list[Candidate]) -> list[Candidate]:
        """Give the candidates a second try that would win over the best on its line. Return those that now pass.

        A busy machine or a database that is still in use can fail the right one, and a worse would then be offered.
        """
        if not passed:
            return []
        best = min(passed, key=_rank)
        likelier = [each for each in self._failed_once if each.shares_line_with(best) and _rank(each) < _rank(best)]
        self._failed_once = [each for each in self._failed_once if each not in likelier]
        return (await self._screen(sorted(likelier, key=_rank), total=_LEAST_SECONDS)).passed

    def _emit_progress(self, tried: int) -> None:
        self._emit(Progress(self._size - len(self.untried) + tried, self._size))


def _rank(candidate: Candidate) -> tuple[Priority, float]:
    return candidate.priority, -candidate.score


def _is_rival(other: Candidate, found: Candidate) -> bool:
    """Return whether `other` is as likely as `found`, and on its line, or in its function if neither is rare."""
    is_near = other.shares_line_with(found) or (other.site is found.site and found.priority < RARE)
    return is_near and other.priority <= found.priority
