"""The object that a rewritten test calls as it runs. It makes the edits of one trial, and collects its observations."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from types import FunctionType, TracebackType
from typing import Any, TypeVar

from ..timeout import Hang
from .edits import apply_edits, copy_containers
from .history import History
from .instrument import RewrittenFunction
from .observer import Observer, SeedRun
from .records import Edit

T = TypeVar("T")

_MOST_OBSERVATIONS = 300


class Recorder:
    """Follows one trial of a test's statements. Its public methods are what the rewritten code calls."""

    def __init__(
        self,
        observer: Observer,
        functions: Mapping[int, RewrittenFunction],
        helpers: Sequence[FunctionType],
        edits: Mapping[str, list[Edit]],
        statements: Collection[int],
        focus: str,
    ) -> None:
        """`functions` has the owner of each statement and site. `statements` are the places of those that run."""
        self.result = SeedRun()
        self.slots: dict[int, object] = {}
        """The value that each slot had first, in the order of their use."""
        self.inputs = 0
        """How many of the slots were used before watched code last ran. The others cannot have reached it."""
        self.callees: dict[int, object] = {}
        self.reaching_sites: set[int] = set()
        self.reaching_statements: dict[int, set[int]] = {}
        """The watched lines that each outermost statement ran. The fixtures count as -1."""
        self.last_error: BaseException | None = None
        self._observer, self._watcher = observer, observer.watcher
        self._functions, self._helpers = functions, helpers
        self._edits, self._statements, self._focus = edits, statements, focus
        self._history = History(edits) if focus else None
        self._pending: list[tuple[int, Sequence[object], set[int]]] = []
        self._counts: dict[int, int] = {}
        self._place = -1
        self._keeps_all = not observer.comparison.is_new_side  # the old side cannot know what the new one reached
        self._watcher.hits = set()

    def runs(self, place: int) -> bool:
        self._place = place
        return place in self._statements

    def helper(self, index: int) -> FunctionType:
        return self._helpers[index]

    def step(self, number: int) -> _Step:
        return _Step(self, number)

    def expecting(self) -> _Expecting:
        return _Expecting()

    def slot(self, number: int, value: Any) -> Any:
        if not self._edits:
            if number not in self.slots:
                self.slots[number] = copy_containers(value)
        elif edits := self._edits.get(str(number)):
            value = apply_edits(value, edits)
            if self._history:
                self._history.edited[number] = copy_containers(value)
        return value

    def callee(self, number: int, function: T) -> T:
        self.callees[number] = function
        return function

    def extra(self, number: int) -> dict[str, object]:
        """Return the keyword arguments that the trial adds to a call."""
        start = f"{number}."
        return {
            slot.removeprefix(start): apply_edits(None, edits)
            for slot, edits in self._edits.items()
            if slot.startswith(start)
        }

    def begin(self, number: int, *arguments: object) -> int:
        self._pending.append((number, arguments, self._watcher.hits))
        self._watcher.hits = set()
        return number

    def end(self, number: int, value: T) -> T:
        while self._pending and self._pending[-1][0] != number:  # the code under test has caught their exception
            self._drop()
        if self._pending:
            self._observe(value, is_raised=False)
        return value

    def _drop(self) -> None:
        self._watcher.hits |= self._pending.pop()[2]

    def _observe(self, result: object, is_raised: bool) -> None:
        self._watcher.pause()
        number, arguments, outer_hits = self._pending.pop()
        hits, self._watcher.hits = self._watcher.hits, set()  # describing a value may run watched code too
        site = self._functions[number].sites[number]
        count = self._counts[number] = self._counts.get(number, 0) + 1
        points = site.points
        if hits:
            points = tuple({*points, *self._watcher.points_of(hits)})
            self.result.hits |= hits
        if points:
            self.inputs = len(self.slots)
            self.reaching_sites.add(number)
            self.reaching_statements.setdefault(self._place, set()).update(hits)
        follows_change = self.reaching_sites and site.is_public and (is_raised or not site.is_quiet)
        observations, key = self.result.observations, f"{number}.{count}"
        if (points or follows_change or self._keeps_all) and len(observations) < _MOST_OBSERVATIONS:
            looked_at = arguments if points or self._keeps_all else ()
            observations.append(self._observer.observe(key, result, is_raised, looked_at, points, site.is_public))
            if self._history and key == self._focus:
                examples = self._history.write_examples(site.node, ())
                state_examples = self._history.write_examples(site.node, site.arguments)
                named = {name.rpartition(".")[2]: value for name, value in zip(site.arguments, arguments)}
                self.result.detail = self._observer.describe(result, named, examples, state_examples)
        self._watcher.hits = outer_hits
        self._watcher.resume()


class _Step:
    """The context of one statement. It gives an exception to the site that raised it, and lets an assertion fail."""

    def __init__(self, recorder: Recorder, number: int) -> None:
        self._recorder, self._number = recorder, number
        self._function = recorder._functions[number]

    def __enter__(self) -> None:
        recorder = self._recorder
        self._depth = len(recorder._pending)
        if recorder._history:
            recorder._history.enter(self._function, self._number, sys._getframe(1))
        if self._number in self._function.sites:
            recorder.begin(self._number)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        recorder = self._recorder
        if len(recorder._pending) > self._depth:
            if error is None:
                recorder.end(recorder._pending[self._depth][0], None)
            elif error is not recorder.last_error:
                recorder._observe(error, is_raised=True)
        while len(recorder._pending) > self._depth:
            recorder._drop()
        recorder.last_error = error
        if recorder._history:
            recorder._history.leave(has_raised=error is not None)
        is_assertion = type(self._function.statements[self._number]).__name__ == "Assert"
        return is_assertion and not isinstance(error, Hang)


class _Expecting:
    """Stands in for `pytest.raises` and its like. It takes any exception, or none."""

    def __init__(self) -> None:
        self.value: BaseException | None = None
        self.exception: BaseException | None = None
        self.type: object = None

    def __enter__(self) -> _Expecting:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        self.value, self.exception, self.type = error, error, kind
        return not isinstance(error, Hang)

    def match(self, pattern: object) -> bool:
        return True
