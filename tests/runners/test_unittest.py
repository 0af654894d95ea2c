"""Projects whose tests are run by `python -m unittest`, in an environment that has no pytest."""

import subprocess
import sys

import pytest

from proofmend.probe.records import ForkedRuns, RunRequest
from proofmend.runners.bare_functions import to_test_case
from proofmend.runners.runner import request_for
from proofmend.session_api.requests import Doctor
from proofmend.workspace.draft import Draft
from tests.support.editor import Editor
from tests.support.fake_provider import call, edit, propose
from tests.support.own_runner import read_own_results, results_of
from tests.support.programs import linux_only, needs_python
from tests.support.project import changed_lines

FEES = """
--- fees.py
def fee(total):
    if total > 50:
        return 0
    return 5
--- tests/__init__.py
--- tests/test_fees.py
import unittest

from fees import fee


class FeeTest(unittest.TestCase):
    def test_paid(self):
        self.assertEqual(fee(49), 5)

    def test_free(self):
        print("trying fifty")
        self.assertEqual(fee(50), 0)
"""
FREE = "tests/test_fees.py::FeeTest::test_free"
RIGHT = ("fees.py", "total > 50", "total >= 50")

EVERY_KIND = """
--- shop.py
'''
>>> 1 + 1
3
'''
EVENTS = []
--- tests/__init__.py
--- tests/test_a.py
import doctest, sys, unittest
import shop

def setUpModule(): shop.EVENTS.append("module")
def tearDownModule(): shop.EVENTS.append("module done")

class Zebra(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        shop.EVENTS.append("class")
        cls.addClassCleanup(shop.EVENTS.append, "class done")
    def test_b(self): self.assertEqual(shop.EVENTS, ["module", "class", "a"])
    def test_a(self): shop.EVENTS.append("a")

class Kinds(unittest.TestCase):
    def test_error(self): {}["k"]
    def test_exit(self): sys.exit(3)
    def test_cleanup(self): self.addCleanup(int, "x")
    @unittest.skip("later")
    def test_skip(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
    @unittest.expectedFailure
    def test_unexpected(self): pass
    def test_subtests(self):
        for n in range(3):
            with self.subTest(n=n):
                self.assertNotEqual(n, 1)
    def test_sees_no_pytest(self):
        self.assertEqual({"pytest", "_pytest", "pluggy"} & set(sys.modules), set())
        self.assertIs(sys.stdout, sys.__stdout__)
        self.assertEqual(sys.argv[1:], [])
    def test_runs_a_suite_of_its_own(self):
        result = unittest.TestSuite([Kinds("test_error")]).run(unittest.TestResult())
        self.assertEqual(len(result.errors), 1)

class Waits(unittest.IsolatedAsyncioTestCase):
    async def test_it(self): self.assertTrue(False)

def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite(shop))
    return tests
--- tests/testb.py
import unittest
import shop

class After(unittest.TestCase):
    def test_it(self): self.assertEqual(shop.EVENTS[-2:], ["class done", "module done"])
--- tests/chosen/__init__.py
def load_tests(loader, tests, pattern):
    return loader.loadTestsFromName("tests.chosen.checks")
--- tests/chosen/checks.py
import unittest
class Chosen(unittest.TestCase):
    def runTest(self): pass
--- tests/chosen/test_left_out.py
import unittest
class LeftOut(unittest.TestCase):
    def test_it(self): self.fail()
"""


@pytest.fixture
def fees(project):
    project.write(FEES).make_venv(pytest=False)
    return project


@pytest.fixture(params=["OURS", "OLDEST", "NEWEST"])
def python(request, project):
    """An environment with nothing installed, on each Python that the probe claims."""
    subprocess.run([needs_python(request.param), "-m", "venv", "--without-pip", project / ".venv"], check=True)
    return project / ".venv/bin/python"


async def test_the_tests_their_order_and_their_results_are_those_of_unittest(project, python, tmp_path):
    async with project.write(EVERY_KIND).runner() as runner:
        run = await runner.run(Draft(), RunRequest())
    own = read_own_results([python, "-m", "unittest"], project.root, tmp_path)
    assert results_of(run) == own
    assert (len(own), run.bad_ending) == (15, "")
    assert run.passed("tests/testb.py::After::test_it")
    assert run.results["tests/test_a.py::Kinds::test_subtests"].subtests == {
        "n=0": True,
        "n=1": False,
        "n=2": True,
        "": True,
    }
    assert run.results["tests/test_a.py::Kinds::test_error"].failure.frames[-1].function == "test_error"


async def test_what_goes_wrong_outside_a_test_is_charged_to_the_tests_or_the_file_that_it_affects(fees):
    fees.write("""
        --- tests/test_broken.py
        import os.nope
        --- tests/test_crash.py
        import os
        os._exit(9)
        --- tests/test_elsewhere.py
        import unittest
        raise unittest.SkipTest("not here")
        --- tests/test_shared.py
        import unittest
        class Down(unittest.TestCase):
            @classmethod
            def tearDownClass(cls): raise KeyError
            def test_a(self): pass
            def test_b(self): pass
        class Up(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise ValueError
            def test_a(self): pass
            def test_b(self): pass
        class Slow(unittest.TestCase):
            def test_it(self):
                while True: pass
    """)
    async with fees.runner(test_timeout=3) as runner:
        results = (await runner.run(Draft(), RunRequest(skip=[FREE]))).results.values()
    assert {r.id.name or r.id: r.failure and (r.failure.phase, r.failure.kind) for r in results} == {
        "tests/test_broken.py": ("collect", "ModuleNotFoundError"),
        "tests/test_crash.py": ("crash", "Crash"),
        "tests/test_elsewhere.py": None,
        "FeeTest::test_paid": None,
        "Down::test_a": None,
        "Down::test_b": ("teardown", "KeyError"),
        "Slow::test_it": ("call", "Hang"),
        "Up::test_a": ("setup", "ValueError"),
        "Up::test_b": ("setup", "ValueError"),
    }


