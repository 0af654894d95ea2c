"""Ranks the code that a failing test ran by how likely it is to be at fault, and describes what happened in it.

The faulty function is in the traceback of only about a third of real bugs, but nearly always among the few that the
test executed. Those are ordered by a weighted sum of the features in `features.py`.
"""

import ast
import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Source, Sources
from proofmend.core.text import truncate_middle
from proofmend.diagnosis import features
from proofmend.diagnosis.candidates import CodeUnit, collect_candidates
from proofmend.diagnosis.deep_trace import DeepTrace
from proofmend.diagnosis.features import FailureContext, Scores
from proofmend.probe.records import Failure, TestId, TestResult, Trace, TracedCall

_SUSPECTS_WITH_DETAILS = 12

# Each feature's weight, and how it is worded where it is strong. docs/benchmarks.md says how the weights were found.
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
    features.ran_late: (1.2, ""),
    features.new_branch_after_last_assert: (1.2, ""),
    features.missed_by_like_failures: (-2.4, ""),
    features.ran_one_line: (-1.5, ""),
}
_MOST_CALLS = 3
_MOST_BRANCHES = 12
_LONGEST_CALL = 320
_ENDINGS = {"returned": " -> ", "yielded": " yielded ", "raised": " raised ", "": ""}


@dataclass(frozen=True)
class Suspect:
    """A function or a module-level statement that may be at fault, with the reasons to think so."""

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
    """The chance that this is the fault. The likelihoods of one failure's suspects add up to 1."""
    why: tuple[str, ...]
    calls: tuple[str, ...] = ()
    """Its arguments and results in the failing test, the most useful first."""
    branches: str = ""
    contrast: str = ""
    """What a similar passing test did in it."""


def failure_context(
    result: TestResult,
    sources: Sources,
    changed: Mapping[str, Set[int]],
    modules: Set[str],
    deep_trace: DeepTrace | None = None,
    failing_alike: Sequence[TestResult] = (),
) -> FailureContext:
    """Collect a failure's candidates, and all that is needed to rank them.

    `changed` holds the uncommitted lines of files that were committed before, and `modules` the imported files.
    """
    failure = result.failure
    assert failure
    trace, passing = (deep_trace.trace, deep_trace.passing) if deep_trace else (result.trace or Trace(), ())
    units = list(collect_candidates(result, trace, sources, changed, modules))
    own = [unit for unit in units if not _is_test_unit(unit, failure)]
    return FailureContext(TestId(result.id), failure, trace, own or units, sources, changed, passing, failing_alike)


def rank_suspects(context: FailureContext) -> list[Suspect]:
    """Return the context's units as suspects, likeliest first. Only the first few get details."""
    scores = dict.fromkeys(context.units, 0.0)
    reasons: dict[CodeUnit, list[str]] = {unit: [] for unit in context.units}
    for feature, (weight, wording) in WEIGHTS.items():
        for unit, strength in feature(context).items():
            scores[unit] += weight * strength
            if wording and strength > 0.6:
                reasons[unit].append(wording)
    total = sum(map(math.exp, scores.values()))
    ranked = sorted(context.units, key=lambda unit: (-scores[unit], unit.file, unit.line))
    return [
        _suspect(unit, context, math.exp(scores[unit]) / total, reasons[unit], rank < _SUSPECTS_WITH_DETAILS)
        for rank, unit in enumerate(ranked)
    ]


def _is_test_unit(unit: CodeUnit, failure: Failure) -> bool:
    """Return whether the unit is test code, which is a suspect only when nothing else ran.

    Code that breaks before the test has begun does not count as test code.
    """
    is_test = is_test_code(unit.file) or unit.function.rpartition(".")[2].startswith("test_")
    if failure.phase in ("collect", "setup") and failure.frames:
        return is_test and not (failure.frames[-1].file == unit.file and failure.frames[-1].line in unit.lines)
    return is_test


def _suspect(unit: CodeUnit, context: FailureContext, likelihood: float, why: list[str], detailed: bool) -> Suspect:
    changed = frozenset(context.changed.get(unit.file, set()) & set(unit.lines))
    line = min(changed.intersection(unit.executed), default=unit.line)
    why = why or ["the test ran it" if unit.executed else "it ran at import, and the test uses what it made"]
    passes = dict(zip(unit.executed, context.passes_of(unit), strict=True))
    suspect = Suspect(unit.file, unit.function, line, unit.lines, passes, changed, likelihood, tuple(why[:2]))
    if not detailed:
        return suspect
    branches = _describe_branches(unit, context.sources(unit.file), context.trace)
    contrast = _describe_contrast(unit, context.trace, context.passing)
    return replace(suspect, calls=_describe_calls(unit, context.trace), branches=branches, contrast=contrast)


