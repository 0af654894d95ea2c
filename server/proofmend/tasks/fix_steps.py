"""The steps of a fix: reproduce the failure, make a draft, and have it verified."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from proofmend.agent.model_client import ModelClient
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Event, Notice, Step, VerdictReached
from proofmend.core.failure_conditions import Flakiness
from proofmend.core.text import format_list, truncate_middle
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict, make_reasons
from proofmend.diagnosis.blockers import explain_by_sandbox, find_hidden_needs
from proofmend.diagnosis.brief import Brief, write_brief
from proofmend.diagnosis.evidence import Evidence, original_sources
from proofmend.diagnosis.investigation import investigate
from proofmend.diagnosis.reproduce import Reproduction
from proofmend.model.factory import HOW_TO_CONFIGURE
from proofmend.repair.expectations import updated_expectations
from proofmend.repair.refactoring.complete import complete_refactoring
from proofmend.repair.search import search
from proofmend.runners.runner import TestRunner
from proofmend.session_api.results import TaskResult
from proofmend.tasks.consent import agree_to_no_sandbox
from proofmend.tasks.history import add_history
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tasks.results import summarize_evidence, summarize_run
from proofmend.tasks.turn import Turn
from proofmend.verification.formatter import format_draft
from proofmend.verification.verifier import Targets
from proofmend.workspace.draft import Draft

_HOW_TO_UPDATE = "If it is the test that is out of date, --update-test (Update this test) changes that instead."
_HOW_TO_GO_ON = "With --try-anyway (the tryAnyway setting) a model makes a draft all the same, which stays unproven."


async def find_fix(
    turn: Turn, runner: TestRunner, selectors: Sequence[str], model: ModelClient | None, update_test: bool
) -> TaskResult:
    found = await investigate(runner, selectors, turn.emit)
    if not found.evidence.groups:
        await _raise_if_sandbox_skips(found, runner, turn.emit)
        next_step = _HOW_TO_GO_ON if found.flaky else ""
        return TaskResult(verdict_without_failures(found), baseline=summarize_run(found.run), advice=next_step)
    await runner.prestart(warm=False)
    evidence, bisection = await add_history(turn, runner, found.evidence)
    brief = await run_in_thread(write_brief, evidence, original_sources(runner.environment.shadow), turn.redact)
    drafter = _Drafter(turn, runner, evidence, brief, model, ProposalPublisher(turn, runner))
    attempt = await (drafter.update_tests() if update_test else drafter.make_fix())
    result = replace(summarize_evidence(found.run, evidence, brief.text), halt=attempt.halt, bisection=bisection)
    if attempt.verdict:
        proposal = await drafter.publisher.finalize(replace(attempt, targets=Targets.of(evidence)))
        return replace(result, verdict=proposal.verdict, proposal=proposal)
    counts = replace(found.run.count(of_selected=True), failing=tuple(evidence.targets))
    reasons = make_reasons(ReasonCode.NO_FIX, filter(None, (*attempt.remarks, result.halted)))
    advice = [] if model else [HOW_TO_CONFIGURE, *([] if update_test else [_HOW_TO_UPDATE])]
    verdict = Verdict(Status.FAILED, tuple(reasons), counts)
    return replace(result, verdict=verdict, advice=" ".join(advice), summary=attempt.summary)


async def _raise_if_sandbox_skips(found: Reproduction, runner: TestRunner, emit: Emit) -> None:
    """Raise the sandbox's error if it is why nothing ran. If it only keeps some tests from running, say so."""
    skipped = [result for result in found.run.results.values() if result.is_skipped]
    if len(skipped) == len(found.run.results):
        for error in (await find_hidden_needs(skipped, runner.environment)).values():
            raise error
    for text in await explain_by_sandbox(skipped, runner.environment):
        emit(Notice(text))


def verdict_without_failures(found: Reproduction) -> Verdict:
    """Return the verdict when no test fails steadily: they pass, are flaky, or are all skipped."""
    run = found.run
    counts = run.count(of_selected=True)
    if found.flaky:
        texts = [_describe_unproven(test, found.counts.get(test)) for test in found.flaky]
        return Verdict(Status.INCONCLUSIVE, tuple(make_reasons(ReasonCode.FLAKY, texts)), counts)
    if not run.passing:
        reason = next((result.why for result in run.results.values() if result.why), "")
        text = f"nothing passed or failed: {format_list(run.results)} is skipped or expected to fail"
        text += f" ({truncate_middle(reason, 200)})" if reason else ""
        return Verdict(Status.INCONCLUSIVE, (Reason(ReasonCode.TESTS_NOT_RUN, text),), counts)
    return Verdict(Status.PASSING, tests=counts)


