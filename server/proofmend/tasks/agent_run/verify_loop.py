"""What happens to a model's draft after each of its replies, and each time that it wants to stop."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Notice, Step
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict
from proofmend.runners.run import TestRun
from proofmend.tasks.agent_run.reminders import missing_tests_and_docs
from proofmend.tasks.agent_run.reviewer import Reviewer
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tools.context import ToolContext
from proofmend.tools.run_tests import describe_failures, run_tests
from proofmend.verification.check_commands import with_checks
from proofmend.verification.linters import Linters
from proofmend.verification.verifier import Targets, VerificationResult, Verifier
from proofmend.workspace.draft import Draft

MOST_VERDICTS = 3
_UNCHANGED = "No file has changed, so the tests still fail. Edit the code, or say why no edit can mend it."


def _score(attempt: Attempt) -> tuple[bool, bool, int]:
    if (verdict := attempt.verdict) is None:
        return False, False, -1
    return verdict.status != Status.FAILED, not verdict.tests.broken, len(verdict.tests.fixed)


class VerifyLoop:
    def __init__(
        self,
        desk: ToolContext,
        goal_for: Callable[[Draft], Awaitable[Targets]],
        early: ProposalPublisher,
        reviewer: Reviewer,
        is_fix: bool,
    ) -> None:
        """A fix has to edit, and is left with its best try. Another task may just answer, and keeps its last."""
        self.best = Attempt()
        self._tried: list[Draft] = []
        self._desk = desk
        self._goal_for = goal_for
        self._early = early
        self._reviewer = reviewer
        self._is_fix = self._keeps_best = is_fix
        self._linters = Linters(desk.runner.environment, desk.working_copy.draft, desk.emit)
        self._tested = desk.working_copy.draft
        self._verdicts = 0
        self._has_reminded = is_fix

    async def after_reply(self) -> str | None:
        desk = self._desk
        if desk.working_copy.draft == self._tested:
            return None
        self._tested, said = desk.working_copy.draft, [await self._lint()]
        if desk.targets:
            desk.emit(Step("Running the failing tests again"))
            said.append(await run_tests(desk))
        return "\n\n".join(filter(None, said))

    async def at_stop(self, summary: str) -> str | None:
        if errors := await self._lint():
            return f"{errors}\nMend those, or say why they should stay, and propose again."
        feedback = await self.verify(summary, is_finished=True)
        if feedback and self._verdicts < MOST_VERDICTS:
            return feedback
        return await self._review(summary)

    async def restore_reviewed(self, reviewed: Draft, summary: str) -> None:
        """After a restart, the draft that a rework has to match. It is judged again, since files may have changed."""
        self._tried.clear()
        await self._verify(reviewed, summary, is_finished=False)
        self._keeps_best = True

    def skip_verdict_on(self, draft: Draft) -> None:
        """Do not verify this draft if the model leaves it as it is, since it has a verdict already."""
        self._tried.append(draft)

    async def _lint(self) -> str | None:
        errors = await self._linters.new_errors(self._desk.working_copy.draft)
        await self._desk.working_copy.check_out()
        return errors

    def end_unfinished(self) -> None:
        if self.best.draft and self._reviewer.is_due:
            self._desk.emit(Notice("The work was cut short, so no reviewer has read this draft."))

    async def _review(self, summary: str) -> str | None:
        """It comes after the verdict, and a rework that fails does not take the place of a draft that passed."""
        kept = self.best
        if not kept.verdict or kept.verdict.status == Status.FAILED:
            return None
        if kept.draft != self._desk.working_copy.draft:
            if self._reviewer.has_objected:
                self._desk.emit(Notice("The rework did worse in the tests, so the earlier draft is proposed."))
            return None
        if self._reviewer.has_objected:  # its answer may be in words alone
            self.best = replace(kept, summary=summary or kept.summary)
        if feedback := await self._reviewer.feedback(kept.draft, kept.verdict):
            self._keeps_best, self._verdicts = True, min(self._verdicts, MOST_VERDICTS - 2)
        return feedback

    async def verify(self, summary: str, is_finished: bool = False) -> str | None:
        """Verify the model's draft as it stands. Returns what the model could do better."""
        self._tested = self._desk.working_copy.draft
        return await self._verify(self._tested, summary, is_finished)

    async def _verify(self, draft: Draft, summary: str, is_finished: bool) -> str | None:
        desk, early, summary = self._desk, self._early, summary or self.best.summary
        if not (draft or self._is_fix):
            self.best = Attempt()
            return None
        if draft in self._tried and (self._is_fix or draft == self._tried[-1]):
            return None
        self._tried.append(draft)
        self._verdicts += 1
        if not draft:
            return _UNCHANGED
        jobs = "Your background jobs were stopped for the verdict." if desk.working_copy.shell.jobs else ""
        await desk.working_copy.shell.close()  # nothing may write to the shadow while the tests run
        try:
            goal = await self._goal_for(draft)
            may_be_early = is_finished and early.shows_provisional and not self._reviewer.is_due
            if may_be_early and not await self._will_be_reminded(draft, goal):
                judgement = await early.verify(draft, summary, goal)
            else:
                judgement = await Verifier(desk.runner, goal, desk.emit).verify(draft)
        except SetupError as error:  # the work is still worth having, and the project may have checks of its own
            goal, untested = (
                Targets((), Draft()),
                Verdict(Status.INCONCLUSIVE, (Reason(ReasonCode.TESTS_NOT_RUN, f"the tests cannot be run: {error}"),)),
            )
            judgement = VerificationResult(untested, TestRun())
            with suppress(SetupError):
                verdict, output = await with_checks(desk.runner, draft, untested, desk.emit)
                judgement = VerificationResult(verdict, TestRun(), output)
        finally:
            await desk.working_copy.check_out()
        if not self._is_fix:  # with no failing test to go by, the verdict rests on all that the tests imported
            goal = replace(goal, involved=goal.involved | judgement.run.modules)
        attempt = Attempt(draft, judgement.verdict, summary, targets=goal)
        self.best = max(attempt, self.best, key=_score) if self._keeps_best else attempt
        feedback = self._failures(judgement) or await self._reminder(draft, judgement.verdict)
        if early.is_answered:
            self.best = attempt
            return None
        if feedback:
            has_failed = judgement.verdict.status == Status.FAILED
            early.withdraw(judgement.verdict, "" if has_failed else "the model has been asked to test its change")
        return f"{feedback} {jobs}".strip() if feedback else None

    def _failures(self, judgement: VerificationResult) -> str | None:
        if (verdict := judgement.verdict).status != Status.FAILED:
            return None
        failed = [result for result in judgement.run.failed if result.id not in verdict.tests.failed_before]
        lines = ["The verdict is failed:", *(f"- {reason}" for reason in verdict.reason_texts)]
        lines += [describe_failures(failed, self._desk.shadow), judgement.check_output]
        return "\n".join([*filter(None, lines), "Your edits are still in place. Mend this, and propose again."])

    async def _missing(self, draft: Draft, verdict: Verdict) -> list[str]:
        return (
            []
            if self._has_reminded
            else await run_in_thread(lambda: list(missing_tests_and_docs(draft, verdict, self._desk.shadow)))
        )

    async def _will_be_reminded(self, draft: Draft, goal: Targets) -> bool:
        """Even if all goes well, so that it would be proposed only to be withdrawn."""
        return bool(await self._missing(draft, Verdict(Status.VERIFIED, tests=TestCounts(goal.targets, collected=1))))

    async def _reminder(self, draft: Draft, verdict: Verdict) -> str | None:
        """Only once, since the model may have its reasons."""
        if not (missing := await self._missing(draft, verdict)):
            return None
        self._has_reminded = True
        return "\n".join([*missing, "Mend that if it applies, and propose again."])
