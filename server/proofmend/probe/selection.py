"""Decides how the collected tests run: which of them, with which options and on how many cores."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Callable

import pytest

from .budget import TimeBudget
from .records import RunRequest, SwitchedOff, TestId, file_of, matcher

_MOST_NEIGHBOURS = 150
_MOST_CASES = 20
"""The most cases of one parametrised function that run beside a focus test."""
# The user's options that change which tests run, how often or in what order, or that wait for input.
_OVERRIDES: dict[str, object] = {
    # pytest
    "usepdb": False,
    "trace": False,
    "maxfail": 0,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "collectonly": False,
    "continue_on_collection_errors": True,
    "tbstyle": "native",  # the others parse source and call repr, for output that nobody reads
    # pytest-xdist
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    # pytest-cov: it would take the tracer's place
    "cov_source": [],
    "no_cov": True,
    # pytest-rerunfailures: it would hide a flaky test
    "reruns": 0,
    # pytest-benchmark: one round, since with none a test could not read its figures
    "benchmark_min_rounds": 1,
    "benchmark_max_time": "0",
    "benchmark_warmup": False,
    "benchmark_compare_fail": None,
    # pytest-testmon
    "no-testmon": True,
}
_UNSHUFFLED: dict[str, object] = {
    # pytest-randomly, pytest-random-order
    "randomly_reorganize": False,
    "random_order_enabled": False,
    "random_order_bucket": "default:module",
    "random_order_seed": "default:0",
}
_XDIST_SECONDS = 3
_XDIST_STARTS = 4
"""The rest of a suite must take this many start-ups to be worth spreading, as each worker collects again."""


def select_tests(tests: list[str], request: RunRequest) -> list[str]:
    """Return the tests that the request selects, in the order in which they are to run."""
    skipped, is_selected = set(request.skip), matcher(request.select)
    chosen = [test for test in tests if is_selected(test) and test not in skipped]
    if request.focus_test:
        similar = _most_similar(request.focus_test, chosen) if request.focus_test in chosen else []
        return similar[1:] if request.skips_focus_test else similar
    if request.until is not None:
        is_needed = matcher(request.until)
        return chosen[: max((place + 1 for place, test in enumerate(chosen) if is_needed(test)), default=0)]
    return chosen


def find_successors(tests: list[str], chosen: list[str], request: RunRequest) -> dict[str, str]:
    """Return the test that would follow each, if the run left nothing out.

    pytest tears a shared fixture down with the last test that uses it. In a run that is cut short, an error there would
    be charged to a test that passes in the whole suite.
    """
    whole = chosen if request.focus_test else list(filter(matcher(request.select), tests))
    return dict(zip(whole, whole[1:]))


def find_preceding(tests: list[str], chosen: list[str], request: RunRequest) -> dict[str, list[str]]:
    """Return, for each chosen test, those of the request's `before` that are to run just ahead of it."""
    waiting = set(tests).difference(request.skip)
    preceding: dict[str, list[str]] = {}
    for test in chosen if request.before else ():
        preceding[test] = [each for each in request.before.get(test, ()) if each in waiting]
        waiting.difference_update((test, *preceding[test]))
    return preceding


def _most_similar(focus: str, tests: list[str]) -> list[str]:
    """Return the tests most like `focus`: by the words of their names, and then by nearness in the file."""
    words, middle = _words(focus), tests.index(focus)
    order = {test: (-len(words & _words(test)), abs(place - middle)) for place, test in enumerate(tests)}
    cases, kept = Counter[str](), []
    for test in sorted(tests, key=order.__getitem__):
        function = TestId(test).function
        cases[function] += 1
        if cases[function] <= _MOST_CASES:
            kept.append(test)
    return kept[:_MOST_NEIGHBOURS]


def _words(test: str) -> set[str]:
    return set(re.findall(r"[A-Z]?[a-z]+|\d+", TestId(test).name))


def find_switched_off(options: Namespace) -> list[SwitchedOff]:
    """Return what `override_options` will take away that can make the user's own run end otherwise."""
    found: list[SwitchedOff] = [] if options.continue_on_collection_errors else ["stop-at-collection-error"]
    if getattr(options, "numprocesses", 0):
        found.append("workers")
    is_shuffled = getattr(options, "randomly_reorganize", False) or getattr(options, "random_order_enabled", False)
    if is_shuffled and not _has_shuffle_seed(options):
        found.append("shuffling")
    if getattr(options, "cov_source", None) and not options.no_cov:
        files = [Path(name) for name in (options.cov_config, "pyproject.toml", "setup.cfg", "tox.ini")]
        if options.cov_fail_under or any(file.is_file() and b"fail_under" in file.read_bytes() for file in files):
            found.append("coverage-threshold")
    return found


def _has_shuffle_seed(options: Namespace) -> bool:
    seeds = (getattr(options, name, "default") for name in ("randomly_seed", "random_order_seed"))
    return any(not str(seed).startswith(("default", "last")) for seed in seeds)


def override_options(options: Namespace, **instead: object) -> None:
    """Switch off the user's options that would disturb a run, and set those in `instead`."""
    # With a fixed seed, the shuffled order is the project's own. Without one, any order is, and runs must be alike.
    for name, value in {**_OVERRIDES, **({} if _has_shuffle_seed(options) else _UNSHUFFLED), **instead}.items():
        if hasattr(options, name):
            setattr(options, name, value)


def xdist_workers(options: Namespace) -> int | str:
    """Return the number of workers that the user asked for, or else one a core. Without pytest-xdist, return 0."""
    asked: int | str | None = getattr(options, "numprocesses", 0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return asked if asked is not None else min(cores, 8) if cores > 1 else 0


def is_xdist_worthwhile(seconds_left: float, seconds_to_start: float) -> bool:
    return seconds_left > max(_XDIST_SECONDS, _XDIST_STARTS * seconds_to_start)


def xdist_options(options: Namespace) -> dict[str, object]:
    """Return the options for a parallel run. A file's tests stay together, unless the user's options part them."""
    if not (number := xdist_workers(options)):
        return {}
    chosen = options.dist if options.dist != "no" else "load" if options.numprocesses else "loadfile"
    return {"numprocesses": number, "dist": chosen}


class XdistWorkerPlugin:
    """Keeps a pytest-xdist worker to the request's selection and budget, since xdist owns the test loop."""

    def __init__(self, request: RunRequest, id_of: Callable[[pytest.Item], str], budget: TimeBudget) -> None:
        self._request = request
        self._id_of = id_of
        self._budget = budget

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_name = {self._id_of(item): item for item in items}
        tests, ranks = select_tests(list(by_name), self._request), dict[str, int]()
        for test in tests:  # a file moves as a whole, since its tests may need their order
            rank = self._budget.rank(test)
            ranks[file_of(test)] = min(rank, ranks.get(file_of(test), rank))
        items[:] = [by_name[test] for test in sorted(tests, key=lambda test: ranks[file_of(test)])]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        return not self._budget.may_run(self._id_of(item)) or None
