"""The verdict comes from a run like the user's own: the same order, arguments, speed and way of starting pytest."""

import subprocess
import sys

import pytest

from tests.support.project import changed_lines
from tests.verification.samples.calculator import FIX, HARM, TARGET

LEAK = ("calc.py", "    return a * b", "    UNITS.append('mile')\n    return a * b")


async def test_a_leak_from_an_earlier_file_is_not_hidden_by_running_the_nearest_tests_first(calc):
    calc.write("""
        --- tests/test_a.py
        def test_mul():
            assert __import__("ca" + "lc").mul(2, 3) == 6
        --- tests/test_units.py
        import calc
        def test_units():
            assert calc.UNITS == ["m", "km"]
    """)
    result = await calc.verify(calc.patch(FIX, LEAK), TARGET)
    assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["tests/test_units.py::test_units"])


async def test_a_target_that_passes_alone_but_fails_in_the_suite_is_not_fixed(calc):
    calc.write("--- tests/test_a.py\nimport calc\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n")
    result = await calc.verify(calc.patch(("calc.py", "a - b", "a + b + len(UNITS) - 2"), LEAK), TARGET)
    assert (result["verdict"], result["tests"]["failing"]) == ("failed", [TARGET])
    assert "passes on its own but fails in the suite" in result["reasons"][0]


@pytest.mark.parametrize("tests", [(), (TARGET,)], ids=["all", "named"])
async def test_a_failure_that_needs_an_earlier_test_is_reproduced_and_fixed(calc, tests):
    calc.write("""
        --- tests/test_a.py
        import calc
        def test_set_up():
            calc.UNITS.clear()
        --- tests/test_add.py
        import calc, pytest
        def test_add():
            if calc.UNITS:
                pytest.skip("it needs test_set_up")
            assert calc.add(2, 3) == 5
    """)
    result = await calc.fix(*tests)
    assert (result["verdict"], changed_lines(result["diff"])[1]) == ("verified", "+    return a + b")


async def test_tests_see_the_users_arguments_and_no_tracer(calc):
    calc.write("""
        --- tests/test_add.py
        import os, sys
        import calc
        def test_add():
            assert sys.argv[1:] == ["-q"] and os.path.basename(sys.argv[0]) == "pytest"
            assert calc.add(2, 3) == 5
        def test_untraced():
            assert sys.gettrace() is None
    """)
    result = await calc.verify(calc.patch(FIX), TARGET, pytest_args=["-q"])
    assert (result["verdict"], result["tests"]["passed"]) == ("verified", 2)


def test_an_example_that_hypothesis_has_saved_is_tried_again(calc):
    calc.write("""
        --- .gitignore
        .hypothesis
        --- tests/test_add.py
        import os
        from hypothesis import Phase, given, settings, strategies
        import calc

        @settings(settings.get_profile("default"), phases=list(Phase) if "SEARCH" in os.environ else [Phase.reuse])
        @given(strategies.integers())
        def test_add(n):
            assert calc.add(0, n) == n
    """)
    subprocess.run([sys.executable, "-B", "-m", "pytest"], cwd=calc.root, env={"SEARCH": "1"}, capture_output=True)
    assert calc.json("explain", TARGET)["tests"]["failing"] == [TARGET]


@pytest.mark.parametrize("faking", ["fs", "frozen", "mocked"])
async def test_a_test_may_fake_the_file_system_or_the_clock(calc, faking):
    calc.write(f"""
        --- conftest.py
        import contextlib, freezegun, pytest
        from unittest import mock
        pytest_plugins = ["pyfakefs.pytest_plugin"]

        @pytest.fixture(scope="session")
        def frozen():
            with freezegun.freeze_time("2001-01-01", auto_tick_seconds=3600):
                yield

        @pytest.fixture
        def mocked():
            with contextlib.ExitStack() as stack:
                for name in ("os.write", "os.getpid", "os.readlink", "os.times", "time.monotonic", "signal.signal"):
                    stack.enter_context(mock.patch(name, side_effect=RuntimeError))
                yield
        --- tests/test_add.py
        import calc
        def test_add({faking}):
            assert calc.add(2, 3) == 5
        def test_later({faking}):
            pass
    """)
    result = await calc.verify(calc.patch(FIX), TARGET)
    assert (result["verdict"], result["tests"]["passed"]) == ("verified", 2), result


def test_a_crash_of_the_probe_is_not_blamed_on_a_test(calc):
    calc.write("--- conftest.py\nimport sys\nsys.modules['proofmend_probe.plugin'].result_of = None\n")
    done = calc.main("fix", "--model", "none")
    assert (done.returncode, "Proofmend's own pytest plugin crashed" in done.stderr) == (3, True)


