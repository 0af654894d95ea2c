"""Sorts a search's findings into kinds, and picks the few of each kind that are worth confirming. It runs nothing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.behaviour.changed_code import Point
from proofmend.behaviour.overreach import find_moved_boundaries, find_sweeping_changes
from proofmend.behaviour.trials import Finding, TrialComparison, TrialId, Trials
from proofmend.core.behaviour import DifferenceKind
from proofmend.probe.behaviour.records import BODY, OWN, Observation
from proofmend.probe.records import Failure, covers

_MOST_UNEXPECTED, _MOST_EXPECTED, _MOST_REMAINING = 6, 3, 2
_MOST_CANDIDATES = 2
_REFUSALS = frozenset({"ValueError", "InvalidOperation", "JSONDecodeError"})
"""The standard library raises these for text that is wrong, and much of the text near a target's is."""


@dataclass(frozen=True)
class Group:
    """Findings of one kind, with the most promising example first."""

    file: str
    function: str
    kind: DifferenceKind | None
    """This is None for calls that still fail as the `target` did."""
    is_expected: bool
    candidates: list[Finding]
    target: str = ""
    is_further: bool = False
    """The calls differ in the way of an expected group, with inputs that no test has. They show how far that goes."""


class Expectations:
    """The kinds of difference that some tests ask for: those that their own inputs show."""

    def __init__(
        self, findings: Sequence[Finding], is_asking: Callable[[str], bool], compared: Sequence[TrialId] = ()
    ) -> None:
        self.is_asking = is_asking
        self._too_far = set(find_moved_boundaries(findings, compared, is_asking))
        self._too_far.update(find_sweeping_changes(findings, compared, is_asking))
        self._points: dict[object, set[int]] = {}
        for finding in findings:
            if finding.kind and not finding.trial.edits and is_asking(finding.trial.test):
                self._points.setdefault(self._key(finding), set()).update(finding.points)

    def include(self, finding: Finding) -> bool:
        """Return whether a test shows the same kind of difference, and runs all the changed lines that this does."""
        return finding.trial not in self._too_far and finding.points <= self._points.get(self._key(finding), set())

    def _key(self, finding: Finding) -> object:
        is_value = finding.kind in (DifferenceKind.OTHER_VALUE, DifferenceKind.OTHER_STATE)
        is_check = _is_failed_check(finding.old) or _is_failed_check(finding.new)
        return DifferenceKind.OTHER_VALUE if is_value or is_check else finding.signature


def group_differences(compared: TrialComparison, points: Sequence[Point], expectations: Expectations) -> list[Group]:
    """Return the groups to confirm, the most important first."""
    findings = [finding for finding in compared.findings if finding.kind and finding.is_first]
    differing = Counter(point for finding in findings for point in finding.points)

    def suspicion(point: int) -> tuple[float, int]:
        return differing[point] ** 2 / max(compared.runs_by_point.get(point, 0), differing[point]), point

    by_kind: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        point = points[max(finding.points, key=suspicion)]
        raised = finding.new.type if finding.kind == DifferenceKind.NOW_RAISES else ""
        by_kind.setdefault(
            (point.file, point.function, finding.kind, expectations.include(finding), raised), []
        ).append(finding)
    groups = [
        Group(str(file), str(function), members[0].kind, bool(is_expected), _choose_candidates(members))
        for (file, function, _, is_expected, _), members in by_kind.items()
    ]
    groups.sort(key=lambda g: (not g.candidates[0].new.is_public, g.kind.rank if g.kind else 0, g.file, g.function))
    unexpected, expected = ([group for group in groups if group.is_expected == wanted] for wanted in (False, True))
    further = [_find_further(group, findings, expectations) for group in expected[:1]]
    return [*unexpected[:_MOST_UNEXPECTED], *expected[:_MOST_EXPECTED], *filter(None, further)]


