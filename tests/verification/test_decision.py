"""The verdict on runs that are written down here, for results that are hard to bring about in a real project."""

import subprocess
import sys
from dataclasses import replace

import pytest

from proofmend.core.failure_conditions import Predecessors
from proofmend.core.verdict import ReasonCode
from proofmend.probe.records import HANG, Failure, TestId, TestResult, Trace
from proofmend.runners.run import TestRun
from proofmend.verification.comparison import match_renamed_tests
from proofmend.verification.decision import decide
from proofmend.verification.observations import FailedCheck, Observations, Reruns
from proofmend.workspace.draft import Change, Draft

TARGET, OTHER, NEW = map(TestId, ("test_a.py::test_target", "test_b.py::test_other", "test_new.py::test_new"))
FIX = Draft({"lib.py": Change(b"def f(x):\n    return -x\n", b"def f(x):\n    return x\n")})
WITH_A_TEST = FIX.with_change("test_new.py", Change(None, b"def test_new(): pass\n"))


def run(outcomes):
    """Return a run with these outcomes. None is a test that did not run, and a dict holds a failed test's subtests."""

    def result(test, outcome):
        if outcome in ("passed", "skipped"):
            return TestResult(TestId(test), outcome)
        subtests = outcome if isinstance(outcome, dict) else {}
        return TestResult(TestId(test), "failed", failure=Failure("call", "AssertionError", "no"), subtests=subtests)

    results = {test: result(test, outcome) for test, outcome in outcomes.items() if outcome}
    return TestRun(results, dict.fromkeys(map(TestId, outcomes)))


def observed(before=(), after=(), draft=FIX, targets=(TARGET,), **more):
    """Return the observations of a draft that fixes the target and is run by it, with these other outcomes."""
    originals = dict.fromkeys(["test_a.py", "conftest.py", *draft])
    runs = {"before": run({TARGET: "failed", **dict(before)}), "after": run({TARGET: "passed", **dict(after)})}
    traces = [(TARGET, Trace({"lib.py": [(2, 1)], "test_new.py": [(1, 1)]}))]
    return Observations(draft, targets, originals=originals, traces=traces, **runs, **more)


def test_deciding_needs_no_runner():
    code = "import sys, proofmend.verification.decision; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"proofmend.runners.runner", "proofmend.sandbox.sandbox"}.intersection(modules)


def test_a_draft_that_fixes_its_target_and_breaks_nothing_is_verified():
    verdict = decide(observed({OTHER: "passed"}, {OTHER: "passed"}))
    assert (verdict.reasons, verdict.notes) == ((), ())
    assert str(verdict) == "verified: 1 of 1 fixed, all 2 tests ran, 1 of 1 changed line ran"


def test_a_draft_that_fixes_no_target_fails():
    verdict = decide(Observations(FIX, (TARGET,), after=run({TARGET: "failed"})))
    assert (verdict.status, verdict.reason_texts) == ("failed", [f"{TARGET} still fails (AssertionError: no)"])


PASSES, FAILS = run({OTHER: "passed"}), run({OTHER: "failed"})
FLAKY = {OTHER: ["passed", "failed"]}
ALONE = {"without_draft": {OTHER: ["passed"]}, "with_draft": {OTHER: ["passed"]}}


@pytest.mark.parametrize(
    ("reruns", "status", "said"),
    [
        (Reruns(), "failed", "now fails"),
        (Reruns(FLAKY, FLAKY), "verified", "flaky without the draft too"),
        (Reruns(FLAKY, {OTHER: ["failed"]}, after_again=FAILS, before_again=PASSES), "failed", "now fails"),
        (Reruns({OTHER: ["failed"]}, {OTHER: ["failed"]}), "failed", "now fails"),
        (Reruns(**ALONE, before_again=FAILS), "verified", "flaky without the draft too"),
        (Reruns(**ALONE, before_again=PASSES, after_again=PASSES), "inconclusive", "but not every time"),
        (Reruns(**ALONE, before_again=PASSES, after_again=FAILS), "failed", "now fails"),
    ],
    ids=[
        "no reruns",
        "flaky on both sides",
        "flaky before and always failing now",
        "never passes alone",
        "fails in a second baseline",
        "fails once",
        "fails again",
    ],
)
def test_reruns_say_whether_the_draft_broke_a_test(reruns, status, said):
    verdict = decide(observed({OTHER: "passed"}, {OTHER: "failed"}, reruns=reruns))
    assert verdict.status == status
    assert said in " ".join([str(verdict), *verdict.reason_texts, *verdict.notes])


