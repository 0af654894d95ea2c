"""Decides the verdict on a draft from its `Observations`. Nothing here starts a process or reads a file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from proofmend.analysis.discovery import locate_test
from proofmend.analysis.source import source_of
from proofmend.core.reach import ReachCounts
from proofmend.core.text import cap_list, format_list, pluralize, truncate_middle
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict, make_reasons
from proofmend.probe.records import EVERYTHING, TestId
from proofmend.runners.run import is_flaky
from proofmend.verification.change_coverage import (
    changed_code_ran,
    describe_change_not_run,
    describe_unreached,
    find_reached,
    imported_elsewhere,
    measure_coverage,
)
from proofmend.verification.changed_files import find_edits_to_outputs, find_unbuilt
from proofmend.verification.cheat_detection import detect_cheating
from proofmend.verification.cheat_detection.tampering import find_changes_to_check
from proofmend.verification.comparison import RunComparison, compare_runs, passes_only_in_suite
from proofmend.verification.flaky_targets import describe_proofs, find_fixed_seeds, find_unproven
from proofmend.verification.incomplete_fixes import find_incomplete_fixes
from proofmend.verification.observations import FailedCheck, Observations
from proofmend.verification.order_dependent_targets import describe_orders, find_untried_orders
from proofmend.verification.other_runs import describe_other_runs, find_broken_launch, find_doubts_about_other_runs
from proofmend.verification.wording import list_troubles
from proofmend.workspace.draft import Draft

_MOST_REPLACED_CASES = 3
_MOST_BROKEN_NAMES = 8


def decide(seen: Observations) -> Verdict:
    """Return the whole verdict. It has the worst status that applies, and lists the reasons for that status first."""
    verdict = Verdict(Status.VERIFIED)
    if seen.files.failed_build:
        ((command, failure),) = seen.files.failed_build.items()
        return _apply_failed_command(verdict, f"the build `{command}`", failure, ReasonCode.BUILD_FAILED)

    found = compare_runs(seen)
    failures = list_troubles(ReasonCode.TARGET_FAILS, found.failing)
    failures += [*list_troubles(ReasonCode.TEST_BROKEN, found.broken), *find_broken_launch(seen)]
    coverage = measure_coverage(seen, has_failed=bool(failures))
    failures += make_reasons(ReasonCode.BROKEN_NAME, cap_list(list(map(str, seen.broken_names)), _MOST_BROKEN_NAMES))
    doubts, notes = _find_doubts(seen, found), list(_make_notes(seen, found))
    if not failures and not doubts and not changed_code_ran(seen, found.fixed):
        doubts = [Reason(ReasonCode.CHANGE_NOT_RUN, describe_change_not_run(seen))]
    elif not failures:
        notes += describe_unreached(seen, coverage)
    suspicious = make_reasons(
        ReasonCode.SUSPICIOUS_EDIT, detect_cheating(seen, found.fixed) + _replaced_cases(seen, found)
    )
    suspicious += make_reasons(ReasonCode.SUSPICIOUS_EDIT, find_fixed_seeds(seen.draft, seen.flaky_counts.values()))
    # If one file alone has fixed a target, the tests must have built it themselves.
    unbuilt = [] if found.fixed and len(seen.draft) == 1 else find_unbuilt(seen, find_reached(seen))
    # What fails with a half-built draft may pass with a whole one, so it counts for nothing yet.
    verdict = verdict.downgrade(Status.INCONCLUSIVE, unbuilt)
    verdict = verdict.downgrade(Status.INCONCLUSIVE if unbuilt else Status.FAILED, failures)
    verdict = verdict.downgrade(Status.INCONCLUSIVE, doubts)
    verdict = verdict.downgrade(Status.NEEDS_REVIEW, [*suspicious, *find_edits_to_outputs(seen)])
    verdict = verdict.downgrade(Status.NEEDS_REVIEW, find_incomplete_fixes(seen, found))
    verdict = replace(verdict, tests=_count_tests(seen, found), notes=tuple(notes), coverage=coverage)
    verdict = replace(verdict, reach=_count_reach(seen, found))
    if verdict.tests.added and not failures:
        verdict = _apply_new_tests(verdict, seen)
    return apply_checks(verdict, seen.draft, seen.checks)


def _find_doubts(seen: Observations, found: RunComparison) -> list[Reason]:
    """Return the reasons why the runs prove nothing: tests that were flaky or did not run, or the wrong imports."""
    after, again = seen.after, seen.reruns.after_again
    unsteady = [test for test, outcomes in seen.repeats.items() if is_flaky(outcomes) and after.passed(test)]
    unsteady += [test for test in passes_only_in_suite(seen) if test in again.results and not again.passed(test)]
    flaky = [f"{test} does not pass every time" for test in unsteady]
    flaky += [f"{test} failed with the draft, but not every time" for test in found.unsteady]
    unfinished = {test.file for test in after.unrun}.intersection(seen.essential_files)
    not_run = [f"the tests in {file} did not finish" for file in sorted(unfinished)]
    if after.gave_up:
        not_run.append("pytest's process ended before the rest of the tests could be run")
    not_run += _skipped_although_named(seen, found)
    doubts = make_reasons(ReasonCode.FLAKY, flaky) + make_reasons(ReasonCode.TESTS_NOT_RUN, not_run)
    if found.unproven and not (found.fixed or found.failing):
        text = (
            f"passing in the suite with or without the draft, and failing when run alone: {format_list(found.unproven)}"
        )
        doubts.append(Reason(ReasonCode.NOTHING_FIXED, text))
    doubts += find_unproven(seen.flaky_counts)
    doubts += find_untried_orders(seen, found.fixed)
    doubts += make_reasons(ReasonCode.DIFFERS_FROM_TESTED, seen.packages.doubts)
    doubts += list_troubles(ReasonCode.NO_BASELINE, found.undecided)
    return [*doubts, *find_doubts_about_other_runs(seen), *imported_elsewhere(seen.draft, after.modules)]


def _skipped_although_named(seen: Observations, found: RunComparison) -> Iterator[str]:
    for selector in (name for name in seen.named if name != EVERYTHING):
        results = seen.after.under(selector)
        is_blamed = any(result.id in found.failing or result.id in found.broken for result in results)
        if results and all(result.is_skipped for result in results) and not is_blamed:
            why = truncate_middle(results[0].why, 200)
            yield f"{selector} is skipped ({why})" if why else f"{selector} is skipped"


def find_new_tests(seen: Observations, found: RunComparison) -> tuple[TestId, ...]:
    """Return the tests that the draft adds. An old test under a new name is not one of them."""
    renamed = set(found.successors.values())

    def is_new(test: TestId) -> bool:
        if test in seen.before.collected or test in renamed or test.file not in seen.draft:
            return False
        # A file that could not be collected before had tests all the same.
        old = locate_test(source_of(seen.draft[test.file].base), test) if seen.before.under(test) else None
        return not (old and old.is_function)

    return tuple(filter(is_new, seen.after.collected))


def apply_checks(verdict: Verdict, draft: Draft, checks: Mapping[str, FailedCheck | None]) -> Verdict:
    """Add the results of the check commands to the verdict. They can only lower it."""
    for command, failure in checks.items():
        if failure is None:
            changes = make_reasons(ReasonCode.SUSPICIOUS_EDIT, find_changes_to_check(command, draft))
            verdict = verdict.with_notes(f"the check `{command}` passed").downgrade(Status.NEEDS_REVIEW, changes)
            continue
        verdict = _apply_failed_command(verdict, f"the check `{command}`", failure, ReasonCode.CHECK_FAILED)
    return verdict


def _apply_failed_command(verdict: Verdict, name: str, failure: FailedCheck, code: ReasonCode) -> Verdict:
    status, text = Status.FAILED, f"{name} {failure.ending}"
    if last_line := truncate_middle(failure.output.rpartition("\n")[2], 200):
        text += f" ({last_line})"
    if not failure.passes_without_draft:
        status, text = Status.INCONCLUSIVE, f"{text}, and it fails without the draft too"
    return verdict.downgrade(status, [Reason(code, text)])


def _apply_new_tests(verdict: Verdict, seen: Observations) -> Verdict:
    """Add what the draft's own tests showed. They prove little unless they fail without the rest of the draft."""
    added, written = verdict.tests.added, "written for this proposal"
    if skipped := [test for test in added if any(result.is_skipped for result in seen.after.under(test))]:
        verdict = verdict.with_notes(f"{written}, and skipped: {format_list(skipped)}")
        added = tuple(test for test in added if test not in skipped)
    if not (alone := seen.new_tests_alone):
        return verdict.with_notes(f"{written}: {format_list(added)}") if added else verdict
    failing = tuple(test for test in added if any(result.failure for result in alone.under(test)))
    untried = [test for test in added if not alone.under(test)]
    others = [test for test in added if test not in failing and test not in untried]
    for how, tests in (("fails", failing), ("does not fail", others), ("not tried", untried)):
        if tests:
            verdict = verdict.with_notes(f"{written}, and {how} without the change: {format_list(tests)}")
    return replace(verdict, tests=replace(verdict.tests, fail_without=failing))


