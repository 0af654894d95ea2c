"""A verdict says which changed lines no test ran, and an error that is certain in such a line fails the draft."""

import textwrap

import pytest

from proofmend.verification.broken_names import find_broken_names
from proofmend.verification.changed_statements import find_changed_statements
from proofmend.workspace.diff import classify_lines, unified_diff
from proofmend.workspace.draft import Change, Draft
from tests.support.programs import needs_python
from tests.support.project import parse_files

FEES = """
    --- fees.py
    import math

    def fee(total):
        return 0 if total > 50 else 5

    def rounded(amount):
        return math.ceil(amount)
    --- test_fees.py
    from fees import fee

    def test_limit():
        assert fee(50) == 0
    --- test_more.py
    from fees import fee

    def test_small():
        assert fee(1) == 5
"""
GUARDED = """\
    # Refunds have no fee.
    if total < 0:
        raise ValueError(
            total
        )
    if total >= 50:
        return 0
    return 5
"""
FIX = ("fees.py", "    return 0 if total > 50 else 5\n", GUARDED)


async def test_lines_that_only_another_test_runs_count_and_the_rest_are_named(project):
    result = await project.write(FEES).verify(project.patch(FIX), "test_fees.py")
    assert (result["verdict"], result["unrun"]) == ("verified", [{"file": "fees.py", "lines": [6, 7, 8]}])
    assert result["changed_lines"] == {"total": 7, "ran": 4, "exact": True}
    assert result["notes"] == ["no passing test ran the changes in fees.py (lines 6-8)"]


async def test_a_strict_check_takes_no_unrun_line(project):
    result = await project.write(FEES).verify(project.patch(FIX), strict=True)
    assert (result["verdict"], "fees.py (lines 6-8)" in result["reasons"][0]) == ("needs-review", True)
    result = await project.verify(project.patch(("fees.py", "> 50", ">= 50"), files="--- NEWS\nFree.\n"), strict=True)
    assert (result["verdict"], result["unrun"]) == ("verified", [{"file": "NEWS", "lines": []}])


async def test_lines_that_a_child_process_may_run_make_the_count_a_lower_bound(project):
    project.write(FEES).edit("test_more.py", "    assert", "    __import__('subprocess').run(['true'])\n    assert")
    result = await project.verify(project.patch(FIX))
    assert result["changed_lines"] == {"total": 7, "ran": 4, "exact": False}


INLINE = """\
import functools
RATES = {
    "called": lambda total: total * 2,
    "never called": lambda total: [each for each in total],
    "called in a child": lambda total: total * 4,
}
EDITED = [1, lambda: "as it was"]
@functools.lru_cache()
def double(total): return total * 2
def triple(total: int): return total * 3
def stub(): ...
"""


@pytest.mark.parametrize("python", ["OURS", "OLDEST", "NEWEST"])
async def test_a_changed_lambda_or_one_line_function_has_not_run_until_it_is_called(project, python):
    project.write("""
        --- rates.py
        EDITED = [0, lambda: "as it was"]
        --- test_rates.py
        import inspect, subprocess, sys, rates

        def test_rates():
            inspect.signature(rates.triple)
            assert rates.RATES["called"](1) == rates.double(1)
            subprocess.run([sys.executable, "-c", "import rates; rates.RATES['called in a child'](1)"], check=True)
    """)
    patch = project.patch(("rates.py", 'EDITED = [0, lambda: "as it was"]\n', INLINE))
    result = await project.verify(patch, python=needs_python(python))
    assert (result["verdict"], result["unrun"]) == ("verified", [{"file": "rates.py", "lines": [4, 10]}])
    assert result["changed_lines"] == {"total": 11, "ran": 9, "exact": True}


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("return total", "return total / 0", "inconclusive"),
        ("def unused", "def new(): return 1\ndef unused", "inconclusive"),
        ("return 1", "return 2 - 1", "verified"),
        ("total: int", "total: float", "verified"),  # as on two lines, a header runs at import
    ],
)
async def test_a_change_in_a_one_line_function_proves_nothing_unless_it_is_called(project, old, new, verdict):
    project.write("""
        --- lib.py
        def used(): return 1
        def unused(total: int): return total
        --- test_lib.py
        import lib

        def test_used():
            assert lib.used() == 1
    """)
    assert (await project.verify(project.patch(("lib.py", old, new))))["verdict"] == verdict


