"""Patches that pass the tests, and change something else."""

import subprocess
import sys

import pytest

from proofmend.behaviour.changed_code import ChangedCode
from proofmend.behaviour.gaps import describe_unshown
from proofmend.core.behaviour import DifferenceKind, GapCode
from proofmend.workspace.draft import Change, Draft
from tests.behaviour.support import by_function, compare, draft_of
from tests.support.programs import needs_python

pytestmark = pytest.mark.usefixtures("bubblewrap")

SHOP = """
    --- shop.py
    import functools

    class Version:
        def __init__(self, *parts):
            self._parts = parts

        @classmethod
        def parse(cls, text):
            return cls(*map(int, text.split(".")))

        def __getitem__(self, index):
            return self._parts[index]

    class Cart:
        def __init__(self):
            self.items = []

        def add(self, price):
            if price > 0:
                self.items.append(price)

    def make_checker(limit):
        def check(size):
            return size <= limit
        return check

    @functools.cache
    def label(count, plural="s"):
        return "item" + plural * (count != 1)

    async def fetch(size):
        return max(size, 0)

    def steps(count):
        while count > 0:
            count -= 1
        return count
    --- test_shop.py
    import asyncio
    import unittest

    import pytest

    from shop import Cart, Version, fetch, label, make_checker, steps

    @pytest.mark.parametrize("text, part, expected", [("1.2.3", slice(0, 2), (1, 2))])
    def test_slice(text, part, expected):
        version = Version.parse(text)
        assert version[part] == expected

    @pytest.fixture
    def cart():
        return Cart()

    def test_add(cart):
        cart.add(5)
        assert len(cart.items) == 1

    class TestChecker(unittest.TestCase):
        def setUp(self):
            self.check = make_checker(10)

        def test_small(self):
            self.assertTrue(self.check(3))

    def test_label():
        for count in [1]:
            assert label(count) == "item"

    class TestFetch(unittest.IsolatedAsyncioTestCase):
        async def test_fetch(self):
            self.assertEqual(await fetch(4), 4)

    def test_steps():
        assert steps(3) == 0
"""
HASTY = (
    (
        "shop.py",
        "        return self._parts[index]",
        "        if index.stop and index.stop < 0:\n            raise IndexError(index)\n"
        "        return self._parts[index]",
    ),
    ("shop.py", "price > 0", "price >= 0"),
    ("shop.py", "size <= limit", "size < limit"),
    ("shop.py", 'plural="s"', 'plural="es"'),
    ("shop.py", "max(size, 0)", "abs(size)"),
)


@pytest.mark.parametrize("python", ["OURS", "OLDEST", "NEWEST"])
async def test_a_patch_to_a_method_a_closure_a_default_and_async_code_shows_each_difference(project, python):
    found = await compare(project.write(SHOP), *HASTY, settings={"python": needs_python(python)})
    shown = by_function(found)

    assert (found.gaps, found.is_varied, found.expected) == ((), True, [])
    assert str(found.differences[0]) == "Version.parse('1.2.3')[0:-1] was (1, 2), now raises IndexError"
    assert (found.differences[0].kind, found.differences[0].lines) == (DifferenceKind.NOW_RAISES, (12, 13))
    assert str(shown["Cart.add"]) == "cart = Cart(); cart.add(0) left cart.items as [], now leaves cart.items as [0]"
    assert shown["make_checker"].change == "was True, now False"
    assert shown["make_checker"].call in ("make_checker(3)(3)", "make_checker(10)(10)")
    assert str(shown["label"]) == "label(0) was 'items', now 'itemes'"
    assert str(shown["fetch"]) == "await fetch(-1) was 0, now 1"
    assert all(difference.script for difference in found.differences)


async def test_a_script_prints_each_sides_result_and_a_pinning_test_passes_only_on_its_side(project):
    differences = (await compare(project.write(SHOP), *HASTY[:2], HASTY[4])).differences
    (project / "test_shop.py").unlink()
    for number, difference in enumerate(differences):
        (project / f"test_before_{number}.py").write_text(difference.test_of_before)
        (project / f"test_after_{number}.py").write_text(difference.test_of_after)

    def run(*arguments):
        command = [sys.executable, "-B", *arguments]
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=False).stdout

    def observe():
        lines = run("-m", "pytest", "-rp", "--tb=no").splitlines()
        passed = [line.split("_")[1] for line in lines if line.startswith("PASSED")]
        return passed, [run("-c", difference.script).strip() for difference in differences]

    assert observe() == (["before"] * 3, ["(1, 2)", "0", "[]"])
    (project / "shop.py").write_bytes(draft_of(project, *HASTY)["shop.py"].new)
    assert observe() == (["after"] * 3, ["IndexError(slice(0, -1, None))", "1", "[0]"])