def _replaced_cases(seen: Observations, found: RunComparison) -> list[str]:
    # The ids that are not collected again differ from run to run. One made from the time may repeat on one side only.
    again = seen.collected_again.collected
    tests = [test for test in found.replaced_cases(seen.draft) if test in again and found.successors[test] in again]
    return [f"the draft changes a test's cases: {t} is now {found.successors[t]}" for t in tests[:_MOST_REPLACED_CASES]]


def _count_tests(seen: Observations, found: RunComparison) -> TestCounts:
    counts = seen.after.count()
    return replace(
        counts,
        ran=counts.ran - len(found.timed_out),
        uncollected_files=counts.uncollected_files + seen.left_out_files,
        fixed=tuple(found.fixed),
        failing=tuple(found.failing),
        broken=tuple(found.broken),
        failed_before=(*found.failed_before, *found.flaky_before),
        undecided=(*found.undecided, *found.unsteady),
        added=find_new_tests(seen, found),
    )


def _count_reach(seen: Observations, found: RunComparison) -> ReachCounts | None:
    if seen.unrelated is None or seen.after.is_complete or not seen.after.collected:
        return None
    counts = seen.after.count_reach(seen.unrelated, found.timed_out)
    return replace(counts, has_unloaded_files=True) if seen.left_out_files else counts


