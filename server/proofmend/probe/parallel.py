"""Spreading the rest of a long suite over the cores, with the project's own pytest-xdist."""

from __future__ import annotations

import os
from argparse import Namespace
from typing import Callable

import pytest

from .records import RunRequest, file_of
from .selection import selected

_WORTH_SECONDS = 3
_WORTH_STARTS = 4
"""Each worker starts and collects again."""


def workers(options: Namespace) -> int | str:
    """As many as the user has asked for, or else one a core. Without pytest-xdist, 0."""
    asked: int | str | None = getattr(options, "numprocesses", 0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return asked if asked is not None else min(cores, 8) if cores > 1 else 0


def is_worth_it(seconds_left: float, seconds_to_start: float) -> bool:
    return seconds_left > max(_WORTH_SECONDS, _WORTH_STARTS * seconds_to_start)


def spread(options: Namespace) -> dict[str, object]:
    """The options for it. A file's tests stay together, unless the user's own options part them."""
    if not (number := workers(options)):
        return {}
    chosen = options.dist if options.dist != "no" else "load" if options.numprocesses else "loadfile"
    return {"numprocesses": number, "dist": chosen}


class Worker:
    """pytest-xdist has the loop, so this keeps to the request in other ways."""

    def __init__(self, request: RunRequest, name: Callable[[pytest.Item], str], is_late: Callable[[], bool]) -> None:
        self._request = request
        self._name = name
        self._is_late = is_late

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_name = {self._name(item): item for item in items}
        items[:] = [by_name[test] for test in selected(list(by_name), self._request)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        return (self._is_late() and file_of(self._name(item)) not in self._request.essential) or None