def test_many_broken_tests_are_all_counted_but_not_all_listed():
    tests = [f"{OTHER}[{number}]" for number in range(11)]
    verdict = decide(observed(dict.fromkeys(tests, "passed"), dict.fromkeys(tests, "failed")))
    assert len(verdict.tests.broken) == 11
    assert verdict.reason_texts == [f"{tests[0]}, {tests[1]} and 9 more now fail (AssertionError: no)"]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("failed", "failed", "verified"),
        (None, "failed", "inconclusive"),
        ("skipped", "failed", "failed"),
        ({"n=1": False, "n=2": True}, {"n=1": False, "n=2": True}, "verified"),
        ({"n=1": False, "n=2": True}, {"n=1": False, "n=2": False}, "failed"),
        ({"n=1": False, "": True}, {"n=1": False, "": False}, "failed"),
        ({"n=1": False, "n=2": True}, "failed", "failed"),
        ({"n=1": False}, {"n=1": False, "n=2": False}, "inconclusive"),
        ({"id=4f0c": False}, {"id=91ab": False}, "verified"),
    ],
)
def test_only_a_recorded_failure_of_the_same_test_or_subtest_clears_the_draft(before, after, status):
    verdict = decide(observed({OTHER: before}, {OTHER: after}))
    assert (verdict.status, verdict.tests.failed_before) == (status, (OTHER,) if status == "verified" else ())


@pytest.mark.parametrize(
    ("before", "after", "headline"),
    [
        ("passed", "passed", "verified: 1 of 1 fixed, all 2 tests ran"),
        ("passed", None, "verified: 1 of 1 fixed, only 1 of 2 tests ran"),
        ("skipped", "skipped", "verified: 1 of 1 fixed, 1 test ran, 1 skipped"),
        ("passed", "failed", "failed: 1 of 1 fixed, 1 broken, all 2 tests ran"),
        (
            "failed",
            "failed",
            "verified: 1 of 1 fixed, all 2 tests ran, 1 other test fails with or without this change",
        ),
    ],
)
def test_the_headline_tells_how_much_ran_and_what_became_of_it(before, after, headline):
    assert str(decide(observed({OTHER: before}, {OTHER: after}))) == f"{headline}, 1 of 1 changed line ran"


def test_a_test_that_times_out_on_both_sides_has_not_run():
    seen = observed({OTHER: None}, {OTHER: None})
    for each in (seen.before, seen.after):
        each.add(TestResult(OTHER, "failed", failure=Failure("call", HANG, "still running")))
    verdict = decide(seen)
    assert (str(verdict), "--test-timeout" in verdict.notes[0]) == (
        "verified: 1 of 1 fixed, only 1 of 2 tests ran, 1 of 1 changed line ran",
        True,
    )


def test_a_target_that_did_not_run_has_not_failed():
    assert decide(observed(after={TARGET: None})).status == "inconclusive"


def test_progress_that_breaks_nothing_does_not_read_as_harm():
    left = dict.fromkeys((TestId(f"{OTHER}[{number}]") for number in range(9)), "failed")
    verdict = decide(observed(left, left, targets=(TARGET, *left)))
    assert (verdict.status, len(verdict.reasons)) == ("failed", 1)
    assert str(verdict) == "partly fixed: 1 of 10 fixed, nothing broken, all 10 tests ran, 1 of 1 changed line ran"


@pytest.mark.parametrize(("essential", "status"), [((), "verified"), (("test_b.py",), "inconclusive")])
def test_only_an_essential_file_has_to_finish(essential, status):
    assert decide(observed({OTHER: "passed"}, {OTHER: None}, essential_files=essential)).status == status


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


def test_a_new_test_that_there_was_no_time_to_try_without_the_change_is_not_said_to_pass_there():
    verdict = decide(observed({}, {NEW: "passed"}, WITH_A_TEST, new_tests_alone=run({NEW: None})))
    assert verdict.notes == (f"written for this proposal, and not tried without the change: {NEW}",)


