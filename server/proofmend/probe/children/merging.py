"""Reads a child's log, and fits its steps into the timeline of the test's trace."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, Callable

from ..records import TEMPLATE_ENGINE, Frame, Limit, LogpointHit, Trace, TracedCall
from ..tracer import KEPT_CALLS


class ChildLog:
    """What one child has logged during one test. Each kind of record has the method of its name."""

    def __init__(self, records: Iterable[list[Any]]) -> None:
        self.parent = self.starts = self.steps = self.hits = 0
        self.is_fork = False
        """It is known to be a copy of the test's process, with the modules that were loaded there."""
        self.launched: list[int] = []
        self.lines: dict[str, dict[int, int]] = {}
        self.opened: dict[str, set[str]] = {}
        self.scripts: set[str] = set()
        self.modules: set[str] = set()
        self.calls: dict[tuple[str, int], TracedCall] = {}
        self.arcs: list[tuple[str, list[int]]] = []
        self.answers: list[LogpointHit] = []
        self.error: list[Frame] = []
        self.limits: set[Limit] = set()
        for kind, *fields in records:
            getattr(self, f"_add_{kind}")(*fields)

    def _add_started(self) -> None:
        self.starts += 1

    def _add_parent(self, pid: int, is_new_interpreter: bool) -> None:
        self.parent, self.is_fork = pid, not is_new_interpreter

    def _add_launched(self, pid: int) -> None:
        self.launched.append(pid)

    def _add_script(self, file: str) -> None:
        self.scripts.add(file)

    def _add_module(self, file: str) -> None:
        self.modules.add(file)

    def _add_line(self, file: str, line: int, time: int) -> None:
        self.lines.setdefault(file, {})[line] = time

    def _add_template(self, file: str, line: int, time: int) -> None:
        self._add_line(file, line, time)
        self._add_opened(file, TEMPLATE_ENGINE)

    def _add_opened(self, file: str, reader: str) -> None:
        self.opened.setdefault(file, set()).add(reader)

    def _add_call(self, file: str, fields: dict[str, Any]) -> None:
        self.calls[file, fields["began"]] = TracedCall(**fields)  # a generator is logged again at each yield

    def _add_hit(self, hits: int, answer: dict[str, Any] | None) -> None:
        self.hits = hits
        if answer:
            self.answers.append(LogpointHit(**{**answer, "is_in_child": True}))

    def _add_error(self, frames: list[dict[str, Any]]) -> None:
        self.error = [Frame(**frame) for frame in frames]

    def _add_limit(self, limit: Limit) -> None:
        self.limits.add(limit)

    def _add_summary(self, lines: dict[str, list[Any]], arcs: dict[str, list[list[int]]], steps: int) -> None:
        for file, ran in lines.items():
            self.lines.setdefault(file, {}).update(ran)
        self.arcs += [(file, arc) for file, own in arcs.items() for arc in own]
        self.steps += steps

    @property
    def duration(self) -> int:
        times = [time for own in self.lines.values() for time in own.values()]
        return max([0, *times, *(call.ended for call in self.calls.values())])


def merge_traces(trace: Trace, children: Sequence[tuple[int, ChildLog]]) -> Trace:
    """Return one trace, as if each child had run whole at the step that is given with it. They come in that order."""
    end = max((time for own in trace.lines.values() for _, time in own), default=0)
    places = [min(place, end) for place, _ in children]
    delays = [0, *accumulate(log.duration for _, log in children)]
    merged = _Timeline()
    calls = ((file, call) for file, own in trace.calls.items() for call in own)
    arcs = ((file, arc) for file, own in trace.arcs.items() for arc in own)
    lines = {file: dict(own) for file, own in trace.lines.items()}
    merged.add(lines, calls, arcs, lambda time: time + delays[bisect_left(places, time)])
    opened, logs = {file: set(readers) for file, readers in trace.opened.items()}, [log for _, log in children]
    for place, delay, log in zip(places, delays, logs):
        calls = ((file, call) for (file, _), call in log.calls.items())
        merged.add(log.lines, calls, log.arcs, (place + delay).__add__)
        for file, readers in log.opened.items():
            opened.setdefault(file, set()).update(readers)
    return replace(
        merged.put_into(trace),
        opened={file: sorted(readers) for file, readers in sorted(opened.items())},
        opened_earlier=[file for file in trace.opened_earlier if not any(file in log.opened for log in logs)],
        scripts=sorted({file for log in logs for file in log.scripts}),
        loaded_again=sorted({file for log in logs if not log.is_fork for file in log.lines}),
        answers=[*trace.answers, *(answer for log in logs for answer in log.answers)],
        hits=max([trace.hits, *(log.hits for log in logs)]),
        limits=sorted({*trace.limits, *(limit for log in logs for limit in log.limits)}),
    )


class _Timeline:
    """The lines, calls and arcs of several processes, on one clock."""

    def __init__(self) -> None:
        self._lines: dict[str, dict[int, int]] = {}
        self._calls: dict[tuple[str, int], list[TracedCall]] = {}
        self._arcs: dict[str, dict[tuple[int, int], tuple[int, int]]] = {}

    def add(
        self,
        lines: dict[str, dict[int, int]],
        calls: Iterable[tuple[str, TracedCall]],
        arcs: Iterable[tuple[str, Sequence[int]]],
        shift: Callable[[int], int],
    ) -> None:
        for file, own in lines.items():
            known = self._lines.setdefault(file, {})
            known.update({line: max(shift(time), known.get(line, 0)) for line, time in own.items()})
        for file, call in calls:
            moved = replace(call, began=shift(call.began), ended=call.ended and shift(call.ended))
            self._calls.setdefault((file, call.line), []).append(moved)
        for file, (start, to, count, time) in arcs:
            earlier, first = self._arcs.setdefault(file, {}).get((start, to), (0, shift(time)))
            self._arcs[file][start, to] = earlier + count, min(first, shift(time))

    def put_into(self, trace: Trace) -> Trace:
        calls: dict[str, list[TracedCall]] = {}
        for (file, _), own in self._calls.items():
            own.sort(key=lambda call: call.began)
            del own[1 : 1 - KEPT_CALLS]
            calls.setdefault(file, []).extend(own)
        lines = {file: sorted(own.items()) for file, own in self._lines.items()}
        arcs = {file: [(*arc, *seen) for arc, seen in own.items()] for file, own in self._arcs.items()}
        return replace(trace, lines=lines, calls=calls, arcs=arcs)
