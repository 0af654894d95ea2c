"""Lists the values that are near a given one and have its type, with those most likely to show a fault first."""

from __future__ import annotations

import datetime
import decimal
import fractions
import itertools
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random
from typing import Any, TypeVar

from .records import Hints

T = TypeVar("T")

_PIECE = re.compile(r"[0-9]+|[^\W0-9_]+|\s+|.", re.DOTALL)
_PUNCTUATION = (" ", "-", ",", ".", "_", "\n", "/", "'", '"', "\\", ":", "%", "é", "0", "(", "$", "{", "\t", "#", "日")
_RANDOM_TEXTS = 120
_BEYOND_FLOATS = 10**400


def take_turns(sources: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first item of each source, then the second of each, and so on."""
    waiting = deque(map(iter, sources))
    while waiting:
        for item in itertools.islice(source := waiting.popleft(), 1):
            yield item
            waiting.append(source)


def find_nearby(value: Any, hints: Hints, random: Random) -> Iterator[Any]:
    """Yield values to try in place of this one. Some may be repeated, or equal to it."""
    kind = type(value)
    if kind is bool:
        yield not value
    elif kind is int:
        yield from _vary_integer(value, hints, random)
    elif kind is float and math.isfinite(value):
        yield from _vary_float(value, hints, random)
    elif kind is str:
        yield from _vary_text(value, hints, random)
    elif kind is bytes:
        yield from (text.encode("latin-1", "replace") for text in _vary_text(value.decode("latin-1"), hints, random))
    elif kind is fractions.Fraction or (kind is decimal.Decimal and value.is_finite()):
        with suppress(OverflowError):
            yield from (kind(f"{number:.10g}") for number in _vary_float(float(value), hints, random))
    elif kind is datetime.timedelta:
        for seconds in _vary_float(value.total_seconds(), hints, random):
            for unit in ("seconds", "days"):
                with suppress(OverflowError):
                    yield datetime.timedelta(**{unit: seconds})
    elif kind in (datetime.date, datetime.datetime, datetime.time):
        yield from _vary_moment(value)
    elif kind is range:
        yield from (range(value.start, stop, value.step) for stop in (value.start, value.stop - 1, value.stop + 1))


def _vary_integer(number: int, hints: Hints, random: Random) -> Iterator[int]:
    usual = (0, 1, number + 1, number - 1, -1, -number, 2, -2, 2 * number, number // 2, 3, 10, 100, 1000)
    limits = (int(hint) + step for hint in hints.numbers for step in (0, 1, -1))
    around = (number + sign * step for step in range(2, 9) for sign in (1, -1))
    yield from take_turns((usual, limits))
    yield from take_turns((around, (10**6 - 1, 2**63, _BEYOND_FLOATS, -(10**6))))
    reach = 2 * min(abs(number), 10**18) + 10
    yield from (random.randint(0, reach) for _ in range(15))


def _vary_float(number: float, hints: Hints, random: Random) -> Iterator[float]:
    whole = float(round(number))
    usual = (0.0, -number, whole, whole + 0.5, 1.0, 0.5, number + 1, number - 1, 2.5, whole + 0.005, whole - 0.001)
    limits = (round(hint + step, 6) for hint in map(float, hints.numbers) for step in (0, 0.01, -0.01))
    scaled = (number * factor for factor in (10, 0.1, 1000, 0.001, 1e9))
    yield from take_turns((usual, limits, (float(f"{each:.12g}") for each in scaled)))
    reach = 2 * min(abs(number), 1e15) + 1
    yield from (round(random.uniform(0, reach), random.randint(1, 4)) for _ in range(15))


def _vary_moment(moment: Any) -> Iterator[Any]:
    changes: list[dict[str, int]] = [
        *({"month": 12, "day": 31}, {"month": 1, "day": 1}, {"year": 2024, "month": 2, "day": 29}, {"day": 1}),
        *({"hour": 0, "minute": 0, "second": 0}, {"hour": 23, "minute": 59, "second": 59}, {"hour": 12}),
        *({"microsecond": 1}, {"microsecond": 999_999}, {"year": 1969}),
    ]
    for change, days in itertools.zip_longest(changes, (1, -1, 2, 3, 7, 30, -30, 365, -365), fillvalue=0):
        with suppress(TypeError, ValueError, OverflowError):  # a date has no hour, and a time has no day
            yield moment.replace(**change)  # type: ignore[arg-type]
        with suppress(TypeError, OverflowError):
            yield moment + datetime.timedelta(days)


def _vary_text(text: str, hints: Hints, random: Random) -> Iterator[str]:
    pieces = _PIECE.findall(text) or [""]
    usual = ("", text.upper(), f" {text} ", text[:-1], text[1:], text.lower(), text + text, text[:1], text.title())
    hinted = take_turns(_place_token(token, pieces, random) for token in hints.strings[:8])
    later = take_turns(_place_token(token, pieces, random) for token in hints.strings[8:])
    marked = take_turns(_place_token(token, pieces, random) for token in _PUNCTUATION)
    numbers = take_turns(
        _vary_digits(pieces, place, hints, random)
        for place, piece in enumerate(pieces)
        if piece[:1] in set("0123456789")
    )
    yield from take_turns((usual, hinted, numbers, _rearrange(pieces, random), marked, later))
    tokens = [*hints.strings, *hints.strings[:8], *_PUNCTUATION, *pieces[:20]]
    for _ in range(_RANDOM_TEXTS):
        mixed = list(pieces)
        for _ in range(random.randint(2, 3)):
            place = random.randrange(len(mixed) + 1)
            mixed[place : place + random.randint(0, 1)] = [random.choice(tokens)]
        yield "".join(mixed)


def _splice(pieces: list[str], start: int, stop: int, middle: str) -> str:
    return "".join((*pieces[:start], middle, *pieces[stop:]))


def _place_token(token: str, pieces: list[str], random: Random) -> Iterator[str]:
    """Yield the text with the token in place of a piece like it, between two pieces, at either end, and alone."""
    text, is_word = "".join(pieces), token[:1].isalnum()
    alike = [place for place, piece in enumerate(pieces) if piece[:1].isalnum() == is_word and not piece.isspace()]
    gap = " " if is_word and " " in text else ""
    replaced = (_splice(pieces, at, at + 1, token) for at in random.sample(alike, min(len(alike), 4)))
    places = random.sample(range(len(pieces)), min(len(pieces), 4))
    inserted = (_splice(pieces, at, at, f"{gap}{token}{gap}") for at in places)
    inside = random.randint(1, max(1, len(text) - 1))
    others = [text + gap + token, token, text[:inside] + token + text[inside:], token + gap + text]
    random.shuffle(others)
    yield from take_turns((replaced, others, inserted))


def _vary_digits(pieces: list[str], place: int, hints: Hints, random: Random) -> Iterator[str]:
    digits = pieces[place][:18]
    number, size = int(digits), len(digits)
    usual = ["0", str(number + 1).zfill(size), "9" * size, f"0{digits}", f"{digits}0", f"-{digits}", f"{digits}.5"]
    limits = [str(abs(int(hint)) + step) for hint in hints.numbers[:6] for step in (0, 1)]
    drawn = (str(random.randrange(10**length)).zfill(length) for length in (size, size + 3, size, 6) * 3)
    yield from (_splice(pieces, place, place + 1, other) for other in take_turns((usual, drawn, limits)))


def _rearrange(pieces: list[str], random: Random) -> Iterator[str]:
    for place in random.sample(range(len(pieces)), min(len(pieces), 12)):
        piece = pieces[place]
        yield _splice(pieces, place, place + 1, "")
        yield _splice(pieces, place, place + 1, piece * 2)
        yield "".join(pieces[: place + 1])
        yield _splice(pieces, place, place + 1, piece.swapcase())
        yield _splice(pieces, place, place + 1, random.choice(pieces))
