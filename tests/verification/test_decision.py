"""The verdict on runs that are written down here, for results that are hard to bring about in a real project."""

import subprocess
import sys

import pytest

from proofmend.core.verdict import ReasonCode
from proofmend.probe.records import Failure, TestId, TestResult, Trace
from proofmend.runners.run import TestRun
from proofmend.verification.comparison import match_renamed_tests
from proofmend.verification.decision import decide
from proofmend.verification.observations import FailedCheck, Observations, Reruns
from proofmend.workspace.draft import Change, Draft

TARGET, OTHER, NEW = map(TestId, ("test_a.py::test_target", "test_b.py::test_other", "test_new.py::test_new"))
FIX = Draft({"lib.py": Change(b"def f(x):\n    return -x\n", b"def f(x):\n    return x\n")})
WITH_A_TEST = FIX.with_change("test_new.py", Change(None, b"def test_new(): pass\n"))


def run(outcomes):
    """Return a run with these outcomes, in which every test ran the changed line. None is a test that did not run."""
    failure, trace = Failure("call", "AssertionError", "no"), Trace({"lib.py": [(2, 1)]})
    results = {
        test: TestResult(TestId(test), outcome, failure=failure if outcome == "failed" else None, trace=trace)
        for test, outcome in outcomes.items()
        if outcome
    }
    return TestRun(results, dict.fromkeys(map(TestId, outcomes)))


def observed(before=(), after=(), draft=FIX, **more):
    """Return the observations of a draft that fixes the target, with these outcomes for other tests."""
    originals = dict.fromkeys(["test_a.py", "conftest.py", *draft])
    runs = {"before": run({TARGET: "failed", **dict(before)}), "after": run({TARGET: "passed", **dict(after)})}
    return Observations(draft, (TARGET,), originals=originals, **runs, **more)


def test_deciding_needs_no_runner():
    code = "import sys, proofmend.verification.decision; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"proofmend.runners.runner", "proofmend.sandbox.sandbox"}.intersection(modules)


def test_a_draft_that_fixes_its_target_and_breaks_nothing_is_verified():
    verdict = decide(observed({OTHER: "passed"}, {OTHER: "passed"}))
    assert (str(verdict), verdict.reasons, verdict.notes) == ("verified: 1 of 1 fixed, ran 2 of 2 tests", (), ())


def test_a_draft_that_fixes_no_target_fails_without_the_suite():
    verdict = decide(Observations(FIX, (TARGET,), after=run({TARGET: "failed"}), only_targets_ran=True))
    assert (verdict.status, verdict.reason_texts) == ("failed", [f"{TARGET} still fails (AssertionError: no)"])


PASSES, FAILS = run({OTHER: "passed"}), run({OTHER: "failed"})
ALONE = {"without_draft": {OTHER: ["passed"]}, "with_draft": {OTHER: ["passed"]}}


@pytest.mark.parametrize(
    ("reruns", "status", "said"),
    [
        (Reruns(), "failed", "now fails"),
        (Reruns(without_draft={OTHER: ["passed", "failed"]}), "verified", "flaky without the draft too"),
        (Reruns(**ALONE, before_again=FAILS), "verified", "failed before too"),
        (Reruns(**ALONE, before_again=PASSES, after_again=PASSES), "inconclusive", "but not every time"),
        (Reruns(**ALONE, before_again=PASSES, after_again=FAILS), "failed", "now fails"),
        (Reruns(before_together=FAILS), "verified", "failed before too"),
    ],
    ids=["no reruns", "flaky before", "fails after others", "fails once", "fails again", "fails in the whole suite"],
)
def test_reruns_say_whether_the_draft_broke_a_test(reruns, status, said):
    verdict = decide(observed({OTHER: "passed"}, {OTHER: "failed"}, reruns=reruns))
    assert verdict.status == status
    assert said in " ".join([str(verdict), *verdict.reason_texts, *verdict.notes])


def test_many_broken_tests_are_all_counted_but_not_all_listed():
    tests = [f"{OTHER}[{number}]" for number in range(11)]
    verdict = decide(observed(dict.fromkeys(tests, "passed"), dict.fromkeys(tests, "failed")))
    assert (len(verdict.tests.broken), verdict.reason_texts[8:]) == (11, ["and 3 more"])


@pytest.mark.parametrize(("essential", "status"), [((), "verified"), (("test_b.py",), "inconclusive")])
def test_only_an_essential_file_has_to_finish(essential, status):
    assert decide(observed({OTHER: "passed"}, {OTHER: None}, essential_files=essential)).status == status


def test_a_test_that_the_sandbox_may_hold_back_gets_a_note():
    verdict = decide(observed({OTHER: "failed"}, {OTHER: "failed"}, confined=frozenset({OTHER})))
    assert (verdict.status, "the sandbox or a missing service" in verdict.notes[0]) == ("verified", True)


@pytest.mark.parametrize(
    ("old", "new", "is_file_edited", "is_matched"),
    [
        ("test_a.py::test_x[1]", "test_a.py::test_x[2]", False, True),
        ("test_a.py::test_x", "test_a.py::test_y", False, False),
        ("test_a.py::test_x", "test_a.py::test_y", True, True),
        ("test_a.py::test_x", "test_b.py::test_x", True, True),
        ("test_a.py::test_x", "test_b.py::test_y", True, False),
        ("[v1]/test_a.py::test_x", "[v2]/test_b.py::test_y", False, False),
    ],
)
def test_a_test_that_is_gone_may_have_a_successor(old, new, is_file_edited, is_matched):
    draft = Draft({"test_a.py": Change(b"old", b"new")}) if is_file_edited else FIX
    assert match_renamed_tests(run({old: "passed"}), run({new: "passed"}), draft) == {old: new if is_matched else None}


@pytest.mark.parametrize(
    ("alone", "note"),
    [("failed", "and fails without the change"), ("passed", "and does not fail without the change")],
)
def test_a_note_says_whether_a_new_test_needs_the_change(alone, note):
    verdict = decide(observed({}, {NEW: "passed"}, WITH_A_TEST, new_tests_alone=run({NEW: alone})))
    assert (verdict.status, verdict.notes) == ("verified", (f"written for this proposal, {note}: {NEW}",))
    assert verdict.tests.fail_without == ((NEW,) if alone == "failed" else ())


def test_a_flaky_new_test_is_inconclusive():
    verdict = decide(observed({}, {NEW: "passed"}, WITH_A_TEST, new_test_repeats={NEW: ["passed", "failed"]}))
    assert (verdict.status, verdict.reason_codes) == ("inconclusive", [ReasonCode.FLAKY])


@pytest.mark.parametrize(
    ("command", "failure", "status", "ending"),
    [
        ("ruff check", FailedCheck("exited with status 1", "a\nb", True), "failed", "exited with status 1 (b)"),
        ("ruff check", FailedCheck("was stopped", "", False), "inconclusive", "it fails without the draft too"),
        ("python lib.py", None, "needs-review", "changes what the check `python lib.py` goes by"),
    ],
)
def test_a_check_command_can_lower_the_verdict(command, failure, status, ending):
    verdict = decide(observed(checks={command: failure}))
    assert verdict.status == status
    assert verdict.reason_texts[0].endswith(ending)
