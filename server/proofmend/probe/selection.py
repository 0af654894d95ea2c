"""Which of the collected tests run, and in what order."""

from __future__ import annotations

from .records import Request, covers, file_of


def selected(tests: list[str], request: Request) -> list[str]:
    skipped, exact = set(request.skip), set(request.select)
    broader = exact.difference(tests)
    chosen = [test for test in tests if test in exact or any(covers(selector, test) for selector in broader)]
    places = {file: place for place, file in enumerate(dict.fromkeys(request.first))}
    return sorted((test for test in chosen if test not in skipped), key=lambda t: places.get(file_of(t), len(places)))
