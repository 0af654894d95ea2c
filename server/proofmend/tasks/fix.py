"""The main job: reproduce the failure, make a draft, and have it judged."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from proofmend.checks.brief import Brief, write_brief
from proofmend.checks.evidence import Evidence, original_sources
from proofmend.checks.judge import Goal, Judge
from proofmend.checks.reproduce import Reproduction, reproduce, without_blocked, without_flaky
from proofmend.checks.runner import Runner
from proofmend.core.cancel import off_loop
from proofmend.core.events import Notice, Started, Step
from proofmend.core.verdict import Status, Tally, Verdict
from proofmend.core.words import count, listed
from proofmend.model.choice import HOW_TO_CONFIGURE, choose_model
from proofmend.model.messages import Model
from proofmend.repair.expectations import updated_expectations
from proofmend.repair.search import search
from proofmend.tasks.consent import offering_to_allow
from proofmend.tasks.mending import UPDATE_THE_TEST, Attempt, mend_with_model
from proofmend.tasks.outcome import Outcome
from proofmend.tasks.proposal import propose
from proofmend.tasks.turn import Turn
from proofmend.workspace.draft import Draft

_HOW_TO_UPDATE = "If it is the test that is out of date, --update-test (Update this test) changes that instead."


async def fix(turn: Turn, selectors: Sequence[str], update_test: bool = False) -> Outcome:
    """With `update_test`, it is the test that is wrong, and the code stays as it is."""
    turn.emit(Started("update-test" if update_test else "fix", str(turn.root), tuple(selectors)))
    if model := choose_model(turn.settings.model):
        model.prepare()
    try:
        return await offering_to_allow(turn, partial(_fix, turn, selectors, model, update_test))
    finally:
        if model:
            await model.close()


async def _fix(turn: Turn, selectors: Sequence[str], model: Model | None, update_test: bool) -> Outcome:
    async with turn.runner(selectors) as runner:
        found = await reproduce(runner, selectors, turn.emit)
        found = await without_flaky(await without_blocked(found, runner, turn.emit), runner, turn.emit)
        if not (evidence := found.evidence).causes:
            return Outcome(nothing_to_fix(found), baseline=found.run)
        if found.unsteady:
            turn.emit(Notice(f"Left out, as flaky or dependent on order: {listed(found.unsteady)}."))
        brief = await off_loop(write_brief, evidence, original_sources(runner.shadow), turn.redact)
        attempt = await (_update if update_test else _mend)(turn, runner, evidence, brief, model)
        outcome = Outcome(baseline=found.run, evidence=evidence, brief=brief.text)
        if attempt.verdict:
            verdict = replace(attempt.verdict, notes=(*attempt.verdict.notes, *attempt.remarks))
            proposal = propose(turn, runner.shadow, attempt.draft, verdict, attempt.summary, Goal.of(evidence))
            return replace(outcome, verdict=verdict, proposal=proposal)
    tally = Tally(failing=tuple(evidence.targets), ran=found.run.ran, collected=len(found.run.selected))
    advice = [] if model else [HOW_TO_CONFIGURE, *([] if update_test else [_HOW_TO_UPDATE])]
    return replace(outcome, verdict=Verdict(Status.FAILED, attempt.remarks, tally), advice=" ".join(advice))


def nothing_to_fix(found: Reproduction) -> Verdict:
    run = found.run
    tally = Tally(ran=run.ran, collected=len(run.selected))
    if found.unsteady:
        reasons = (
            f"{test} sometimes passes and sometimes fails, so a pass would prove nothing: make it steady first"
            for test in found.unsteady
        )
        return Verdict(Status.INCONCLUSIVE, tuple(reasons), tally)
    skipped = sum(result.outcome == "skipped" for result in run.results.values())
    if skipped == len(run.results):
        return Verdict(
            Status.INCONCLUSIVE, (f"nothing ran: {listed(run.results)} is skipped or expected to fail",), tally
        )
    return Verdict(Status.PASSING, tests=tally, notes=(f"{count(skipped, 'test')} skipped",) if skipped else ())


async def _mend(turn: Turn, runner: Runner, evidence: Evidence, brief: Brief, model: Model | None) -> Attempt:
    if model:
        return await mend_with_model(turn, model, runner, evidence, brief)
    repair = await search(runner, evidence, turn.emit)
    return Attempt(repair.draft, repair.verdict, repair.summary, repair.why_not)


async def _update(turn: Turn, runner: Runner, evidence: Evidence, brief: Brief, model: Model | None) -> Attempt:
    """Snapshots, golden files and literals need no model. It is asked only when there is more to it."""
    turn.emit(Step("Updating what the tests expect"))
    attempt = Attempt(remarks=("there is no snapshot, golden file or literal that could simply be updated",))
    if draft := await updated_expectations(runner, evidence.targets, evidence.modules):
        verdict = (await Judge(runner, Goal.of(evidence), turn.emit).judge(draft)).verdict
        attempt = Attempt(draft, verdict, "The tests now expect what the code gives. No model has read the change.")
    if model is None or (attempt.verdict and attempt.verdict.status != Status.FAILED):
        return attempt
    await runner.shadow.set(Draft())
    return await mend_with_model(
        turn, model, runner, evidence, replace(brief, text=f"{brief.text}\n\n{UPDATE_THE_TEST}")
    )
