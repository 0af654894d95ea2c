import collections
import dataclasses
import datetime
import enum
import types
from decimal import Decimal

import pytest

from proofmend.probe.safe_repr import show


@dataclasses.dataclass(slots=True)
class Point:
    x: int
    y: object


class Colour(enum.Enum):
    RED = 1


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"a": [1, (2,)], 3: {4}}, "{'a': [1, (2,)], 3: {4}}"),
        (list(range(100)), "[0, 1, 2, 3, 4, 5, 6, 7, ... 92 more]"),
        (Point(1, Decimal("2.50")), "Point(x=1, y=Decimal('2.50'))"),
        (collections.Counter("aa"), "Counter({'a': 2})"),
        ([Colour.RED, KeyError("k"), set(), None], "[Colour.RED, KeyError('k',), set(), None]"),
        ("x" * 1000, "'" + "x" * 156 + "..."),
    ],
    ids=range(6),
)
def test_values_read_as_they_would_be_written(value, shown):
    assert show(value) == shown


def test_a_flag_with_no_name_is_shown_by_its_value():
    assert show(enum.Flag("Mode", "READ WRITE")(0)) == "Mode(0)"


def test_a_cycle_ends():
    loop = []
    loop.append(loop)
    assert show(loop) == "[[[<list>]]]"


def test_none_of_the_values_own_code_runs():
    ran = []

    class Lazy(list):
        __class__ = property(lambda self: ran.append("class"))
        __repr__ = __iter__ = __len__ = __getattr__ = lambda self, *_: ran.append("method")

    numbers = iter([1, 2])
    assert show([Lazy([7]), numbers]) == "[Lazy([7]), <list_iterator>]"
    assert (ran, list(numbers)) == ([], [1, 2])


def test_nor_does_the_code_of_what_a_plain_value_holds():
    class Zone(datetime.tzinfo):
        def __repr__(self):
            raise SystemExit

    assert show(datetime.time(9, tzinfo=Zone())) == "datetime.time(9, 0, tzinfo=<Zone>)"
    assert show(slice(Zone(), 2)) == "slice(<Zone>, 2, None)"


def test_a_lazy_module_stays_unloaded():
    class Lazy(types.ModuleType):
        def __getattribute__(self, name):
            raise SystemExit

    assert show([Lazy("heavy"), Lazy, len]) == "[<heavy>, <Lazy>, <function len>]"