async def test_a_lambda_in_an_annotation_that_is_kept_as_text_counts_with_its_line(project):
    project.write("""
        --- lib.py
        from __future__ import annotations
        from typing import Annotated

        class Order:
            count: Annotated[int, lambda n: n * 2] = 0
        --- test_lib.py
        import lib, typing

        def test_it():
            assert typing.get_type_hints(lib.Order, include_extras=True)["count"].__metadata__[0](2) == 4
    """)
    result = await project.verify(project.patch(("lib.py", "n * 2", "n + n")))
    assert (result["verdict"], result["unrun"]) == ("verified", [])


@pytest.mark.parametrize("code", ["f = lambda: missing", "def f(): return missing"])
def test_defining_a_function_clears_none_of_its_names(code):
    found = broken_names("src/shop/cart.py", code, have_run=True)
    assert found == ["cart.py:1 uses missing, which is not defined there"]


async def test_a_failed_draft_has_the_count_too(project):
    result = await project.write(FEES).verify(project.patch(("fees.py", "else 5", "else 6")), "test_fees.py")
    assert (result["verdict"], result["changed_lines"]["ran"], result["unrun"]) == ("failed", 1, [])


async def test_errors_that_are_certain_in_unrun_code_fail_the_draft(project):
    imports = (
        "    import no_such_library\n    import its_extra\n    from os.path import join, joinn\n    import json.no\n"
    )
    project.write(FEES).write("--- requirements.txt\nits-extra\nscikit-learn\n--- .gitignore\n_version.py\n")
    fine = """
        --- noxfile.py
        import nox
        --- extras/__init__.py
        def load():
            import sklearn
            from ._version import version
    """
    edits = (
        ("fees.py", "> 50", ">= 50"),
        ("fees.py", "import math\n", "\n"),
        ("fees.py", "    return m", imports + "    return m"),
    )
    result = await project.verify(project.patch(*edits, files=fine))
    assert (result["verdict"], result["tests"]["fixed"]) == ("failed", ["test_fees.py::test_limit"])
    assert result["reasons"] == [
        "fees.py:7 imports no_such_library, which cannot be found",
        "fees.py:9 uses joinn, which the module os.path does not have",
        "fees.py:10 imports json.no, which cannot be found",
        "fees.py:11 uses math, which is not defined there",
    ]


SHOP = """
    --- src/shop/__init__.py
    --- src/shop/_speedups.pyx
    --- src/shop/util.py
    def clean(text):
        return text
    --- src/shop/lazy.py
    def __getattr__(name):
        return name
    --- src/shop/report.py
    from shop import util

    def title(text):
        from .util import clean
        return clean(text) + util.clean(text) + spark
    --- src/shop/basket.py
    class Basket:
        def sum(self): pass
        def show(self):
            return self.sum()
    --- src/shop/cart.py
"""


def broken_names(path, new, have_run=False):
    files = {name: text.encode() for name, text in parse_files(SHOP).items()}
    draft = Draft({path: Change(files[path], new and textwrap.dedent(new).encode())})
    found = find_broken_names(draft, list(files), files.get, lambda file, line: have_run)
    return [str(each).partition("/shop/")[2] for each in found if each.kind != "library"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def f(items):\n    return item", "cart.py:2 uses item, which is not defined there"),
        ("class A:\n    n = 1\n    def f(self):\n        return n", "cart.py:4 uses n, which is not defined there"),
        ("from shop.utils import clean", "cart.py:1 imports shop.utils, which cannot be found"),
        ("from . import utils", "cart.py:1 uses utils, which the module src.shop does not have"),
        ("import shop.util as u\nu.claen", "cart.py:2 uses claen, which the module shop.util does not have"),
        ("import shop.util\nshop.util.claen", "cart.py:2 uses claen, which the module shop.util does not have"),
        ("def f(conversion):\n    if conversion:\n        g()", "cart.py:3 uses g, which is not defined there"),
        ("def f(u):\n    u.total = total\n    return locals()", "cart.py:2 uses total, which is not defined there"),
        ("try:\n    import a\nexcept ImportError:\n    warn()", "cart.py:4 uses warn, which is not defined there"),
        ("def f():\n    n += 1", "cart.py:2 uses n, which is not defined there"),
        (
            "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import a\ndef f(x: a.B):\n    return a.B()",
            "cart.py:5 uses a, which is not defined there",
        ),
    ],
)
def test_a_broken_name_is_found(code, expected):
    assert broken_names("src/shop/cart.py", code) == [expected]


