"""A long suite's history: the tests that may reach a change run first, and the verdict says whether all of them ran."""

import gzip
import os
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from proofmend.core.events import Notice, Step
from proofmend.core.reach import ReachCounts
from proofmend.core.verdict import Status, TestCounts, Verdict
from proofmend.probe.budget import TimeBudget
from proofmend.probe.records import Collected, Failure, Reach, RunRequest, Skip, TestId, TestResult
from proofmend.probe.system import Real
from proofmend.runners import reach
from proofmend.runners.planning import plan_suite, prefer_reaching
from proofmend.runners.reach import FirstRun, Forecast, forecast_reach, remember_reach
from proofmend.runners.run import TestRun
from proofmend.runners.suite_history import SuiteHistory, history_path, load_history, save_history
from proofmend.verification import first_run
from proofmend.verification.first_run import make_forecast, plan_deciding_run, run_first
from proofmend.verification.suite import Suite
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Change, Draft

SHOP = """
    --- shop.py
    import functools
    from math import floor

    RATE = 2

    def price(n):
        return n * RATE

    def stock(n):
        return floor(n)

    def default():
        return 1

    @functools.cache
    def table():
        return [1]

    class Cart:
        def total(self):
            return 3

    FIRST = default()
    --- test_shop.py
    def test_price(): pass
    def test_stock(): pass
    --- test_other.py
    def test_child(): pass
    def test_idle(): pass
    --- rates.csv
    1
    --- mails/receipt.md
    Thanks
    --- README.md
    Shop
"""
PRICE, STOCK, CHILD, IDLE = TESTS = [
    *("test_shop.py::test_price", "test_shop.py::test_stock", "test_other.py::test_child", "test_other.py::test_idle")
]
NEW_PRICE = ("shop.py", "n * RATE", "RATE * n")


def make_run(tests, ran=None, failed=(), seconds=10, **fields):
    run = TestRun(**fields)
    run.add(Collected(tests, tests if ran is None else ran, []))
    for test in tests if ran is None else ran:
        failure = Failure("call", "AssertionError", "") if test in failed else None
        run.add(TestResult(TestId(test), "failed" if failure else "passed", seconds, failure=failure))
    return run


def make_draft(project, *edits):
    return Draft(
        {
            path: Change(base := (project / path).read_bytes(), base.replace(old.encode(), new.encode()))
            for path, old, new in edits
        }
    )


@pytest.fixture
async def remembered(project):
    """Yield a test environment whose suite has a history."""
    project.write(SHOP)
    run = make_run(TESTS, modules={"shop.py"})
    run.reaches += [Reach([], {"shop.py": ["<module>", "default"]}, True), Reach([IDLE], {}, True)]
    run.reaches += [Reach([PRICE], {"shop.py": ["price", "table"]}, True), Reach([STOCK], {"shop.py": ["stock"]}, True)]
    run.reaches.append(Reach([CHILD], {}, False))
    async with project.runner() as runner:
        await remember_reach(runner.environment, Draft(), run)
        yield runner.environment


async def test_only_a_change_inside_functions_leaves_other_tests_unrelated(project, remembered):
    for edit, reaching, unrelated in [
        (NEW_PRICE, {PRICE}, {STOCK, IDLE}),
        (("shop.py", "return 3", "return 4"), set(), {PRICE, STOCK, IDLE}),
        (
            ("shop.py", "def stock(n):\n", "import os\ndef new(): pass\ndef stock(n):\n    new()\n"),
            {STOCK},
            {PRICE, IDLE},
        ),
        (("README.md", "Shop", "Store"), set(), {PRICE, STOCK, IDLE}),
        (("test_shop.py", "pass", "assert 1"), {PRICE, STOCK}, {IDLE}),
        (("shop.py", "RATE = 2", "RATE = 3"), {PRICE, STOCK}, set()),
        (("shop.py", "import floor", "import ceil as floor"), {PRICE, STOCK}, set()),
        (("shop.py", "class Cart:\n", "class Cart:\n    def __len__(self): return 0\n"), {PRICE, STOCK}, set()),
        (("shop.py", "def stock(n):", "def len(n): pass\ndef stock(n):"), {PRICE, STOCK}, set()),
        (("shop.py", "return [1]", "return [2]"), {PRICE, STOCK}, set()),
        (("shop.py", "return 1", "return 2"), set(), set()),
        (("shop.py", "def price(n):", "def price(n)"), {PRICE, STOCK}, set()),
        (("rates.csv", "1", "2"), set(), set()),
        (("mails/receipt.md", "Thanks", "Thank you"), set(), set()),
    ]:
        forecast = await forecast_reach(remembered, make_draft(project, edit))
        assert (set(forecast.reaching), set(forecast.unrelated)) == (reaching, unrelated), edit
        assert CHILD in forecast.unknown


