"""What running the failing tests showed, grouped by cause."""

import re
from collections.abc import Hashable, Sequence, Set
from dataclasses import dataclass
from functools import cache

from proofmend.analysis.source import Sources, source_of
from proofmend.analysis.tests import is_test_code
from proofmend.checks.changes import changed_lines
from proofmend.checks.suspects import Suspect, rank_suspects
from proofmend.probe.records import Failure, Result
from proofmend.sandbox.shadow import Shadow
from proofmend.workspace.draft import Draft


@dataclass(frozen=True)
class Cause:
    """Tests that appear to fail for the same reason. The first stands for them all until the verdict."""

    results: tuple[Result, ...]
    suspects: tuple[Suspect, ...]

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
    causes: tuple[Cause, ...]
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
        """Best first, taking turns between the causes."""
        ranked = sorted(
            (
                (rank, order, suspect)
                for order, cause in enumerate(self.causes)
                for rank, suspect in enumerate(cause.suspects)
            ),
            key=lambda entry: entry[:2],
        )
        unique: dict[tuple[str, int], Suspect] = {}
        for _, _, suspect in ranked:
            unique.setdefault((suspect.file, suspect.lines.start), suspect)
        return list(unique.values())


def original_sources(shadow: Shadow) -> Sources:
    return cache(lambda path: source_of(shadow.original(path)))


def collect_evidence(failed: Sequence[Result], modules: Set[str], changes: Draft, sources: Sources) -> Evidence:
    changed = {path: changed_lines(change) for path, change in changes.items() if change.base and path.endswith(".py")}
    groups: dict[Hashable, list[tuple[Result, list[Suspect]]]] = {}
    for result in failed:
        suspects = rank_suspects(result, sources, changed, modules)
        groups.setdefault(_cause_of(result, suspects), []).append((result, suspects))
    causes = [Cause(tuple(result for result, _ in group), tuple(group[0][1])) for group in groups.values()]
    return Evidence(tuple(sorted(causes, key=lambda cause: -len(cause.results))), changes, frozenset(modules))


def _cause_of(result: Result, suspects: list[Suspect]) -> Hashable:
    failure = result.failure
    assert failure
    frames = [frame for frame in failure.frames if frame.in_project]
    if frames and not is_test_code(frames[-1].file):
        return failure.kind, frames[-1].file, frames[-1].line
    if failure.kind not in ("AssertionError", "Failed", "DocTestFailure"):
        return re.sub(r"\d+", "", failure.headline)
    # A wrong result says little about its cause, but the code that made it does.
    return (suspects[0].file, suspects[0].function) if suspects else result.id
