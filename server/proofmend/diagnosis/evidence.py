"""What running the failing tests showed, grouped by cause."""

import re
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass
from functools import cache

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Sources, source_of
from proofmend.diagnosis.deep_trace import DeepTrace
from proofmend.diagnosis.features import FailureContext
from proofmend.diagnosis.suspects import Suspect, rank_suspects, scene_of
from proofmend.probe.records import EVERYTHING, Failure, TestResult, covers
from proofmend.runners.changes import changed_lines
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_SHARED = 0.3
_MOST_ALIKE = 20


@dataclass(frozen=True)
class FailureGroup:
    """Tests that appear to fail for the same reason. The first stands for them all until the verdict."""

    results: tuple[TestResult, ...]
    suspects: tuple[Suspect, ...]
    failing_near: tuple[str, ...] = ()
    """Tests that were seen to fail beside the first, whether or not they were asked about."""

    @property
    def test(self) -> str:
        return self.results[0].id

    @property
    def tests(self) -> list[str]:
        return [result.id for result in self.results]

    @property
    def failure(self) -> Failure:
        assert self.results[0].failure
        return self.results[0].failure


@dataclass(frozen=True)
class Evidence:
    causes: tuple[FailureGroup, ...]
    changes: Draft
    """The user's uncommitted changes."""
    modules: frozenset[str]

    @property
    def targets(self) -> list[str]:
        return [test for cause in self.causes for test in cause.tests]

    @property
    def representatives(self) -> list[str]:
        return [cause.test for cause in self.causes]

    @property
    def suspects(self) -> list[Suspect]:
        """Best first. One that several causes share gains a little, since they may be one after all."""
        by_place: dict[tuple[str, int], list[Suspect]] = {}
        for suspect in sorted((s for cause in self.causes for s in cause.suspects), key=lambda s: -s.likelihood):
            by_place.setdefault((suspect.file, suspect.lines.start), []).append(suspect)

        def weight(alike: list[Suspect]) -> float:
            return alike[0].likelihood + _SHARED * sum(suspect.likelihood for suspect in alike[1:])

        return [alike[0] for alike in sorted(by_place.values(), key=weight, reverse=True)]


def title_of(test: str) -> str:
    return "pytest's start-up" if test == EVERYTHING else test


def original_sources(shadow: Shadow) -> Sources:
    return cache(lambda path: source_of(shadow.original(path)))


def collect_evidence(failed: Sequence[TestResult], modules: Set[str], changes: Draft, sources: Sources) -> Evidence:
    changed = _changed(changes)
    groups: dict[Hashable, list[tuple[TestResult, list[Suspect]]]] = {}
    for result in failed:
        suspects = rank_suspects(scene_of(result, sources, changed, modules))
        groups.setdefault(_cause_of(result, suspects), []).append((result, suspects))
    causes = [FailureGroup(tuple(result for result, _ in group), tuple(group[0][1])) for group in groups.values()]
    return Evidence(tuple(sorted(causes, key=lambda cause: -len(cause.results))), changes, frozenset(modules))


def studied_scene(evidence: Evidence, cause: FailureGroup, study: DeepTrace | None, sources: Sources) -> FailureContext:
    """Other failures count only if they appear to share the cause, or are cases of the same test."""
    first, function = cause.results[0], cause.test.partition("[")[0]
    cases = [r for other in evidence.causes if other is not cause for r in other.results if covers(function, r.id)]
    alike = [*cause.results[1:], *cases][:_MOST_ALIKE]
    return scene_of(first, sources, _changed(evidence.changes), evidence.modules, study, alike)


def _changed(changes: Draft) -> dict[str, set[int]]:
    return {path: changed_lines(change) for path, change in changes.items() if change.base and path.endswith(".py")}


def _cause_of(result: TestResult, suspects: list[Suspect]) -> Hashable:
    failure = result.failure
    assert failure
    frames = [frame for frame in failure.frames if frame.in_project]
    if frames and not is_test_code(frames[-1].file):
        return failure.kind, frames[-1].file, frames[-1].line
    if failure.kind not in ("AssertionError", "Failed", "DocTestFailure"):
        return re.sub(r"\d+", "", failure.headline)
    # A wrong result says little about its cause, but the code that made it does.
    return (suspects[0].file, suspects[0].function) if suspects else result.id
