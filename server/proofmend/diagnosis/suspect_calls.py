"""Picks and words a suspect's calls, and compares its path with that of a passing test."""

from collections.abc import Callable, Set
from dataclasses import dataclass

from proofmend.core.text import truncate_middle
from proofmend.diagnosis.candidates import CodeUnit
from proofmend.diagnosis.features import FailureContext
from proofmend.probe.records import TestId, Trace, TracedCall

_LONGEST_CALL = 320
_LONGEST_TEST_NAME = 80
_MOST_SPANS = 8
_ENDINGS = {"returned": " -> ", "yielded": " yielded ", "raised": " raised ", "": ""}


@dataclass(frozen=True)
class Contrast:
    """What the most similar passing test did in a suspect."""

    text: str
    call: TracedCall | None = None


def pick_calls(unit: CodeUnit, trace: Trace, error_kind: str = "") -> tuple[TracedCall, ...]:
    """Return the unit's different calls, the most useful first.

    That is one that raised the error, then the latest two, since a test stops at its failure, and then the earliest.
    """
    calls = sorted((c for c in trace.calls.get(unit.file, ()) if c.line in unit.lines), key=lambda call: -call.ended)
    # Of nested calls that raised the error, the innermost ends first.
    raised = [c for c in calls if error_kind and c.ending == "raised" and c.result.startswith(error_kind)]
    innermost = max(raised, key=lambda call: call.began, default=None)
    by_text: dict[str, TracedCall] = {}
    for call in filter(None, [innermost, *calls]):
        by_text.setdefault(format_call(call), call)
    picked = list(by_text.values())
    return (*picked[:2], *picked[2:][-1:], *picked[2:-1])


def format_call(call: TracedCall, format_value: Callable[[str, str, str], str] = "{0}={2}".format) -> str:
    """`format_value` gets an argument's name, its value, and as much of the value as there is room for."""
    each = max(_LONGEST_CALL // (len(call.arguments) + 1), 40)
    arguments = ", ".join(format_value(name, value, clip(value, each)) for name, value in call.arguments.items())
    return f"{call.name}({truncate_middle(arguments, 2 * _LONGEST_CALL)}){_ENDINGS[call.ending]}{call.result}"


def clip(value: str, size: int) -> str:
    return value if len(value) <= size else f"{value[: size - 3]}..."


def find_contrast(unit: CodeUnit, context: FailureContext) -> Contrast | None:
    """Return how the failing test's path through the unit differs from that of the most similar passing test."""
    if not (unit.executed and context.passing):
        return None
    others = [(r.id, r.trace) for r in context.passing if r.trace and _lines_within(unit, r.trace)]
    if not others:
        return None
    test, closest = max(others, key=lambda other: (bool(other[1].calls), context.similarity[other[0]]))
    mine, theirs = set(unit.executed), _lines_within(unit, closest)
    skipped = {line for line in mine - theirs if (unit.file, line) not in context.first_use}
    ways = [f"{how} {_format_lines(some)}" for how, some in (("skips", skipped), ("runs", theirs - mine)) if some]
    call = next(iter(pick_calls(unit, closest)), None)
    if call and format_call(call) in map(format_call, unit.calls):
        call = None
    if not (ways or call):
        return None
    name = clip(TestId(test).name, _LONGEST_TEST_NAME)
    return Contrast(f"{name} passes, and {' and '.join(ways) or 'runs the same lines'}", call)


def _lines_within(unit: CodeUnit, trace: Trace) -> set[int]:
    return {line for line, _ in trace.lines.get(unit.file, ()) if line in unit.lines}


def _format_lines(lines: Set[int]) -> str:
    """Return text such as `line 3` or `lines 3-5, 9`."""
    firsts = sorted(line for line in lines if line - 1 not in lines)
    lasts = sorted(line for line in lines if line + 1 not in lines)
    spans = [str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    shown = spans if len(spans) <= _MOST_SPANS else [*spans[:_MOST_SPANS], "..."]
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(shown)}"
