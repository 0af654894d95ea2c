"""A run of the suite tells which functions its tests call, and admits when there may be more."""

import sys

import pytest

from proofmend.probe.records import RunRequest
from proofmend.workspace.draft import Draft
from tests.support.programs import needs_python

PROJECT = """
    --- lib.py
    def connect(): return 1
    def price(): return 2
    def unused(): return 3
    --- conftest.py
    import lib, pytest
    @pytest.fixture(scope="session")
    def database():
        return lib.connect()
    --- test_a_first.py
    import lib, sys
    def test_it(database):
        assert lib.price() and sys.gettrace() is None
    --- test_b_fixture.py
    def test_it(database): pass
    --- test_b_on_demand.py
    def test_it(request): request.getfixturevalue("database")
    --- test_c_again.py
    import lib, time
    def test_slow():
        time.sleep(0.2)
    def test_price():
        lib.price()
    --- test_d_child.py
    import os
    def test_it():
        os.waitpid(os.fork() or os._exit(0), 0)
    --- test_e_thread.py
    import lib, concurrent.futures
    def test_it():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(lib.price).result()
    --- test_f_heavy.py
    import lib
    def test_it():
        for _ in range(100_000):
            lib.price()
        lib.connect()
"""


@pytest.mark.parametrize("python", ["OURS", "NEWEST"])
async def test_the_functions_that_tests_call_are_reported(project, python):
    async with project.write(PROJECT).runner(python=needs_python(python)) as runner:
        run = await runner.run(Draft(), RunRequest(records_reach=True))
    assert not run.failed
    found = {test: (each.functions.get("lib.py", []), each.is_whole) for each in run.reaches for test in each.tests}
    sees_everything = python == "NEWEST" or sys.version_info >= (3, 12)
    assert found == {
        "test_a_first.py::test_it": (["connect", "price"], True),
        "test_b_fixture.py::test_it": (["connect"], True),
        "test_b_on_demand.py::test_it": (["connect"], True),
        "test_c_again.py::test_slow": ([], True),
        "test_c_again.py::test_price": (["price"], True),
        "test_d_child.py::test_it": ([], False),
        "test_e_thread.py::test_it": (["price"], True) if sees_everything else ([], False),
        "test_f_heavy.py::test_it": (["connect", "price"], True) if sees_everything else (["price"], False),
    }
