"""Decides the verdict on a draft from its `Observations`. Nothing here starts a process or reads a file."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.imports import module_parts
from proofmend.analysis.scopes import Scopes
from proofmend.analysis.source import source_of
from proofmend.core.text import format_list, pluralize, truncate_middle
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict, make_reasons
from proofmend.probe.records import TestId, TestResult
from proofmend.runners.run import TestRun, is_flaky
from proofmend.verification.change_coverage import changed_code_ran, imported_elsewhere
from proofmend.verification.cheat_detection import detect_cheating
from proofmend.verification.cheat_detection.tampering import find_changes_to_check
from proofmend.verification.comparison import RunComparison, compare_runs, sort_targets
from proofmend.verification.observations import FailedCheck, Observations
from proofmend.workspace.draft import Draft

_MOST_REASONS = 8
_MOST_REPLACED_CASES = 3
_UNSTEADY = "does not pass every time, or not on its own"


def decide(seen: Observations) -> Verdict:
    """Return the whole verdict. It has the worst status that applies, and lists the reasons for that status first."""
    draft, after = seen.draft, seen.after
    if seen.only_targets_ran:
        found = sort_targets(seen.targets, after)
        reasons = (*_list_tests(ReasonCode.TARGET_FAILS, found.failing), *imported_elsewhere(draft, after.modules))
        return Verdict(Status.FAILED, reasons, _count_tests(seen, found))

    found = compare_runs(seen)
    failures = _list_tests(ReasonCode.TARGET_FAILS, found.failing) + _list_tests(ReasonCode.TEST_BROKEN, found.broken)
    doubts = find_doubts(seen, found)
    if not doubts and not changed_code_ran(draft, after, found.fixed):
        doubts = [Reason(ReasonCode.CHANGE_NOT_RUN, f"no passing test ran the changed code in {format_list(draft)}")]
    cheats = make_reasons(ReasonCode.SUSPICIOUS_EDIT, detect_cheating(seen, found.fixed) + _replaced_cases(seen, found))
    reasons_for = {Status.FAILED: failures, Status.INCONCLUSIVE: doubts, Status.NEEDS_REVIEW: cheats}
    status = next((status for status, reasons in reasons_for.items() if reasons), Status.VERIFIED)
    counts = replace(_count_tests(seen, found), added=find_new_tests(seen, found))
    verdict = Verdict(status, (*failures, *doubts, *cheats), counts, _make_notes(seen, found))
    if counts.added and not failures:
        verdict = _apply_new_tests(verdict, seen)
    return apply_checks(verdict, draft, seen.checks)


def decide_provisionally(run: TestRun, draft: Draft, fixed: Sequence[str], failed_before: Set[str]) -> Verdict | None:
    """Return the verdict so far, or None if the draft may have made a test fail, or if no test is left to run."""
    left = len(run.selected) - run.ran
    unknown = [result for result in run.failed if result.id not in failed_before]
    if not left or not all(_is_unloadable_anyway(result, draft) for result in unknown):
        return None
    known = tuple(result.id for result in run.failed if result.id in failed_before)
    reasons = [Reason(ReasonCode.STILL_RUNNING, f"the nearest tests pass, with {pluralize(left, 'test')} still to run")]
    if unknown:
        text = f"{format_list(result.id for result in unknown)} cannot be loaded, it seems for another reason"
        reasons.append(Reason(ReasonCode.UNLOADABLE, text))
    counts = TestCounts(tuple(fixed), (), (), known, run.ran, len(run.collected))
    return Verdict(Status.INCONCLUSIVE, tuple(reasons), counts, is_provisional=True)


def _is_unloadable_anyway(result: TestResult, draft: Draft) -> bool:
    """Return whether an import fails away from the draft, as is common mid-change. The final verdict makes sure."""
    failure = result.failure
    if not (failure and failure.phase == "collect" and failure.kind in ("ImportError", "ModuleNotFoundError")):
        return False
    named = set(re.findall(r"\w+", failure.message.partition(" (")[0]))
    missing = re.match(r"cannot import name '(\w+)'", failure.message)
    return not any(frame.file in draft for frame in failure.frames) and all(
        missing and missing[1] not in Scopes(source_of(change.base).tree).module.bound
        for path, change in draft.items()
        if not named.isdisjoint(module_parts(path)[-1:])
    )


def find_doubts(seen: Observations, found: RunComparison) -> list[Reason]:
    """Return the reasons why the runs prove nothing: tests that were flaky or did not run, or the wrong imports."""
    after = seen.after
    flaky = [f"{test} {_UNSTEADY}" for test in found.fixed if is_flaky(["passed", *seen.repeats.get(test, ())])]
    flaky += [f"{test} failed with the draft, but not every time" for test in found.unsteady]
    unfinished = {test.file for test in after.collected if test not in after.results}.intersection(seen.essential_files)
    not_run = [f"the tests in {file} did not finish" for file in sorted(unfinished)]
    if after.gave_up:
        not_run.append("tests ended the process too often for the rest to be run")
    doubts = make_reasons(ReasonCode.FLAKY, flaky) + make_reasons(ReasonCode.TESTS_NOT_RUN, not_run)
    return doubts + imported_elsewhere(seen.draft, after.modules)


def find_new_tests(seen: Observations, found: RunComparison) -> tuple[TestId, ...]:
    """Return the tests that the draft adds. An old test under a new name is not one of them."""
    renamed = set(found.successors.values())

    def is_new(test: TestId) -> bool:
        if test in seen.before.collected or test in renamed or test.file not in seen.draft:
            return False
        # A file that could not be collected before had tests all the same.
        old = locate_test(source_of(seen.originals[test.file]), test) if seen.before.under(test) else None
        return not (old and old.is_function)

    return tuple(filter(is_new, seen.after.collected))


def apply_checks(verdict: Verdict, draft: Draft, checks: Mapping[str, FailedCheck | None]) -> Verdict:
    """Add the results of the check commands to the verdict. They can only lower it."""
    for command, failure in checks.items():
        if failure is None:
            changes = make_reasons(ReasonCode.SUSPICIOUS_EDIT, find_changes_to_check(command, draft))
            verdict = verdict.with_notes(f"the check `{command}` passed").downgrade(Status.NEEDS_REVIEW, changes)
            continue
        status, text = Status.FAILED, f"the check `{command}` {failure.ending}"
        if last_line := truncate_middle(failure.output.rpartition("\n")[2], 200):
            text += f" ({last_line})"
        if not failure.passes_without_draft:
            status, text = Status.INCONCLUSIVE, f"{text}, and it fails without the draft too"
        verdict = verdict.downgrade(status, [Reason(ReasonCode.CHECK_FAILED, text)])
    return verdict


def _apply_new_tests(verdict: Verdict, seen: Observations) -> Verdict:
    """Add what the draft's own tests showed. They prove little unless they fail without the rest of the draft."""
    unsteady = [f"{test} {_UNSTEADY}" for test, outcomes in seen.new_test_repeats.items() if "failed" in outcomes]
    verdict = verdict.downgrade(Status.INCONCLUSIVE, make_reasons(ReasonCode.FLAKY, unsteady))
    added, written = verdict.tests.added, "written for this proposal"
    if not (alone := seen.new_tests_alone):
        return verdict.with_notes(f"{written}: {format_list(added)}")
    failing = tuple(test for test in added if any(result.failure for result in alone.under(test)))
    for how, tests in (("fails", failing), ("does not fail", [test for test in added if test not in failing])):
        if tests:
            verdict = verdict.with_notes(f"{written}, and {how} without the change: {format_list(tests)}")
    return replace(verdict, tests=replace(verdict.tests, fail_without=failing))