def _make_notes(seen: Observations, found: RunComparison) -> Iterator[str]:
    after = seen.after
    yield from seen.packages.notes
    yield from describe_proofs(seen.flaky_counts)
    yield from describe_orders(seen, found.fixed)
    yield from (f"{test} is flaky without the draft too" for test in found.flaky_before)
    if dependent := [test for test in passes_only_in_suite(seen) if found.fixed or test not in found.unproven]:
        yield f"passing in the suite, but not when run alone: {format_list(dependent)}"
    left = [pluralize(len(after.unrun), "test")] if after.unrun else []
    left += [f"the tests of {pluralize(len(after.uncollected), 'file')}"] if after.uncollected else []
    if left and not after.gave_up and (found.fixed or not found.failing):
        yield f"{' and '.join(left)} did not run within the time budget; --full (the full setting) runs them all"
    if after.in_parallel and after.handed_over == "for-time":
        yield f"to fit the time budget, {pluralize(len(after.in_parallel), 'test')} ran in parallel and not in order"
    if found.timed_out:
        advice = "--test-timeout (the testTimeout setting) gives a test longer"
        yield f"stopped by the time limit, with or without the draft: {format_list(found.timed_out)}; {advice}"
    yield from describe_other_runs(seen)
    if seen.files.built:
        yield "the tests ran after your build commands, so run those again once you have applied this"
    yield from seen.notes
