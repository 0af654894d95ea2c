"""Runs the trials of one test's seeds, within limits, and reports each."""

from __future__ import annotations

import random
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, Callable

from ..system import Real
from .isolation import Progress, Timers, run_isolated
from .nearby import take_turns
from .observer import Observer, OutOfTime, Seed, SeedRun, SeedSource, find_caches
from .records import ComparisonFailed, ComparisonRecord, Replay, Trial, Variation
from .variations import list_variations

_SHORTEST_LIMIT = 0.03
_SLOWER = 20
"""A varied trial may take this many times as long as the seed itself."""
_CONFIRMING_PATIENCE = 10
_MOST_FORKS = 3
_HANGS_FOR_LARGE = 2
"""After this many hangs, a test gets no more large numbers."""
_MOST_HANGS = 8


class Explorer:
    """Searches with the seeds of one test after another, or replays a search."""

    def __init__(self, observer: Observer, emit: Callable[[ComparisonRecord], None]) -> None:
        self._observer = observer
        self._comparison = observer.comparison
        self._emit = emit
        self._seed_limit = min(max(0.25, self._comparison.seconds / 10), 2)
        self._progress: dict[tuple[str, str], Progress] = {}

    def has_more(self, test: str) -> bool:
        """Return whether the test has variations that there was no time for."""
        return any(name == test and not progress.is_finished for (name, _), progress in self._progress.items())

    def count_started(self, test: str) -> int:
        return sum(progress.position for (name, _), progress in self._progress.items() if name == test)

    def search(self, test: str, kind: str, source: SeedSource, deadline: float) -> None:
        """Run each seed as it is, and then vary them until the deadline. A later call goes on from there."""
        progress = self._progress.setdefault((test, kind), Progress())

        def work(timers: Timers) -> None:
            seeds = source.find(lambda seed: self._run(timers, seed, (), self._seed_limit)[0])
            plans = [self._plan(timers, test, seed) for seed in seeds]
            for seed, edits, limit in islice(take_turns(plans), progress.position, None):
                if Real.clock() > deadline:
                    return
                if progress.hangs >= _MOST_HANGS:
                    break
                progress.advance()
                if progress.hangs < _HANGS_FOR_LARGE or not any(edit.is_large for edit in edits):
                    run, seconds = self._run(timers, seed, edits, limit)
                    progress.add_hangs(seconds >= limit)
                    if run.has_reached:
                        self._emit(Trial(test, seed.name, edits, run.observations, seconds))
            progress.finish()

        self._run_forks(test, work, progress, deadline)

    def replay(self, test: str, source: SeedSource, replays: Sequence[Replay], deadline: float, repeat: int) -> None:
        """Run these trials. Each `repeat` has other random numbers, and only the first has details."""
        progress = Progress()
        patience = _CONFIRMING_PATIENCE if self._comparison.is_confirming else 2

        def work(timers: Timers) -> None:
            seeds = {name: source.get(name) for name in dict.fromkeys(replay.seed for replay in replays)}
            limits: dict[str, float] = {}
            for name, edits, focus in replays[progress.position :]:
                if Real.clock() > deadline:
                    return
                progress.advance()
                if (seed := seeds[name]) and name not in limits:
                    limits[name] = patience * self._run_unvaried(timers, test, seed)
                if seed and (edits or focus):
                    run, seconds = self._run(timers, seed, edits, limits[name], "" if repeat else focus, repeat)
                    self._emit(Trial(test, name, edits, run.observations, seconds, focus, run.detail))

        self._run_forks(test, work, progress, deadline)

    def _run_forks(self, test: str, work: Callable[[Timers], None], progress: Progress, deadline: float) -> None:
        caches = self._caches  # found before the fork, so only once

        def guarded(timers: Timers) -> None:
            try:
                with self._observer.watcher.watching(is_on=self._comparison.is_new_side):
                    work(timers)
            except Exception:
                progress.finish()
                self._emit(ComparisonFailed(test, traceback.format_exc()))
            for cache in caches:
                cache.cache_clear()

        for _ in range(0 if progress.is_finished else _MOST_FORKS):
            position = progress.position
            if run_isolated(guarded, max(0, deadline - Real.clock()) + 2 * self._seed_limit):
                return
            progress.add_hangs(_HANGS_FOR_LARGE)
            if progress.position == position:
                progress.finish()
            if progress.is_finished or Real.clock() > deadline:
                return

    @cached_property
    def _caches(self) -> list[Any]:
        return find_caches(self._observer.project)

    def _plan(self, timers: Timers, test: str, seed: Seed) -> Iterator[tuple[Seed, Variation, float]]:
        limit = self._run_unvaried(timers, test, seed)
        variations = list_variations(seed.list_slots(), self._comparison.hints, f"{test} {seed.name}")
        return ((seed, edits, limit) for edits in variations)

    def _run_unvaried(self, timers: Timers, test: str, seed: Seed) -> float:
        """Run the seed twice, which shows what is unsteady in it. Return the time limit for its variations."""
        times = []
        for repeat in range(1 if self._comparison.is_confirming else 2):
            run, seconds = self._run(timers, seed, (), self._seed_limit, repeat=repeat)
            self._emit(Trial(test, seed.name, (), run.observations, seconds))
            times.append(seconds)
            if seconds >= self._seed_limit:
                break
        return min(max(_SHORTEST_LIMIT, _SLOWER * min(times)), 2 * self._seed_limit)

    def _run(
        self, timers: Timers, seed: Seed, edits: Variation, limit: float, focus: str = "", repeat: int = 0
    ) -> tuple[SeedRun, float]:
        seed.reset()
        for cache in self._caches:
            cache.cache_clear()
        random.seed(repeat)
        run, started = SeedRun(), Real.clock()
        with suppress(OutOfTime), timers.limit(limit):
            run = seed.run(edits, focus)
        self._observer.watcher.pause()
        return run, Real.clock() - started
