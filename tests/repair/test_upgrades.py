"""A fix without a model after a library has been upgraded, with pytest in the sandbox."""

import pytest

from tests.support.project import changed_lines, parse_files

LIBRARY = """
    --- arrays/__init__.py
    import warnings
    from . import errors
    inf, nan = float("inf"), float("nan")
    _GONE = {"Inf": "inf", "NaN": "nan"}
    def __getattr__(name):
        if name in _GONE:
            raise AttributeError(f"`ar.{name}` was removed in the 2.0 release. Use `ar.{_GONE[name]}` instead.")
        if name == "simpsonf":
            raise AttributeError("`ar.simpsonf` was removed. Use `ar.simpson` with a proper dtype instead.")
        if name == "float":
            raise AttributeError("module 'arrays' has no attribute 'float'. To avoid this, use `float` by itself.")
        raise AttributeError(f"module 'arrays' has no attribute {name!r}")
    def hours(freq):
        if "H" in freq:
            raise ValueError("'H' is no longer supported. Please use 'h' instead.")
        return int(freq[:-1])
    def join(items, lineterminator=""):
        return lineterminator.join(items)
    def simpson(values):
        return sum(values)
    class Frame:
        def applymap(self):
            warnings.warn("Frame.applymap has been deprecated. Use Frame.map instead.", FutureWarning, stacklevel=2)
        def swap(self, first):
            warnings.warn("Frame.swap is deprecated. Use Frame.map instead.", FutureWarning, stacklevel=2)
        def map(self):
            return 1
    --- arrays/errors.py
    class RankError(Exception):
        pass
    --- arrays-2.0.dist-info/METADATA
    Name: arrays
    Version: 2.0
    --- arrays-2.0.dist-info/RECORD
    arrays/__init__.py,,
"""


@pytest.fixture
def upgraded(project):
    site = project.make_venv()
    for path, text in parse_files(LIBRARY).items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(text)
    return project.write("--- pytest.ini\n[pytest]\nfilterwarnings = error\n")


def added(result):
    return [line[1:].strip() for line in changed_lines(result["diff"]) if line[0] == "+"]


async def test_one_replacement_after_another_is_made_in_every_file(upgraded):
    result = await upgraded.write("""
        --- limits.py
        from arrays import Inf, RankError
        TOP = Inf
        --- report.py
        import arrays as ar
        import limits
        def render(frame):
            return ar.join("ab", line_terminator="-"), ar.hours("2H"), frame.applymap()
        def never_run():
            return ar.Inf, ar.NaN
        def for_old_versions():
            return ar.Inf if hasattr(ar, "Inf") else None
        --- test_report.py
        import arrays, report
        def test_render():
            assert report.render(arrays.Frame()) == ("a-b", 2, 1)
        def unused():
            return arrays.Inf
    """).fix()
    assert added(result) == [
        "from arrays import inf",
        "from arrays.errors import RankError",
        "TOP = inf",
        'return ar.join("ab", lineterminator="-"), ar.hours("2h"), frame.map()',
        "return ar.inf, ar.NaN",
    ]
    assert (result["verdict"], result["unrun"]) == ("verified", [{"file": "report.py", "lines": [6]}])
    for words in ("7 places in 2 files", "`Inf` in report.py", "`Inf` in test_report.py", "`arrays.NaN` in report.py"):
        assert words in result["summary"]


async def test_a_test_that_fails_on_its_own_use_is_changed_and_needs_a_review(upgraded):
    upgraded.write("--- test_top.py\nimport arrays\ndef test_top():\n    assert arrays.Inf > 1\n")
    result = await upgraded.fix()
    assert (result["verdict"], added(result)) == ("needs-review", ["assert arrays.inf > 1"])


async def test_a_replacement_that_takes_other_arguments_is_not_offered(upgraded):
    result = await upgraded.write("""
        --- turn.py
        def turn(frame):
            return frame.swap(0)
        --- test_turn.py
        import arrays, turn
        def test_turn():
            assert turn.turn(arrays.Frame()) == 1
    """).fix()
    assert (result["verdict"], result["diff"]) == ("failed", "")
    assert "the error names `Frame.map`" in result["reasons"][0]


async def test_a_name_that_is_guessed_from_its_spelling_needs_a_review_unless_a_test_uses_it(upgraded):
    upgraded.write("""
        --- area.py
        from arrays import simps
        def area(values):
            return simps(values)
        --- test_area.py
        import area
        def test_area():
            assert area.area([1, 2]) == 3
    """)
    result = await upgraded.fix()
    assert added(result) == ["from arrays import simpson", "return simpson(values)"]
    assert "nearest in spelling: `simpson`" in result["summary"]
    result = await upgraded.edit("test_area.py", "area.area([1, 2]) == 3", "area").fix()
    assert (result["verdict"], "no test uses it" in result["reasons"][0]) == ("needs-review", True)


async def test_a_guess_needs_a_review_where_the_library_asks_for_more_than_a_new_name(upgraded):
    result = await upgraded.write("""
        --- area.py
        from arrays import simpsonf
        def area(values):
            return simpsonf(values)
        --- test_area.py
        import area
        def test_area():
            assert area.area([1, 2]) == 3
    """).fix()
    assert (result["verdict"], "with a proper dtype" in result["reasons"][0]) == ("needs-review", True)


async def test_a_change_to_a_constant_that_another_module_reads_needs_a_review(upgraded):
    result = await upgraded.write("""
        --- shifts.py
        import arrays
        STEP = "8H"
        def length():
            return arrays.hours(STEP)
        --- export.py
        from shifts import STEP
        def iso_duration():
            return "PT" + STEP
        --- test_shifts.py
        import shifts
        def test_length():
            assert shifts.length() == 8
    """).fix()
    assert (result["verdict"], added(result)) == ("needs-review", ['STEP = "8h"'])
    assert "shifts.py:2 also reaches other code" in result["reasons"][0]


async def test_an_old_pin_is_named_and_does_not_stop_a_fix_that_lets_pytest_start(upgraded):
    result = await upgraded.write("""
        --- requirements.txt
        arrays<2
        --- conftest.py
        import half
        --- half.py
        import arrays
        HALF = arrays.float(1) / 2
        --- test_half.py
        import half
        def test_half():
            assert half.HALF == 0.5
    """).fix()
    assert (result["verdict"], added(result)) == ("verified", ["HALF = float(1) / 2"])
    assert "asks for arrays<2, but the tests ran with 2.0" in result["summary"]
