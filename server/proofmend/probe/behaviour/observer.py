"""Turns the result of one call into an `Observation`, and says what every kind of seed can do."""

from __future__ import annotations

import sys
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Callable, Protocol

from ..failures import is_secret
from ..project_files import ProjectFiles
from ..timeout import Hang
from .records import Comparison, Detail, Ending, Example, Observation, Variation
from .values import Describer, can_change, type_name
from .variations import Slot
from .watcher import Watcher


class OutOfTime(Hang):
    """Raised in a trial that has waited for too long, which may be the machine's fault."""


class OutOfCpuTime(OutOfTime):
    """Raised in a trial that has computed for too long."""


@dataclass
class SeedRun:
    """What one run of a seed gave."""

    observations: list[Observation] = field(default_factory=list)
    detail: Detail | None = None
    hits: set[int] = field(default_factory=set)

    @property
    def has_reached(self) -> bool:
        return any(observation.points for observation in self.observations)


class Seed(Protocol):
    """Something that can be run again with other inputs."""

    name: str

    def reset(self) -> None:
        """Undo what the last run left behind."""

    def run(self, edits: Variation, focus: str) -> SeedRun: ...

    def list_slots(self) -> list[Slot]:
        """Return the inputs that the last run used."""


Attempt = Callable[[Seed], SeedRun]
"""A function that runs a seed with no edits, within a time limit."""


class SeedSource(Protocol):
    """The seeds of one kind that one test gives."""

    def find(self, attempt: Attempt) -> Iterator[Seed]:
        """Yield the seeds that are worth varying."""

    def get(self, name: str) -> Seed | None:
        """Return the seed that the search found under this name."""


class Observer:
    """Holds what one process needs in order to watch calls and to describe their results."""

    def __init__(self, project: ProjectFiles, comparison: Comparison) -> None:
        self.project = project
        self.comparison = comparison
        self.watcher = Watcher(project, comparison.functions)
        self.describer = Describer(project, comparison.ignored_attributes, comparison.may_vary)

    def observe(
        self,
        key: str,
        result: object,
        is_raised: bool,
        arguments: Sequence[object],
        points: tuple[int, ...],
        is_public: bool,
    ) -> Observation:
        describer = self.describer
        ending: Ending = "returned"
        place = ""
        if is_raised and isinstance(result, BaseException):
            if isinstance(result, (Hang, MemoryError)):
                ending = "hung" if isinstance(result, OutOfCpuTime) else "unknown"
                return Observation(key, ending, "", 0, 0, points, "", is_public)
            ending, place = "rejected" if describer.is_deliberate(result) else "crashed", describer.find_place(result)
        changeable = [argument for argument in arguments if can_change(argument)]
        state = describer.digest([describer.digest(argument) for argument in changeable]) if changeable else 0
        return Observation(key, ending, type_name(result), describer.digest(result), state, points, place, is_public)

    def describe(
        self, result: object, arguments: Mapping[str, object], examples: list[Example], state_examples: list[Example]
    ) -> Detail:
        changeable = {name: argument for name, argument in arguments.items() if can_change(argument)}
        state_views = [view for name, value in changeable.items() for view in self.describer.views(value, name)]
        return Detail(self.describer.views(result), examples, state_views, state_examples)


def find_secrets(frame: FrameType) -> set[str]:
    """Return the names of the frame's variables that seem to hold secrets. These are neither varied nor shown."""
    return {name for name in list(frame.f_locals) if is_secret(name, frame)}


def run_coroutine(coroutine: Coroutine[Any, Any, object]) -> object:
    """Run a coroutine in a loop of its own, even from inside a test that another loop is running."""
    import asyncio  # it is slow to import, and most projects do not need it

    outer = asyncio._get_running_loop()
    task = outer and asyncio.current_task(outer)
    if outer and task:
        asyncio._leave_task(outer, task)
    asyncio._set_running_loop(None)
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        loop.close()
        asyncio._set_running_loop(outer)
        if outer and task:
            asyncio._enter_task(outer, task)


def find_caches(project: ProjectFiles) -> list[Any]:
    """Return the project's functions that have a `functools` cache. A cached result would hide the changed code."""
    spaces = [vars(module) for module in list(sys.modules.values()) if type(module) is type(sys)]
    own = [space for space in spaces if project.relative(str(space.get("__file__") or "<none>"))]
    members = [value for space in own for value in list(space.values())]
    members += [value for kind in members if issubclass(type(kind), type) for value in vars(kind).values()]
    members += [member.__func__ for member in members if type(member) in (staticmethod, classmethod)]
    return [member for member in members if type(member).__name__ == "_lru_cache_wrapper"]