@pytest.mark.parametrize(
    ("user", "called", "is_lasting"),
    [
        ("TABLE = [stock(1)]", ["<module>"], True),
        ("class Shelf:\n    def __init__(self): self.n = stock(1)\nTOP = Shelf()", ["<module>", "__init__"], True),
        ("@functools.lru_cache\ndef load(): return count()\ndef count(): return stock(1)", ["load", "count"], True),
        ("def view(): return stock(1)\nURLS = [str(view)]", ["<module>", "view"], False),
        ("@functools.cache\ndef load(): return 1\ndef view(): return stock(1)", ["load", "view"], False),
    ],
)
async def test_a_function_that_one_test_calls_for_all_leaves_none_unrelated(project, user, called, is_lasting):
    project.write(SHOP).write(f"--- late.py\nimport functools\nfrom shop import stock\n{user}\n")
    run = make_run(TESTS)
    run.reaches += [Reach([], {}, True), Reach([STOCK], {"late.py": called, "shop.py": ["stock"]}, True)]
    run.reaches.append(Reach([IDLE], {}, True))
    async with project.runner() as runner:
        await remember_reach(runner.environment, Draft(), run)
        forecast = await forecast_reach(runner.environment, make_draft(project, ("shop.py", "floor(n)", "n")))
    assert list(forecast.unrelated) == ([] if is_lasting else [IDLE])


async def test_a_test_that_was_skipped_may_reach_anything(project):
    project.write(SHOP)
    run = make_run(TESTS)
    run.add(TestResult(TestId(CHILD), "skipped", skip=Skip("There is no database.", "test_other.py", 1)))
    run.reaches += [Reach([], {}, True), Reach([CHILD, IDLE], {}, True)]
    async with project.runner() as runner:
        await remember_reach(runner.environment, Draft(), run)
        assert list((await forecast_reach(runner.environment, make_draft(project, NEW_PRICE))).unrelated) == [IDLE]


async def test_what_the_user_has_changed_since_makes_records_stale(project, remembered):
    for edit, unrelated in [
        (("README.md", "Shop", "Store"), {STOCK, IDLE}),
        (("shop.py", "floor(n)", "price(n)"), {IDLE}),
        (("rates.csv", "1", "2"), set()),
    ]:
        project.edit(*edit)
        async with project.runner() as runner:
            assert (
                set((await forecast_reach(runner.environment, make_draft(project, NEW_PRICE))).unrelated) == unrelated
            )


async def test_a_test_that_the_budget_left_out_has_no_record_and_keeps_the_verdict_from_saying_all(project, remembered):
    late = "test_late.py::test_late"
    run = make_run([*TESTS, late], ran=[CHILD])
    run.reaches.append(Reach([CHILD], {}, True))
    await remember_reach(remembered, Draft(), run)
    assert list((forecast := await forecast_reach(remembered, make_draft(project, NEW_PRICE))).unknown) == [late]
    counts = make_run([*TESTS, late], ran=[PRICE]).count_reach({STOCK, CHILD, IDLE})
    assert list(forecast.reaching) == [PRICE]
    assert (
        counts.describe() == "1 test that may reach this change ran; 4 others did not, and 1 of those may reach it too"
    )


def test_the_headline_says_all_only_if_every_file_was_loaded():
    verdict = Verdict(Status.VERIFIED, tests=TestCounts(ran=212, collected=1012), reach=ReachCounts(212, 0, 800))
    assert str(verdict).endswith("(all 212 tests that may reach this change ran; 800 others did not)")
    assert "all" not in str(replace(verdict, reach=ReachCounts(212, 0, 800, has_unloaded_files=True)))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"text",
        gzip.compress(b"{}", mtime=0)[:-3],
        gzip.compress(b'{"shared": "x"}', mtime=0),
        gzip.compress(b"[1]", mtime=0),
    ],
)
def test_a_damaged_history_counts_as_none(tmp_path, data):
    history_path(tmp_path).write_bytes(data)
    assert load_history(tmp_path) is None


