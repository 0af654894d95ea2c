"""Finds how the user's own run could end otherwise than the deciding run, although no result there has got worse.

They may start pytest in the other way, they get another hash seed, and they have options that the probe switches off.
"""

from collections.abc import Iterator

from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode
from proofmend.probe.records import TestResult
from proofmend.runners.run import TestRun, title_of
from proofmend.verification.observations import Observations


def find_further_failures(run: TestRun, deciding: TestRun) -> list[TestResult]:
    """Return the failures of `run` that the deciding run does not have, nor for another case of the same function."""
    known = {result.id.function for result in deciding.failed}
    return [result for result in run.failed if deciding.passed(result.id) or result.id.function not in known]


def differs_in_order(run: TestRun, other: TestRun) -> bool:
    """Return whether the user runs pytest-xdist, which would refuse these two collections for their order."""
    shared = run.collected.keys() & other.collected.keys()
    orders = ([test for test in each.collected if test in shared] for each in (run, other))
    return "workers" in run.switched_off and next(orders) != next(orders)


def _needs_cwd(run: TestRun, seen: Observations) -> bool:
    """Return whether something failed for not finding a module that is in the current folder."""
    missing = {(result.failure.missing_module or "").partition(".")[0] for result in run.failed if result.failure}
    return not missing.isdisjoint({*seen.after.cwd_imports, *seen.before.cwd_imports})


def find_broken_launch(seen: Observations) -> Iterator[Reason]:
    """Yield a reason if the draft breaks `pytest` but not `python -m pytest`, or breaks a run with several workers."""
    if (runs := seen.plain_pytest) and runs.before.collected and not _needs_cwd(runs.before, seen):
        old = {result.id for result in runs.before.failed}.difference(seen.targets)
        for result in [each for each in find_further_failures(runs.after, seen.after) if each.id not in old][:1]:
            text = f"{title_of(result.id)} now works with `python -m pytest` but not with `pytest` ({result.why})"
            yield Reason(ReasonCode.LAUNCH_BROKEN, text)
    runs = seen.other_seed
    if runs and differs_in_order(runs.after, seen.after) and not differs_in_order(runs.before, seen.before):
        text = "the order of the tests now depends on the hash seed, so pytest-xdist (your -n) will not run them"
        yield Reason(ReasonCode.LAUNCH_BROKEN, text)


def find_doubts_about_other_runs(seen: Observations) -> Iterator[Reason]:
    """Yield a reason for a test that the draft makes depend on the hash seed, and for a new bad ending."""
    if runs := seen.other_seed:
        old = {result.id for result in runs.before.failed}.difference(seen.targets)
        if failed := [each.id for each in find_further_failures(runs.after, seen.after) if each.id not in old]:
            yield Reason(
                ReasonCode.FLAKY, f"with the draft, the result of {format_list(failed)} depends on the hash seed"
            )
    if (ending := seen.after.bad_ending) and ending != seen.before.bad_ending:
        yield Reason(
            ReasonCode.BAD_ENDING,
            f"after the last test, {seen.after.runner_name} {ending}; that was not seen without the draft",
        )


def describe_other_runs(seen: Observations) -> Iterator[str]:
    """Yield a note for each way in which the user's own run may end badly, with the draft as without it."""
    after = seen.after
    yield from after.notes
    if (runs := seen.plain_pytest) and _needs_cwd(runs.before, seen) and not seen.before.cwd_imports:
        yield "the tests work with `python -m pytest`, but not with `pytest`"
    if (ending := after.bad_ending) and ending == seen.before.bad_ending:
        yield f"after the last test, {after.runner_name} {ending}, with or without the draft"
    if "coverage-threshold" in after.switched_off:
        yield "coverage was not measured, so its threshold was not checked; --check (the checks setting) can run that"
    unloaded = [result.id for result in after.failed if result.id.is_path and result.id.endswith(".py")]
    failed_before = {result.id for result in seen.before.failed}
    if "stop-at-collection-error" in after.switched_off and (old := [t for t in unloaded if t in failed_before]):
        yield f"pytest will stop at {format_list(old)}, which could not be loaded without the draft either"
