"""Lists the variations of a seed's inputs. The list is finite, and is the same every time."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from random import Random
from typing import Any

from .edits import apply_edits, parts_of
from .literals import to_source
from .nearby import find_nearby, take_turns
from .records import Edit, Hints, Variation

_MOST_VARIATIONS = 1500
_MOST_PAIRS = 400
_MOST_PARTS = 12
_MOST_PLACES = 80
_DEPTH = 4
_PAIRED_EDITS = 40
"""A pair is drawn from this many of the first edits of each of two values."""
_FEW = 3
_LARGE = 1000
_OF_TYPE: dict[str, object] = {"bool": False, "int": 1, "float": 1.5, "str": "a"}


@dataclass(frozen=True)
class Slot:
    """One input of a seed, with the value that the test gives it."""

    name: str
    value: object
    has_own_parts: bool = False
    """It is a container whose items are slots of their own."""
    parameter: str = ""
    """The name of the optional parameter, if the test leaves it out. The value is then its default."""
    annotation: str = ""


@dataclass(frozen=True)
class _Place:
    slot: Slot
    path: tuple[int, ...]
    value: Any
    is_index: bool = False
    """It is a part of a slice, where None and a number are equally right."""


def list_variations(slots: Sequence[Slot], hints: Hints, seed: str) -> Iterator[Variation]:
    """Yield single edits of each value in turn. After the first few, edits of several values are mixed in."""
    places = list(islice(take_turns(_find_places(slot, (), slot.value) for slot in slots), _MOST_PLACES))

    def edits_of(place: _Place) -> Iterator[Edit]:
        edits = _list_edits(place, hints, Random(f"{seed} {place.slot.name} {place.path}"))
        is_unrelated = place.slot.parameter and place.slot.parameter not in hints.names
        return islice(edits, _FEW) if is_unrelated else edits

    singles: Iterator[Variation] = ((edit,) for edit in take_turns(map(edits_of, places)))
    first = islice(singles, 6 * len(places))
    together = _edit_together(places, hints, Random(seed))
    pairs = _draw_pairs((list(islice(edits_of(place), _PAIRED_EDITS)) for place in places), Random(seed))
    return islice(chain(first, take_turns((singles, singles, together, singles, pairs))), _MOST_VARIATIONS)


def _find_places(slot: Slot, path: tuple[int, ...], value: object, is_index: bool = False) -> Iterator[_Place]:
    yield _Place(slot, path, value, is_index)
    if not slot.has_own_parts and len(path) < _DEPTH:
        for position, part in enumerate((parts_of(value) or [])[:_MOST_PARTS]):
            yield from _find_places(slot, (*path, position), part, type(value) is slice)


def _list_edits(place: _Place, hints: Hints, random: Random) -> Iterator[Edit]:
    value, slot = place.value, place.slot
    was = to_source(value) or ""
    if type(value) in (list, tuple, dict, set, frozenset) or isinstance(value, enum.Enum):
        for pick in dict.fromkeys(_list_picks(value)):
            edit = Edit(slot.name, (), was, "", pick)
            yield edit._replace(path=place.path, value=to_source(apply_edits(value, [edit])) or "")
    elif was and type(value) is not slice:
        seen = {was}
        for other, is_retyped in _list_values(place, hints, random):
            if (source := to_source(other)) and source not in seen:
                seen.add(source)
                yield Edit(slot.name, place.path, was, source, None, is_retyped, _is_large(other, value))


def _is_large(value: object, before: object) -> bool:
    if not isinstance(value, (int, float)):
        return False
    return abs(value) >= _LARGE and not (isinstance(before, (int, float)) and abs(value) <= 10 * abs(before))


def _list_values(place: _Place, hints: Hints, random: Random) -> Iterator[tuple[object, bool]]:
    """Yield each value to try, and whether its type is one that the code may never have been meant to take."""
    value = place.value
    words = re.findall(r"\w+", "" if place.path else place.slot.annotation)
    declared = [1] if place.is_index else [_OF_TYPE[word] for word in words if word in _OF_TYPE]
    is_container = "[" in re.sub(r"(Optional|Union)\[", "", place.slot.annotation)
    starts = [value] if value is not None else [] if is_container else declared
    kept = take_turns(chain([start], find_nearby(start, hints, random)) for start in starts)
    if value is not None and (place.is_index or "None" in words or "Optional" in words):
        kept = chain([None], kept)
    yield from ((other, False) for other in islice(kept, 10))
    # A number never replaces text: as a file's name, it would open and close one of our descriptors.
    retyped = [None, "a"] if value is not None else ["a", 1.5]
    yield from ((other, True) for other in (math.nan, math.inf) if type(value) in (int, float))
    yield from ((other, True) for other in retyped if type(other) is not type(value))
    yield from ((other, False) for other in kept)


def _list_picks(value: Any) -> Iterator[tuple[int, ...]]:
    if isinstance(value, enum.Enum):
        yield from ((place,) for place, member in enumerate(type(value)) if member is not value)
        return
    whole = tuple(range(len(value)))
    picks = [(), whole[:1], whole[1:], whole[:-1], whole[::-1]]
    if type(value) in (list, tuple):
        picks += [whole + whole[-1:], whole[:1] + whole, whole * 3, whole[1:] + whole[:1]]
    picks += [whole[:place] + whole[place + 1 :] for place in whole[:_MOST_PARTS]]
    yield from (pick for pick in picks if pick != whole)


def _edit_together(places: Sequence[_Place], hints: Hints, random: Random) -> Iterator[Variation]:
    """Yield the same edit of all the values that are equal, or share a word, which keeps a key and its use in step."""
    sharing: dict[tuple[type, Any], list[_Place]] = {}
    for place in places:
        if type(place.value) is str:
            for word in dict.fromkeys(re.findall(r"[^\W_]+|[^\w\s]", place.value)):
                sharing.setdefault((str, word), []).append(place)
        elif type(place.value) in (int, float) and not place.slot.parameter:
            sharing.setdefault((type(place.value), place.value), []).append(place)

    def vary(shared: Any, group: list[_Place]) -> Iterator[Variation]:
        for other in islice(find_nearby(shared, hints, random), _PAIRED_EDITS):
            edits = []
            for place in group:
                new = place.value.replace(shared, other) if type(shared) is str else other
                was, source = to_source(place.value), to_source(new)
                if was and source and source != was:
                    edits.append(Edit(place.slot.name, place.path, was, source, is_large=_is_large(new, shared)))
            if edits:
                yield tuple(edits)

    return take_turns(vary(shared, group) for (_, shared), group in sharing.items() if len(group) > 1)


def _draw_pairs(edits_by_place: Iterable[list[Edit]], random: Random) -> Iterator[Variation]:
    pools = [[edit for edit in edits if not (edit.is_retyped or edit.is_large)] for edits in edits_by_place]
    pools = [pool for pool in pools if pool]
    seen = set()
    for _ in range(_MOST_PAIRS if len(pools) > 1 else 0):
        chosen = sorted(random.sample(range(len(pools)), min(len(pools), random.choice((2, 2, 3)))))
        # The first edits of a value are the likeliest, so they are drawn most often.
        edits = tuple(pools[place][int(len(pools[place]) * random.random() ** 2)] for place in chosen)
        if edits not in seen:
            seen.add(edits)
            yield edits