async def test_a_slow_start_is_not_a_failing_test(calc):
    calc.write("--- conftest.py\nimport time\ntime.sleep(60)\n")
    error = (await calc.fix(test_timeout=1))["error"]
    assert (error["code"], "conftest.py:2" in error["message"]) == ("load-timeout", True)


async def test_a_baseline_that_cannot_start_clears_nothing(calc):
    calc.write("--- other/conftest.py\nimport os\nos._exit(1)\n--- other/test_it.py\ndef test_it(): pass\n")
    result = await calc.verify(calc.patch(FIX), TARGET)
    assert (result["verdict"], result["tests"]["failed_before"]) == ("inconclusive", []), result


async def test_a_subtest_that_breaks_beside_one_that_failed_before(calc, recording):
    calc.write("""
        --- tests/test_mul.py
        import unittest, calc
        class Mul(unittest.TestCase):
            def test_mul(self):
                for n, product in ((1, 0), (2, 8)):
                    with self.subTest(n=n):
                        self.assertEqual(calc.mul(4, n), product)
    """)
    verdict = await recording.verify(calc, calc.patch(FIX, ("calc.py", "a * b", "a // b")), TARGET, live=True)
    assert verdict.reason_texts == ["tests/test_mul.py::Mul::test_mul now fails (in the subtest n=2)"]


async def test_ids_in_the_order_of_a_set_are_the_same_tests(calc, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    calc.write("""
        --- tests/test_sets.py
        import pytest
        @pytest.mark.parametrize("letters", [set("abcdef"), set("uvwxyz")], ids="".join)
        def test_letters(letters):
            assert "a" in letters
    """)
    result = await calc.verify(calc.patch(FIX), TARGET)
    assert (result["verdict"], len(result["tests"]["failed_before"])) == ("verified", 1)


WITH_A_SCRIPT = """
    --- pytest.ini
    [pytest]
    pythonpath = src
    --- script.py
    def add(a, b):
        return a + b
    --- src/calc.py
    def add(a, b):
        return a - b
    --- tests/test_add.py
    import calc
    def test_add():
        assert calc.add(2, 3) == 5
"""


@pytest.mark.parametrize("indent", ["", "    "], ids=["at import", "in a test"])
async def test_a_draft_may_not_break_plain_pytest(project, indent):
    place = "    return a - b" if indent else "def add"
    edits = ("src/calc.py", place, f"{indent}import script\n{place}"), ("src/calc.py", "a - b", "script.add(a, b)")
    result = await project.write(WITH_A_SCRIPT).verify(project.patch(*edits), TARGET)
    assert result["verdict"] == "failed"
    assert "now works with `python -m pytest` but not with `pytest`" in result["reasons"][0]


async def test_nor_may_it_when_the_import_is_guarded_or_was_optional_in_a_test(project):
    project.write(WITH_A_SCRIPT).write("--- tests/test_a.py\nimport pytest\npytest.importorskip('script')\n")
    guarded = "try:\n    import script\nexcept ImportError:\n    script = None\ndef add"
    edits = ("src/calc.py", "def add", guarded), ("src/calc.py", "a - b", "script.add(a, b)")
    (reason,) = (await project.verify(project.patch(*edits), TARGET))["reasons"]
    assert reason.startswith(f"{TARGET} now works with `python -m pytest` but not with `pytest` (AttributeError")


async def test_it_is_said_once_that_only_python_dash_m_works(calc):
    (calc / "pytest.ini").unlink()
    result = await calc.verify(calc.patch(FIX), TARGET)
    said = [text for text in (*result["notices"], *result["notes"]) if "python -m pytest" in text]
    assert (result["verdict"], len(said)) == ("verified", 1)


async def test_plain_pytest_is_used_where_only_that_works(project):
    project.write(WITH_A_SCRIPT).write("--- colorsys.py\nraise SystemError('a script')\n")
    project.edit("tests/test_add.py", "import calc", "import calc, colorsys")
    result = await project.verify(project.patch(("src/calc.py", "a - b", "a + b")), TARGET)
    assert result["verdict"] == "verified"
    assert sum("Only `pytest` works here" in text for text in result["notices"]) == 1


async def test_packages_whose_tests_have_the_same_names_run_apart(project):
    project.write("--- pytest.ini\n[pytest]\npythonpath = .\n--- calc.py\ndef add(a, b):\n    return a - b\n")
    for package, total in (("one", 5), ("two", -1)):
        project.write(f"""
            --- {package}/pyproject.toml
            [project]
            name = "{package}"
            --- {package}/tests/__init__.py
            --- {package}/tests/test_add.py
            import calc
            def test_add():
                assert calc.add(2, 3) == {total}
        """)
    result = await project.verify(project.patch(FIX), f"one/{TARGET}")
    assert (result["tests"]["fixed"], result["tests"]["broken"]) == ([f"one/{TARGET}"], [f"two/{TARGET}"])


KEEPS_ROWS = """
    --- tests/test_a.py
    import time, calc, pytest
    @pytest.fixture(scope="module")
    def rows():
        yield (rows := [])
        if rows:
            pytest.fail("rows were left behind")
    def test_create(rows):
        rows.append(1)
        time.sleep(SECONDS)
        assert calc.mul(2, 3) == 6
    def test_delete(rows):
        rows.clear()
"""


async def test_a_baseline_that_ends_early_does_not_make_up_a_failure_in_a_shared_fixture(calc):
    result = await calc.write(KEEPS_ROWS.replace("SECONDS", "0")).verify(calc.patch(FIX, HARM), TARGET)
    assert result["reasons"] == ["tests/test_a.py::test_create now fails (AssertionError: assert 0 == 6)"]


async def test_nor_does_a_file_that_the_budget_cuts_short(calc):
    result = await calc.write(KEEPS_ROWS.replace("SECONDS", "2")).verify(
        calc.patch(FIX), "tests/test_add.py", regression_budget=2
    )
    assert (result["verdict"], result["tests"]["passed"], result["tests"]["collected"]) == ("verified", 2, 3)


async def test_a_failure_after_tests_that_are_too_slow_to_repeat_is_not_called_flaky(calc):
    calc.write("--- tests/test_a.py\nimport calc, time\ndef test_slow():\n    time.sleep(1)\n    calc.UNITS.pop()\n")
    calc.edit("calc.py", "a - b", "a + b + len(UNITS) - 2")
    result = await calc.verify(calc.patch(("calc.py", " + len(UNITS) - 2", "")), TARGET, regression_budget=3)
    assert (result["verdict"], result["tests"]["fixed"]) == ("verified", [TARGET])


async def test_two_cases_with_one_id_both_count(calc, recording):
    calc.write("""
        --- tests/test_names.py
        import calc, pytest
        @pytest.mark.parametrize("b", ["y-z", "z"])
        @pytest.mark.parametrize("a", ["x", "x-y"])
        def test_name(a, b):
            assert (a, b) != ("x", "y-z") or calc.mul(2, 3) == 6
    """)
    verdict = await recording.verify(calc, calc.patch(FIX, HARM), TARGET, live=True)
    assert (verdict.status, verdict.tests.ran) == ("failed", 5)


async def test_settings_in_the_folder_of_tests_do_not_move_the_working_folder(calc):
    (calc / "pytest.ini").unlink()
    calc.write("--- tests/pytest.ini\n[pytest]\npythonpath = ..\n")
    calc.write("--- tests/test_read.py\ndef test_read(): open('calc.py').close()\n")
    result = await calc.fix()
    assert (result["verdict"], result["tests"]["passed"]) == ("verified", 2)


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("import threading\nthreading.Thread(target=threading.Event().wait).start()", "did not exit"),
        ("import atexit, signal\natexit.register(signal.raise_signal, signal.SIGTERM)", "was killed by SIGTERM"),
    ],
    ids=["a thread", "a crash at exit"],
)
async def test_a_draft_after_which_pytest_ends_badly_is_not_verified(calc, code, ending):
    result = await calc.verify(calc.patch(FIX, ("calc.py", "UNITS", f"{code}\nUNITS")), TARGET)
    assert (result["verdict"], f"after the last test, pytest {ending}" in result["reasons"][0]) == (
        "inconclusive",
        True,
    )


