"""Finds where a draft has moved a numeric boundary further than the tests ask. It runs nothing.

A test that wants free shipping at 50 is passed by `>= 50` and by `> 49`. Both make the same kind of difference, but the
second also changes a stretch of other numbers, and no test says that the boundary belongs at its end.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from proofmend.behaviour.trials import Finding, TrialId
from proofmend.probe.behaviour.records import CALL

_NUMBER = re.compile(r"(?:Decimal\(')?(-?\d{1,15}(?:\.\d+)?)(?:'\))?")
_FEWEST_BEYOND = 2
_Place = tuple[str, tuple[int, ...]]


def find_moved_boundaries(
    findings: Sequence[Finding], compared: Sequence[TrialId], is_asking: Callable[[str], bool]
) -> Iterator[TrialId]:
    """Yield the trial at the far end of each such stretch. `compared` are all the trials that both sides ran."""
    differing = {finding.trial for finding in findings if finding.kind}
    tried: dict[tuple[TrialId, _Place, float], dict[float, TrialId]] = {}
    for trial in compared:
        if len(trial.edits) == 1 and trial.seed.startswith(CALL) and is_asking(trial.test):
            (edit,) = trial.edits
            if (
                trial.unvaried in differing
                and (was := _NUMBER.fullmatch(edit.was))
                and (now := _NUMBER.fullmatch(edit.value))
            ):
                tried.setdefault((trial.unvaried, (edit.slot, edit.path), float(was[1])), {})[float(now[1])] = trial
    for (_, place, asked), by_number in tried.items():
        all_asked = [number for _, other, number in tried if other == place]
        for direction in (1, -1):
            outwards = sorted((n for n in by_number if direction * (n - asked) > 0), reverse=direction < 0)
            is_different = [by_number[number] in differing for number in outwards]
            if (end := _find_end(outwards, is_different)) is not None and all(
                direction * (end - n) > 0 for n in all_asked
            ):
                yield by_number[end]


def _find_end(numbers: Sequence[float], is_different: Sequence[bool]) -> float | None:
    """Return the end of the stretch that differs, if it is seen to have one. A boundary at zero needs no test."""
    length = len(list(takewhile(bool, is_different)))
    beyond = is_different[length : length + _FEWEST_BEYOND]
    if not length or len(beyond) < _FEWEST_BEYOND or any(beyond):
        return None
    return numbers[length - 1] if numbers[length - 1] * numbers[length] > 0 else None
