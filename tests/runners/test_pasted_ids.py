"""Tests as people name them: in a line of a report, by a place in a file, or by a part of the id."""

import pytest

from proofmend.core.errors import SetupError
from proofmend.core.events import Started
from proofmend.session_api.requests import Verify
from proofmend.tasks import pasted
from tests.support.tool_driver import tool_driver

FILES = """
--- pytest.ini
--- shop/cart.py
def total():
    return 1
--- tests/test_cart.py
import pytest

def test_total():
    assert 1 == 2

@pytest.mark.parametrize("text", ["a - b"])
def test_label(text):
    pass

class TestCart:
    limit = 3

    def test_empty(self):
        pass

    def test_twice(self):
        pass
--- tests/unit/test_tax.py
class Rates:
    def test_rate(self):
        pass

class TestHome(Rates, Imported):
    def test_twice(self):
        pass
--- tests/unit/test_same.py
def test_one():
    pass
--- tests/slow/test_same.py
def test_other():
    pass
"""
CART = "tests/test_cart.py"
TOTAL, LABEL, EMPTY = f"{CART}::test_total", f"{CART}::test_label", f"{CART}::TestCart::test_empty"
HOME = "tests/unit/test_tax.py::TestHome"
MEANINGS = {
    TOTAL: [
        f"FAILED {TOTAL} - assert [1] == [2]",
        f"ERROR {TOTAL} - OSError: a.py:3: no FAILED",
        f"{TOTAL} - assert 1 == 2",
        f"{TOTAL} FAILED                    [ 50%]",
        f"{TOTAL} <- ../other/base.py FAILED [ 2/10]",
        f"[gw0] [ 50%] FAILED {TOTAL} ",
        f"SUBFAILED[a - b] (i=(1, 2)) {TOTAL} - assert 0",
        f"SUBFAILED(i=1) {TOTAL}",
        f"\x1b[31mFAILED\x1b[0m {CART}::\x1b[1mtest_total\x1b[0m - assert 0",
        f"2026-03-01T10:00:00.1234567Z FAILED {TOTAL} - assert 0",
        f"test (3.12)\tRun tests\t2026-03-01T10:00:00.12Z FAILED {TOTAL}",
        f"web-1  | FAILED {TOTAL}",
        f" `{TOTAL}`\r\n",
        f"{TOTAL}\r",
        f'- "{TOTAL}",',
        f"$ pytest -x '{TOTAL}'",
        f"```\n=== short test summary info ===\nFAILED {TOTAL} - assert 0\n=== 1 failed in 0.1s ===\n```",
        f"____ test_total ____\n    def test_total():\nE   assert 0\n{CART}:4: AssertionError\nFAILED {TOTAL}",
        "______ test_total ______",
        f"{CART}:3",
        f"{CART}:4:5",
        f"{CART}:4: AssertionError",
        f"{CART}:8: in test_total",
        f'  File "/home/runner/work/shop/shop/{CART}", line 4, in test_total',
        f"https://example.invalid/shop/blob/main/{CART}#L4",
        "test_total",
        "test_total()",
        f"{CART}:test_total",
        f"py312: [x] FAILED {TOTAL}",
        "test_cart.test_total",
        "tests.test_cart.test_total",
        "test_cart.py::test_total",
        "tests\\test_cart.py::test_total",
        "D:\\a\\shop\\tests\\test_cart.py:4",
        f"backend/{TOTAL}",
    ],
    f"{LABEL}[a - b]": [
        f"FAILED {LABEL}[a - b] - assert [1] - [2]",
        f"{LABEL}[a - b] FAILED [ 9%]",
        "test_label[a - b]",
    ],
    f"{LABEL}[[1] - [2]]": [f"FAILED {LABEL}[[1] - [2]] - KeyError: [3]", f"FAILED {LABEL}[[1] - [2]]"],
    f"{LABEL}[a\\b::c.py:3]": ["test_cart.py::test_label[a\\b::c.py:3]", "test_label[a\\b::c.py:3]"],
    LABEL: [f"{CART}:6"],
    EMPTY: [
        "FAIL: test_empty (tests.test_cart.TestCart.test_empty) (i=1)",
        "test_empty (test_cart.TestCart) ... ERROR",
        "test_empty (__main__.TestCart.test_empty)",
        "TestCart::test_empty",
        "TestCart.test_empty",
        "tests.test_cart.TestCart::test_empty",
        f"{CART}::TestCart.test_empty",
        f"{CART}::test_empty",
    ],
    f"{CART}::TestCart": [f"{CART}:11", "TestCart", "ERROR: setUpClass (tests.test_cart.TestCart)"],
    CART: [f"ERROR {CART} - ImportError: no", f"{CART}:1: in <module>", "tests.test_cart", "test_cart", "test_cart.py"],
    "tests/unit": ["tests.unit", "unit", "tests\\unit\\"],
    f"{HOME}::test_rate": ["test_rate", "test_tax.py:3"],
    f"{HOME}::test_imported": ["TestHome.test_imported"],
    "tests/slow/test_same.py::test_other": ["test_same.py::test_other"],
}


