"""Regressions that are easy to miss, and steady tests that are easy to take for flaky."""

import pytest

from tests.verification.samples.calculator import FIX, HARM, TARGET

MUL = "import calc\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n"


@pytest.mark.parametrize(
    "files",
    [
        "--- tests/test_b.py\nimport calc\nseen = [1]\ndef test_fill():\n    seen.append(2)\n"
        "def test_mul():\n    assert calc.mul(2, sum(seen)) == 6\n",
        f"--- tests/test_b.py\n{MUL}--- tests_e2e/conftest.py\nimport absent\n",
        f"--- tests/pytest.ini\n[pytest]\npythonpath = ..\n--- other/test_b.py\n{MUL}",
    ],
    ids=["it needs the test before it", "another folder's conftest is broken", "the target has settings of its own"],
)
async def test_a_broken_test_is_found_though(calc, recording, files):
    verdict = await recording.verify(calc.write(files), calc.patch(FIX, HARM), TARGET, live=True)
    assert (verdict.status, [test.name for test in verdict.tests.broken]) == ("failed", ["test_mul"])


async def test_two_links_to_one_file_are_two_sets_of_tests(calc):
    calc.write("--- common/base.py\nimport calc\ndef test_mul(n):\n    assert calc.mul(4, n) == 4 * n\n")
    for folder, value in (("a", 2), ("b", 1)):
        calc.write(f"--- {folder}/conftest.py\nimport pytest\n@pytest.fixture\ndef n():\n    return {value}\n")
        (calc / folder / f"test_{folder}.py").symlink_to("../common/base.py")
    result = await calc.verify(calc.patch(FIX, HARM), TARGET, "a/test_a.py::test_mul")
    assert result["tests"]["broken"] == ["a/test_a.py::test_mul"]


async def test_a_case_that_is_exchanged_from_the_source_needs_review(calc, recording):
    calc.write(
        "--- tests/test_b.py\nimport calc, pytest\n@pytest.mark.parametrize('u', calc.UNITS)\ndef test_u(u): pass\n"
    )
    verdict = await recording.verify(calc, calc.patch(FIX, ("calc.py", '"km"', '"cm"')), TARGET, live=True)
    assert (verdict.status, "test_u[km] is now" in verdict.reason_texts[0]) == ("needs-review", True)


async def test_a_target_whose_id_differs_in_every_run(calc, recording):
    mark = "import pytest, uuid\n@pytest.mark.parametrize('x', [str(uuid.uuid4())])\ndef test_add(x)"
    calc.edit("tests/test_add.py", "def test_add()", mark)
    assert (await recording.verify(calc, calc.patch(FIX))).status == "verified"


async def test_a_test_that_uses_up_what_its_module_set_up_is_not_flaky(calc, recording):
    once = (
        "import os, tempfile, time\nWORK = tempfile.mkdtemp()\ndef test_add():\n    time.sleep(0.1)\n    os.rmdir(WORK)"
    )
    calc.edit("tests/test_add.py", "def test_add():", once)
    assert (await recording.verify(calc, calc.patch(FIX))).status == "verified"


async def test_a_test_that_leaves_a_folder_behind_is_not_flaky(calc, recording):
    calc.edit("tests/test_add.py", "== 5", "== 5\n    os.mkdir('out')").edit(
        "tests/test_add.py", "import calc", "import calc, os"
    )
    assert (await recording.verify(calc, calc.patch(FIX))).status == "verified"


async def test_a_test_that_fails_only_when_traced_is_passing(project):
    project.write("--- test_it.py\nimport sys\ndef test_it():\n    assert sys.gettrace() is None\n")
    assert (await project.fix("test_it.py::test_it"))["verdict"] == "passing"


async def test_too_many_crashes_are_not_blamed_on_the_time_budget(calc, recording):
    crashes = "".join(f"def test_{number}():\n    os._exit(1)\n" for number in range(7))
    calc.write(f"--- tests/test_b.py\nimport os\n{crashes}")
    verdict = await recording.verify(calc, calc.patch(FIX), TARGET)
    assert (verdict.status, list(verdict.notes)) == ("inconclusive", [])


async def test_an_id_that_repeats_without_the_draft_but_never_with_it_is_no_changed_case(calc):
    # An id that is made from the time does this when both collections without the draft fall in one second.
    calc.write("""
        --- tests/test_ids.py
        import pytest, uuid
        from calc import add
        @pytest.mark.parametrize("x", [str(uuid.uuid4()) if add(1, 1) == 2 else "then"])
        def test_x(x): pass
    """)
    assert (await calc.verify(calc.patch(FIX), TARGET))["verdict"] == "verified"
