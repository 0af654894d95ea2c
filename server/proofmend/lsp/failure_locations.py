"""Where tests and their failures are in a file as it is now. Finding them only parses; nothing runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from proofmend.analysis.discovery import FoundTest, is_test_file, owner_of
from proofmend.analysis.outline import Outline
from proofmend.lsp.results import FailingTest


@dataclass(frozen=True)
class FailureLocation:
    """A line on which a test fails, or is defined if nothing more is known."""

    line: int
    failing: FailingTest
    others: int = 0
    """How many more tests fail on it."""


@dataclass(frozen=True)
class FileTests:
    tests: list[FoundTest]
    marks: list[FailureLocation]
    parses: bool


def layout(path: Path, outline: Outline, failing: Iterable[FailingTest]) -> FileTests:
    relevant = [f for f in failing if f.path == path or any(spot.path == path for spot in f.spots)]
    holds_tests = is_test_file(path.name) or any(f.path == path for f in relevant)
    if not holds_tests and not relevant:
        return FileTests([], [], True)
    by_line: dict[int, list[FailingTest]] = {}
    for failure in relevant:
        for line in _lines(path, outline, failure):
            by_line.setdefault(line, []).append(failure)
    marks = [FailureLocation(line, found[0], len(found) - 1) for line, found in sorted(by_line.items())]
    return FileTests(outline.tests if holds_tests else [], marks, outline.parses)


def _lines(path: Path, outline: Outline, failure: FailingTest) -> list[int]:
    written_at = owner_of(f"::{failure.name}", outline.definitions) if failure.path == path else None
    is_doctest = "." in failure.name.partition("[")[0] or failure.name == path.stem or path.suffix != ".py"
    if failure.path == path and failure.name and outline.parses and not (written_at or is_doctest):
        return []  # renamed or deleted since; pytest's cache never forgets those
    lines = [line for spot in failure.spots if spot.path == path and (line := spot.now_in(outline.lines))]
    if lines or failure.path != path:
        return lines
    return [written_at or 1]