def _describe_calls(unit: CodeUnit, trace: Trace) -> tuple[str, ...]:
    """Return a few of the unit's calls as text: the latest, since a test stops at its failure, then the earliest."""
    calls = sorted((c for c in trace.calls.get(unit.file, ()) if c.line in unit.lines), key=lambda call: -call.ended)
    texts = list(dict.fromkeys(map(_format_call, calls)))
    return tuple(texts if len(texts) <= _MOST_CALLS else [*texts[: _MOST_CALLS - 1], texts[-1]])


def _format_call(call: TracedCall) -> str:
    each = max(_LONGEST_CALL // (len(call.arguments) + 1), 40)
    arguments = ", ".join(f"{name}={_clip(value, each)}" for name, value in call.arguments.items())
    return f"{call.name}({truncate_middle(arguments, 2 * _LONGEST_CALL)}){_ENDINGS[call.ending]}{call.result}"


def _clip(value: str, size: int) -> str:
    return value if len(value) <= size else f"{value[: size - 3]}..."


def _describe_branches(unit: CodeUnit, source: Source, trace: Trace) -> str:
    """Return how the unit's conditions came out, such as `line 9 false, 12 true 3x and false`."""
    texts = []
    for line, (true, false) in _count_branches(unit, source, trace).items():
        ways = (f"{way} {n}x" if n > 1 else way for way, n in (("true", true), ("false", false)) if n)
        texts.append(f"{line} {' and '.join(ways)}")
    return f"line {', '.join(texts[-_MOST_BRANCHES:])}" if texts else ""


def _count_branches(unit: CodeUnit, source: Source, trace: Trace) -> dict[int, tuple[int, int]]:
    """Return how often the condition of each `if` and `while` was true and how often false, by line."""
    function, found = source.function_at(unit.lines.start), {}
    arcs = [arc for arc in trace.arcs.get(unit.file, ()) if arc[0] in unit.lines]
    for node in ast.walk(function.node) if function else ():
        if isinstance(node, ast.If | ast.While) and node.body[0].lineno > (node.test.end_lineno or 0):
            condition = range(node.lineno, node.body[0].lineno)
            body = range(condition.stop, (node.body[-1].end_lineno or 0) + 1)
            leaving = [(to in body, n) for start, to, n, _ in arcs if start in condition and to not in condition]
            if leaving and not isinstance(node.test, ast.Constant):
                found[node.lineno] = sum(n for true, n in leaving if true), sum(n for true, n in leaving if not true)
    return dict(sorted(found.items()))


def _describe_contrast(unit: CodeUnit, trace: Trace, passing: Sequence[TestResult]) -> str:
    """Return how the failing test's path through the unit differs from that of the most similar passing test."""
    own = _lines(trace)
    others = [(result.id, result.trace) for result in passing if result.trace and _lines_within(unit, result.trace)]
    if not (others and unit.executed):
        return "none of the passing tests near it runs this" if passing and unit.executed else ""
    similarity = {test: len(own & (lines := _lines(other))) / len(own | lines) for test, other in others}
    test, closest = max(others, key=lambda other: (bool(other[1].calls), similarity[other[0]]))
    mine, theirs = _lines_within(unit, trace), _lines_within(unit, closest)
    ways = [f"{how} {_format_lines(some)}" for how, some in (("skips", mine - theirs), ("runs", theirs - mine)) if some]
    call = "".join(f": {call}" for call in _describe_calls(unit, closest)[:1])
    return f"{TestId(test).name} passes, and {' and '.join(ways) or 'runs the same lines'}{call}"


def _lines(trace: Trace) -> set[tuple[str, int]]:
    return {(file, line) for file, lines in trace.lines.items() for line, _ in lines}


def _lines_within(unit: CodeUnit, trace: Trace) -> set[int]:
    return {line for line, _ in trace.lines.get(unit.file, ()) if line in unit.lines}


def _format_lines(lines: set[int]) -> str:
    """Return text such as `line 3` or `lines 3-5, 9`."""
    firsts = sorted(line for line in lines if line - 1 not in lines)
    lasts = sorted(line for line in lines if line + 1 not in lines)
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    shown = spans if len(spans) <= 8 else [*spans[:8], "..."]
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(shown)}"
