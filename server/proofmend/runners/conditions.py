"""The conditions under which a test is repeated.

The conditions come in a fixed sequence, so the same draft gets the same count each time.
"""

import calendar
import random
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import count, islice

from proofmend.probe.records import Conditions
from proofmend.sandbox.sandbox import Sandbox


def list_conditions(sandbox: Sandbox, number: int, shifts_clock: bool) -> list[Conditions]:
    """Return the first conditions of the sequence. A hash seed that the user has set stays as it is.

    With a service allowed, random values are left to chance: the same ones again could clash with rows that it kept.
    """
    moments: Sequence[float | None] = list(islice(_moments(), number)) if shifts_clock else [None] * number
    return [
        Conditions(seed if sandbox.chooses_hash_seed else None, None if sandbox.services else seed, moment)
        for seed, moment in enumerate(moments, start=1)
    ]


def describe_moment(conditions: Conditions) -> str:
    if conditions.clock is None:
        return "now"
    return f"on {datetime.fromtimestamp(conditions.clock):%A %Y-%m-%d at %H:%M}"


def _moments() -> Iterator[float | None]:
    """Yield the present, then the coming times at which code most often goes wrong, then others in the next year."""
    today = date.today()
    days = [today + timedelta(days=ahead) for ahead in range(1, 4 * 366)]

    def first_of(month: int, day: int) -> date:
        return next(each for each in days if (each.month, each.day) == (month, day))

    def weekday_in(month: int, weekday: int, first_day: int) -> date:
        return next(d for d in days if (d.month, d.weekday()) == (month, weekday) and d.day >= first_day)

    late, early, noon = time(23, 59), time(0, 0, 30), time(12, 30)
    sunday = calendar.SUNDAY
    hard = [
        *((weekday_in(6, weekday, 10), noon) for weekday in (calendar.WEDNESDAY, calendar.SATURDAY, sunday)),
        (weekday_in(9, calendar.MONDAY, 1), time(9, 5)),
        (weekday_in(11, calendar.FRIDAY, 13), time(18, 45)),
        *((first_of(12, 31), late), (first_of(1, 1), early), (first_of(1, 31), noon), (first_of(2, 28), late)),
        *((first_of(2, 29), noon), (first_of(3, 1), early), (first_of(3, 31), noon), (first_of(4, 30), late)),
        *((first_of(7, 15), time(5, 30)), (first_of(12, 15), time(15, 10))),
        # Summer time begins and ends on these days, in North America and in Europe.
        *((weekday_in(month, sunday, day), time(3, 30)) for month, day in ((3, 8), (3, 25), (10, 25), (11, 1))),
    ]
    yield None
    yield from (datetime.combine(day, hour).timestamp() for day, hour in hard)
    for seed in count():
        chance = random.Random(seed)
        day = first_of(chance.randint(1, 12), chance.randint(1, 28))
        yield datetime.combine(day, time(chance.randrange(24), chance.randrange(60), 30)).timestamp()
