"""A log or a traceback that is pasted into a message."""

from types import SimpleNamespace

import pytest

from proofmend.analysis.source import source_of
from proofmend.core.events import Notice, PytestStarted
from proofmend.diagnosis.pasted_frames import find_own_frames
from proofmend.diagnosis.pasted_logs import read_pasted_log
from proofmend.diagnosis.pasted_tests import find_pasted_tests
from tests.support.fake_provider import edit, propose
from tests.support.project import parse_files
from tests.support.recorded_fix import RIGHT

FILES = parse_files("""
    --- src/shop/__init__.py
    --- src/shop/cart.py
    def total(items):
        return sum(items)
    --- utils.py
    def total(items):
        return 0
    --- tests/test_cart.py
    def test_total():
        assert total([1]) == 2
    class TestCart:
        def test_add(self):
            assert False
    --- tests/test_other.py
    def test_total():
        pass
""")
TOTAL, ADD = "tests/test_cart.py::test_total", "tests/test_cart.py::TestCart::test_add"
LOGS = {
    "a summary among words": (f"CI is red:\n```\nPASSED {ADD}\nFAILED {TOTAL} - assert 1 == 2\n```\nWhy?", [TOTAL]),
    "one line after words": (f"I get FAILED {TOTAL} - assert 1 == 2", [TOTAL]),
    "GitHub Actions": (
        f"2026-03-01T10:00:00.1234567Z \x1b[31mFAILED\x1b[0m tests/test_cart.py::\x1b[1mtest_total\x1b[0m - a\r\n"
        f"test (3.12)\tRun pytest\t2026-03-01T10:00:01.0Z ERROR {ADD} - OSError\r\n"
        "2026-03-01T10:00:02.0Z ##[error]Process completed with exit code 1.\r\n",
        [TOTAL, ADD],
    ),
    "GitLab": (f"2026-03-01T10:00:00.123456Z 01O \x1b[0KFAILED {TOTAL}\nERROR: Job failed: exit code 1", [TOTAL]),
    "colours without their escapes": (f"[31mFAILED[0m {TOTAL} - a\n^[[31mFAILED^[[0m {ADD}", [TOTAL, ADD]),
    "xdist": (f"[gw1] [ 50%] FAILED {TOTAL} \n[gw0] [100%] PASSED {ADD}", [TOTAL]),
    "verbose progress": (f"{ADD} PASSED [ 50%]\n{TOTAL} FAILED [100%]", [TOTAL]),
    "Windows": ("FAILED D:\\a\\shop\\shop\\tests\\test_cart.py::test_total - assert", [TOTAL]),
    "a failed import": (
        "ERROR tests/test_cart.py - ImportError\nERROR utils.py - no connection",
        ["tests/test_cart.py"],
    ),
    "a section without the summary": (
        "____ test_total ____\n>  assert total([1]) == 2\nE   assert 1 == 2\n\ntests/test_cart.py:2: AssertionError\n"
        "____ TestCart.test_add ____\nE   assert False",
        [TOTAL, ADD],
    ),
    "a generated test": (
        "____ TestCart.test_add_0 ____\ntests/test_cart.py:5: in test_add\nE   assert False",
        [f"{ADD}_0"],
    ),
    "a line that is only brackets": (f"{'FAILED [a] (b) ' * 130}\nFAILED {TOTAL}", [TOTAL]),
    "unittest": ("======\nFAIL: test_add (tests.test_cart.TestCart.test_add)\n------", [ADD]),
    "an older unittest": ("test_add (test_cart.TestCart) ... ERROR", [ADD]),
    "a bare traceback": (
        'Traceback (most recent call last):\n  File "/builds/x/tests/test_cart.py", line 9, in test_add\n'
        "    assert False\nAssertionError",
        [ADD],
    ),
    "a cut-off start": ("FAILED ...ner/work/tests/test_cart.py::test_total", [TOTAL]),
}


def read_source(path):
    return source_of(FILES.get(path, "").encode())


