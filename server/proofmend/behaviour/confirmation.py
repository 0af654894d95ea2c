"""Plans the second runs of a search's findings, and keeps those that came out the same again. It runs nothing.

The search runs the new code and then the old. These runs go in the other order, so a result that depends on the time,
or on what an earlier run left behind, cannot come out the same way twice.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from proofmend.behaviour.groups import Expectations, Group
from proofmend.behaviour.shrinking import list_smaller
from proofmend.behaviour.trials import Finding, TrialId, Trials, compare_trials
from proofmend.core.behaviour import DifferenceKind
from proofmend.probe.behaviour.records import Detail, Observation, Replay, Trial

_FEWEST_RUNS = 2


@dataclass(frozen=True)
class Confirmed:
    """A finding that has repeated, with all that is needed to show it."""

    finding: Finding
    old: Detail
    new: Detail


def plan_replays(trials: Iterable[TrialId]) -> dict[str, list[Replay]]:
    """Return the request for the old side to repeat a search."""
    replays: dict[str, list[Replay]] = {}
    for test, seed, edits in trials:
        replays.setdefault(test, []).append(Replay(seed, edits))
    return replays


def plan_confirmation(groups: Sequence[Group]) -> dict[str, list[Replay]]:
    replays: dict[str, dict[Replay, None]] = {}
    for finding in (finding for group in groups for finding in group.candidates):
        for test, seed, edits in _list_trials(finding):
            replays.setdefault(test, {})[Replay(seed, edits, finding.new.key)] = None
    return {test: list(wanted) for test, wanted in replays.items()}


def _list_trials(finding: Finding) -> list[TrialId]:
    smaller = [] if finding.kind == DifferenceKind.NOW_HANGS else list_smaller(finding.trial.edits)
    return [finding.trial, *(finding.trial._replace(edits=edits) for edits in smaller)]


def confirm(
    group: Group, old: Trials, new: Trials, changed: frozenset[int], expectations: Expectations
) -> list[Confirmed]:
    """Return the group's findings that repeated exactly, and their smaller forms that differ in the same way."""
    confirmed = []
    for candidate in group.candidates:
        trials = _list_trials(candidate)
        if not _has_repeated(candidate, old, new):
            continue
        own = {trial: new[trial] for trial in (candidate.trial.unvaried, *trials) if trial in new}
        smaller = [
            finding
            for finding in compare_trials(old, own, changed).findings
            if finding.trial in trials[1:]
            and (finding.new.key, finding.signature) == (candidate.new.key, candidate.signature)
            and (expectations.include(finding) == group.is_expected if group.kind else finding.new == candidate.new)
            and _has_repeated(finding, old, new)
        ]
        for finding in (candidate, *smaller):
            details = [_find_detail(side[finding.trial], finding.new.key) for side in (old, new)]
            if details[0] and details[1]:
                confirmed.append(Confirmed(finding, details[0], details[1]))
    return confirmed


def was_repeated_enough(group: Group, old: Trials, new: Trials) -> bool:
    """Return whether there was time to run any of the group's findings again, however it came out."""
    return any(min(len(side.get(each.trial, ())) for side in (old, new)) >= _FEWEST_RUNS for each in group.candidates)


def _has_repeated(finding: Finding, old: Trials, new: Trials) -> bool:
    def outcome(observation: Observation) -> object:
        state = observation.state if finding.kind == DifferenceKind.OTHER_STATE else 0
        return observation.ending, observation.digest, state

    for side, first in ((old, finding.old), (new, finding.new)):
        runs = side.get(finding.trial, [])
        again = [outcome(each) for run in runs for each in run.observations if each.key == first.key]
        if len(runs) < _FEWEST_RUNS or again != [outcome(first)] * len(runs):
            return False
    return True


def _find_detail(runs: Sequence[Trial], key: str) -> Detail | None:
    return next((run.detail for run in runs if run.detail and run.focus == key), None)
