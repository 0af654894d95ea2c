"""Ranking the code that a failing test ran by how likely it is to be at fault.

The faulty function is in the traceback of only about a third of real bugs, but nearly always
among the few that the test executed. Those are ordered by several weak signs, added up.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Sources
from proofmend.diagnosis import features
from proofmend.diagnosis.candidates import CodeUnit, field_of
from proofmend.diagnosis.deep_trace import DeepTrace
from proofmend.diagnosis.suspect_details import branches_of, calls_of, contrast_of
from proofmend.probe.records import Failure, TestResult, Trace

_DESCRIBED = 12

# Each sign's weight, and how it is worded where it is strong. docs/benchmarks.md says how the weights were found.
WEIGHTS: dict[Callable[[features.FailureContext], features.Scores], tuple[float, str]] = {
    features.ran_a_changed_line: (4, "it ran a line that you have changed"),
    features.is_changed: (6, "you have changed it"),
    features.named_by_the_error: (8, "the error names it"),
    features.error_arose_here: (1, "the error arose here"),
    features.in_traceback: (0.7, "in the traceback"),
    features.gave_the_value_in_the_error: (1.8, "it returned the value in the error"),
    features.named_by_the_test: (1.4, "the test names it"),
    features.seldom_run: (1.8, "the passing tests near it seldom run it"),
    features.unusual_path: (0.9, "it took a path that passing tests seldom take"),
    features.seldom_run_line: (1.5, ""),
    features.ochiai: (1.9, ""),
    features.shares_words: (1.9, ""),
    features.shares_title: (1.8, ""),
    features.ran_late: (1.2, ""),
    features.new_branch_after_last_assert: (1.2, ""),
    features.missed_by_like_failures: (-2.4, ""),
    features.ran_one_line: (-1.5, ""),
}


@dataclass(frozen=True)
class Suspect:
    file: str
    function: str
    """Its qualified name, or `<module>` for a statement outside any function."""
    line: int
    """The line to look at first."""
    lines: range
    executed: Mapping[int, int]
    """Each line that the test ran, with the number of passing tests near it that ran it too."""
    changed: frozenset[int]
    likelihood: float
    """Those of one failure's suspects add up to 1."""
    why: tuple[str, ...]
    calls: tuple[str, ...] = ()
    """Its arguments and results in the failing test, the most telling first."""
    branches: str = ""
    contrast: str = ""
    """What a like test that passes did in it."""


def scene_of(
    result: TestResult,
    sources: Sources,
    changed: Mapping[str, Set[int]],
    modules: Set[str],
    study: DeepTrace | None = None,
    failing_alike: Sequence[TestResult] = (),
) -> features.FailureContext:
    """`changed` holds the uncommitted lines of files that were committed before, and `modules` what was imported."""
    failure = result.failure
    assert failure
    trace, passing = (study.trace, study.passing) if study else (result.trace or Trace(), ())
    units = list(field_of(result, trace, sources, changed, modules))
    own = [unit for unit in units if not _is_the_tests(unit, failure)]
    return features.FailureContext(result.id, failure, trace, own or units, sources, changed, passing, failing_alike)


def rank_suspects(scene: features.FailureContext) -> list[Suspect]:
    scores = dict.fromkeys(scene.units, 0.0)
    reasons: dict[CodeUnit, list[str]] = {unit: [] for unit in scene.units}
    for sign, (weight, wording) in WEIGHTS.items():
        for unit, strength in sign(scene).items():
            scores[unit] += weight * strength
            reasons[unit] += [wording] if wording and strength > 0.6 else []
    total = sum(map(math.exp, scores.values()))
    ranked = sorted(scene.units, key=lambda unit: (-scores[unit], unit.file, unit.line))
    suspects = [_suspect(unit, scene, math.exp(scores[unit]) / total, reasons[unit]) for unit in ranked]
    suspects[:_DESCRIBED] = [_described(*pair, scene) for pair in zip(suspects, ranked[:_DESCRIBED], strict=False)]
    return suspects


def _is_the_tests(unit: CodeUnit, failure: Failure) -> bool:
    """Test code is a suspect only when it breaks before the test has begun, or when nothing else ran."""
    is_test = is_test_code(unit.file) or unit.function.rpartition(".")[2].startswith("test_")
    if failure.phase in ("collect", "setup") and failure.frames:
        return is_test and not (failure.frames[-1].file == unit.file and failure.frames[-1].line in unit.lines)
    return is_test


def _suspect(unit: CodeUnit, scene: features.FailureContext, likelihood: float, why: list[str]) -> Suspect:
    changed = frozenset(scene.changed.get(unit.file, set()) & set(unit.lines))
    line = min(changed.intersection(unit.executed), default=unit.line)
    plainly = "the test ran it" if unit.executed else "it ran at import, and the test uses what it made"
    return Suspect(
        unit.file,
        unit.function,
        line,
        unit.lines,
        dict(zip(unit.executed, scene.passes_of(unit), strict=True)),
        changed,
        likelihood,
        (*(why[:2] or [plainly]),),
    )


def _described(suspect: Suspect, unit: CodeUnit, scene: features.FailureContext) -> Suspect:
    return replace(
        suspect,
        calls=calls_of(unit, scene.trace),
        branches=branches_of(unit, scene.sources(unit.file), scene.trace),
        contrast=contrast_of(unit, scene.trace, scene.passing),
    )
