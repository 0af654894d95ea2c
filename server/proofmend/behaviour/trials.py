"""Compares the trials of the two sides, and says which of their differences mean something. It runs nothing."""

import builtins
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from proofmend.core.behaviour import DifferenceKind
from proofmend.probe.behaviour.records import BODY, OWN, Observation, Trial, Variation

_MISSING_INTERFACE = frozenset({"NameError", "AttributeError", "ImportError", "ModuleNotFoundError", "TypeError"})
_USUAL_SLOWDOWN, _NOISE_SECONDS = 3, 0.002


class TrialId(NamedTuple):
    test: str
    seed: str
    edits: Variation

    @property
    def unvaried(self) -> "TrialId":
        return self._replace(edits=())


Trials = dict[TrialId, list[Trial]]
"""All the runs of each trial on one side."""


def index_trials(records: Iterable[object]) -> Trials:
    trials: Trials = {}
    for record in records:
        if isinstance(record, Trial):
            trials.setdefault(TrialId(record.test, record.seed, record.edits), []).append(record)
    return trials


@dataclass(frozen=True)
class Finding:
    """An observation of one trial on both sides. It is a difference, or with no `kind`, the same crash on both."""

    trial: TrialId
    old: Observation
    new: Observation
    kind: DifferenceKind | None
    points: frozenset[int]
    """The changed code that led to it."""
    is_first: bool = True
    """No earlier difference in the trial can have caused it."""

    @property
    def signature(self) -> tuple[object, ...]:
        """A value that is equal for differences of the same kind."""
        return self.kind, *(each.type if each.ending != "returned" else "" for each in (self.old, self.new))


@dataclass
class TrialComparison:
    """What all the trials that both sides ran come to."""

    findings: list[Finding] = field(default_factory=list)
    calls: int = 0
    """The number of calls that ran a changed line, and were compared."""
    trials: list[TrialId] = field(default_factory=list)
    """The trials that those calls were in."""
    runs_by_point: dict[int, int] = field(default_factory=dict)
    unsteady_points: set[int] = field(default_factory=set)


def compare_trials(old: Trials, new: Trials, changed: frozenset[int]) -> TrialComparison:
    result = TrialComparison()
    baselines: dict[TrialId, _Baseline] = {}
    rerun_tests = {trial.test for trial in old if trial.seed.startswith(BODY)}
    for trial, runs in new.items():
        if trial not in old:
            continue
        if (unvaried := trial.unvaried) not in baselines:
            baselines[unvaried] = _Baseline(old.get(unvaried, []), new.get(unvaried, []))
        calls = result.calls
        result.findings += _compare_one(trial, old[trial][0], runs[0], baselines[unvaried], changed, result)
        result.trials += [trial] if result.calls > calls else []
        if not trial.edits and not trial.seed.startswith(BODY):
            is_counted_elsewhere = trial.test in rerun_tests or not trial.seed.startswith(OWN)
            result.calls = calls if is_counted_elsewhere else result.calls
    return result


class _Baseline:
    """What a seed does with no edits."""

    def __init__(self, old: list[Trial], new: list[Trial]) -> None:
        self.crashes = {each.key for run in old for each in run.observations if each.ending == "crashed"}
        self.seconds = min((run.seconds for run in old), default=0)
        self.unsteady_results: set[str] = set()
        self.unsteady_states: set[str] = set()
        for first, *others in filter(None, (old, new)):
            known = {each.key: each for each in first.observations}
            for again in (each for run in others for each in run.observations):
                if (seen := known.get(again.key)) is None or (seen.ending, seen.digest) != (again.ending, again.digest):
                    self.unsteady_results.add(_site_of(again))
                elif seen.state != again.state:
                    self.unsteady_states.add(_site_of(again))


def _site_of(observation: Observation) -> str:
    return observation.key.partition(".")[0]


def _compare_one(
    trial: TrialId,
    old_run: Trial,
    new_run: Trial,
    baseline: _Baseline,
    changed: frozenset[int],
    totals: TrialComparison,
) -> Iterator[Finding]:
    """Yield the trial's findings. With edits, it stops at the first difference, or where the input proves silly."""
    olds = {each.key: each for each in old_run.observations}
    is_retyped = any(edit.is_retyped for edit in trial.edits)
    so_far, is_first = set[int](), True
    for new in new_run.observations:
        so_far.update(new.points)
        own = changed.intersection(new.points)
        if not (old := olds.get(new.key)):
            continue
        if _site_of(new) in baseline.unsteady_results:
            totals.unsteady_points |= own
            continue
        if old.ending in ("hung", "unknown") or new.ending == "unknown" or _lacks_interface(old):
            return
        points = own or changed.intersection(so_far) or frozenset(so_far)
        if old.ending == "crashed" and trial.edits:
            if (new.ending, new.type) == (old.ending, old.type) and not is_retyped:
                yield Finding(trial, old, new, None, points)
            if new.key in baseline.crashes:
                continue
            return
        if own and not is_retyped:
            totals.calls += 1
            totals.runs_by_point.update({point: totals.runs_by_point.get(point, 0) + 1 for point in own})
        kind = classify(old, new, compares_state=_site_of(new) not in baseline.unsteady_states)
        if kind and points and _is_sane(trial, old, new, old_run.seconds, baseline):
            yield Finding(trial, old, new, kind, points, is_first)
        if kind and kind != DifferenceKind.OTHER_MESSAGE:
            is_first = False
            if trial.edits:
                return


def _lacks_interface(old: Observation) -> bool:
    """Return whether the old code has no such name or parameter, so that there is no old behaviour to compare with."""
    return old.ending == "crashed" and not old.place and old.type in _MISSING_INTERFACE


def _is_sane(trial: TrialId, old: Observation, new: Observation, old_seconds: float, baseline: _Baseline) -> bool:
    """Return whether a caller might really make the call."""
    if any(edit.is_retyped for edit in trial.edits):
        return (old.ending, new.ending) == ("rejected", "crashed") and not hasattr(builtins, old.type)
    if new.ending == "hung":  # an input that only makes more work may be slow on one side, since that is traced
        is_more_work = old_seconds > _USUAL_SLOWDOWN * baseline.seconds + _NOISE_SECONDS
        return not (is_more_work or any(edit.is_large for edit in trial.edits))
    return True


def classify(old: Observation, new: Observation, compares_state: bool = True) -> DifferenceKind | None:
    """Return how the two observations differ, if they do."""
    if new.ending == "hung":
        return DifferenceKind.NOW_HANGS
    if (old.ending == "returned") != (new.ending == "returned"):
        return DifferenceKind.NOW_RAISES if old.ending == "returned" else DifferenceKind.NOW_RETURNS
    if old.type != new.type:
        return DifferenceKind.OTHER_TYPE if old.ending == "returned" else DifferenceKind.OTHER_EXCEPTION
    if old.digest != new.digest and old.ending == "returned":
        return DifferenceKind.OTHER_VALUE
    if compares_state and old.state and new.state and old.state != new.state:
        return DifferenceKind.OTHER_STATE
    is_reworded = old.digest != new.digest and old.ending == new.ending == "rejected"
    return DifferenceKind.OTHER_MESSAGE if is_reworded else None
