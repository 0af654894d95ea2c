"""What a draft does beyond its tests: adds the behaviour diff to its verdict, and says how that bears on the status."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proofmend.behaviour.compare import compare_behaviour
from proofmend.core.behaviour import BehaviourDiff, Difference, GapCode
from proofmend.core.events import Step
from proofmend.core.settings import Settings
from proofmend.core.text import format_list, pluralize
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict, make_reasons
from proofmend.runners.runner import TestRunner
from proofmend.verification.verifier import Targets
from proofmend.workspace.draft import Draft

_UNDONE = (GapCode.OUT_OF_TIME, GapCode.FAILED)


def needs_comparing(verdict: Verdict, settings: Settings) -> bool:
    """A draft is compared once. One that has failed is not compared, nor is one whose tests were cut short."""
    is_settled = verdict.status == Status.FAILED or ReasonCode.CUT_SHORT in verdict.reason_codes
    return bool(settings.compare_budget) and not (is_settled or verdict.behaviour)


async def add_behaviour_diff(runner: TestRunner, draft: Draft, targets: Targets, verdict: Verdict) -> Verdict:
    """Return the verdict with the draft's behaviour diff, if it needs one."""
    settings = runner.environment.settings
    if not needs_comparing(verdict, settings):
        return verdict
    runner.emit(Step("Comparing the old and the new behaviour"))
    behaviour = await compare_behaviour(
        runner,
        draft,
        seconds=settings.compare_budget,
        expected_by=[*targets.tests, *verdict.tests.fixed, *verdict.tests.added],
        failures={**{t: f for t, f in targets.unasked.items() if t in verdict.tests.fixed}, **targets.failures},
    )
    return replace(verdict, behaviour=behaviour)


def judge_findings(verdict: Verdict, settings: Settings) -> Verdict:
    """Lower the status as the findings call for. Unrun lines and differences do so only if a setting says so."""
    if verdict.behaviour and settings.same_behaviour:  # a refactoring is free to change what private helpers do
        verdict = replace(verdict, behaviour=verdict.behaviour.without_private())
    if verdict.behaviour:
        verdict = _judge_behaviour(verdict, verdict.behaviour, settings.same_behaviour)
    elif settings.same_behaviour and verdict.status != Status.FAILED:
        verdict = verdict.with_notes("it is meant as a refactoring, but its behaviour was not compared")
    if not settings.strict or verdict.status == Status.FAILED:
        return verdict
    return verdict.downgrade(Status.NEEDS_REVIEW, make_reasons(ReasonCode.STRICT, _list_strict_objections(verdict)))


def _judge_behaviour(verdict: Verdict, behaviour: BehaviourDiff, must_be_same: bool) -> Verdict:
    remaining = (f"the fix may be incomplete, as {each}" for each in behaviour.remaining_failures)
    verdict = verdict.downgrade(Status.NEEDS_REVIEW, make_reasons(ReasonCode.INCOMPLETE_FIX, remaining))
    if not (must_be_same and behaviour.differences):
        return verdict
    text = f"the behaviour was to stay the same, but {_name_first(behaviour.differences)}"
    return verdict.downgrade(Status.FAILED, [Reason(ReasonCode.BEHAVIOUR_CHANGED, text)])


def _list_strict_objections(verdict: Verdict) -> Iterator[str]:
    if verdict.coverage and (unrun := verdict.coverage.unrun_code):
        ran = "ran" if verdict.coverage.is_exact else "was seen to run"
        yield f"a strict check wants every changed line to run, but no test {ran} {format_list(map(str, unrun))}"
    if verdict.behaviour and (differences := verdict.behaviour.without_private().unexpected):
        yield f"a strict check wants a test for every difference, but {_name_first(differences)}"
    if verdict.behaviour and not verdict.behaviour.compared and any(g.code in _UNDONE for g in verdict.behaviour.gaps):
        yield "a strict check wants the behaviour compared, but the comparison did not get to any call"
    if not verdict.tests.is_complete:
        yield "a strict check wants the whole suite to run, but it did not finish"


def _name_first(differences: Sequence[Difference]) -> str:
    first, *others = differences
    return f"{first} (and {pluralize(len(others), 'more difference')})" if others else str(first)
