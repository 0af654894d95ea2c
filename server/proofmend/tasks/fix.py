"""The main job: reproduce the failure, make a draft, and have it judged."""

from collections.abc import Sequence
from dataclasses import replace

from proofmend.checks.brief import write_brief
from proofmend.checks.evidence import original_sources
from proofmend.checks.judge import Goal, Judge
from proofmend.checks.reproduce import Reproduction, reproduce, without_blocked, without_flaky
from proofmend.checks.runner import Runner
from proofmend.core.cancel import off_loop
from proofmend.core.events import Notice, Started
from proofmend.core.verdict import Status, Tally, Verdict
from proofmend.core.words import count, listed
from proofmend.model.choice import HOW_TO_CONFIGURE, choose_model
from proofmend.model.messages import Model
from proofmend.repair.search import search
from proofmend.tasks.mending import Attempt, mend_with_model
from proofmend.tasks.outcome import Outcome
from proofmend.tasks.proposal import propose
from proofmend.tasks.turn import Turn


async def fix(turn: Turn, selectors: Sequence[str]) -> Outcome:
    turn.emit(Started("fix", str(turn.root), tuple(selectors)))
    if model := choose_model(turn.settings.model):
        model.prepare()
    try:
        async with turn.runner(selectors) as runner:
            found = await reproduce(runner, selectors, turn.emit)
            found = await without_flaky(await without_blocked(found, runner, turn.emit), runner, turn.emit)
            if not found.evidence.causes:
                return Outcome(nothing_to_fix(found), baseline=found.run)
            if found.unsteady:
                turn.emit(Notice(f"Left out, as flaky or dependent on order: {listed(found.unsteady)}."))
            return await _mend(turn, runner, found, model)
    finally:
        if model:
            await model.close()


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
    return Verdict(Status.PASSING, tests=tally, notes=(f"{count(skipped, 'test')} skipped",) if skipped else ())


async def _mend(turn: Turn, runner: Runner, found: Reproduction, model: Model | None) -> Outcome:
    evidence, goal = found.evidence, Goal.of(found.evidence)
    brief = await off_loop(write_brief, evidence, original_sources(runner.shadow))
    outcome = Outcome(baseline=found.run, evidence=evidence, brief=brief.text)
    if model:
        judge = Judge(runner, goal, turn.emit)
        attempt = await mend_with_model(turn, model, runner, judge, evidence, brief)
    else:
        repair = await search(runner, evidence, turn.emit)
        attempt = Attempt(repair.draft, repair.verdict, repair.summary, repair.why_not)
        outcome = replace(outcome, advice="" if repair.draft else HOW_TO_CONFIGURE)
    if attempt.verdict is None:
        tally = Tally(failing=tuple(evidence.targets), ran=found.run.ran, collected=len(found.run.selected))
        return replace(outcome, verdict=Verdict(Status.FAILED, attempt.remarks, tally))
    verdict = replace(attempt.verdict, notes=(*attempt.verdict.notes, *attempt.remarks))
    return replace(outcome, verdict=verdict, proposal=propose(turn, attempt.draft, verdict, attempt.summary, goal))
