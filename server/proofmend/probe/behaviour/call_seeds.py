"""Seeds that make a recorded call again, with a copy of its arguments. They are quick, and start at the change."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from .body_seeds import write_annotation
from .edits import apply_edits, group_by_slot
from .observer import Attempt, Observer, Seed, SeedRun, run_coroutine
from .own_calls import OwnCall, copy_arguments
from .records import CALL, Variation
from .values import SCALARS, is_private, type_name
from .variations import Slot

_MOST_SEEDS = 3
_MOST_ITEMS = 50


class CallSeeds:
    """The seeds among the calls that one test has made."""

    def __init__(self, observer: Observer, calls: Sequence[OwnCall]) -> None:
        self._observer = observer
        self._calls = {f"{CALL}:{call.name}": call for call in calls if call.copied is not None}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def get(self, name: str) -> Seed | None:
        return CallSeed(self._observer, name, self._calls[name]) if name in self._calls else None

    def find(self, attempt: Attempt) -> Iterator[Seed]:
        """Yield calls that take different ways through the code, with those that run most changed lines first."""
        changed, points_of = set(self._observer.comparison.changed_points), self._observer.watcher.points_of
        by_path: dict[frozenset[int], str] = {}
        for name, call in self._calls.items():
            by_path.setdefault(frozenset(call.hits), name)
        for path in sorted(by_path, key=lambda hits: -len(changed.intersection(points_of(hits))))[:_MOST_SEEDS]:
            call = self._calls[by_path[path]]
            seed = CallSeed(self._observer, by_path[path], call)
            # A copy may have lost a patch, a frozen clock or an object's identity. Then it gives another result.
            again, own = attempt(seed).observations, call.observation
            if again and (not own or own.type == "iterator" or again[0].digest == own.digest):
                yield seed


class CallSeed:
    """One recorded call. Each argument but `self` is a slot."""

    def __init__(self, observer: Observer, name: str, call: OwnCall) -> None:
        self.name = name
        self._observer, self._call, self._callee = observer, call, call.callee

    def reset(self) -> None:
        """Do nothing, since each run has its own copy of the arguments."""

    def run(self, edits: Variation, focus: str) -> SeedRun:
        observer, callee, parameters = self._observer, self._callee, self._callee.signature.parameters
        arguments = copy_arguments(self._call.copied or {})
        for name, own in group_by_slot(edits).items():
            if name not in parameters:  # it has been added or renamed
                return SeedRun()
            arguments[name] = apply_edits(arguments.get(name, parameters[name].default), own)
        before = copy_arguments(arguments) if focus else {}
        hits = observer.watcher.hits = set()
        observer.watcher.resume()
        result, is_raised, is_drained = self._make_call(arguments)
        observer.watcher.pause()
        observer.watcher.hits = set()
        named, points = callee.name_arguments(arguments), observer.watcher.points_of(hits)
        run = SeedRun([observer.observe(CALL, result, is_raised, list(named.values()), points, callee.is_public)])
        if focus:
            examples, state_examples = callee.write_examples(before, self._call.secrets, is_drained)
            if is_drained and isinstance(result, list) and len(result) == _MOST_ITEMS:  # a script might never end
                examples = [replace(example, is_complete=False) for example in examples]
            run.detail = observer.describe(result, named, examples, state_examples)
        return run

    def _make_call(self, arguments: dict[str, Any]) -> tuple[object, bool, bool]:
        """Return the result or the exception, whether it is the exception, and whether an iterator was read."""
        bound, is_drained = self._callee.bind(arguments), False
        try:
            result: Any = self._callee.find_result(self._callee.function(*bound.args, **bound.kwargs), arguments)
            if inspect.iscoroutine(result):
                result = run_coroutine(result)
            if is_drained := type_name(result) == "iterator":
                result = list(islice(result, _MOST_ITEMS))
        except BaseException as error:
            return error, True, is_drained
        return result, False, is_drained

    def list_slots(self) -> list[Slot]:
        given, slots = self._call.copied or {}, []
        for name, parameter in self._callee.signature.parameters.items():
            if name == self._callee.receiver or name in self._call.secrets or is_private(name):
                continue
            if name in given:
                slots.append(Slot(name, given[name], annotation=write_annotation(parameter)))
            elif type(parameter.default) in SCALARS:
                slots.append(Slot(name, parameter.default, parameter=name, annotation=write_annotation(parameter)))
        return slots
