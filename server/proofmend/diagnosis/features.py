"""The features by which suspects are ranked. Each is a weak sign of a fault, and scores code units from 0 to 1.

`suspects.WEIGHTS` says how much each feature counts.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import MODULE, Source, Sources
from proofmend.diagnosis.candidates import CodeUnit
from proofmend.diagnosis.data_files import MOST_SEARCHED
from proofmend.diagnosis.first_use import Lines, lines_run
from proofmend.probe.records import Failure, TestId, TestResult, Trace, TracedCall

_WORD = re.compile(r"[A-Z][a-z]{2,}|[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_OF_THE_MACHINE = re.compile(r"0x[0-9a-fA-F]+|(?<![\w/:])(?:[A-Z]:)?(?:[/\\]+[\w.-]+){3,}(?=[/\\])")
"""Finds what differs between runs and machines in a message: an address, or the folders of a long path."""
_FILLER = frozenset({"test", "self", "assert", "def", "return", "not", "none", "and", "for", "the", "with", "error"})

Scores = Mapping[CodeUnit, float]


@dataclass(frozen=True)
class FailureContext:
    """All that the features know about one failure, with the values that several of them need."""

    test: TestId
    failure: Failure
    trace: Trace
    units: Sequence[CodeUnit]
    sources: Sources
    changed: Mapping[str, Set[int]]
    passing: Sequence[TestResult]
    failing_alike: Sequence[TestResult]
    first_use: Lines = frozenset()
    """The lines that the test ran only because no other had run before it."""

    @cached_property
    def ran(self) -> list[CodeUnit]:
        return [unit for unit in self.units if unit.executed]

    @cached_property
    def in_traceback(self) -> list[CodeUnit]:
        """The units in the traceback, innermost first."""
        frames = reversed(self.failure.frames)
        found = (u for frame in frames for u in self.units if u.file == frame.file and frame.line in u.lines)
        return list(dict.fromkeys(found))

    @cached_property
    def raised_in(self) -> CodeUnit | None:
        """The unit that holds the last of the project's frames in the traceback."""
        last = [frame for frame in self.failure.frames if frame.in_project][-1:]
        return next((u for u in self.in_traceback[:1] if u.file == last[0].file and last[0].line in u.lines), None)

    @cached_property
    def similarity(self) -> dict[str, float]:
        """For each passing test, the share of the lines that it or the failing test ran which both did."""
        own, others = lines_run(self.trace), ((r.id, lines_run(r.trace)) for r in self.passing if r.trace)
        return {test: len(own & lines) / (len(own | lines) or 1) for test, lines in others}

    @cached_property
    def passes(self) -> Counter[tuple[str, int]]:
        """The number of passing tests that ran each line, by file and line. A line of `first_use` serves them all."""
        traces = (result.trace for result in self.passing if result.trace)
        counts = Counter((file, line) for trace in traces for file, lines in trace.lines.items() for line, _ in lines)
        return counts | Counter(dict.fromkeys(self.first_use, len(self.passing)))

    def passes_of(self, unit: CodeUnit) -> list[int]:
        """Return the number of passing tests that ran each of the unit's executed lines."""
        return [self.passes[unit.file, line] for line in unit.executed]

    @cached_property
    def test_source(self) -> Source:
        return self.sources(self.test.file)

    @cached_property
    def test_name_words(self) -> set[str]:
        return words(self.test.function.name)

    @cached_property
    def unit_words(self) -> dict[CodeUnit, set[str]]:
        """The words of each unit. A data file may be huge, so only its path and the line of interest count."""
        lines = {unit: range(unit.line, unit.line + 1) if unit.is_data else unit.lines for unit in self.units}
        texts = {unit: self.sources(unit.file).text(lines[unit])[:MOST_SEARCHED] for unit in self.units}
        return {unit: words(f"{unit.file} {text}" if unit.is_data else text) for unit, text in texts.items()}

    @cached_property
    def word_weight(self) -> Callable[[str], float]:
        """A function that weighs a word: more the rarer it is among the units, and among the tests in this file."""
        tests = [words(self.test_source.text(d.lines)) for d in self.test_source.definitions if d.is_function]
        in_units = Counter(word for body in self.unit_words.values() for word in body)
        in_tests = Counter(word for body in tests for word in body)
        return lambda w: math.log((len(self.units) + 1) / in_units[w]) * math.log((len(tests) + 2) / (in_tests[w] + 1))

    @cached_property
    def last_passing_assert_time(self) -> int:
        """The step of the trace at which the test went on from its last assertion that held, or else 0."""
        file, source = self.test.file, self.test_source
        times = dict(self.trace.lines.get(file, ()))
        failed = next((times.get(frame.line, 0) for frame in self.failure.frames if frame.file == file), 0)
        held = [time for line, time in times.items() if time < failed and "assert" in source.line(line)]
        return min((time for time in times.values() if time > max(held)), default=0) if held else 0


def words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)} - _FILLER


def _all_of(units: Iterable[CodeUnit]) -> Scores:
    return dict.fromkeys(units, 1)


def _normalized(amounts: Scores) -> Scores:
    most = max(amounts.values(), default=0) or 1
    return {unit: amount / most for unit, amount in amounts.items()}


def error_arose_here(context: FailureContext) -> Scores:
    return _all_of(filter(None, [context.raised_in]))


def in_traceback(context: FailureContext) -> Scores:
    return {unit: 1 / depth for depth, unit in enumerate(context.in_traceback, start=1)}


def named_by_the_error(context: FailureContext) -> Scores:
    return _all_of(unit for unit in context.units if unit.is_in_message)


