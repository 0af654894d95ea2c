"""Carries out a `Comparison` on the tests that pytest has collected, and shares the time out among them."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from json import dumps  # bound now, since tests patch the module

import pytest

from ..forked_runs import skip_failure_reports
from ..project_files import ProjectFiles
from ..reach import STARTS_A_PROCESS
from ..records import RunRequest, TestId, matcher
from ..system import Real
from .observer import Observer
from .ordering import Reach, choose_varied, find_names, find_words, order_by_promise
from .program import find_test_function
from .records import Comparison, ComparisonRecord, SearchEnded
from .visits import Visitor

_LONGEST_REPLAY_START = 0.15
"""The most of the budget that is kept for the replay's start-up. It collects few files, so it starts sooner."""
_SEARCH_SHARE = 0.62
"""The search's share of the time that is left after the start-ups. Its replay is quicker, as it traces little."""
_SHORTEST_VISIT = 0.25
"""To run a test and to fork for it takes time too, so it is better to visit fewer tests than to visit them briefly."""
_LEAST_SHARE = 0.2
_LOOKING_SHARE = 0.22
"""The share of the search that goes on finding tests, if one has run a changed line by then."""
_LAST_CHANCE = 0.65
"""While none has, there is nothing to replay, so the looking may take this share of all the time that is left."""
_VISITING_SHARE = 0.4
_ENOUGH_TESTS, _ENOUGH_FUNCTIONS = 80, 20
_BATCH = 14
_MOST_VARIED = 4 * _BATCH
_MOST_OWN = 500
_FIRST_VARIED, _MOST_FIRST = 2, 8
_CONFIRMING_REPEATS = 2
_HIGH_DESCRIPTOR = 200
_LONGEST_UNCONFINED = 2


def compare_tests(
    items: Mapping[str, pytest.Item], request: RunRequest, project: ProjectFiles, start_up: float
) -> None:
    """Do what the request's comparison asks with these tests. `start_up` is how long pytest has taken so far."""
    assert request.comparison
    report = _open_report(request.report)

    def emit(record: ComparisonRecord) -> None:
        Real.write(report, f"{type(record).__name__} {dumps(record, default=vars)}\n".encode())

    if not items:
        emit(SearchEnded([], True, 0, []))
        return
    comparison, observer = request.comparison, Observer(project, request.comparison)
    skip_failure_reports(items.values())
    next(iter(items.values())).config.pluginmanager.register(visitor := Visitor(observer, emit))
    if comparison.replays is not None:
        _replay(visitor, items, comparison)
        return
    left = comparison.seconds - request.spent - start_up
    kept = min(start_up, _LONGEST_REPLAY_START * comparison.seconds)
    seconds = max(_SEARCH_SHARE * (left - kept), min(left, _LEAST_SHARE * comparison.seconds))
    emit(_Search(visitor, observer, items, seconds, _LAST_CHANCE * left).run())


