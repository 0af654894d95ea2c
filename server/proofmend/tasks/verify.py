"""The task that gives the verdict on a patch, whoever wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.verdict import Status
from proofmend.diagnosis.reproduce import Reproduction, drop_blocked_or_raise, reproduce, rerun_and_drop_flaky
from proofmend.probe.records import covers, file_of
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.planning import plan_suite
from proofmend.runners.runner import TestRunner, request_for
from proofmend.session_api.requests import Verify
from proofmend.session_api.results import TaskResult
from proofmend.tasks.consent import retry_if_user_allows
from proofmend.tasks.fix import verdict_without_failures
from proofmend.tasks.pasted import read_patch
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tasks.results import emit_finished
from proofmend.tasks.turn import Turn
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
    added, flaky_verdict = await _find_added_tests(draft, selectors, runner), None
    existing = [selector for selector in selectors if selector not in added]
    if selectors and not existing:
        targets = Targets((), await run_in_thread(uncommitted_changes, shadow))
    else:
        suite = await run_in_thread(plan_suite, runner.environment, draft, existing)
        found = await reproduce(runner, existing, turn.emit, suite)
        found = await _drop_blocked_unless_fixed(found, draft, runner, turn)
        found = await rerun_and_drop_flaky(found, runner, turn.emit)
        passing = frozenset(
            result.id for result in found.run.passing if result.id.function in existing or result.id in existing
        )
        targets = replace(Targets.of(found.evidence), passing_alone=passing)
        # A flaky test that was not named is just one of the suite's, unless nothing else failed.
        if found.flaky and (not targets.tests or set(found.flaky) & set(selectors)):
            flaky_verdict = verdict_without_failures(found)
    targets = replace(targets, tests=(*targets.tests, *added), named=tuple(selectors))
    targets = targets if user_changes is None else replace(targets, changes=user_changes)
    verdict = (await Verifier(runner, targets, turn.emit).verify(draft)).verdict
    if flaky_verdict:
        status = verdict.status if verdict.status == Status.FAILED else Status.INCONCLUSIVE
        verdict = replace(verdict, status=status, reasons=(*flaky_verdict.reasons, *verdict.reasons))
    elif not (targets.tests or verdict.status == Status.FAILED or verdict.tests.failed_before):
        verdict = verdict.with_notes("no test was seen to fail without the patch, so none is shown to need it")
    return Attempt(draft, verdict, targets=targets)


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