def ran_a_changed_line(context: FailureContext) -> Scores:
    return _all_of(unit for unit in context.ran if not context.changed.get(unit.file, set()).isdisjoint(unit.executed))


def is_changed(context: FailureContext) -> Scores:
    return _all_of(unit for unit in context.units if not context.changed.get(unit.file, set()).isdisjoint(unit.lines))


def named_by_the_test(context: FailureContext) -> Scores:
    failing = words(" ".join(context.sources(f.file).line(f.line) for f in context.failure.frames[:1]))
    names = {unit: words(unit.function.rpartition(".")[2]) for unit in context.units if unit.function != MODULE}
    title = context.test_name_words
    return {u: (2 * len(name & title) + len(name & failing)) / (3 * len(name)) for u, name in names.items() if name}


def shares_words(context: FailureContext) -> Scores:
    """Score each unit by the rare words that it shares with the test's id, source and error message."""
    source = context.test_source
    found = locate_test(source, context.test)
    test_words = words(
        context.test + _OF_THE_MACHINE.sub("", context.failure.message) + (source.text(found.lines) if found else "")
    )
    scores = {}
    for unit, body in context.unit_words.items():
        weights = (context.word_weight(w) * (2 if w in context.test_name_words else 1) for w in body & test_words)
        scores[unit] = math.fsum(weights) / (len(body) + 20) ** 0.25
    return _normalized(scores)


def shares_words_with_test_name(context: FailureContext) -> Scores:
    title, weight = context.test_name_words, context.word_weight
    return _normalized({unit: math.fsum(map(weight, body & title)) for unit, body in context.unit_words.items()})


def in_the_tested_module(context: FailureContext) -> Scores:
    """Score each unit by how much of its module's name is in the test's id, as `cart` is in `test_cart.py`."""
    in_id, paths = words(context.test.function), {unit: PurePosixPath(unit.file) for unit in context.units}
    names = {unit: words(path.parent.name if path.stem == "__init__" else path.stem) for unit, path in paths.items()}
    return {unit: len(name & in_id) / len(name) for unit, name in names.items() if name}


def seldom_run(context: FailureContext) -> Scores:
    """Score each unit by the share of passing tests that did not run it."""
    return {unit: 1 - max(context.passes_of(unit)) / len(context.passing) for unit in context.ran if context.passing}


def seldom_run_line(context: FailureContext) -> Scores:
    """Score each unit by the share of passing tests that did not run its rarest line."""
    return {unit: 1 - min(context.passes_of(unit)) / len(context.passing) for unit in context.ran if context.passing}


def ochiai(context: FailureContext) -> Scores:
    """Score each unit's best line by the Ochiai formula of fault localisation, with one failing test."""
    return {unit: 1 / math.sqrt(1 + min(context.passes_of(unit))) for unit in context.ran}


def unusual_path(context: FailureContext) -> Scores:
    """Score each unit by how many of the passing tests that entered it did not run its rarest line."""
    return {unit: 1 - min(passes) / max(passes) for unit in context.ran if any(passes := context.passes_of(unit))}


def missed_by_like_failures(context: FailureContext) -> Scores:
    """Score each unit by the share of similar failures that did not run it."""
    traces = [lines_run(result.trace) for result in context.failing_alike if result.trace]
    misses = {u: sum(lines.isdisjoint((u.file, n) for n in u.executed) for lines in traces) for u in context.ran}
    return {unit: count / len(traces) for unit, count in misses.items() if traces}


def new_branch_after_last_assert(context: FailureContext) -> Scores:
    arcs, since = context.trace.arcs, context.last_passing_assert_time
    return _all_of(u for u in context.ran if any(to in u.lines and t >= since for _, to, _, t in arcs.get(u.file, ())))


def ran_late(context: FailureContext) -> Scores:
    in_order = sorted(context.ran, key=lambda unit: max(unit.executed.values()))
    return {unit: place / len(in_order) for place, unit in enumerate(in_order, start=1)}


def gave_the_value_in_the_error(context: FailureContext) -> Scores:
    def is_in_error(call: TracedCall) -> bool:
        text = call.result.strip("'\"")
        is_distinctive = len(text) > 2 and text not in ("None", "True", "False")
        return is_distinctive and call.ended >= context.last_passing_assert_time and text in context.failure.message

    return _all_of(unit for unit in context.ran if any(map(is_in_error, unit.calls)))


def ran_one_line(context: FailureContext) -> Scores:
    return _all_of(unit for unit in context.ran if len(unit.executed) == 1 and not unit.is_data)


def holds_text_of_the_error(context: FailureContext) -> Scores:
    """Score the data files that share rare text with the error. The more of them do, the less it says."""
    holders = [unit for unit in context.units if unit.holds_error_text]
    return {unit: 1 / math.sqrt(len(holders)) for unit in holders}


def was_only_read(context: FailureContext) -> Scores:
    """Score the data files that have no lines that run, to make up for the features that they cannot have.

    One that was read before the test, at import or into a cache, may have nothing to do with it.
    """
    only_read = (unit for unit in context.units if unit.is_data and not unit.executed)
    return {unit: 0 if unit.file in context.trace.opened_earlier else 1 for unit in only_read}


def seldom_read(context: FailureContext) -> Scores:
    """Score each data file that was only read by the share of passing tests that did not read it."""
    readers = Counter(file for result in context.passing if result.trace for file in result.trace.opened)
    return {u: 1 - readers[u.file] / len(context.passing) for u in was_only_read(context) if context.passing}
