"""The probe on the oldest and the newest Python and pytest that it claims. `.ci/run` installs them."""

import sys

import pytest

from proofmend.probe.records import RunRequest
from proofmend.workspace.draft import Draft
from tests.support.programs import needs_python
from tests.support.project import changed_lines


@pytest.fixture(params=["OLDEST", "NEWEST"])
def python(request):
    return needs_python(request.param)


async def test_the_example_is_fixed(project, python, sandbox):
    result = await project.copy_example().fix(python=python, sandbox=sandbox)
    assert (result["verdict"], result["tests"]["ran"]) == ("verified", 5)
    assert "cart=Cart(lines=[Line(name='teapot', price=Decimal('25.00'), quantity=2)])" in result["brief"]
    assert "9>    if subtotal > FREE_FROM:" in result["brief"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a warm runner")
async def test_the_warm_runner_starts(project, python):
    async with project.write("--- test_it.py\ndef test_it(): pass\n").runner(python=python) as runner:
        run = await runner.run(Draft(), RunRequest(), warm=True)
        assert (len(run.passing), runner.is_warm) == (1, True)


async def test_every_kind_of_failure_is_reported(project, python):
    project.write("""
        --- pytest.ini
        [pytest]
        addopts = --doctest-modules
        --- test_unloadable.py
        import os.nope
        --- test_kinds.py
        '''
        >>> 1
        2
        '''
        import os, unittest, pytest
        def test_crash(): os._exit(0)
        def test_hang():
            while True: pass
        def test_fixture(absent): pass
        @pytest.mark.skip
        def test_skipped(): pass
        class Old(unittest.TestCase):
            def test_old(self): {}["k"]
    """)
    async with project.runner(python=python, test_timeout=3) as runner:
        results = (await runner.run(Draft(), RunRequest())).results
    assert {test.rpartition("::")[2]: result.failure and result.failure.kind for test, result in results.items()} == {
        "test_unloadable.py": "ModuleNotFoundError",
        "test_kinds": "DocTestFailure",
        "test_crash": "Crash",
        "test_hang": "Hang",
        "test_fixture": "FixtureLookupError",
        "test_skipped": None,
        "test_old": "KeyError",
    }


async def test_syntax_that_may_be_newer_than_ours(project):
    python = needs_python("NEWEST")
    project.write("""
        --- lib.py
        type Items[T] = list[T]
        def last[T](items: Items[T]) -> T:
            return items[-2]
        --- test_it.py
        import lib
        def test_it():
            assert lib.last([4, 5, 6]) == 6
    """)
    assert changed_lines((await project.fix(python=python))["diff"])[1] == "+    return items[-1]"
    cheat = ("lib.py", "    return items[-2]", "    t'{items}'\n    return 6")
    assert (await project.verify(project.patch(cheat), python=python))["verdict"] == "needs-review"