def _replaced_cases(seen: Observations, found: RunComparison) -> list[str]:
    # The ids that are not collected again differ in every run.
    tests = [test for test in found.replaced_cases(seen.draft) if test in seen.collected_again.collected]
    return [f"the draft changes a test's cases: {t} is now {found.successors[t]}" for t in tests[:_MOST_REPLACED_CASES]]


def _count_tests(seen: Observations, found: RunComparison) -> TestCounts:
    groups = (found.fixed, found.failing, found.broken, found.failed_before + found.flaky_before)
    fixed, failing, broken, failed_before = map(tuple, groups)
    return TestCounts(fixed, failing, broken, failed_before, seen.after.ran, len(seen.after.collected))


def _make_notes(seen: Observations, found: RunComparison) -> tuple[str, ...]:
    notes = [f"{test} is flaky without the draft too" for test in found.flaky_before]
    if (left := len(seen.after.collected) - seen.after.ran) and not seen.after.gave_up:
        tests = pluralize(left, "test")
        notes.append(f"{tests} did not run within the time budget; --full (the full setting) runs them all")
    notes += seen.notes
    if confined := [test for test in found.failed_before if test in seen.confined]:
        notes.append(f"{format_list(confined)} could not judge, and the sandbox or a missing service may be why")
    return tuple(notes)


def _list_tests(code: ReasonCode, tests: Mapping[TestId, str]) -> list[Reason]:
    texts = [f"{test} {how}" for test, how in tests.items()]
    left = len(texts) - _MOST_REASONS
    return make_reasons(code, [*texts[:_MOST_REASONS], f"and {left} more"] if left > 0 else texts)