def _describe_unproven(test: str, count: Flakiness | None) -> str:
    text = f"{test} sometimes passes and sometimes fails"
    return f"{text}; it then {count}, which is too few failures to tell a fix from luck" if count else text


@dataclass(frozen=True)
class _Drafter:
    """The ways to make a verified draft from the evidence: by search, by updating expectations, or with a model."""

    turn: Turn
    runner: TestRunner
    evidence: Evidence
    brief: Brief
    model: ModelClient | None
    publisher: ProposalPublisher

    async def make_fix(self) -> Attempt:
        publisher = self.publisher

        def emit(event: Event) -> None:
            self.turn.emit(event)
            if isinstance(event, VerdictReached):
                publisher.conclude_provisional(event.verdict)

        async def ask(question: str, choices: Sequence[str]) -> str:
            return (await self.turn.ask(question, choices)).answer

        if self.model:
            return await self._ask_model(self.model, self.brief.text)
        if not all(each.has_enough_failures for each in self.runner.flaky.values()):
            return Attempt(remarks=("the search needs a test that fails often enough to tell a fix by",))
        show = partial(publisher.show, targets=Targets.of(self.evidence)) if publisher.shows_provisional else None
        repair = await publisher.run_cancellable(search(self.runner, self.evidence, emit, ask, show))
        if (shown := publisher.shown) and (publisher.is_answered or not repair):
            return Attempt(shown.draft, shown.verdict, shown.summary)
        assert repair
        if shown and shown.draft != repair.draft:
            publisher.withdraw(shown.verdict, format_list(repair.why_not, 1) or "the search has found another change")
        return Attempt(repair.draft, repair.verdict, repair.summary, repair.why_not)

    async def update_tests(self) -> Attempt:
        """Update renames, snapshots, golden files and literals. A model is asked only when there is more to it."""
        from proofmend.tasks.agent_run.prompts import UPDATE_THE_TEST

        turn, evidence, request = self.turn, self.evidence, f"{self.brief.text}\n\n{UPDATE_THE_TEST}"
        if self.model and turn.state.request_sent:
            return await self._ask_model(self.model, request)
        turn.emit(Step("Updating what the tests expect"))
        attempt = Attempt(remarks=("there is no snapshot, golden file or literal that could simply be updated",))
        refactoring = await complete_refactoring(self.runner, evidence, turn.emit, tests_too=True)
        start = refactoring.draft if refactoring else Draft()
        draft = await updated_expectations(self.runner, start, evidence.targets, evidence.modules)
        summary = "The tests now expect what the code gives. No model has read the change."
        if refactoring and start:
            also = " The tests also expect what the code now gives." if draft != start else ""
            summary = refactoring.summary + also
        if draft := await format_draft(self.runner.environment, draft, turn.emit):
            verdict = (await self.publisher.verify(draft, summary, Targets.of(evidence))).verdict
            attempt = Attempt(draft, verdict, summary)
            if verdict.status != Status.FAILED:
                return attempt
            self.publisher.withdraw(verdict)
        if self.model is None or self.publisher.is_answered:
            return attempt
        return await self._ask_model(self.model, request)

    async def _ask_model(self, model: ModelClient, request: str) -> Attempt:
        from proofmend.tasks.agent_run.rebase import rebase_draft  # only a model needs these, and all of its tools
        from proofmend.tasks.agent_run.run import AgentRun
        from proofmend.tasks.agent_run.verify_loop import VerifyLoop

        async def targets_for(draft: Draft) -> Targets:
            return Targets.of(self.evidence)

        turn, environment = self.turn, self.runner.environment
        await agree_to_no_sandbox(turn, environment.sandbox)
        draft, rebase_note = await rebase_draft(turn, environment.shadow)
        run = AgentRun(turn, model, self.runner, "fix", self.evidence.representatives, draft)
        if not turn.state.request_sent:
            run.send_request(request, shown=sorted(self.brief.files))
        loop = VerifyLoop(run.tools, targets_for, self.publisher, run.reviewer, is_fix=True)
        halt = await run.run(loop, rebase_note)
        if loop.best.verdict:
            return replace(loop.best, halt=halt)
        return Attempt(summary=run.last_words, remarks=("the model changed nothing",), halt=halt)