def test_a_history_of_20_000_tests_is_small_and_is_read_back_whole(tmp_path):
    tests = [f"tests/test_{n // 100}.py::test_case_{n}" for n in range(20_000)]
    run, history = make_run(tests), SuiteHistory()
    run.reaches += [Reach(tests[n : n + 20], {f"m{n % 300}.py": ["f", f"g{n}"]}, True) for n in range(0, 20_000, 20)]
    history.add(run)
    save_history(tmp_path, history)
    assert load_history(tmp_path) == history
    assert history_path(tmp_path).stat().st_size < 200_000


def test_a_reader_keeps_the_whole_old_history_while_another_is_saved(tmp_path):
    save_history(tmp_path, SuiteHistory("old"))
    with gzip.open(history_path(tmp_path)) as reading:
        save_history(tmp_path, SuiteHistory("new"))
        assert b'"old"' in reading.read()
    assert load_history(tmp_path) == SuiteHistory("new")


async def test_a_short_member_of_a_monorepo_leaves_the_history_of_a_long_one(project):
    project.write("""
        --- long/pytest.ini
        --- long/test_long.py
        def test_long(): pass
        --- short/pytest.ini
        --- short/test_short.py
        def test_short(): pass
    """)
    for member, seconds in (("long", 60), ("short", 0.1)):
        run = make_run([test := f"{member}/test_{member}.py::test_{member}"])
        run.results[test] = replace(run.results[test], seconds=seconds)
        run.reaches.append(Reach([test], {}, True))
        async with project.turn().runner([test]) as runner:
            await remember_reach(runner.environment, Draft(), run)
    async with project.turn().runner(["long/test_long.py"]) as runner:
        assert not reach.is_known_to_be_short(runner.environment)
        assert (await forecast_reach(runner.environment, Draft())).seconds == 60


def test_the_budget_keeps_the_remembered_time_for_a_reaching_test_at_the_end_of_a_file():
    tests, ran = [f"test_a.py::test_{n}" for n in range(10)], []
    with mock.patch.object(Real, "clock", side_effect=lambda: 10.0 * len(ran)):
        budget = TimeBudget(RunRequest(budget=50, reaching={tests[-1]: 30}, unrelated=tests[:-1]))
        budget.plan(tests)
        ran.extend(test for test in tests if budget.may_run(test))
    assert ran == [*tests[:2], tests[-1]]


@pytest.mark.parametrize(
    ("budget", "first", "spent"),
    [
        (None, {}, 0),
        (45, {"handed_over": "for-time"}, 0),
        (30, {}, 10),
        (15, {}, None),
        (15, {"failed": [PRICE]}, 0),
        (30, {"handed_over": "for-time"}, None),
        (None, {"handed_over": "as-asked"}, None),
    ],
)
def test_a_first_run_decides_only_if_it_passed_and_the_suite_would_not_run_in_order(budget, first, spent):
    forecast = Forecast({PRICE: 10}, unrelated=dict.fromkeys([STOCK, CHILD, IDLE], 10))
    request = plan_deciding_run(RunRequest(budget=budget), FirstRun(forecast, make_run(TESTS, [PRICE], **first), 10))
    assert (request and request.spent) == spent


@pytest.mark.parametrize("fails_in_parallel", [(), [STOCK]])
async def test_a_later_process_does_not_overrule_a_failure_in_the_suites_own_order(fails_in_parallel):
    async def run_later(draft, request, into=None):
        later = make_run(TESTS, [t for t in TESTS if t not in request.skip], fails_in_parallel if not into else ())
        (into or later).results |= later.results
        return later

    run = make_run(TESTS, [PRICE], failed=[PRICE], handed_over="for-time")
    await Suite(SimpleNamespace(run=run_later), RunRequest())._finish_in_parallel(Draft(), run, 0)
    assert (run.is_complete, [result.id for result in run.failed], PRICE in run.in_parallel) == (True, [PRICE], False)


def test_the_whole_file_of_an_essential_test_stays_out_of_the_hand_over():
    budget = TimeBudget(RunRequest(essential=[STOCK]))
    assert [test for test in TESTS if not budget.may_hand_over(test)] == [PRICE, STOCK]


