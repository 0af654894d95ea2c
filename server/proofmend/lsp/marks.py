"""Where tests and their failures are in a file as it is now. Finding them only parses; nothing runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from proofmend.analysis.source import Source
from proofmend.analysis.tests import FoundTest, find_tests, is_test_file, locate_test
from proofmend.lsp.results import Failing


@dataclass(frozen=True)
class Mark:
    """A line on which a test fails, or is defined if nothing more is known."""

    line: int
    failing: Failing
    others: int = 0
    """How many more tests fail on it."""


@dataclass(frozen=True)
class Layout:
    tests: list[FoundTest]
    marks: list[Mark]
    parses: bool


@lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[Source, list[FoundTest]]:
    source = Source(text.removeprefix("\ufeff"))
    return source, find_tests(source)


def layout(path: Path, text: str, failing: Iterable[Failing]) -> Layout:
    relevant = [f for f in failing if f.path == path or any(spot.path == path for spot in f.spots)]
    holds_tests = is_test_file(path.name) or any(f.path == path for f in relevant)
    if not holds_tests and not relevant:
        return Layout([], [], True)
    source, tests = _parsed(text)
    by_line: dict[int, list[Failing]] = {}
    for failure in relevant:
        for line in _lines(path, source, failure):
            by_line.setdefault(line, []).append(failure)
    marks = [Mark(line, found[0], len(found) - 1) for line, found in sorted(by_line.items())]
    return Layout(tests if holds_tests else [], marks, source.syntax_error is None)


def _lines(path: Path, source: Source, failure: Failing) -> list[int]:
    test = locate_test(source, f"::{failure.name}") if failure.path == path else None
    is_doctest = "." in failure.name.partition("[")[0] or failure.name == path.stem or path.suffix != ".py"
    if failure.path == path and failure.name and not (test or is_doctest or source.syntax_error):
        return []  # renamed or deleted since; pytest's cache never forgets those
    lines = [line for spot in failure.spots if spot.path == path and (line := spot.now_in(source.lines))]
    if lines or failure.path != path:
        return lines
    return [test.node.lineno if test else 1]
