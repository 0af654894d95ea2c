"""Compares the runs with and without a draft: which targets it fixes, and which other tests it breaks or renames."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from proofmend.probe.records import TestId, TestResult, covers
from proofmend.runners.run import TestRun, is_flaky
from proofmend.verification.observations import Observations, Reruns
from proofmend.workspace.draft import Draft

Successors = Mapping[TestId, TestId | None]
"""For each test that is gone, the new test that has taken its place, if one has."""


@dataclass
class RunComparison:
    """What a draft does to the tests. `fixed` and `failing` hold the targets, and the other fields hold the rest."""

    successors: Successors
    fixed: list[TestId] = field(default_factory=list)
    failing: dict[TestId, str] = field(default_factory=dict)
    """The values say how, such as "still fails"."""
    broken: dict[TestId, str] = field(default_factory=dict)
    """The values say how, such as "is now skipped"."""
    newly_failing: list[TestId] = field(default_factory=list)
    """The broken tests that passed on the snapshot and fail now. Further reruns may still clear them."""
    failed_before: list[TestId] = field(default_factory=list)
    flaky_before: list[TestId] = field(default_factory=list)
    unsteady: list[TestId] = field(default_factory=list)
    """These failed with the draft, but not every time, and never without it."""

    def replaced_cases(self, draft: Draft) -> list[TestId]:
        """Return the parametrised cases that have a new id, although the draft leaves their file alone."""
        return [test for test, successor in self.successors.items() if successor and test.file not in draft]


def compare_runs(seen: Observations) -> RunComparison:
    """Sort all the tests by the runs that have been made so far."""
    before, after = seen.before, seen.after
    # A case whose id differs in every run is in neither collection, and its whole function stands for it.
    targets = dict.fromkeys(t if after.under(t) or t in before.collected else t.function for t in seen.targets)
    found = sort_targets(targets, after, match_renamed_tests(before, after, seen.draft))
    sort_other_tests(found, seen)
    found.broken |= {test: _now_fails(after.results[test]) for test in found.newly_failing}
    # Only these can say where a test went, and searching a long suite for each of many tests would be slow.
    changed = TestRun({t: r for t, r in after.results.items() if t not in before.collected or t not in after.collected})
    for test, successor in found.successors.items():
        if not successor and test not in found.failing:
            results = changed.under(test)
            # A test in a file that now fails to load is left to that file's own failure.
            if not any(result.failure for result in results):
                found.broken[test] = "is now skipped" if results else "is gone"
    return found


def sort_targets(targets: Iterable[TestId], run: TestRun, successors: Successors | None = None) -> RunComparison:
    """Sort the targets into `fixed` and `failing`, without looking at any other test."""
    found = RunComparison(successors or {})
    for target in targets:
        results = run.under(found.successors.get(target) or target)
        if not results:
            found.failing[target] = "did not run" if target in run.collected else "is gone"
        for result in results:
            test = target if result.id not in run.collected and covers(result.id, target) else result.id
            if result.outcome == "passed":
                found.fixed.append(test)
            elif result.failure:
                found.failing[test] = f"still fails ({result.failure.headline[:200]})"
            elif all(other.outcome == "skipped" for other in results):
                found.failing[test] = "is now skipped"
    return found


def match_renamed_tests(before: TestRun, after: TestRun, draft: Draft) -> Successors:
    """Pair each test that is gone with a new case of its function, or else a new test of its name or in its file.

    Parameters' ids can differ from run to run. Any other new name needs the draft to have changed the file.
    """
    new = [test for test in after.collected if test not in before.collected]
    found: dict[TestId, TestId | None] = dict.fromkeys(test for test in before.collected if test not in after.collected)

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


def doubtful_results(targets: Iterable[TestId], after: TestRun) -> list[TestResult]:
    """Return the results that are not passes, leaving out those of the targets."""
    own = {result.id for target in targets for result in after.under(target)}
    return [result for result in after.results.values() if result.outcome != "passed" and result.id not in own]


def sort_other_tests(found: RunComparison, seen: Observations) -> None:
    """Add to `found` the tests that are not targets and did not pass with the draft."""
    before = seen.reruns.before_together or seen.before
    for result in doubtful_results(seen.targets, seen.after):
        earlier = next(iter(before.under(result.id)), None)
        was_loaded = result.id in seen.after.collected
        if result.outcome == "skipped":
            if earlier and earlier.outcome != "skipped" and result.id in before.results:
                found.broken[result.id] = "is now skipped"
        elif earlier and earlier.outcome == "failed" and (was_loaded or _was_as_bad(earlier, result, seen.draft)):
            found.failed_before.append(result.id)
        elif before.passed(result.id):
            found.newly_failing.append(result.id)
        else:
            found.broken[result.id] = _now_fails(result)
    _apply_reruns(found, seen.reruns)


def _apply_reruns(found: RunComparison, reruns: Reruns) -> None:
    """Take out of `newly_failing` the tests whose failure the reruns show not to be the draft's doing."""
    found.flaky_before = [test for test in found.newly_failing if is_flaky(reruns.without_draft.get(test, ()))]
    left = [test for test in found.newly_failing if test not in found.flaky_before]
    if before := reruns.before_again:
        found.failed_before += [test for test in left if not before.passed(test)]
        left = [test for test in left if before.passed(test)]
    if after := reruns.after_again:
        found.unsteady = [test for test in left if after.passed(test) or "failed" in reruns.with_draft.get(test, ())]
    found.newly_failing = [test for test in left if test not in found.unsteady]


def _was_as_bad(earlier: TestResult, unloadable: TestResult, draft: Draft) -> bool:
    """A folder that could not be loaded has hidden whether this file could, so its error must not be the draft's."""
    was, now = earlier.failure, unloadable.failure
    if earlier.id == unloadable.id:
        return True
    if not (was and now and covers(earlier.id, unloadable.id)) or any(frame.file in draft for frame in now.frames):
        return False
    if now.kind == "ModuleNotFoundError":
        return all(change.new is not None for change in draft.values())
    missing = re.match(r"cannot import name '\w+'", now.message)
    return bool(missing and missing[0] in was.message + was.output)


def _now_fails(result: TestResult) -> str:
    return f"now fails ({result.failure.headline[:200]})" if result.failure else "now fails"
