"""The records of a comparison: the request for one side, and what the probe reports of it.

A *seed* is something that can be run again with other inputs: some statements of a test, or one recorded call. A *slot*
is one of its inputs. A *trial* is one run of a seed. A *point* is Proofmend's number for a piece of watched code.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Union

BODY, CALL, OWN = "body", "call", "own"
"""How a seed's name begins: a test's statements, a copy of a recorded call, or that call as the test itself made it."""

Ending = Literal["returned", "rejected", "crashed", "hung", "unknown"]
"""`rejected` is an exception that was raised on purpose, and `crashed` is any other."""


_NEGATIVE = re.compile(r"(\w+\((\w+=)?'?)?-")
"""Matches the source of a negative number, also as in `Decimal('-5')` and `timedelta(days=-1)`."""


class Edit(NamedTuple):
    """A change to one value in a slot."""

    slot: str
    path: tuple[int, ...]
    """The positions that lead to the value, if it is inside a container."""
    was: str
    value: str
    """The new value as source code. With `pick`, it is only for people to read."""
    pick: tuple[int, ...] | None = None
    """The positions of the items that a container keeps, or of the member that replaces an enum's."""
    is_retyped: bool = False
    is_large: bool = False

    @property
    def is_text(self) -> bool:
        return self.pick is None and self.value.endswith(("'", '"'))

    @property
    def is_made_negative(self) -> bool:
        return bool(_NEGATIVE.match(self.value) and not _NEGATIVE.match(self.was))


Variation = tuple[Edit, ...]


class Replay(NamedTuple):
    """A request to repeat a trial."""

    seed: str
    edits: Variation
    focus: str = ""
    """The key of the observation whose `Detail` is wanted."""


class WatchedFunction(NamedTuple):
    """A function that has changed, or that uses something that has."""

    file: str
    name: str
    first_line: int
    points: list[int]
    """The point of each of its lines."""


@dataclass(frozen=True)
class Hints:
    """What the changed code mentions, with the most telling first."""

    strings: list[str] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    """The instructions for one side of a comparison."""

    functions: list[WatchedFunction]
    seconds: float
    """For the search, the time for the whole comparison. For a replay, the time from the end of collection."""
    may_vary: bool
    is_new_side: bool
    names: dict[str, int] = field(default_factory=dict)
    """The point of each changed name that is no function, such as a constant."""
    changed_points: list[int] = field(default_factory=list)
    ignored_attributes: list[str] = field(default_factory=list)
    first_tests: list[str] = field(default_factory=list)
    words: dict[str, float] = field(default_factory=dict)
    """The weight of each name or word that suggests that a test reaches the change."""
    hints: Hints = field(default_factory=Hints)
    replays: dict[str, list[Replay]] | None = None
    """The trials to repeat, by test. None asks for a search."""
    is_confirming: bool = False

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Comparison:
        read = cls(**fields)
        replays = read.replays and {
            test: [Replay(seed, tuple(Edit(*edit) for edit in edits), focus) for seed, edits, focus in wanted]
            for test, wanted in read.replays.items()
        }
        functions = [WatchedFunction(*function) for function in read.functions]
        return replace(read, functions=functions, hints=Hints(**fields["hints"]), replays=replays)


class Observation(NamedTuple):
    """What one call or other expression gave in a trial."""

    key: str
    """The same expression has the same key on both sides."""
    ending: Ending
    type: str
    digest: int
    state: int
    """A digest of the arguments afterwards, or 0 if they were not looked at."""
    points: tuple[int, ...]
    place: str
    """Where in the project an exception was raised, as `file:function:line`."""
    is_public: bool


@dataclass(frozen=True)
class View:
    """A value, or a part of one, as text."""

    path: str
    """What leads to the part, such as `.items[0]`."""
    digest: int
    text: str
    has_repr: bool


@dataclass(frozen=True)
class Example:
    """Source code that leads up to an observed expression."""

    preamble: list[str]
    """The imports and definitions."""
    setup: list[str]
    expression: str
    is_complete: bool
    """All its names are defined, so it is worth running as a script."""


@dataclass(frozen=True)
class Detail:
    """All that is needed to show one observation. Each list of examples has the shortest first."""

    views: list[View]
    examples: list[Example]
    state_views: list[View]
    state_examples: list[Example]
    """These keep the arguments in variables, with which the paths of `state_views` begin."""


@dataclass(frozen=True)
class Trial:
    """One run of a seed."""

    test: str
    seed: str
    edits: Variation
    observations: list[Observation]
    seconds: float = 0
    focus: str = ""
    detail: Detail | None = None


@dataclass(frozen=True)
class SearchEnded:
    """The last record of a search."""

    reached: list[int]
    """The points that any test ran."""
    has_seen_all_tests: bool
    seconds: float
    """The time that went on the trials."""
    import_folders: list[str]
    """The project's folders on `sys.path`."""
    has_started_processes: bool = False
    """Some test started another process, whose calls were not watched."""


@dataclass(frozen=True)
class ComparisonFailed:
    """The probe's own code raised an exception while it worked on one test."""

    test: str
    error: str


ComparisonRecord = Union[Trial, SearchEnded, ComparisonFailed]
COMPARISON_RECORDS = (Trial, SearchEnded, ComparisonFailed)