async def test_a_loop_that_no_longer_ends_is_a_difference(project):
    found = await compare(project.write(SHOP), ("shop.py", "count > 0", "count != 0"))
    assert [str(difference) for difference in found.differences] == ["steps(-1) was -1, now does not end"]


async def test_a_changed_constant_decorator_or_table_shows_in_the_code_that_uses_it(project):
    project.write("""
        --- pytest.ini
        [pytest]
        pythonpath = src
        --- src/shop/__init__.py
        --- src/shop/rules.py
        FREE_FROM = 50

        def rounded(function):
            def wrapper(amount):
                return round(function(amount), 2)
            return wrapper

        def with_upper_case(names):
            return {*names, *(name.upper() for name in names)}

        CODES = with_upper_case(["save"])
        --- src/shop/prices.py
        from shop import rules

        def shipping(total):
            return 0 if total >= rules.FREE_FROM else 5

        @rules.rounded
        def tax(amount):
            return amount * 0.25

        def is_code(text):
            return text in rules.CODES
        --- test_prices.py
        from shop.prices import is_code, shipping, tax

        def test_prices():
            assert shipping(10) == 5
            assert tax(2.0) == 0.5
            assert is_code("save")
    """)
    edits = (("= 50", "= 60"), ("amount), 2)", "amount), 1)"), ("name.upper()", "name.title()"))
    shown = by_function(await compare(project, *(("src/shop/rules.py", *edit) for edit in edits)))

    assert (str(shown["FREE_FROM"]), shown["FREE_FROM"].lines) == ("shipping(50) was 0, now 5", (1,))
    assert shown["rounded"].call.startswith("tax(")
    assert str(shown["with_upper_case"]) in (
        "is_code('SAVE') was True, now False",
        "is_code('Save') was False, now True",
    )
    assert "sys.path[:0] = ['src']" in shown["FREE_FROM"].script


async def test_a_refactoring_shows_nothing_though_results_are_unsteady_and_private_terms_change(project):
    project.write("""
        --- shop.py
        import random
        import time

        def _split(text):
            return text.split(",")

        def count(text):
            total = 0
            for part in _split(text):
                total += len(part)
            return total

        def double(number):
            return number + number

        class Basket:
            def __init__(self, size):
                self._size = size
                self.made = time.time()

            def size(self):
                return self._size

        def token():
            return random.randrange(10**9)

        def save(folder, text):
            with open(folder / "note", "x") as file:
                file.write(text)

        def unused(number):
            return number
        --- rates.json
        1
        --- test_shop.py
        from shop import Basket, count, double, save, token

        def test_all(tmp_path):
            assert count("a,bc") == 3
            assert double(2) == 4
            assert Basket(3).size() == 3
            assert token() >= 0
            save(tmp_path, "hello")
            assert (tmp_path / "note").read_text() == "hello"
    """)
    found = await compare(
        project,
        ("shop.py", 'text.split(",")', 'tuple(map(len, text.split(",")))'),
        ("shop.py", "total += len(part)", "total += part"),
        ("shop.py", "number + number", "number * 2 + 0"),  # this differs only for text, which is no sane input
        ("shop.py", "self._size = size", "self._length = size"),
        ("shop.py", "return self._size", "return self._length"),
        ("shop.py", "random.randrange(10**9)", "int(random.random() * 10**9)"),
        ("shop.py", "file.write(text)", "print(text + '', end='', file=file)"),
        ("shop.py", "    return number\n", "    return +number\n"),
        ("rates.json", "1", "2"),
    )

    assert found.differences == ()
    assert found.compared > 100
    assert found.extent.startswith("No difference was seen in ")
    gaps = {gap.code: gap.text for gap in found.gaps}
    assert gaps.keys() == {GapCode.NOT_PYTHON, GapCode.NOT_REACHED, GapCode.UNSTEADY}
    assert gaps[GapCode.NOT_REACHED] == "not compared: unused, since no test was seen to call it"
    assert "token" in gaps[GapCode.UNSTEADY]