@pytest.mark.parametrize(("log", "tests"), LOGS.values(), ids=LOGS)
def test_the_failed_tests_of_a_log_are_found(tmp_path, log, tests):
    snapshot = SimpleNamespace(root=tmp_path)
    shadow = SimpleNamespace(snapshot=snapshot, paths=list(FILES), original=lambda path: FILES[path].encode())
    assert [test.id for test in find_pasted_tests(read_pasted_log(log), shadow, read_source)] == tests


@pytest.mark.parametrize(
    "message",
    [
        f"Why does {TOTAL} fail? Run pytest {ADD} too.",
        f"Rename {TOTAL}, which FAILED last week.",
        "Explain tests/test_cart.py:2 and\nsrc/shop/cart.py:1: error: Missing return type",
        f"{TOTAL} PASSED [100%]\n=== 1 passed ===",
        "____ Notes ____\nMake the ERROR messages shorter.",
    ],
)
def test_a_message_that_only_mentions_a_test_is_no_log(message):
    assert not read_pasted_log(message)


def test_a_traceback_from_elsewhere_is_matched_to_the_projects_own_files():
    log = read_pasted_log("""
        File "/usr/lib/python3.12/email/utils.py", line 2, in total
        File "/venv/lib/python3.12/site-packages/django/utils.py", line 2, in total
        File "/srv/other/cart.py", line 2, in total
        File "C:\\venv\\Lib\\site-packages\\shop\\cart.py", line 40, in total
          return sum(items)
    """)
    (frame,) = find_own_frames(log.frames, list(FILES), read_source)
    assert (frame.file, frame.line, frame.is_changed) == ("src/shop/cart.py", 2, False)


TARGET = "tests/test_cart.py::test_free_shipping_starts_at_fifty"
PASSING = "tests/test_cart.py::test_an_empty_cart_costs_nothing"


def notices(project):
    return "\n".join(event.text for event in project.events if isinstance(event, Notice))


def has_run_tests(project):
    return any(isinstance(event, PytestStarted) for event in project.events)


async def test_a_log_brings_the_brief_and_its_failures_become_the_targets(project, model):
    model.will([edit("shop/shipping.py", "Orders", "All orders"), propose()], [RIGHT, propose()])
    log = f"FAILED {TARGET[:-12]}...\nFAILED {PASSING}[eur] - KeyError\nFAILED tests/test_gone.py::test_a"
    result = await project.copy_example().say(f"Fix CI.\n{log}")
    for words in (f"1 failing test, {TARGET}", f"passing here: {PASSING}", "run here: tests/test_gone.py::test_a"):
        assert (words in notices(project), words in model.told(0)[0]) == (True, True)
    assert f"Failing: {TARGET}" in model.told(0)[0]
    assert "shipping_cost(subtotal=Decimal('50.00'))" in model.told(0)[0]
    assert f"{TARGET} still fails" in "".join(model.told(1))
    assert (result["verdict"], result["tests"]["fixed"]) == ("verified", [TARGET])


async def test_a_traceback_without_a_test_brings_its_source_and_runs_nothing(project, model):
    model.will(["It compares None."])
    traceback = 'File "/app/shop/shipping.py", line 9, in shipping_cost\n  File "/app/shop/cart.py", line 1, in add'
    await project.copy_example().say(f"From production:\n  {traceback}\nTypeError: no", mode="ask")
    told = model.told()[0]
    assert "at shop/shipping.py:9 in shipping_cost: if subtotal > FREE_FROM:" in told
    assert ("|    return FLAT_RATE" in told, PASSING in told, TARGET in told) == (True, False, True)
    assert not has_run_tests(project)


async def test_a_fault_in_the_set_up_does_not_end_the_turn(project, model):
    model.will(["Install it."])
    project.write("--- .gitignore\n*.log\n--- test_a.py\nimport absent_package\n--- ci.log\nERROR test_a.py\n").commit()
    result = await project.say("What is wrong in @ci.log?", mode="ask")
    assert result["summary"] == "Install it."
    assert ("is not installed" in notices(project), "is not installed" in model.told()[0]) == (True, True)


async def test_no_test_is_run_against_the_permission_rules(project, model):
    model.will(["I cannot tell."])
    await project.copy_example().say(f"FAILED {TARGET}", mode="ask", deny=["run_tests"])
    assert ("do not allow run_tests" in notices(project), has_run_tests(project)) == (True, False)
