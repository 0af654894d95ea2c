"""What happened inside a suspect: its calls, its branches, and what a like test that passes did differently."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from proofmend.analysis.source import Source
from proofmend.core.text import truncate_middle
from proofmend.diagnosis.candidates import CodeUnit
from proofmend.probe.records import TestResult, Trace, TracedCall

_MOST_CALLS = 3
_MOST_BRANCHES = 12
_LONGEST_CALL = 320
_ENDINGS = {"returned": " -> ", "yielded": " yielded ", "raised": " raised ", "": ""}


def calls_of(unit: CodeUnit, trace: Trace) -> tuple[str, ...]:
    """The latest first, since a test stops at its failure, and then the earliest."""
    calls = sorted((c for c in trace.calls.get(unit.file, ()) if c.line in unit.lines), key=lambda call: -call.ended)
    told = list(dict.fromkeys(map(_told, calls)))
    return tuple(told if len(told) <= _MOST_CALLS else [*told[: _MOST_CALLS - 1], told[-1]])


def _told(call: TracedCall) -> str:
    each = max(_LONGEST_CALL // (len(call.arguments) + 1), 40)
    arguments = ", ".join(f"{name}={_short(value, each)}" for name, value in call.arguments.items())
    return f"{call.name}({truncate_middle(arguments, 2 * _LONGEST_CALL)}){_ENDINGS[call.ending]}{call.result}"


def _short(value: str, size: int) -> str:
    return value if len(value) <= size else f"{value[: size - 3]}..."


def branches_of(unit: CodeUnit, source: Source, trace: Trace) -> str:
    """Such as `line 9 false, 12 true 3x and false`."""
    told = []
    for line, (true, false) in _branches(unit, source, trace).items():
        ways = (way + f" {times}x" * (times > 1) for way, times in (("true", true), ("false", false)) if times)
        told.append(f"{line} {' and '.join(ways)}")
    return f"line {', '.join(told[-_MOST_BRANCHES:])}" if told else ""


def _branches(unit: CodeUnit, source: Source, trace: Trace) -> dict[int, tuple[int, int]]:
    """How often the condition of each `if` and `while` was true, and how often false."""
    function, found = source.function_at(unit.lines.start), {}
    arcs = [arc for arc in trace.arcs.get(unit.file, ()) if arc[0] in unit.lines]
    for node in ast.walk(function.node) if function else ():
        if isinstance(node, ast.If | ast.While) and node.body[0].lineno > (node.test.end_lineno or 0):
            condition = range(node.lineno, node.body[0].lineno)
            body = range(condition.stop, (node.body[-1].end_lineno or 0) + 1)
            leaving = [
                (to in body, times) for start, to, times, _ in arcs if start in condition and to not in condition
            ]
            if leaving and not isinstance(node.test, ast.Constant):
                found[node.lineno] = sum(n for true, n in leaving if true), sum(n for true, n in leaving if not true)
    return dict(sorted(found.items()))


def contrast_of(unit: CodeUnit, trace: Trace, passing: Sequence[TestResult]) -> str:
    """With the passing test whose way through the project is most like the failing one's, among those that ran it."""
    own = _lines(trace)
    others = [(result, _lines(result.trace)) for result in passing if result.trace]
    others = [(result, lines) for result, lines in others if _within(unit, lines)]
    if not (others and unit.executed):
        return "none of the passing tests near it runs this" if passing and unit.executed else ""
    like, lines = max(others, key=lambda other: (_has_calls(other[0]), len(own & other[1]) / len(own | other[1])))
    assert like.trace
    mine, theirs = _within(unit, own), _within(unit, lines)
    ways = [f"{how} {_spans(some)}" for how, some in (("skips", mine - theirs), ("runs", theirs - mine)) if some]
    call = "".join(f": {call}" for call in calls_of(unit, like.trace)[:1])
    return f"{like.id.partition('::')[2]} passes, and {' and '.join(ways) or 'runs the same lines'}{call}"


def _has_calls(result: TestResult) -> bool:
    return bool(result.trace and result.trace.calls)


def _lines(trace: Trace) -> set[tuple[str, int]]:
    return {(file, line) for file, lines in trace.lines.items() for line, _ in lines}


def _within(unit: CodeUnit, lines: set[tuple[str, int]]) -> set[int]:
    return {line for line in unit.lines if (unit.file, line) in lines}


def _spans(lines: Iterable[int]) -> str:
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in _runs(sorted(lines))]
    return f"line{'s' * (len(spans) > 1 or '-' in spans[0])} {', '.join(spans[:8])}{', ...' * (len(spans) > 8)}"


def _runs(lines: Sequence[int]) -> Iterator[Sequence[int]]:
    starts = [place for place, line in enumerate(lines) if not place or lines[place - 1] != line - 1]
    return (lines[start:stop] for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True))
