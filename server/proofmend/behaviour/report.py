"""Chooses the one example that stands for each kind of difference, and puts the result together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from proofmend.behaviour.changed_code import Point
from proofmend.behaviour.groups import Group, rank_finding
from proofmend.behaviour.presentation import Presentation
from proofmend.behaviour.scripts import CheckedScript
from proofmend.core.behaviour import BehaviourDiff, Difference, DifferenceKind, RemainingFailure

_MOST_TRIED = 3


def choose_presentations(by_finding: Sequence[Sequence[Presentation]]) -> list[Presentation]:
    """Return the ways to show the best few findings of a group, the best first."""

    def rank(ways: Sequence[Presentation]) -> tuple[object, ...]:
        is_private, is_odd, edits, *_ = rank_finding(ways[0].finding)
        return is_private, is_odd, not ways[0].example.is_complete, edits, len(ways[0].call)

    best = sorted(filter(None, by_finding), key=rank)[:_MOST_TRIED]
    is_public = any(ways[0].finding.new.is_public for ways in best)
    return [way for ways in best for way in ways if way.finding.new.is_public == is_public]


def write_report(
    so_far: BehaviourDiff,
    shown: Sequence[tuple[Group, Sequence[Presentation]]],
    scripts: Mapping[Presentation, CheckedScript],
    points: Sequence[Point],
) -> BehaviourDiff:
    differences, remaining = [], []
    public = {(group.file, group.function) for group, ways in shown if group.kind and ways[0].finding.new.is_public}
    further = {(g.file, g.function, g.kind): _word_further(g, ways, points) for g, ways in shown if g.is_further}
    for group, ways in (each for each in shown if not each[0].is_further):
        way = next((way for way in ways if way in scripts), None) or next(way for way in ways if way.is_surest)
        script, new = scripts.get(way), way.finding.new
        if not group.kind:
            line, source = int(new.place.rpartition(":")[2]), script.source if script else None
            remaining.append(
                RemainingFailure(group.target, group.file, group.function, line, way.call, new.type, source)
            )
        # What a private function does matters through its callers. It is shown only if they show nothing.
        elif new.is_public or (group.file, group.function) not in public:
            difference = _make_difference(group, group.kind, way, script, points)
            likewise = further.get((group.file, group.function, group.kind), "") if group.is_expected else ""
            differences.append(replace(difference, likewise="" if likewise.endswith(str(difference)) else likewise))
    differences.sort(key=lambda difference: (difference.expected, difference.kind.rank))
    return replace(so_far, differences=tuple(differences), remaining_failures=tuple(remaining))


def _word_further(group: Group, ways: Sequence[Presentation], points: Sequence[Point]) -> str:
    assert group.kind
    return str(_make_difference(group, group.kind, next(way for way in ways if way.is_surest), None, points))


def _make_difference(
    group: Group, kind: DifferenceKind, way: Presentation, script: CheckedScript | None, points: Sequence[Point]
) -> Difference:
    lines = {
        line for number in way.finding.points if points[number].file == group.file for line in points[number].lines
    }
    found = Difference(group.file, group.function, way.call, way.before, way.after, kind, group.is_expected)
    found = replace(found, lines=tuple(sorted(lines)), origin=way.origin, test=way.finding.trial.test)
    found = replace(found, is_public=way.finding.new.is_public)
    if not script:
        return found
    return replace(
        found, script=script.source, test_of_before=script.test_of_before, test_of_after=script.test_of_after
    )