def _open_report(path: str) -> int:
    """Open the report on a descriptor so high that no varied number is likely to name it."""
    report = os.open(path, os.O_WRONLY | os.O_APPEND)
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            return fcntl.fcntl(report, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
    return report


def _limit_test(comparison: Comparison, seconds: float) -> float:
    """Return how long a test may take. One that reaches beyond the sandbox should get to its own clean-up."""
    return seconds / 4 if comparison.may_vary else max(comparison.seconds, _LONGEST_UNCONFINED)


def _replay(visitor: Visitor, items: Mapping[str, pytest.Item], comparison: Comparison) -> None:
    deadline = Real.clock() + comparison.seconds
    for repeat in range(_CONFIRMING_REPEATS if comparison.is_confirming else 1):
        for test, replays in (comparison.replays or {}).items():
            if test in items and Real.clock() < deadline:
                visitor.visit(test, items[test], deadline, _limit_test(comparison, comparison.seconds), replays, repeat)


class _Search:
    """Finds the tests that reach the change, and then visits them."""

    def __init__(
        self,
        visitor: Visitor,
        observer: Observer,
        items: Mapping[str, pytest.Item],
        seconds: float,
        longest_look: float,
    ) -> None:
        self._longest_look = longest_look
        self._visitor, self._observer, self._items, self._seconds = visitor, observer, items, seconds
        self._comparison = observer.comparison
        self._started = Real.clock()
        self._deadline = self._started + seconds
        self._reached: set[int] = set()
        self._is_first = matcher(self._comparison.first_tests)

    def run(self) -> SearchEnded:
        children_time = sum(Real.times()[2:4])
        reaches, has_seen_all = self._find_reaching()
        has_children = sum(Real.times()[2:4]) > children_time  # asked now, since the visits make forks of their own
        has_children |= any(map(STARTS_A_PROCESS.search, self._observer.watcher.files_seen))
        started = Real.clock()
        self._deadline = max(self._deadline, started + _VISITING_SHARE * self._seconds)
        first = choose_varied([reach for reach in reaches if self._is_first(reach.test)], _MOST_FIRST)
        others = [reach for reach in reaches if reach.test not in first]
        if self._comparison.may_vary:
            for test in first[_FIRST_VARIED:]:  # what they ask for must be known, even if there is no time to vary them
                self._visit(test, 0)
            varied = [*first[:_FIRST_VARIED], *choose_varied(others, _MOST_VARIED)]
            for start in range(0, len(varied), _BATCH):
                self._visit_until_exhausted(varied[start : start + _BATCH])
        else:
            for test in (*first, *choose_varied(others, _MOST_OWN)):
                self._visit(test, 0)
        folders = [folder for entry in sys.path if entry and (folder := self._observer.project.relative(entry))]
        return SearchEnded(sorted(self._reached), has_seen_all, Real.clock() - started, folders, has_children)

    def _find_reaching(self) -> tuple[list[Reach], bool]:
        """Run tests until enough of them have reached the change. Also return whether that was all the tests."""
        comparison, changed = self._comparison, set(self._comparison.changed_points)
        functions = {test: find_test_function(item) for test, item in self._items.items()}
        mentioned = {each: find_names(each.__code__) if each else set() for each in set(functions.values())}
        names = {test: mentioned[function] for test, function in functions.items()}
        reaches: list[Reach] = []
        reaching_functions = set[str]()
        words = {each: own | find_words(each.__code__) if each else own for each, own in mentioned.items()}
        said = {test: words[function] for test, function in functions.items()}
        for test in order_by_promise(said, comparison.first_tests, comparison.words):
            has_to_go_on = not reaching_functions or (self._is_first(test) and len(reaches) < _ENOUGH_TESTS // 2)
            allowed = self._longest_look if has_to_go_on else _LOOKING_SHARE * self._seconds
            has_enough = len(reaches) >= _ENOUGH_TESTS and len(reaching_functions) >= _ENOUGH_FUNCTIONS
            if (started := Real.clock()) >= self._started + allowed or (has_enough and changed <= self._reached):
                return reaches, False
            hits = self._visitor.trace(self._items[test], _limit_test(self._comparison, self._seconds))
            named = {comparison.names[name] for name in comparison.names.keys() & names[test]}
            if points := named.union(self._observer.watcher.points_of(hits)):
                self._reached |= points
                reaches.append(Reach(test, frozenset(hits), frozenset(points & changed), Real.clock() - started))
                if points & changed:
                    reaching_functions.add(TestId(test).function)
        return reaches, True

    def _visit_until_exhausted(self, tests: Sequence[str]) -> None:
        """Give each test an equal share of the time. What some do not need goes to the others, in further rounds."""
        while tests and Real.clock() < self._deadline:
            unfinished = []
            for place, test in enumerate(tests):
                left = self._deadline - Real.clock()
                if self._try_more(test, max(left / (len(tests) - place), min(left, _SHORTEST_VISIT))):
                    unfinished.append(test)
            tests = unfinished

    def _try_more(self, test: str, seconds: float) -> bool:
        """Visit a test, and return whether another visit could try anything new."""
        started, before = Real.clock(), self._visitor.count_started(test)
        self._visit(test, seconds)
        is_stuck = self._visitor.count_started(test) == before and Real.clock() - started < seconds / 2
        return self._visitor.has_more(test) and not is_stuck

    def _visit(self, test: str, seconds: float) -> None:
        if Real.clock() < self._deadline:
            self._visitor.visit(
                test, self._items[test], Real.clock() + seconds, _limit_test(self._comparison, self._seconds)
            )