@pytest.mark.parametrize(
    "code",
    [
        "def f():\n    global n\n    n = 1\ndef g():\n    return n, __file__, [x for x in ()], _('text')",
        "def f(x: Later) -> 'Gone':\n    y: Missing = x",
        "try:\n    unicode\nexcept NameError:\n    pass",
        "try:\n    from shop import gone\nexcept ImportError:\n    gone = None",
        "import sys\nif sys.version_info < (3,):\n    text = unicode",
        "from os import *\ngetcwd()",
        "globals().update(a=1)\na",
        "def first[T](items):\n    return list[T](items)",
        "from shop import _speedups, lazy, util\nfrom shop.lazy import anything\nlazy.other",
        "from shop import util\nutil.extra = 1\nutil.extra",
        "spark.stop()",
        "import sys\ndef f():\n    if sys.platform != 'win32':\n        return\n    from shop import windows",
        "import typing as tp\nif tp.TYPE_CHECKING:\n    from shop import stubs",
    ],
)
def test_code_that_may_work_is_left_alone(code):
    assert broken_names("src/shop/cart.py", code) == []


def test_a_rename_or_a_deletion_is_followed_into_the_files_that_were_not_changed():
    assert [text[:24] for text in broken_names("src/shop/util.py", "def tidy(text): pass")] == [
        "report.py:4 uses clean, ",
        "report.py:5 uses clean, ",
    ]
    assert broken_names("src/shop/util.py", None) == [
        "report.py:1 uses util, which the module shop does not have",
        "report.py:4 imports src.shop.util, which cannot be found",
    ]


def test_a_draft_of_very_many_files_is_checked_whole():
    files = {f"pkg/m{n}.py": f"from . import m{n + 1}\nm{n + 1}.VALUE\nVALUE = {n}\n".encode() for n in range(100)}
    files["pkg/m0.py"] = b"".join(f"from .m{n} import VALUE\n".encode() for n in range(1, 100)) + b"missing\n"
    draft = Draft({path: Change(None, data) for path, data in {**files, "pkg/__init__.py": b""}.items()})
    found = find_broken_names(draft, [], {}.get, lambda file, line: False)
    assert [(each.file, each.name) for each in found] == [("pkg/m0.py", "missing"), ("pkg/m99.py", "m100")]


def test_a_method_that_is_renamed_but_still_called_is_found():
    new = parse_files(SHOP)["src/shop/basket.py"].replace("def sum", "def total")
    assert broken_names("src/shop/basket.py", new) == ["basket.py:4 uses self.sum, which is not defined there"]


def test_a_line_that_ran_clears_only_the_names_that_it_must_have_read():
    found = broken_names("src/shop/cart.py", "a = given\nb = 1 if a else other", have_run=True)
    assert found == ["cart.py:2 uses other, which is not defined there"]


def test_only_lines_with_code_count_and_a_function_has_not_run_until_it_is_called():
    new = textwrap.dedent('''\
        if TYPE_CHECKING:
            import a
        @cache
        def f(x):
            """Say what it does."""
            global y

            try:
                y = x
            except E:
                pass
            else:
                y += 1
    ''')
    found = find_changed_statements(Change(None, new.encode()))
    assert [each.lines for each in found] == [(1,), (3, 4), (8,), (9,), (10,), (13,)]
    assert found[1].evidence == range(5, 14)


def test_the_unrun_lines_of_a_diff_are_told_apart_by_file_and_number():
    draft = Draft({"a b.py": Change(b"-- x\nkeep\n", b"keep\n++ y\nz"), "c.py": Change(b"1\n", b"1\n2\n3\n")})
    kinds = list(classify_lines(unified_diff(draft), {"a b.py": [3], "c.py": [2]}))
    assert [line for kind, line in kinds if kind == "unrun"] == ["+z", "+2"]
    assert [line[:5] for kind, line in kinds if kind == "file"] == ["--- a", "+++ b"] * 2