# `test_after` calls nothing of the project's, but it fails if an earlier test has left something in `STATE`.
ORDERED = """
    --- lib.py
    STATE = []

    def double(n):
        return n * 2
    --- test_a.py
    import unittest, lib

    class Test(unittest.TestCase):
        def test_double(self):
            assert lib.double(2) == 4
    --- test_b.py
    import unittest

    class Test(unittest.TestCase):
        def test_after(self):
            assert not __import__("l" + "ib").STATE
    --- test_c.py
    import unittest

    class Test(unittest.TestCase):
        def test_nothing(self):
            pass
"""


@pytest.fixture
def make_long(project, monkeypatch):
    """Return a function that runs the suite once, and has the history say that each test took half a minute."""
    monkeypatch.setattr(reach, "LONG_SECONDS", 0)

    async def run_once(**settings):
        async with project.write(ORDERED).runner(**settings) as runner:
            await runner.run(Draft(), plan_suite(runner.environment, Draft()))
        history = load_history(project.root)
        for group in history.groups:
            group.seconds = dict.fromkeys(group.seconds, 30)
        save_history(project.root, history)

    return run_once


async def test_the_reaching_tests_run_first_and_the_suites_own_order_still_decides(project, make_long):
    await make_long()
    early, draft = [], make_draft(project, ("lib.py", "n * 2", "STATE.append(n) or n * 2"))
    async with project.runner() as runner:
        verdict = (await Verifier(runner, Targets((), Draft()), runner.emit).verify(draft, early.append)).verdict
    assert (early[-1].status, early[-1].reach) == (Status.INCONCLUSIVE, ReachCounts(1, 0, 2))
    assert (verdict.status, verdict.tests.broken, verdict.reach) == ("failed", ("test_b.py::Test::test_after",), None)


@pytest.mark.parametrize(("seconds", "budget", "is_made"), [(29, 120, False), (30, 120, True), (10, 20, True)])
async def test_nothing_runs_ahead_of_a_suite_that_will_soon_be_over(project, seconds, budget, is_made):
    forecast = Forecast(unrelated={PRICE: seconds})
    async with project.runner(regression_budget=budget) as runner:
        with mock.patch.object(first_run, "forecast_reach", return_value=forecast):
            assert await make_forecast(runner, Draft()) == (forecast if is_made else None)


@pytest.mark.parametrize("settings", [{}, {"test_command": "python -m unittest"}], ids=["pytest", "unittest"])
async def test_verify_starts_with_the_reaching_tests_and_says_that_all_of_them_ran(project, make_long, settings):
    await make_long(**settings)
    patch = project.patch(("lib.py", "n * 2", "2 * n"))
    with mock.patch.object(first_run, "_LEAST_TIME_LEFT", 1000):  # there is no time for a wider run
        result = await project.verify(patch, compare_budget=0, regression_budget=50, **settings)
    news = Notice("So far, the 1 test that may reach this change ran; 2 others have not.", is_progress=True)
    assert project.events.index(news) < project.events.index(Step("Running the tests"))
    assert result["reach"] == {"all_ran": True, "ran": 1, "not_run": 0, "others_not_run": 2}


@pytest.mark.skipif(os.cpu_count() == 1, reason="there is nothing to spread over")
async def test_the_rest_goes_to_pytest_xdist_and_a_file_that_was_begun_runs_whole(project, make_long):
    project.write("""
        --- pytest.ini
        [pytest]
        addopts = -p xdist.plugin
        --- test_d.py
        import time, lib
        def test_reaching():
            time.sleep(0.2)
            lib.double(1)
        def test_later():
            assert not lib.STATE
    """)
    await make_long()
    draft = make_draft(project, ("lib.py", "n * 2", "(n == 1 and STATE.append(n)) or n * 2"))
    async with project.runner(regression_budget=60) as runner:
        forecast = await make_forecast(runner, draft)
        whole = Suite(runner, prefer_reaching(plan_suite(runner.environment, draft), forecast))
        first = await run_first(runner, draft, whole.request, forecast, TestRun())
        await whole.run_deciding(draft, run := TestRun(), first)
    assert (first.run.summary, run.is_complete) == ("2 passed", True)
    assert run.in_parallel == {"test_b.py::Test::test_after", "test_c.py::Test::test_nothing"}
    assert [result.id for result in run.failed] == ["test_d.py::test_later"]