async def test_a_named_file_is_loaded_alone_even_if_discovery_passes_it_over(fees):
    fees.write("""
        --- tests/test_other.py
        raise SystemExit
        --- tests/slow/checks.py
        from tests.test_fees import FeeTest
    """)
    async with fees.runner() as runner:
        run = await runner.run(Draft(), request_for([FREE, "tests/slow/checks.py::FeeTest::test_paid"]), warm=True)
        assert runner.is_warm
    assert {test: result.outcome for test, result in run.results.items()} == {
        FREE: "failed",
        "tests/slow/checks.py::FeeTest::test_paid": "passed",
    }
    assert (run.results[FREE].failure.output, run.results[FREE].line) == ("trying fifty\n", 10)


async def test_a_pasted_failure_is_fixed_and_the_change_is_compared(fees, sandbox):
    result = await fees.fix("FAIL: test_free (tests.test_fees.FeeTest.test_free)", sandbox=sandbox, compare_budget=3)
    assert (result["verdict"], result["tests"]["ran"]) == ("verified", 2)
    assert changed_lines(result["diff"])[1] == "+    if total >= 50:"
    assert result["behaviour"]["compared"] > 0


@linux_only
@pytest.mark.parametrize("named", [[FREE], [FREE, "tests/test_more.py::MoreTest::test_free"]], ids=["one", "both"])
async def test_each_fork_has_one_result_where_the_command_runs_two_suites(fees, named):
    fees.write("""
        --- runtests.py
        import unittest
        for name in ("tests.test_fees", "tests.test_more"):
            unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromName(name))
        --- tests/test_more.py
        import unittest, fees
        class MoreTest(unittest.TestCase):
            def test_free(self): self.assertEqual(fees.fee(50), 0)
    """)
    forks = ForkedRuns([None] * 3, 30, 60)
    async with fees.runner(test_command="python runtests.py") as runner:
        run = await runner.run(Draft(), RunRequest(select=named, forked_runs=forks))
    assert [(fork.index, fork.failed) for fork in run.tried] == [(index, named) for index in range(3)]


async def test_a_model_runs_and_inspects_a_test_by_its_label(fees, model):
    label = "tests.test_fees.FeeTest.test_free"
    inspect = call("inspect_test", test=label, path="fees.py", line=2, expressions=["total * 3"])
    model.will([call("run_tests", tests=[label]), inspect], [edit(*RIGHT), propose()])
    assert (await fees.fix())["verdict"] == "verified"
    assert ("5 != 0" in model.told()[0], "150" in model.told()[1]) == (True, True)


async def test_the_state_that_an_earlier_test_leaks_is_found(fees):
    fees.edit("fees.py", "def fee(total):\n    if total > 50", "LIMIT = 50\ndef fee(total):\n    if total >= LIMIT")
    fees.write("""
        --- tests/test_earlier.py
        import unittest, fees
        class Earlier(unittest.TestCase):
            def test_leak(self): fees.LIMIT = 70
            def test_other(self): pass
    """)
    brief = (await fees.explain(FREE))["brief"]
    assert "only after tests/test_earlier.py::Earlier::test_leak" in brief
    assert "fees.LIMIT: was 50, now 70" in brief


async def test_a_lens_leads_to_an_applied_fix(fees):
    async with (editor := Editor(fees.root)).running():
        editor.open("fees.py")
        result = await editor.choose("Fix failing test", "tests/test_fees.py", 10)
    assert (result["verdict"], "total >= 50" in editor.text("fees.py")) == ("verified", True)


async def test_a_verdict_says_what_it_could_not_run_as_the_project_does(fees):
    fees.write("""
        --- tests/test_suite.py
        import unittest
        class Reversed(unittest.TestSuite):
            def run(self, result):
                for test in reversed(list(self)): test(result)
        def load_tests(loader, tests, pattern):
            return Reversed(tests)
    """)
    result = await fees.verify(fees.patch(RIGHT, files="--- tests/test_new.py\ndef test_new(): assert False\n"))
    notes = " ".join(result["notes"])
    assert "without the `run` method of their suite, tests.test_suite.Reversed" in notes
    assert "tests/test_new.py::test_new did not run, since `python -m unittest` runs only" in notes


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [("python fees.py", "no-suite", "ran no unittest suite"), ("unittest --fast", "pytest-usage", "--fast")],
)
async def test_a_command_that_runs_no_tests_is_an_error(fees, command, code, words):
    error = (await fees.fix(test_command=command))["error"]
    assert (error["code"], words in error["message"], "--test-command" in error["next_step"]) == (code, True, True)


async def test_the_doctor_asks_for_no_pytest(fees):
    checks = {check.check: check for check in (await fees.session().run(Doctor())).checks}
    assert (checks["pytest"].status, checks["pytest"].message) == ("ok", "`python -m unittest` collects 2 tests.")


def test_a_test_from_the_behaviour_diff_becomes_a_test_case(project):
    written = (
        "import pytest\nfrom math import sqrt\n\n\ndef test_sqrt():\n    with pytest.raises(ValueError) as caught:\n"
        "        sqrt(-1)\n    assert str(caught.value) == 'other words'\n"
    )
    (project / "test_it.py").write_text(to_test_case(written))
    done = subprocess.run([sys.executable, "-S", "-m", "unittest"], cwd=project.root, capture_output=True, text=True)
    assert ("Ran 1 test" in done.stderr, "FAILED (failures=1)" in done.stderr) == (True, True)
