"""Compares the runs with and without a draft: which targets it fixes, and which other tests it breaks or renames."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from proofmend.core.text import format_list
from proofmend.probe.records import HANG, TestId, TestResult, covers
from proofmend.runners.run import TestRun, is_flaky
from proofmend.verification.observations import Observations, Reruns
from proofmend.workspace.draft import Draft

Successors = Mapping[TestId, TestId | None]
"""For each test that is gone, the new test that has taken its place, if one has."""

_LONGEST_ERROR = 200


@dataclass(frozen=True)
class Trouble:
    """What is wrong with a test, in words that follow its id."""

    of_one: str
    of_several: str
    error: str = ""


def _trouble(of_one: str, of_several: str) -> Callable[..., Trouble]:
    return lambda error="": Trouble(of_one, of_several, error[:_LONGEST_ERROR])


_still_fails = _trouble("still fails", "still fail")
_fails_in_suite = _trouble("passes on its own but fails in the suite", "pass on their own but fail in the suite")
_still_flaky = _trouble("still fails now and then", "still fail now and then")
_fails_in_order = _trouble("still fails after other tests", "still fail after other tests")
_now_fails = _trouble("now fails", "now fail")
_fails_sooner = _trouble("now fails before a part that passed", "now fail before a part that passed")
_now_skipped = _trouble("is now skipped", "are now skipped")
_gone = _trouble("is gone", "are gone")
_not_run = _trouble("did not run", "did not run")
_no_baseline = _trouble("fails, and did not run without the draft", "fail, and did not run without the draft")
_never_loads = _trouble("cannot be run, with or without the draft", "cannot be run, with or without the draft")


@dataclass
class RunComparison:
    """What a draft does to the tests. The first three lists hold the targets, and the others hold the rest."""

    successors: Successors
    fixed: list[TestId] = field(default_factory=list)
    failing: dict[TestId, Trouble] = field(default_factory=dict)
    unproven: list[TestId] = field(default_factory=list)
    """These pass in the suite and fail on their own, with the draft as without it."""
    broken: dict[TestId, Trouble] = field(default_factory=dict)
    newly_failing: list[TestId] = field(default_factory=list)
    """The broken tests that passed on the snapshot and fail now. Further reruns may still clear them."""
    failed_before: list[TestId] = field(default_factory=list)
    flaky_before: list[TestId] = field(default_factory=list)
    unsteady: list[TestId] = field(default_factory=list)
    """These failed with the draft, but not every time, and never without it."""
    undecided: dict[TestId, Trouble] = field(default_factory=dict)
    """These lack a result on one side: a target that did not run, or a failure with nothing to compare it with."""
    timed_out: list[TestId] = field(default_factory=list)
    """These were stopped by the time limit on both sides, which says nothing of how they would have ended."""

    def replaced_cases(self, draft: Draft) -> list[TestId]:
        """Return the parametrised cases that have a new id, although the draft leaves their file alone."""
        return [test for test, successor in self.successors.items() if successor and test.file not in draft]


def compare_runs(seen: Observations) -> RunComparison:
    """Sort all the tests by the runs that have been made so far."""
    before, after = seen.before, seen.after
    found = sort_targets(_present_targets(seen), after, match_renamed_tests(before, after, seen.draft))
    for test in list(found.failing):
        results = after.under(test)
        if results and all(result.outcome == "skipped" for result in results) and test not in before.collected:
            del found.failing[test]  # it could not be loaded before, so the draft is not why it is skipped
        elif set(seen.repeats.get(test, ())) == {"passed"} and test in after.results and results[0].failure:
            found.failing[test] = _fails_in_suite(results[0].why)
    _apply_failing_conditions(found, seen)
    found.unproven = [test for test in passes_only_in_suite(seen) if test in found.fixed and before.passed(test)]
    found.fixed = [test for test in found.fixed if test not in found.unproven]
    _sort_other_tests(found, seen)
    _apply_reruns(found, seen.reruns)
    found.broken |= {test: _now_fails(after.results[test].why) for test in found.newly_failing}
    _add_missing_tests(found, before, after)
    return found


def _apply_failing_conditions(found: RunComparison, seen: Observations) -> None:
    """Fail the targets that still fail under the conditions, or in the order, that made them fail before.

    A flaky target is described by its count, whether or not it happened to pass in the deciding run.
    """
    troubles = {r.id: _fails_in_order(r.why) for r in seen.in_other_orders.failed if r.id in found.fixed}
    for test, count in seen.flaky_counts.items():
        if count.error is not None and (test in found.fixed or test in seen.after.results):
            troubles[TestId(test)] = _still_flaky(str(count))
    found.failing |= troubles
    found.fixed = [test for test in found.fixed if test not in troubles]


def _present_targets(seen: Observations) -> list[TestId]:
    """Return the targets. A case whose id differs in every run is in neither collection: its function stands for it."""
    is_known = seen.before.collected.__contains__
    return list(dict.fromkeys(t if seen.after.under(t) or is_known(t) else t.function for t in seen.targets))


def sort_targets(targets: Iterable[TestId], run: TestRun, successors: Successors | None = None) -> RunComparison:
    """Sort the targets into `fixed`, `failing` and `undecided`, without looking at any other test."""
    found = RunComparison(successors or {})
    for target in targets:
        results = run.under(found.successors.get(target) or target)
        if not results and target in run.collected:
            found.undecided[target] = _not_run()
        elif not results:
            found.failing[target] = _gone()
        for result in results:
            test = target if result.id not in run.collected and covers(result.id, target) else result.id
            if result.outcome == "passed":
                found.fixed.append(test)
            elif result.failure:
                found.failing[test] = _still_fails(result.why)
            elif all(other.outcome == "skipped" for other in results):
                found.failing[test] = _now_skipped(result.why)
    found.fixed = list(dict.fromkeys(found.fixed))
    return found


def passes_only_in_suite(seen: Observations) -> list[TestId]:
    """Return the tests that passed in the deciding run, and in none of their repeats."""
    never = (test for test, outcomes in seen.repeats.items() if outcomes and "passed" not in outcomes)
    return [TestId(test) for test in never if seen.after.passed(test)]


def match_renamed_tests(before: TestRun, after: TestRun, draft: Draft) -> Successors:
    """Pair each test that is gone with a new case of its function, or else a new test of its name or in its file.

    Parameters' ids can differ from run to run. Any other new name needs the draft to have changed the file.
    """
    new = [test for test in after.collected if test not in before.collected]
    gone = (test for test in before.collected if test not in after.collected and test.file not in after.uncollected)
    found: dict[TestId, TestId | None] = dict.fromkeys(gone)

    def pair_by(key: Callable[[TestId], str], tests: Iterable[TestId]) -> None:
        taken = set(found.values())
        waiting: dict[str, list[TestId]] = {}
        for test in new:
            if test not in taken:
                waiting.setdefault(key(test), []).append(test)
        for test in tests:
            if found[test] is None and waiting.get(key(test)):
                found[test] = waiting[key(test)].pop(0)

    edited = [test for test in found if test.file in draft]
    pair_by(lambda test: test.function, found)
    pair_by(lambda test: test.function.name, edited)
    pair_by(lambda test: test.file, edited)
    return found


def find_other_results(targets: Iterable[TestId], after: TestRun) -> list[TestResult]:
    """Return the failures and the skips, leaving out those of the targets."""
    own = {result.id for target in targets for result in after.under(target)}
    return [result for result in after.results.values() if result.outcome != "passed" and result.id not in own]


def _sort_other_tests(found: RunComparison, seen: Observations) -> None:
    """Add to `found` the tests that are not targets and did not pass with the draft."""
    before = seen.before
    earlier_ids = {new: old for old, new in found.successors.items() if new and new.function == old.function}
    unloaded = [result.id for result in before.failed if result.id not in before.collected]
    targets = [found.successors.get(target) or target for target in _present_targets(seen)]
    for result in find_other_results(targets, seen.after):
        test = result.id
        earlier = before.results.get(earlier_id := earlier_ids.get(test, test))
        if result.outcome == "skipped":
            if earlier and earlier.outcome != "skipped":
                found.broken[test] = _now_skipped(result.why)
        elif earlier and earlier.outcome == "passed":
            found.newly_failing.append(test)
        elif earlier and earlier.failure:
            _sort_repeated_failure(found, earlier, result, seen)
        elif not earlier and (earlier_id in before.collected or any(covers(path, test) for path in unloaded)):
            found.undecided[test] = _no_baseline(result.why)
        else:
            found.broken[test] = _now_fails(result.why)


def _sort_repeated_failure(found: RunComparison, earlier: TestResult, now: TestResult, seen: Observations) -> None:
    """Sort a test that fails on both sides. That clears the draft only if nothing else hides behind the failure."""
    test, failing = now.id, [name for name, passed in now.subtests.items() if not passed]
    old, new = earlier.failure, now.failure
    assert old
    assert new
    # A subtest's name can differ from run to run, so a new name may stand for an old one that failed.
    renamed = sum(not passed and name not in now.subtests for name, passed in earlier.subtests.items())
    unseen = [name for name in failing if name and name not in earlier.subtests]
    if broken := [name for name in failing if earlier.subtests.get(name)]:
        found.broken[test] = _now_fails(f"in {_name_subtests(broken)}")
    elif len(unseen) > renamed:
        found.undecided[test] = _no_baseline(f"in {_name_subtests(unseen)}")
    elif sum(now.subtests.values()) < sum(earlier.subtests.values()) or old.phase == "teardown" != new.phase:
        found.broken[test] = _fails_sooner(now.why)
    elif test in seen.members or now.is_load_timeout or (test.is_path and new.phase == "crash"):
        found.undecided[test] = _never_loads(now.why)
    elif old.kind == HANG == new.kind:
        found.timed_out.append(test)
    elif old.kind == HANG:
        found.undecided[test] = _no_baseline(now.why)
    elif test in seen.passing_alone:
        found.failing[test] = _fails_in_suite(now.why)
    else:
        found.failed_before.append(test)


def _name_subtests(names: list[str]) -> str:
    return format_list(f"the subtest {name}" if name else "its own body" for name in names)


def _apply_reruns(found: RunComparison, reruns: Reruns) -> None:
    """Take out of `newly_failing` the tests that have been seen to fail without the draft, or to pass with it."""
    for test in list(found.newly_failing):
        passes_with = reruns.after_again.passed(test) or is_flaky(reruns.with_draft.get(test, ()))
        fails_again = test in reruns.before_again.results and not reruns.before_again.passed(test)
        if fails_again or (passes_with and is_flaky(reruns.without_draft.get(test, ()))):
            found.flaky_before.append(test)
        elif reruns.after_again.passed(test):
            found.unsteady.append(test)
        else:
            continue
        found.newly_failing.remove(test)


def _add_missing_tests(found: RunComparison, before: TestRun, after: TestRun) -> None:
    # Only these can say where a test went, and searching a long suite for each of many tests would be slow.
    changed = TestRun({t: r for t, r in after.results.items() if t not in before.collected or t not in after.collected})
    for test, successor in found.successors.items():
        if not successor and test not in found.failing:
            results = changed.under(test)
            # A test in a file that now fails to load is left to that file's own failure.
            if not any(result.failure for result in results):
                found.broken[test] = _now_skipped() if results else _gone()
