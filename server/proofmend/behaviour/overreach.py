"""Finds where a draft makes the kind of difference that its tests ask for, but for far more inputs. It runs nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from proofmend.behaviour.trials import Finding, TrialId
from proofmend.probe.behaviour.records import CALL

_NUMBER = re.compile(r"(?:Decimal\(')?(-?\d{1,15}(?:\.\d+)?)(?:'\))?")
_FEWEST_BEYOND = 2
_FEWEST_TEXTS, _SWEEPING_SHARE = 20, 0.7
_Place = tuple[str, tuple[int, ...]]


def find_moved_boundaries(
    findings: Sequence[Finding], compared: Sequence[TrialId], is_asking: Callable[[str], bool]
) -> Iterator[TrialId]:
    """Yield the trial at each numeric boundary that no test pins. `compared` are all the trials that both sides ran.

    A test that wants free shipping at 50 is passed by `>= 50` and by `> 49`. The second also changes a stretch of other
    numbers, and no test says that the boundary belongs at its end.
    """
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
            if not (boundary := _find_boundary(outwards, is_different)):
                continue
            is_pinned = any(min(boundary) <= number <= max(boundary) for number in all_asked)
            if not is_pinned and boundary[0] * boundary[1] > 0:  # a boundary at zero needs no test
                yield by_number[boundary[0]]


def _find_boundary(numbers: Sequence[float], is_different: Sequence[bool]) -> tuple[float, float] | None:
    """Return the last number of the stretch that differs and the first after it, if it is seen to have an end."""
    length = len(list(takewhile(bool, is_different)))
    beyond = is_different[length : length + _FEWEST_BEYOND]
    has_end = length and len(beyond) == _FEWEST_BEYOND and not any(beyond)
    return (numbers[length - 1], numbers[length]) if has_end else None


def find_sweeping_changes(
    findings: Sequence[Finding], compared: Sequence[TrialId], is_asking: Callable[[str], bool]
) -> Iterator[TrialId]:
    """Yield the differing trials of each text that gives the same result as before, while most texts near it do not.

    Such a test still passes only because its own text happens to be spared, as "guest" is by `role != "guest"`.
    """
    differing = {finding.trial for finding in findings if finding.kind}
    tried: dict[tuple[TrialId, _Place], list[TrialId]] = {}
    for trial in compared:
        is_spared = trial.unvaried not in differing and not is_asking(trial.test)
        if is_spared and len(trial.edits) == 1 and (edit := trial.edits[0]).is_text:
            tried.setdefault((trial.unvaried, (edit.slot, edit.path)), []).append(trial)
    for trials in tried.values():
        changed = differing.intersection(trials)
        if len(trials) >= _FEWEST_TEXTS and len(changed) >= _SWEEPING_SHARE * len(trials):
            yield from changed