@pytest.fixture
def session(project):
    return project.write(FILES).session(is_logged=False)


@pytest.mark.parametrize("meant", MEANINGS)
async def test_a_name_with_one_meaning_is_read(session, meant):
    found = {text: await session.resolve_tests([text]) for text in MEANINGS[meant]}
    assert found == dict.fromkeys(found, (meant,))


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        (f"FAILED {TOTAL} - assert 1 == 2 FAILED {EMPTY} - KeyError", (TOTAL, EMPTY)),
        (f"{TOTAL} FAILED [ 50%]", (TOTAL,)),
        (f"{LABEL}[a - b]", (f"{LABEL}[a - b]",)),
        ("test_total test_empty", (TOTAL, EMPTY)),
    ],
)
async def test_a_line_that_the_shell_has_split(session, line, meant):
    assert await session.resolve_tests(line.split()) == meant


async def test_a_clean_id_is_kept_without_listing_the_project(session, monkeypatch):
    monkeypatch.delattr(pasted, "take_snapshot")
    parameters = ("a - b", "x] - [y", "a FAILED [1%]", "x] FAILED [y", " 'q' ", "f.py:3", "a (b.c) d", "a,")
    clean = (TOTAL, EMPTY, CART, "tests", ".", f"{CART}::test_made_up", *(f"{LABEL}[{each}]" for each in parameters))
    assert [await session.resolve_tests([test]) for test in clean] == [(test,) for test in clean]


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("test_twice", "ambiguous-test", f"{CART}::TestCart::test_twice, {HOME}::test_twice"),
        ("test_same.py", "ambiguous-test", "tests/slow/test_same.py, tests/unit/test_same.py"),
        ("test_same.py:2", "ambiguous-test", "test_other"),
        ("shop/cart.py:2", "unknown-test", "Line 2 of shop/cart.py is not in a test"),
        (" ", "unknown-test", "names no test"),
    ],
)
async def test_a_name_without_one_meaning_is_refused(session, text, code, said):
    with pytest.raises(SetupError, match=said) as raised:
        await session.resolve_tests([text])
    assert raised.value.code == code


async def test_a_file_of_another_project_on_this_machine_is_not_taken_for_ours(session, tmp_path):
    (other := tmp_path / "other" / CART).parent.mkdir(parents=True)
    other.touch()
    with pytest.raises(SetupError, match="outside the project"):
        await session.resolve_tests([f"FAILED {other}::test_total"])


async def test_the_current_folder_settles_a_path_and_a_patch_can_add_the_test(project):
    patch = project.write(FILES).patch(files="--- test_same.py\ndef test_new():\n    pass\n").encode()
    request = Verify(patch, ("test_new", "test_same.py:2"), folder=str(project / "tests/unit"))
    found = await pasted.resolve_request(project.turn(), request)
    assert found.tests == ("test_same.py::test_new", "tests/unit/test_same.py::test_one")


async def test_the_result_and_the_events_hold_the_real_id(project):
    result = await project.write(FILES).explain("FAILED test_cart.py::test_total - assert 1 == 2")
    assert result["tests"]["failing"] == [TOTAL]
    assert [event.tests for event in project.events if isinstance(event, Started)] == [(TOTAL,)]


async def test_the_model_can_name_tests_in_the_same_ways(project):
    async with tool_driver(project.write(FILES)) as use:
        assert f"Failing: {TOTAL}" in await use("run_tests", tests=["test_total"])
        assert "could mean" in await use("run_tests", tests=["test_twice"], fails=True)
