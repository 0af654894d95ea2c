"""The signs that a unit of code is at fault. Each is weak, and gives a strength between 0 and 1."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import MODULE, Source, Sources
from proofmend.diagnosis.candidates import CodeUnit
from proofmend.probe.records import Failure, TestResult, Trace, TracedCall, file_of

_WORD = re.compile(r"[A-Z][a-z]{2,}|[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_FILLER = frozenset({"test", "self", "assert", "def", "return", "not", "none", "and", "for", "the", "with", "error"})

Scores = Mapping[CodeUnit, float]


@dataclass(frozen=True)
class FailureContext:
    """All that is known of one failure."""

    test: str
    failure: Failure
    trace: Trace
    units: Sequence[CodeUnit]
    sources: Sources
    changed: Mapping[str, Set[int]]
    passing: Sequence[TestResult]
    failing_alike: Sequence[TestResult]

    @cached_property
    def ran(self) -> list[CodeUnit]:
        return [unit for unit in self.units if unit.executed]

    @cached_property
    def in_traceback(self) -> list[CodeUnit]:
        """Innermost first."""
        frames = reversed(self.failure.frames)
        found = (u for frame in frames for u in self.units if u.file == frame.file and frame.line in u.lines)
        return list(dict.fromkeys(found))

    @cached_property
    def passes(self) -> Counter[tuple[str, int]]:
        """How many of the passing tests ran each line."""
        traces = (result.trace for result in self.passing if result.trace)
        return Counter((file, line) for trace in traces for file, lines in trace.lines.items() for line, _ in lines)

    def passes_of(self, unit: CodeUnit) -> list[int]:
        return [self.passes[unit.file, line] for line in unit.executed]

    @cached_property
    def test_source(self) -> Source:
        return self.sources(file_of(self.test))

    @cached_property
    def title(self) -> set[str]:
        return words(self.test.partition("::")[2].partition("[")[0])

    @cached_property
    def bodies(self) -> dict[CodeUnit, set[str]]:
        return {unit: words(self.sources(unit.file).text(unit.lines)) for unit in self.units}

    @cached_property
    def worth(self) -> Callable[[str], float]:
        """A word says more the rarer it is among the suspects, and among the tests beside this one."""
        source = self.test_source
        tests = [words(source.text(found.lines)) for found in source.definitions if found.is_function]
        in_units, in_tests = (Counter(word for body in some for word in body) for some in (self.bodies.values(), tests))
        return lambda w: math.log((len(self.units) + 1) / in_units[w]) * math.log((len(tests) + 2) / (in_tests[w] + 1))

    @cached_property
    def last_sound_moment(self) -> int:
        """When the test went on from the last of its assertions that held."""
        file, source = file_of(self.test), self.test_source
        times = dict(self.trace.lines.get(file, ()))
        failed = next((times.get(frame.line, 0) for frame in self.failure.frames if frame.file == file), 0)
        held = [
            time for line, time in times.items() if time < failed and "assert" in source.text(range(line, line + 1))
        ]
        return min((time for time in times.values() if time > max(held)), default=0) if held else 0


def words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)} - _FILLER


def _all_of(units: Iterable[CodeUnit]) -> Scores:
    return dict.fromkeys(units, 1)


def _of_the_most(amounts: Scores) -> Scores:
    most = max(amounts.values(), default=0) or 1
    return {unit: amount / most for unit, amount in amounts.items()}


def error_arose_here(scene: FailureContext) -> Scores:
    last = [frame for frame in scene.failure.frames if frame.in_project][-1:]
    return _all_of(unit for unit in scene.in_traceback[:1] if unit.file == last[0].file and last[0].line in unit.lines)


def in_traceback(scene: FailureContext) -> Scores:
    return {unit: 1 / depth for depth, unit in enumerate(scene.in_traceback, start=1)}


def named_by_the_error(scene: FailureContext) -> Scores:
    return _all_of(unit for unit in scene.units if unit.is_in_message)


def ran_a_changed_line(scene: FailureContext) -> Scores:
    return _all_of(unit for unit in scene.ran if not scene.changed.get(unit.file, set()).isdisjoint(unit.executed))


def is_changed(scene: FailureContext) -> Scores:
    return _all_of(unit for unit in scene.units if not scene.changed.get(unit.file, set()).isdisjoint(unit.lines))


def named_by_the_test(scene: FailureContext) -> Scores:
    failing = words(" ".join(scene.sources(f.file).text(range(f.line, f.line + 1)) for f in scene.failure.frames[:1]))
    names = {unit: words(unit.function.rpartition(".")[2]) for unit in scene.units if unit.function != MODULE}
    return {
        u: (2 * len(name & scene.title) + len(name & failing)) / (3 * len(name)) for u, name in names.items() if name
    }


def shares_words(scene: FailureContext) -> Scores:
    found = locate_test(scene.test_source, scene.test)
    told = words(scene.test + scene.failure.message + (scene.test_source.text(found.lines) if found else ""))
    return _of_the_most(
        {
            unit: sum(scene.worth(word) * (1 + (word in scene.title)) for word in body & told)
            / (len(body) + 20) ** 0.25
            for unit, body in scene.bodies.items()
        }
    )


def shares_title(scene: FailureContext) -> Scores:
    return _of_the_most({unit: sum(map(scene.worth, body & scene.title)) for unit, body in scene.bodies.items()})


def seldom_run(scene: FailureContext) -> Scores:
    return {unit: 1 - max(scene.passes_of(unit)) / len(scene.passing) for unit in scene.ran if scene.passing}


def seldom_run_line(scene: FailureContext) -> Scores:
    return {unit: 1 - min(scene.passes_of(unit)) / len(scene.passing) for unit in scene.ran if scene.passing}


def ochiai(scene: FailureContext) -> Scores:
    """The classic score of coverage, for its best line and with one failing test."""
    return {unit: 1 / math.sqrt(1 + min(scene.passes_of(unit))) for unit in scene.ran}


def unusual_path(scene: FailureContext) -> Scores:
    return {unit: 1 - min(passes) / max(passes) for unit in scene.ran if any(passes := scene.passes_of(unit))}


def missed_by_like_failures(scene: FailureContext) -> Scores:
    traces = [result.trace for result in scene.failing_alike if result.trace]
    return {
        u: sum(not t.reaches({u.file: list(u.executed)}) for t in traces) / len(traces) for u in scene.ran if traces
    }


def new_branch_after_last_assert(scene: FailureContext) -> Scores:
    arcs, since = scene.trace.arcs, scene.last_sound_moment
    return _all_of(u for u in scene.ran if any(to in u.lines and t >= since for _, to, _, t in arcs.get(u.file, ())))


def ran_late(scene: FailureContext) -> Scores:
    in_order = sorted(scene.ran, key=lambda unit: max(unit.executed.values()))
    return {unit: place / len(in_order) for place, unit in enumerate(in_order, start=1)}


def gave_the_value_in_the_error(scene: FailureContext) -> Scores:
    def is_in_error(call: TracedCall) -> bool:
        text = call.result.strip("'\"")
        is_telling = len(text) > 2 and text not in ("None", "True", "False")
        return is_telling and call.ended >= scene.last_sound_moment and text in scene.failure.message

    return _all_of(unit for unit in scene.ran if any(map(is_in_error, unit.calls)))


def ran_one_line(scene: FailureContext) -> Scores:
    return _all_of(unit for unit in scene.ran if len(unit.executed) == 1)
