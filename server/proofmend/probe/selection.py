"""Which of the collected tests run, and in what order."""

from __future__ import annotations

import re
from collections import Counter

from .records import RunRequest, covers, file_of

_MOST_NEIGHBOURS = 150
_MOST_CASES = 20
"""Of one parametrised function."""


def selected(tests: list[str], request: RunRequest) -> list[str]:
    skipped, exact = set(request.skip), set(request.select)
    broader = exact.difference(tests)
    chosen = [test for test in tests if test in exact or any(covers(selector, test) for selector in broader)]
    chosen = [test for test in chosen if test not in skipped]
    if request.focus_test:
        return _around(request.focus_test, chosen) if request.focus_test in chosen else []
    places = {file: place for place, file in enumerate(dict.fromkeys(request.first))}
    return sorted(chosen, key=lambda test: places.get(file_of(test), len(places)))


def _around(centre: str, tests: list[str]) -> list[str]:
    """Those that share most of its name come first, and among equals the nearest in the file."""
    words, middle = _words(centre), tests.index(centre)
    order = {test: (-len(words & _words(test)), abs(place - middle)) for place, test in enumerate(tests)}
    cases, kept = Counter[str](), []
    for test in sorted(tests, key=order.__getitem__):
        function = test.partition("[")[0]
        cases[function] += 1
        if cases[function] <= _MOST_CASES:
            kept.append(test)
    return kept[:_MOST_NEIGHBOURS]


def _words(test: str) -> set[str]:
    return set(re.findall(r"[A-Z]?[a-z]+|\d+", test.partition("::")[2]))