async def test_what_the_users_own_options_would_add_is_named(calc):
    calc.write("--- tests/test_old.py\nimport absent\n")
    arguments = ["-p", "pytest_cov.plugin", "--cov=calc", "--cov-fail-under=100"]
    coverage, collection = (await calc.verify(calc.patch(FIX), TARGET, pytest_args=arguments))["notes"]
    assert ("threshold was not checked" in coverage, "will stop at tests/test_old.py" in collection) == (True, True)


@pytest.mark.parametrize(
    ("test", "arguments", "said"),
    [
        ("def test_order():\n    assert list(calc.UNITS) == ['m', 'km']", [], "tests/test_units.py::test_order"),
        ("@pytest.mark.parametrize('u', calc.UNITS)\ndef test_u(u): pass", ["-p", "xdist.plugin", "-n", "2"], "xdist"),
    ],
    ids=["another test's result", "the order of collection"],
)
async def test_a_draft_may_not_bring_in_the_hash_seed(calc, monkeypatch, test, arguments, said):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    calc.write(f"--- tests/test_units.py\nimport calc, pytest\n{test}\n")
    result = await calc.verify(
        calc.patch(FIX, ("calc.py", '["m", "km"]', '{"m", "km"}')), TARGET, pytest_args=arguments
    )
    assert (result["verdict"] != "verified", said in result["reasons"][0]) == (True, True)
