"""The task that gives the verdict on a patch, whoever wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.verdict import Status
from proofmend.diagnosis.flaky_tests import study_flakiness
from proofmend.diagnosis.reproduce import (
    MOST_REPEATED,
    Reproduction,
    drop_blocked_or_raise,
    reproduce,
    rerun_and_drop_flaky,
)
from proofmend.probe.records import EVERYTHING, TestId, covers, file_of
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.planning import plan_suite
from proofmend.runners.runner import TestRunner, request_for
from proofmend.session_api.requests import Verify
from proofmend.session_api.results import TaskResult
from proofmend.tasks.consent import retry_if_user_allows
from proofmend.tasks.pasted import read_patch
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tasks.results import emit_finished
from proofmend.tasks.turn import Turn
from proofmend.verification.first_run import run_first_before_baseline
from proofmend.verification.flaky_runs import count_runs
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Draft


async def verify(turn: Turn, request: Verify) -> TaskResult:
    turn.begin("verify", request.tests)
    return emit_finished(turn, await retry_if_user_allows(turn, partial(_verify, turn, request.patch, request.tests)))


async def _verify(turn: Turn, patch: bytes, selectors: Sequence[str]) -> TaskResult:
    async with turn.runner(selectors) as runner:
        draft = await read_patch(turn, runner.environment.shadow, patch)
        proposal = await ProposalPublisher(turn, runner).finalize(await judge_draft(turn, runner, draft, selectors))
        return TaskResult(proposal.verdict, proposal)


async def judge_draft(
    turn: Turn, runner: TestRunner, draft: Draft, selectors: Sequence[str], user_changes: Draft | None = None
) -> Attempt:
    """Find the draft's targets, and verify it. `user_changes` take the place of the snapshot's uncommitted changes."""
    shadow = runner.environment.shadow
    added, unfixed = await _find_added_tests(draft, selectors, runner), list[str]()
    existing = [selector for selector in selectors if selector not in added]
    if selectors and not existing:
        targets = Targets((), await run_in_thread(uncommitted_changes, shadow))
    else:
        if not existing or EVERYTHING in existing:
            await run_first_before_baseline(runner, draft)
        suite = await run_in_thread(plan_suite, runner.environment, draft, existing)
        found = await reproduce(runner, existing, turn.emit, suite)
        found = await _drop_blocked_unless_fixed(found, draft, runner, turn)
        found = await rerun_and_drop_flaky(found, runner, turn.emit)
        passing = frozenset(
            result.id for result in found.run.passing if result.id.function in existing or result.id in existing
        )
        targets = replace(Targets.of(found.evidence), passing_alone=passing)
        if found.flaky:
            flaky, unfixed = await _choose_flaky_targets(found, draft, selectors, runner, turn)
            targets = replace(targets, tests=(*targets.tests, *flaky), passing_alone=passing.difference(found.flaky))
    targets = replace(targets, tests=(*targets.tests, *added), named=tuple(selectors))
    targets = targets if user_changes is None else replace(targets, changes=user_changes)
    verdict = (await Verifier(runner, targets, turn.emit).verify(draft)).verdict
    notes = (f"{test} is flaky without the draft too" for test in unfixed)
    verdict = verdict.with_notes(*(note for note in notes if note not in verdict.notes))
    has_failed_without = targets.tests or unfixed or verdict.tests.failed_before or verdict.tests.fail_without
    if not has_failed_without and verdict.status != Status.FAILED:
        verdict = verdict.with_notes("no test was seen to fail without the patch, so none is shown to need it")
    return Attempt(draft, verdict, targets=targets)


async def _choose_flaky_targets(
    found: Reproduction, draft: Draft, selectors: Sequence[str], runner: TestRunner, turn: Turn
) -> tuple[list[str], list[str]]:
    """Return the flaky tests that the patch has to fix, and those that are only flaky tests of the suite.

    The first are those that the user named. If none is, and nothing else fails, they are those that the patch fixes.
    """
    named = [test for test in found.flaky if any(TestId(name).name and covers(name, test) for name in selectors)]
    if not named and found.evidence.groups:
        return [], []
    studied = await study_flakiness(runner, (named or found.flaky)[:MOST_REPEATED], turn.emit)
    counts = {} if named else await count_runs(runner, draft, studied, turn.emit)
    chosen = [test for test in studied if named or counts[test].is_proof]
    runner.flaky |= {test: studied[test] for test in chosen if studied[test].passing}
    return chosen, [test for test in studied if test not in chosen]


async def _drop_blocked_unless_fixed(found: Reproduction, draft: Draft, runner: TestRunner, turn: Turn) -> Reproduction:
    """Drop failures that no edit seems able to fix, such as a missing package, unless the patch does fix them."""
    try:
        return await drop_blocked_or_raise(found, runner, turn.emit)
    except SetupError:
        run = await runner.run(draft, request_for(found.evidence.representatives))
        if any(map(run.passed, run.results)):
            return found
        raise


async def _find_added_tests(draft: Draft, selectors: Sequence[str], runner: TestRunner) -> list[str]:
    """Return the named tests that exist only with the patch."""
    if not (doubtful := [selector for selector in selectors if file_of(selector) in draft]):
        return []
    request = replace(request_for(doubtful), select=[])
    before, after = await runner.run(Draft(), request), await runner.run(draft, request)
    new = (name for name in doubtful if not (before.under(name) or any(covers(name, t) for t in before.collected)))
    return [name for name in new if any(covers(name, test) for test in after.collected)]