def test_a_new_test_that_is_skipped_is_not_said_to_have_run():
    verdict = decide(observed({}, {NEW: "skipped"}, WITH_A_TEST, new_tests_alone=run({NEW: "skipped"})))
    assert verdict.notes == (f"written for this proposal, and skipped: {NEW}",)


def test_a_flaky_new_test_is_inconclusive():
    verdict = decide(observed({}, {NEW: "passed"}, WITH_A_TEST, repeats={NEW: ["passed", "failed"]}))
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


@pytest.mark.parametrize(
    ("order", "parallel", "repeats", "is_slow", "status"),
    [
        ((OTHER, TARGET), (), [], True, "verified"),
        ((TARGET, OTHER), (), ["passed", "passed"], False, "verified"),
        ((TARGET, OTHER), (), ["failed", "failed"], False, "inconclusive"),
        ((TARGET, OTHER), (), ["passed", "passed"], True, "inconclusive"),
        ((OTHER, TARGET), (TARGET,), ["failed", "failed"], False, "inconclusive"),
    ],
    ids=["same order", "moved and fixed", "only moved", "moved and repeated alone", "in another worker"],
)
def test_an_order_dependent_target_has_to_pass_in_the_order_that_failed(order, parallel, repeats, is_slow, status):
    predecessors = {TARGET: Predecessors((OTHER,), is_slow=is_slow)}
    seen = observed({OTHER: "passed"}, predecessors=predecessors, repeats={TARGET: repeats})
    after = replace(run(dict.fromkeys(order, "passed")), in_parallel=set(parallel))
    verdict = decide(replace(seen, after=after))
    assert verdict.status == status
    assert (f"{TARGET} ran after {OTHER}, the order in which it failed" in verdict.notes) == (status == "verified")


def only_imported(old, new, **more):
    """Return the observations of a change to `lib.py`, of which a passing test runs only what runs at import."""
    draft = Draft({"lib.py": Change(old.encode(), new.encode())}).with_change("test_new.py", WITH_A_TEST["test_new.py"])
    seen = observed({TARGET: "passed"}, {NEW: "passed"}, draft, targets=(), **more)
    lines = [(number, 1) for number, line in enumerate(new.splitlines(), 1) if not line.startswith(" " * 8)]
    return replace(seen, traces=[(NEW, Trace({"lib.py": lines, "test_new.py": [(1, 1)]}))])


@pytest.mark.parametrize("name", ["refund", "total", "sub", "price"])
def test_to_define_a_new_function_is_not_to_run_it_whatever_its_name(name):
    old = "class A:\n    def price(self):\n        return subtotal\nclass B:\n    size = 1\n"
    verdict = decide(only_imported(old, f"{old}    def {name}(self):\n        return self.size\n"))
    assert (verdict.status, verdict.reason_texts) == (
        "inconclusive",
        ["no passing test ran the changed code in lib.py"],
    )


def test_to_define_a_function_that_the_module_needs_at_import_is_a_change_that_ran():
    old = "HANDLERS = [refund]\n"
    assert decide(only_imported(old, f"def refund(order):\n        return order\n{old}")).status == "verified"


def test_a_change_is_not_said_to_be_unrun_if_tracing_was_cut_short():
    code = "def f(x):\n        return {}\n"
    (reason,) = decide(only_imported(code.format("x"), code.format("-x"), is_tracing_complete=False)).reason_texts
    assert reason == "no passing test was seen to run the changed code in lib.py, in the time that there was to look"


def test_a_syntax_error_is_not_blamed_on_the_version_of_python():
    (reason,) = decide(observed(draft=FIX.with_change("tool.py", Change(b"x = 1\n", b"x = = 1\n")))).reason_texts
    assert reason == "tool.py:1: the change was not read, since Proofmend's own Python cannot parse it (invalid syntax)"


@pytest.mark.parametrize("before", ["failed", "skipped"])
def test_only_a_file_that_failed_to_load_before_is_said_to_have(before):
    seen = observed()
    seen.after.switched_off.add("stop-at-collection-error")
    seen.before.results |= run({"test_c.py": before}).results
    seen.after.results |= run({"test_c.py": "failed"}).results
    assert any("without the draft either" in note for note in decide(seen).notes) == (before == "failed")
