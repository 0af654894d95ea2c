"""Groups failing tests by their likely cause, and holds the result as `Evidence`."""

import re
from collections.abc import Hashable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Sources, source_of
from proofmend.diagnosis.deep_trace import DeepTrace
from proofmend.diagnosis.first_use import Lines
from proofmend.diagnosis.suspects import Suspect, failure_context, rank_suspects
from proofmend.probe.records import Failure, TestId, TestResult, covers
from proofmend.runners.changes import changed_lines
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Change, Draft

_SHARED_SUSPECT_WEIGHT = 0.3
_MOST_ALIKE = 20
_LARGEST_DIFFED = 2_000_000


@dataclass(frozen=True)
class FailureGroup:
    """Tests that appear to fail for the same reason. The first stands for them all until the verdict."""

    results: tuple[TestResult, ...]
    suspects: tuple[Suspect, ...]
    failing_near: tuple[str, ...] = ()
    """The tests that were seen to fail beside the first, whether or not the user asked about them."""
    circumstances: tuple[str, ...] = ()
    """Sentences on what the failure depends on, such as an earlier test or a seed."""

    @property
    def test(self) -> TestId:
        return TestId(self.results[0].id)

    @property
    def tests(self) -> list[str]:
        return [result.id for result in self.results]

    @property
    def failure(self) -> Failure:
        assert self.results[0].failure
        return self.results[0].failure


@dataclass(frozen=True)
class Evidence:
    """What running the failing tests showed: the groups of failures, largest first, each with its suspects."""

    groups: tuple[FailureGroup, ...]
    changes: Draft
    """The user's uncommitted changes."""
    modules: frozenset[str]
    """The files that the run imported."""
    history: str = ""
    """What the repository's history says about the failure, as sections of the brief with their headings."""

    @property
    def targets(self) -> list[str]:
        return [test for group in self.groups for test in group.tests]

    @property
    def representatives(self) -> list[str]:
        return [group.test for group in self.groups]

    def with_groups(self, groups: Iterable[FailureGroup]) -> "Evidence":
        return replace(self, groups=tuple(groups))

    @property
    def suspects(self) -> list[Suspect]:
        """The suspects of all groups, best first. One that groups share gains a little, as they may have one cause."""
        by_place: dict[tuple[str, int], list[Suspect]] = {}
        for suspect in sorted((s for group in self.groups for s in group.suspects), key=lambda s: -s.likelihood):
            by_place.setdefault((suspect.file, suspect.lines.start), []).append(suspect)

        def weight(alike: list[Suspect]) -> float:
            return alike[0].likelihood + _SHARED_SUSPECT_WEIGHT * sum(suspect.likelihood for suspect in alike[1:])

        return [alike[0] for alike in sorted(by_place.values(), key=weight, reverse=True)]


def original_sources(shadow: Shadow) -> Sources:
    """Return a cached reader of the snapshot's files, without any draft."""
    return cache(lambda path: source_of(shadow.original(path)))


def collect_evidence(failed: Sequence[TestResult], modules: Set[str], changes: Draft, sources: Sources) -> Evidence:
    """Rank the suspects of each failed test, and group the tests that appear to share a cause."""
    changed = _changed_lines_by_file(changes)
    by_key: dict[Hashable, FailureGroup] = {}
    for result in failed:
        suspects = rank_suspects(failure_context(result, sources, changed, modules))
        group = by_key.get(key := _group_key(result, suspects), FailureGroup((), tuple(suspects)))
        by_key[key] = replace(group, results=(*group.results, result))
    return Evidence(tuple(sorted(by_key.values(), key=lambda group: -len(group.results))), changes, frozenset(modules))


def rerank(
    group: FailureGroup,
    deep_trace: DeepTrace | None,
    evidence: Evidence,
    sources: Sources,
    first_use: Lines = frozenset(),
) -> FailureGroup:
    """Return the group with its suspects ranked again, by the deep trace and by similar failures.

    A failure is similar if it is in the same group, or is another case of the same parametrised test.
    """
    others = (result for other in evidence.groups if other is not group for result in other.results)
    similar = [*group.results[1:], *(result for result in others if covers(group.test.function, result.id))]
    changed = _changed_lines_by_file(evidence.changes)
    context = failure_context(
        group.results[0], sources, changed, evidence.modules, deep_trace, similar[:_MOST_ALIKE], first_use
    )
    group = replace(group, circumstances=(*group.circumstances, *(deep_trace.omissions if deep_trace else ())))
    return replace(group, suspects=tuple(rank_suspects(context)), failing_near=deep_trace.failing if deep_trace else ())


def _changed_lines_by_file(changes: Draft) -> dict[str, set[int]]:
    return {path: changed_lines(change) for path, change in changes.items() if change.base and _is_text(change)}


def _is_text(change: Change) -> bool:
    return not any(b"\0" in data or len(data) > _LARGEST_DIFFED for data in (change.base, change.new) if data)


def _group_key(result: TestResult, suspects: list[Suspect]) -> Hashable:
    """Return a value that is equal for failures that appear to share a cause."""
    failure = result.failure
    assert failure
    frames = [frame for frame in failure.frames_with_child if frame.in_project]
    if frames and not is_test_code(frames[-1].file):
        return failure.kind, frames[-1].file, frames[-1].line
    if failure.kind not in ("AssertionError", "Failed", "DocTestFailure"):
        return re.sub(r"\d+", "", failure.headline)
    # A wrong result says little about its cause, but the code that made it does.
    return (suspects[0].file, suspects[0].function) if suspects else result.id
