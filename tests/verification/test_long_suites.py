"""Suites that do not fit the time budget."""

import asyncio
import os
from unittest import mock

import pytest

from proofmend.probe.records import Collected, Failure, TestId, TestResult
from proofmend.runners.run import TestRun
from proofmend.verification import verifier
from proofmend.verification.observations import Observations
from proofmend.verification.provisional import decide_provisionally, wait_for_results
from proofmend.workspace.draft import Change, Draft


@pytest.mark.skipif(os.cpu_count() == 1, reason="there is nothing to spread over")
async def test_the_rest_goes_to_pytest_xdist_and_only_passes_are_taken_from_the_workers(project):
    # One slow test makes the many that are left look long.
    project.write("""
        --- pytest.ini
        [pytest]
        addopts = -p xdist.plugin
        --- lib.py
        LIMIT = 1
        --- test_near.py
        import time, lib

        def test_limit():
            assert lib.LIMIT == 2

        def test_slow():
            time.sleep(7)
        --- test_parallel.py
        import os, pytest

        @pytest.mark.parametrize("n", range(100))
        def test_in_a_worker(n):
            assert "PYTEST_XDIST_WORKER" in os.environ
        --- test_serial.py
        import os

        def test_not_in_a_worker():
            assert "PYTEST_XDIST_WORKER" not in os.environ
        --- test_z.py
        def test_broken():
            assert __import__("l" + "ib").LIMIT == 1
    """)
    result = await project.verify(project.patch(("lib.py", "1", "2")), "test_near.py::test_limit", regression_budget=25)
    tests = result["tests"]
    assert "to fit the time budget, 100 tests ran in parallel and not in order" in result["notes"]
    assert (tests["fixed"], tests["broken"]) == (["test_near.py::test_limit"], ["test_z.py::test_broken"])
    assert (tests["ran"], tests["collected"], tests["failed_before"]) == (104, 104, [])


@pytest.mark.parametrize(
    ("module", "base", "is_shown"),
    [("shop.rates", b"tax = 1", True), ("shop.cart", b"", True), ("shop.cart", b"tax = 1", False)],
)
def test_an_import_that_fails_away_from_the_draft_does_not_hold_up_a_provisional_verdict(module, base, is_shown):
    failure = Failure("collect", "ImportError", f"cannot import name 'tax' from '{module}' (/cart/x.py)")
    run = TestRun()
    run.add(TestResult(TestId("test_b.py"), "failed", failure=failure))
    run.add(TestResult(TestId("test_a.py::test"), "passed"))
    verdict = decide_provisionally(run, Draft({"shop/cart.py": Change(base, b"#")}), ["test_a.py::test"], ())
    assert bool(verdict) == is_shown


async def test_a_provisional_verdict_does_not_take_the_nearest_tests_for_the_whole_suite(project):
    project.write("--- test_a.py\ndef test(): pass\n--- test_far.py\ndef test(): pass\n")
    nearest, reported = TestRun(), []
    nearest.add(Collected(["test_a.py::test", "test_a.py::test_other"], ["test_a.py::test"], []))
    nearest.add(TestResult(TestId("test_a.py::test"), "passed"))
    async with project.runner() as runner:
        seen = Observations(Draft(), (TestId("test_a.py::test"),), {}, Draft())
        checker = verifier.Verifier(runner, verifier.Targets((), Draft()), runner.emit)
        await checker._report_provisional(seen, nearest, TestRun(), reported.append)
    assert "only 1 of 2+ tests ran" in str(reported[0].tests)
    assert reported[0].reasons[0].text == "the nearest tests pass, with at least 1 test still to run"


async def test_a_suite_that_could_not_be_loaded_is_not_repeated_whole(project):
    project.write("""
        --- lib.py
        import jsno
        --- conftest.py
        import lib
        --- test_it.py
        import pytest
        @pytest.mark.parametrize("n", range(8))
        def test_it(n): pass
    """)
    with mock.patch.object(verifier, "repeat", wraps=verifier.repeat) as repeat:
        result = await project.verify(project.patch(("lib.py", "jsno", "json")), ".")
    assert (result["verdict"], len(result["tests"]["fixed"])) == ("verified", 8)
    assert repeat.call_args.args[2] == [f"test_it.py::test_it[{n}]" for n in range(5)]


async def test_the_budget_bounds_collection_and_is_spent_on_the_nearest_files(project):
    project.write("""
        --- lib.py
        LIMIT = 1
        --- test_target.py
        import lib
        def test_limit():
            assert lib.LIMIT == 2
        --- test_z_near.py
        import lib
        def test_near():
            assert lib.LIMIT == 1
    """)
    for number in range(60):
        project.write(f"--- test_far_{number}.py\nimport time\ntime.sleep(0.5)\ndef test_far(): pass\n")
    result = await project.verify(project.patch(("lib.py", "1", "2")), "test_target.py", regression_budget=2)
    assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["test_z_near.py::test_near"])
    assert 57 <= result["tests"]["uncollected_files"] < 60


async def test_a_provisional_verdict_without_the_nearest_run_waits_for_the_targets():
    run = TestRun()
    waiting = asyncio.create_task(wait_for_results(run, ["test_b.py::test"]))
    run.add(TestResult(TestId("test_a.py::test"), "passed"))
    assert not (await asyncio.wait([waiting], timeout=0.15))[0]
    run.add(TestResult(TestId("test_b.py::test"), "passed"))
    await waiting
