"""Chooses which tests fit a budget. It leaves tests out, and never changes the order of the rest."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from .records import RunRequest, file_of, matcher
from .system import Real

_ESSENTIAL, _REACHING, _NEAREST = 0, 1, 2
_HOPELESS_SECONDS = 2
_MOST_CALL_TRACES = 6


class TimeBudget:
    """Says, as each file and test comes up, whether there is time for it.

    Essential tests always run. Any other runs only while that leaves time for those of a better rank that are still to
    come: first the tests that have reached the change before, then the nearest files, and last the unrelated tests.
    One slow test could use that time up, so the first two kinds also have a share of the budget that is theirs alone.
    """

    def __init__(self, request: RunRequest) -> None:
        self._request = request
        self._seconds = math.inf if request.budget is None else request.budget
        self._is_essential = matcher(request.essential)
        self._essential_files = set(map(file_of, request.essential))
        self._reaching_files = set(map(file_of, request.reaching))
        self._unrelated = set(request.unrelated)
        self._kept_seconds = 0.0
        """The time that the reaching tests that are still to come are expected to take."""
        self._planned: dict[str, int] = {}
        self._ranks = {file: rank for rank, files in enumerate(request.nearest, _NEAREST) for file in files}
        self._waiting: Counter[int] = Counter()
        self._dropped_files: set[str] = set()
        self._tests_run = 0
        self.restart()

    def restart(self) -> None:
        """Count the budget from now."""
        self._started = Real.clock() - self._request.spent
        self._begin_phase()

    def _begin_phase(self) -> None:
        self._phase_started = self._last_start = Real.clock()
        self._last_rank = _ESSENTIAL
        self._used: defaultdict[int, float] = defaultdict(float)

    @property
    def elapsed(self) -> float:
        return Real.clock() - self._started

    @property
    def seconds_per_test(self) -> float:
        return (Real.clock() - self._phase_started) / max(self._tests_run, 1)

    def has_used(self, share: float) -> bool:
        return self.elapsed > share * self._seconds

    def will_run_out(self, tests_left: int) -> bool:
        """Return whether the rest cannot fit. The first tests pay for shared fixtures, so it waits before it judges."""
        return self.has_used(0.25) and self.elapsed + tests_left * self.seconds_per_test > self._seconds

    def rank(self, test: str) -> int:
        """Return how much a test matters. A lower number matters more."""
        if test in self._planned:
            return self._planned[test]
        if self._essential_files and self._is_essential(test):
            return _ESSENTIAL
        if test in self._request.reaching or test in self._reaching_files:
            return _REACHING
        others = len(self._request.nearest) + _NEAREST
        return others + 1 if test in self._unrelated else self._ranks.get(file_of(test), others)

    def may_hand_over(self, test: str) -> bool:
        """Return whether a test can be left to pytest-xdist. An essential test may need the others in its file."""
        return self.rank(test) != _ESSENTIAL and file_of(test) not in self._essential_files

    def may_collect(self, file: str) -> bool:
        """Return whether to load a file. Collection may take half of the time that this process began with."""
        if not self._request.limits_collection:
            return True
        rank = _ESSENTIAL if file in self._essential_files else self.rank(file)
        return self._admit(rank, (self._request.spent + self._seconds) / 2, own_share=0.25)

    def plan(self, tests: Iterable[str]) -> None:
        """Take note of the tests that `may_run` will be asked about, in turn."""
        self._planned = {test: self.rank(test) for test in tests}
        self._waiting = Counter(self._planned.values())
        self._kept_seconds = sum(self._request.reaching.get(test, 0) for test in self._planned)
        self._begin_phase()
        if not self._request.limits_collection:
            self.restart()

    def may_run(self, test: str) -> bool:
        rank = self.rank(test)
        self._waiting[rank] -= 1
        self._kept_seconds -= self._request.reaching.get(test, 0)
        nearer = sum(max(0, self._waiting[other]) for other in range(_NEAREST, rank))
        reserve = min(nearer * self.seconds_per_test, self._seconds / 2) if nearer else 0
        reserve += max(0, self._kept_seconds) if rank > _REACHING else 0
        # A test may need the earlier ones in its file, so a file is taken up again only for the sake of the change.
        is_dropped = rank > _REACHING and bool(self._dropped_files) and file_of(test) in self._dropped_files
        if is_dropped or not self._admit(rank, self._seconds - reserve, own_share=0.5):
            self._dropped_files.add(file_of(test))
            return False
        self._tests_run += 1
        return True

    def cut_short(self) -> None:
        """Leave just enough time for a short suite to end."""
        self._seconds = min(self._seconds, self.elapsed + _HOPELESS_SECONDS)
        self._used[_REACHING] = self._used[_NEAREST] = math.inf

    def _admit(self, rank: int, deadline: float, own_share: float) -> bool:
        now = Real.clock()
        self._used[self._last_rank] += now - self._last_start
        self._last_rank, self._last_start = rank, now
        has_share = rank == _REACHING or (rank == _NEAREST and bool(self._request.nearest))
        has_own_time = has_share and self._used[_REACHING] + self._used[_NEAREST] < own_share * self._seconds
        return rank == _ESSENTIAL or self.elapsed < deadline or has_own_time


class NeighbourBudget:
    """Says how many of a focus test's neighbours run, and how closely they are traced.

    It counts the tracer's steps and not seconds, so a busy machine makes the same choices.
    """

    def __init__(self, request: RunRequest) -> None:
        self._focus_test = request.focus_test
        self._steps = request.neighbour_steps if request.focus_test else math.inf
        self._used = 0
        self._call_traces_left = _MOST_CALL_TRACES - request.skips_focus_test if request.focus_test else 0

    @property
    def is_spent(self) -> bool:
        return self._used > self._steps

    def most_steps(self, test: str) -> float:
        """Return where a test is given up, so that one heavy neighbour leaves room for others."""
        return math.inf if test == self._focus_test else self._steps / 2

    def take_call_trace(self) -> bool:
        """Return whether the next test has its calls traced."""
        self._call_traces_left -= 1
        return self._call_traces_left >= 0 and self._used <= self._steps / 4

    def charge(self, steps: int) -> None:
        self._used += steps