def _find_further(group: Group, findings: Sequence[Finding], expectations: Expectations) -> Group | None:
    """Return varied calls that differ as the group does, with results that no test shows if there are such."""
    alike = [each for each in findings if each.kind == group.kind and expectations.include(each)]
    asked = {(each.old.digest, each.new.digest) for each in alike if not each.trial.edits}
    varied = [each for each in alike if each.trial.edits and not each.points.isdisjoint(group.candidates[0].points)]
    apart = [each for each in varied if not expectations.is_asking(each.trial.test)] or varied
    chosen = [each for each in apart if (each.old.digest, each.new.digest) not in asked] or apart
    return replace(group, candidates=_choose_candidates(chosen)[:1], is_further=True) if chosen else None


def group_remaining_failures(findings: Sequence[Finding], new: Trials, failures: Mapping[str, Failure]) -> list[Group]:
    """Return the calls near a target's own that crash on both sides where the target did, one group for each place."""
    unvaried = (each for trial, runs in new.items() if not trial.edits for each in runs[0].observations)
    wanted = {_crash_of(each) for each in unvaried if each.ending == "crashed"}  # some test relies on these
    by_crash: dict[tuple[str, str, str], tuple[str, list[Finding]]] = {}
    for finding in findings:
        crash = _crash_of(finding.new)
        if finding.kind or crash in wanted or crash != _crash_of(finding.old) or finding.new.type in _REFUSALS:
            continue
        is_unknown_key = finding.new.type == "KeyError" and any(edit.is_text for edit in finding.trial.edits)
        # A size or a count is seldom meant to be negative or huge, and the code may well crash on one that is.
        is_out_of_range = any(edit.is_large or edit.is_made_negative for edit in finding.trial.edits)
        if is_unknown_key or is_out_of_range or _is_failed_check(finding.new):
            continue
        for target, failure in failures.items():
            places = {f"{frame.file}:{frame.function}:{frame.line}" for frame in failure.frames}
            if covers(target, finding.trial.test) and failure.kind == finding.old.type and finding.old.place in places:
                by_crash.setdefault(crash, (target, []))[1].append(finding)
    return [
        Group(file, function, None, False, _choose_candidates(members), target)
        for (_, file, function), (target, members) in list(by_crash.items())[:_MOST_REMAINING]
    ]


def _is_failed_check(observation: Observation) -> bool:
    """Return whether a helper of the tests has found another value than it was told to expect. That is no crash."""
    return observation.type == "AssertionError" and is_test_code(_crash_of(observation)[1])


def _crash_of(observation: Observation) -> tuple[str, str, str]:
    """Return the exception's type, file and function. Its line may have moved."""
    file, _, function = observation.place.rpartition(":")[0].rpartition(":")
    return observation.type, file, function


def _choose_candidates(findings: Sequence[Finding]) -> list[Finding]:
    """Return the best finding of each of a few seeds, in case some do not repeat or cannot stand alone."""
    by_seed: dict[object, Finding] = {}
    for finding in sorted(findings, key=rank_finding):
        by_seed.setdefault(finding.trial.unvaried, finding)
    best = list(by_seed.values())
    from_body = [finding for finding in best if finding.trial.seed.startswith(BODY)]
    most = 1 if best[0].kind == DifferenceKind.NOW_HANGS else _MOST_CANDIDATES
    return list(dict.fromkeys([best[0], *from_body[:1], *best]))[:most]


def rank_finding(finding: Finding) -> tuple[object, ...]:
    """Return a key that puts public calls first, and then those closest to what a test really does."""
    edits, seed = finding.trial.edits, finding.trial.seed
    is_odd = any(edit.is_retyped or edit.is_large for edit in edits)
    is_emptied = any(edit.value in ("''", "b''") for edit in edits)  # it says little of which inputs are affected
    size = sum(len(edit.value) for edit in edits) + 20 * seed.count(",")
    return not finding.new.is_public, is_odd, len(edits), not seed.startswith((BODY, OWN)), is_emptied, size