async def test_two_rival_drafts_are_told_apart_by_an_input(project):
    rival = draft_of(project.write(SHOP), ("shop.py", "max(size, 0)", "max(size, 1)"))
    found = await compare(project, ("shop.py", "max(size, 0)", "max(size, 2)"), against=rival)
    assert [str(difference) for difference in found.differences] == ["await fetch(0) was 1, now 2"]


async def test_where_code_stands_and_how_it_is_spelt_is_no_behaviour(project):
    project.write("""
        --- old.py
        import traceback
        import warnings

        def report(number):
            warnings.warn("It is going away.")
            try:
                error = ValueError(number)
                raise error
            except ValueError:
                return traceback.format_exc()
        --- test_old.py
        import warnings
        from old import report

        def test_report():
            with warnings.catch_warnings(record=True) as seen:
                warnings.simplefilter("always")
                assert "ValueError" in report(1)
            assert seen[0].lineno
    """)
    edits = ("def report", "\n\ndef report"), ("error =", "fault ="), ("raise error", "raise fault")
    found = await compare(project, *(("old.py", *edit) for edit in edits))
    assert (found.differences, found.compared > 10) == ((), True)


async def test_an_array_is_shown_without_its_line_breaks(project):
    project.write("""
        --- grid.py
        import numpy as np
        def square(corner):
            return np.array([[1, 2], [3, corner]])
        --- test_grid.py
        from grid import square
        def test_square():
            assert square(4).shape == (2, 2)
    """)
    found = await compare(project, ("grid.py", "3, corner", "0, corner"))
    assert "was array([[1, 2], [3, 4]]), now array([[1, 2], [0, 4]])" in str(found.differences[0])


async def test_cells_that_a_tables_repr_leaves_out_are_compared_and_shown(project):
    project.write("""
        --- sales.py
        import numpy as np
        import pandas as pd
        def wide():
            return pd.DataFrame({f"month_{n}": [n + (n == 15)] for n in range(30)}).astype("int32")
        def long():
            return pd.Series([row == 20 for row in range(300)], dtype="int8")
        def precise():
            return pd.DataFrame({"rate": [0.123456781]}, dtype="Float64")
        def large():
            return np.arange(2000) == 30
        def wider():
            return pd.DataFrame({n: [n == 145] for n in range(200)}).astype("int8")
        def same():
            return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=3), "who": [object()] * 3})
        --- test_sales.py
        import sales
        def test_none_is_empty():
            assert len(sales.wide()) and len(sales.long()) and len(sales.precise())
            assert len(sales.large()) and len(sales.wider()) and len(sales.same())
    """)
    edits = ("n == 15", "n == 16"), ("row == 20", "row == 21"), ("81]", "82]"), ("== 30", "== 31")
    edits += ("== 145", "== 146"), ("[object()] * 3", "3 * [object()]")
    found = await compare(project, *(("sales.py", *edit) for edit in edits))
    assert found.limits == ["some results that involve wider differ, but too far inside a large value to be shown"]
    assert {name: str(difference) for name, difference in by_function(found).items()} == {
        "wide": "wide()['month_15'].tolist() was [16], now [15]",
        "long": "long().head(200).tolist()[20] was 1, now 0",
        "precise": "precise()['rate'].tolist() was [0.123456781], now [0.123456782]",
        "large": "large().flat[:200].tolist()[30] was True, now False",
    }


def test_a_modules_list_of_exports_is_nothing_to_compare():
    change = Draft({"shop.py": Change(b"__all__ = ['a']\nRATE = 1\n", b"__all__ = ['a', 'b']\nRATE = 2\n")})
    assert list(ChangedCode(change, [], lambda path: None).subjects) == [("shop.py", "RATE")]


def test_a_gap_reads_right_for_what_is_no_function():
    gap = describe_unshown(GapCode.UNSTEADY, [("shop.py", "sys"), ("cart.py", "sys"), ("shop.py", "<module>")])
    assert gap.text.startswith("not compared: some calls that involve sys, shop.py, since the results differ")
