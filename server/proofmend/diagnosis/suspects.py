"""Ranks the code that a failing test ran by how likely it is to be at fault, and describes what happened in it.

The faulty function is in the traceback of only about a third of real bugs, but nearly always among the few that the
test executed. Those are ordered by a weighted sum of the features in `features.py`.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Sources
from proofmend.diagnosis import features
from proofmend.diagnosis.candidates import CodeUnit, collect_candidates
from proofmend.diagnosis.data_files import DATA_FILE
from proofmend.diagnosis.deep_trace import DeepTrace
from proofmend.diagnosis.features import FailureContext, Scores
from proofmend.diagnosis.first_use import Lines
from proofmend.diagnosis.suspect_calls import Contrast, find_contrast, format_call, pick_calls
from proofmend.probe.records import Failure, TestId, TestResult, Trace, TracedCall

_SUSPECTS_WITH_DETAILS = 12

# Each feature's weight, and how it is worded where it is strong. benchmarks/README.md says how the weights were found.
WEIGHTS: dict[Callable[[FailureContext], Scores], tuple[float, str]] = {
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
    features.shares_words_with_test_name: (1.8, ""),
    features.in_the_tested_module: (1.8, ""),
    features.ran_late: (1.2, ""),
    features.new_branch_after_last_assert: (1.2, ""),
    features.missed_by_like_failures: (-2.4, ""),
    features.ran_one_line: (-1.5, ""),
    features.holds_text_of_the_error: (6, "it holds text from the error"),
    features.seldom_read: (1.5, "the passing tests near it seldom read it"),
    features.was_only_read: (3, ""),
}
_MOST_CALLS = 3


@dataclass(frozen=True)
class Suspect:
    """A function, a module-level statement or a data file that may be at fault, with the reasons to think so."""

    file: str
    function: str
    """Its qualified name, `<module>` for a statement outside any function, or `<file>` for a data file."""
    line: int
    """The line to look at first."""
    lines: range
    executed: Mapping[int, int]
    """Each line that the test ran, with the number of passing tests near it that ran it too."""
    changed: frozenset[int]
    likelihood: float
    """The chance that this is the fault. The likelihoods of one failure's suspects add up to 1."""
    why: tuple[str, ...]
    traced_calls: tuple[TracedCall, ...] = ()
    """Its different calls in the failing test, the most useful first."""
    contrast: Contrast | None = None
    has_raised: bool = False
    """The test's error was raised in it, or in a library that it called."""

    @property
    def is_data(self) -> bool:
        """Whether this is a template or another file that is not Python."""
        return self.function == DATA_FILE

    @property
    def calls(self) -> tuple[str, ...]:
        """The first few calls as text."""
        return tuple(map(format_call, self.traced_calls[:_MOST_CALLS]))


def failure_context(
    result: TestResult,
    sources: Sources,
    changed: Mapping[str, Set[int]],
    modules: Set[str],
    deep_trace: DeepTrace | None = None,
    failing_alike: Sequence[TestResult] = (),
    first_use: Lines = frozenset(),
) -> FailureContext:
    """Collect a failure's candidates, and all that is needed to rank them.

    `changed` holds the uncommitted lines of files that were committed before, and `modules` the imported files.
    """
    assert result.failure
    failure = replace(result.failure, frames=result.failure.frames_with_child)
    trace, passing = (deep_trace.trace, deep_trace.passing) if deep_trace else (result.trace or Trace(), ())
    units = list(collect_candidates(replace(result, failure=failure), trace, sources, changed, modules))
    own = [unit for unit in units if not _is_test_unit(unit, failure, changed)]
    if all(unit.is_data for unit in own):
        own = units
    return FailureContext(TestId(result.id), failure, trace, own, sources, changed, passing, failing_alike, first_use)


def rank_suspects(context: FailureContext) -> list[Suspect]:
    """Return the context's units as suspects, likeliest first. Only the first few get details."""
    scores = dict.fromkeys(context.units, 0.0)
    reasons: dict[CodeUnit, list[str]] = {unit: [] for unit in context.units}
    for feature, (weight, wording) in WEIGHTS.items():
        for unit, strength in feature(context).items():
            scores[unit] += weight * strength
            if wording and strength > 0.6:
                reasons[unit].append(wording)
    total = math.fsum(map(math.exp, scores.values()))
    ranked = sorted(context.units, key=lambda unit: (-scores[unit], unit.file, unit.line))
    return [
        _suspect(unit, context, math.exp(scores[unit]) / total, reasons[unit], rank < _SUSPECTS_WITH_DETAILS)
        for rank, unit in enumerate(ranked)
    ]


def _is_test_unit(unit: CodeUnit, failure: Failure, changed: Mapping[str, Set[int]]) -> bool:
    """Return whether the unit is test code, which is a suspect only when nothing else ran.

    Code that breaks before the test has begun does not count as test code, and nor does a data file of the tests
    that has changed or that the error points into.
    """
    if unit.is_data:
        return is_test_code(unit.file) and not (unit.is_in_message or unit.file in changed)
    is_test = is_test_code(unit.file) or unit.function.rpartition(".")[2].startswith("test_")
    if failure.phase in ("collect", "setup") and failure.frames:
        return is_test and not (failure.frames[-1].file == unit.file and failure.frames[-1].line in unit.lines)
    return is_test


def _suspect(unit: CodeUnit, context: FailureContext, likelihood: float, why: list[str], detailed: bool) -> Suspect:
    changed = frozenset(context.changed.get(unit.file, set()) & set(unit.lines))
    is_pointed_at = unit.is_data and unit.is_in_message
    line = min(changed.intersection(unit.executed or (unit.lines if unit.is_data else ())), default=unit.line)
    reasons = tuple(why[:2]) or (_describe_use(unit, context.sources),)
    passes = dict(zip(unit.executed, context.passes_of(unit), strict=True))
    line = unit.line if is_pointed_at else line
    suspect = Suspect(unit.file, unit.function, line, unit.lines, passes, changed, likelihood, reasons)
    has_raised = unit is context.raised_in
    if not (detailed or has_raised):
        return suspect
    calls = pick_calls(unit, context.trace, context.failure.kind)
    return replace(suspect, traced_calls=calls, contrast=find_contrast(unit, context), has_raised=has_raised)


def _describe_use(unit: CodeUnit, sources: Sources) -> str:
    if unit.is_data:
        return "the test read it"
    if not unit.executed:
        return "it ran at import, and the test uses what it made"
    function = sources(unit.file).function_at(unit.line)
    if function and not unit.calls and max(unit.executed) < function.node.body[0].lineno:
        return "it was defined during the test, but not called"
    return "the test ran it"
