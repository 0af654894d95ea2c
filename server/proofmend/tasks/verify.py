"""The verdict on a patch, whoever wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.verdict import Status
from proofmend.diagnosis.reproduce import Reproduction, drop_blocked_or_raise, reproduce, rerun_and_drop_flaky
from proofmend.probe.records import covers, file_of
from proofmend.runners.changes import uncommitted_changes
from proofmend.runners.runner import TestRunner, request_for
from proofmend.session_api.requests import Verify
from proofmend.session_api.results import TaskResult
from proofmend.tasks.consent import retry_if_user_allows
from proofmend.tasks.fix import verdict_without_failures
from proofmend.tasks.proposals.lifecycle import mark_already_applied
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tasks.results import emit_finished
from proofmend.tasks.turn import Turn
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Draft
from proofmend.workspace.patch import draft_from_patch


async def verify(turn: Turn, request: Verify) -> TaskResult:
    turn.begin("verify", request.tests)
    result = emit_finished(turn, await retry_if_user_allows(turn, partial(_verify, turn, request.patch, request.tests)))
    if request.is_applied and result.proposal:
        mark_already_applied(turn, result.proposal.id)
    return result


async def _verify(turn: Turn, patch: bytes, selectors: Sequence[str]) -> TaskResult:
    async with turn.runner(selectors) as runner:
        draft = await run_in_thread(
            draft_from_patch,
            patch,
            runner.environment.shadow.file_at,
            runner.environment.shadow.original,
            runner.environment.shadow.is_executable,
        )
        added, doubts = await _added_by(draft, selectors, runner), None
        existing = [selector for selector in selectors if selector not in added]
        if selectors and not existing:
            goal = Targets((), await run_in_thread(uncommitted_changes, runner.environment.shadow))
        else:
            found = await reproduce(runner, existing, turn.emit)
            found = await rerun_and_drop_flaky(await _unless_mended(found, draft, runner, turn), runner, turn.emit)
            goal = Targets.of(found.evidence)
            # A flaky test that was not named is just one of the suite's, unless nothing else failed.
            if found.flaky and (not goal.targets or set(found.flaky) & set(selectors)):
                doubts = verdict_without_failures(found)
        goal = replace(goal, targets=(*goal.targets, *added), named=tuple(selectors))
        verdict = (await Verifier(runner, goal, turn.emit).verify(draft)).verdict
        if doubts:
            status = verdict.status if verdict.status == Status.FAILED else Status.INCONCLUSIVE
            verdict = replace(verdict, status=status, reasons=(*doubts.reasons, *verdict.reasons))
        elif not goal.targets:
            verdict = verdict.with_notes("nothing failed without the patch, so it is only shown to do no harm")
        proposal = await ProposalPublisher(turn, runner).finalize(Attempt(draft, verdict, targets=goal))
        return TaskResult(proposal.verdict, proposal)


async def _unless_mended(found: Reproduction, draft: Draft, runner: TestRunner, turn: Turn) -> Reproduction:
    """What looks beyond any edit, such as a missing package, may be just what the patch does away with."""
    try:
        return await drop_blocked_or_raise(found, runner, turn.emit)
    except SetupError:
        run = await runner.run(draft, request_for(found.evidence.representatives))
        if any(map(run.passed, run.results)):
            return found
        raise


async def _added_by(draft: Draft, selectors: Sequence[str], runner: TestRunner) -> list[str]:
    """The named tests that exist only with the patch."""
    if not (doubtful := [selector for selector in selectors if file_of(selector) in draft]):
        return []
    request = replace(request_for(doubtful), select=[])
    before, after = await runner.run(Draft(), request), await runner.run(draft, request)
    return [
        selector
        for selector in doubtful
        if not any(covers(selector, test) for test in before.collected)
        and not before.under(selector)
        and any(covers(selector, test) for test in after.collected)
    ]
