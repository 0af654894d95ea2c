"""Seeds that run a test's own statements again. Objects are built by their real constructors, so they are valid."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from .edits import apply_edits, group_by_slot
from .fixtures import Surroundings
from .instrument import RECORDER
from .observer import Attempt, Observer, Seed, SeedRun, run_coroutine
from .program import Program
from .recorder import Recorder
from .records import BODY, Variation
from .syntax import read_variables
from .values import SCALARS, is_private
from .variations import Slot

_MOST_SEEDS = 10
_REBUILT, _COPIED = "rebuilt", "copied"


class BodySeeds:
    """The seeds in one test's body. It is made at the moment when the test would begin."""

    def __init__(
        self,
        observer: Observer,
        program: Program,
        surroundings: Surroundings,
        arguments: Mapping[str, object],
        secrets: Collection[str],
    ) -> None:
        self.observer, self.program, self.surroundings, self.secrets = observer, program, surroundings, secrets
        self._constants = {name for name, value in arguments.items() if type(value) in SCALARS}

    def get(self, name: str) -> Seed | None:
        _, fixtures, places = name.split(":")
        return BodySeed(self, tuple(map(int, places.split(","))), fixtures == _REBUILT)

    def find(self, attempt: Attempt) -> Iterator[Seed]:
        everything = tuple(range(len(self.program.test.tree.body)))
        whole = BodySeed(self, everything, rebuilds=bool(self.program.builders))
        attempt(whole)
        if whole.rebuilds and not whole.has_started:
            attempt(whole := BodySeed(self, everything, rebuilds=False))
        if not whole.recorder or not (reaching := whole.recorder.reaching_statements):
            return
        by_path: dict[frozenset[int], list[tuple[int, ...]]] = {}
        for places in reversed(list(self.program.cut_into_slices(reaching, self._constants))):
            by_path.setdefault(frozenset(hit for place in places for hit in reaching.get(place, ())), []).append(places)
        # Slices that take different ways through the changed code come before more of the same.
        ranked = sorted((rank, places) for group in by_path.values() for rank, places in enumerate(group))
        seeds = [BodySeed(self, places, whole.rebuilds) for _, places in ranked[:_MOST_SEEDS]]
        working = [
            seed for seed in seeds if seed.places == everything or (attempt(seed).has_reached and seed.has_ended)
        ]
        yield from working
        if len(working) < len(seeds) or not seeds:
            yield whole


class BodySeed:
    """Some of a test's outermost statements, with the literals and parameters that they use."""

    def __init__(self, source: BodySeeds, places: tuple[int, ...], rebuilds: bool) -> None:
        """With `rebuilds`, the fixtures that only build a value are called again, and their literals are slots too."""
        self.name = f"{BODY}:{_REBUILT if rebuilds else _COPIED}:{','.join(map(str, places))}"
        self.places, self.rebuilds = places, rebuilds
        self.recorder: Recorder | None = None
        self.has_started = self.has_ended = False
        self._source, self._program = source, source.program
        self._builders = source.program.builders if rebuilds else []
        built = {function.fixture for function, _ in self._builders}
        wanted = [*self._program.test.parameters, *(n for function, _ in self._builders for n in function.parameters)]
        self._given = [name for name in dict.fromkeys(wanted) if name not in built]

    def reset(self) -> None:
        self._source.surroundings.reset()

    def run(self, edits: Variation, focus: str) -> SeedRun:
        program, by_slot = self._program, group_by_slot(edits)
        values = self._source.surroundings.copy_values(self._given)
        values = {name: apply_edits(value, by_slot.get(name, ())) for name, value in values.items()}
        recorder = Recorder(self._source.observer, program.owners, program.helpers, by_slot, self.places, focus)
        self.recorder, self.has_started, self.has_ended = recorder, False, False
        for function in program.functions:
            function.original.__globals__[RECORDER] = recorder
        self._source.observer.watcher.resume()
        with suppress(BaseException):  # the recorder has it
            for function, build in self._builders:
                values[function.fixture] = build(
                    **{name: values[name] for name in function.parameters if name in values}
                )
            self.has_started = True
            result = program.run_test(**{name: values[name] for name in program.test.parameters})
            if inspect.iscoroutine(result):
                run_coroutine(result)
            self.has_ended = True
        return recorder.result

    def list_slots(self) -> list[Slot]:
        if not (recorder := self.recorder):
            return []
        program = self._program
        expected = {
            n for nodes, sites in program.expected_values if sites.isdisjoint(recorder.reaching_sites) for n in nodes
        }
        displays = {number for function in program.functions for number in function.displays}
        used = set().union(*(read_variables(program.test.tree.body[place]) for place in self.places))
        if not any(isinstance(program.owners[n].sites[n].node, ast.Compare) for n in recorder.reaching_sites):
            used -= program.only_compared
        used.update(name for function, _ in self._builders for name in function.parameters)
        given = self._source.surroundings.copy_values(name for name in self._given if name in used)
        slots = [Slot(name, value) for name, value in given.items() if name not in self._source.secrets]
        for number, value in list(recorder.slots.items())[: recorder.inputs]:
            if number not in expected:
                slots.append(Slot(str(number), value, has_own_parts=number in displays))
        calls = {number: call for function in program.functions for number, call in function.calls.items()}
        for number, callee in recorder.callees.items():
            if number not in expected and self._source.observer.describer.is_project_code(callee):
                slots += _list_omitted(number, calls[number], callee)
        return slots


def _list_omitted(number: int, call: ast.Call, callee: Any) -> list[Slot]:
    """Return a slot for each optional parameter that the call leaves out, and that plain data can fill."""
    try:
        parameters = list(inspect.signature(callee).parameters.values())
    except Exception:  # it may run the project's descriptors, or evaluate annotations
        return []
    named = {keyword.arg for keyword in call.keywords}
    return [
        Slot(f"{number}.{each.name}", each.default, parameter=each.name, annotation=write_annotation(each))
        for place, each in enumerate(parameters)
        if type(each.default) in SCALARS and each.name not in named and not is_private(each.name)
        if each.kind is each.KEYWORD_ONLY or (each.kind is each.POSITIONAL_OR_KEYWORD and place >= len(call.args))
    ]


def write_annotation(parameter: inspect.Parameter) -> str:
    annotation = parameter.annotation
    return "" if annotation is parameter.empty else annotation.__name__ if type(annotation) is type else str(annotation)
