"""Checks the model's draft after each of its replies, and each time that it wants to stop."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.core.errors import SetupError
from proofmend.core.events import Notice, Step
from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict
from proofmend.runners.run import TestRun
from proofmend.tasks.agent_run.reminders import Reminders
from proofmend.tasks.agent_run.subagents import Reviewer
from proofmend.tasks.proposals.findings import add_behaviour_diff, judge_findings
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tools.context import ToolContext
from proofmend.tools.run_tests import describe_failures, run_tests
from proofmend.verification.added_packages import find_uninstalled
from proofmend.verification.check_commands import run_and_apply_checks
from proofmend.verification.linters import Linters
from proofmend.verification.verifier import Targets, VerificationResult, Verifier
from proofmend.workspace.draft import Draft

MOST_VERDICTS = 3
_TARGETS_ONLY = "Only the tests to be fixed were run again. The others run when you propose."
_UNCHANGED = "No file has changed, so the tests still fail. Edit the code, or say why no edit can fix it."


@dataclass
class VerifyLoop:
    """Lints, tests and verifies the model's draft, and sends the model back with what is wrong, a few times at most.

    `best` is the attempt to propose. A fix has to edit, and keeps its best attempt. Another task may just answer, and
    keeps its last.
    """

    context: ToolContext
    targets_for: Callable[[Draft], Awaitable[Targets]]
    publisher: ProposalPublisher
    reviewer: Reviewer
    is_fix: bool

    def __post_init__(self) -> None:
        self.best = Attempt()
        self._tried: list[tuple[Draft, str]] = []
        """The drafts that have a verdict, each with the digest of the environment that it was tested in."""
        self._tested = self.context.working_copy.draft
        self._linters = Linters(self.context.environment, self._tested, self.context.emit)
        self._verdicts = 0
        self._objection = ""
        """What is wrong with the latest draft, in a few words for the user."""
        self._uninstalled: list[str] = []
        self._keeps_best = self.is_fix
        self._reminders = Reminders(self.context.shadow, self.is_fix)

    async def after_reply(self) -> str | None:
        if (draft := self.context.working_copy.draft) == self._tested:
            return None
        self._tested, said = draft, [await self._lint(), await self._find_uninstalled()]
        if self.context.targets:
            self.context.emit(Step("Running the failing tests again"))
            said.append(f"{_TARGETS_ONLY}\n{await run_tests(self.context)}")
        return "\n\n".join(filter(None, said))

    async def at_stop(self, summary: str) -> str | None:
        if errors := await self._lint():
            self._say_why_it_goes_back("it has new lint or type errors")
            return f"{errors}\nFix those, or say why they should stay, and propose again."
        feedback = await self.verify(summary, is_finished=True)
        if feedback and self._verdicts < MOST_VERDICTS:
            self._say_why_it_goes_back(self._objection)
            return feedback
        return await self._review(summary)

    async def restore_reviewed(self, reviewed: Draft, summary: str) -> None:
        """Restore, after a restart, the draft that a rework must match. Files may have changed, so verify it again."""
        self._tried.clear()
        await self._verify(reviewed, summary, is_finished=False)
        self._keeps_best = True

    def skip_verdict_on(self, draft: Draft, environment: str) -> None:
        """Do not verify this draft again, as long as it and the environment stay as they are."""
        self._tried.append((draft, environment))

    def _say_why_it_goes_back(self, why: str) -> None:
        self.context.emit(Notice(f"The draft goes back to the model: {why}.", is_progress=True))

    async def _lint(self) -> str | None:
        errors = await self._linters.new_errors(self.context.working_copy.draft)
        await self.context.working_copy.check_out()
        return errors

    async def _find_uninstalled(self) -> str | None:
        """Tell the model, once for each, of the packages that it has only written into a manifest."""
        if not self.context.approve_install:
            return None
        missing = await find_uninstalled(self.context.environment, self.context.working_copy.draft)
        new, self._uninstalled = [each for each in missing if each not in self._uninstalled], missing
        return f"Declared, but not installed: {format_list(new, 20)}. Use add_dependency for that." if new else None

    def end_unfinished(self) -> None:
        if self.best.draft and self.reviewer.is_due:
            self.context.emit(Notice("The work was cut short, so no reviewer has read this draft."))

    async def _review(self, summary: str) -> str | None:
        """Send a passing draft to the reviewer. A rework that fails does not take the place of that draft."""
        kept = self.best
        if not kept.verdict or self._has_failed(kept.verdict):
            return None
        if kept.draft != self.context.working_copy.draft:
            if self.reviewer.has_objected:
                self.context.emit(Notice("The rework did worse in the tests, so the earlier draft is proposed."))
            return None
        if self.reviewer.has_objected:  # its answer may be in words alone
            self.best = replace(kept, summary=summary or kept.summary)
        if feedback := await self.reviewer.feedback(kept.draft, kept.verdict):
            self._keeps_best, self._verdicts = True, min(self._verdicts, MOST_VERDICTS - 2)
        return feedback

    async def verify(self, summary: str, is_finished: bool = False) -> str | None:
        """Verify the model's draft as it stands, and return what the model could do better."""
        self._tested = self.context.working_copy.draft
        return await self._verify(self._tested, summary, is_finished)

    async def _verify(self, draft: Draft, summary: str, is_finished: bool) -> str | None:
        context, publisher, summary = self.context, self.publisher, summary or self.best.summary
        if not (draft or self.is_fix):
            self.best = Attempt()
            return None
        tried = draft, await context.environment.refresh()
        if tried in self._tried and (self.is_fix or tried == self._tried[-1]):
            if draft == self.best.draft and self._reminders.has_given_any:  # the model has answered in words alone
                self.best = replace(self.best, summary=summary)
            return None
        self._tried.append(tried)
        self._verdicts += 1
        if not draft:
            self._objection = "no file has changed"
            return _UNCHANGED
        jobs = "Your background jobs were stopped for the verdict." if context.working_copy.shell.jobs else ""
        await context.working_copy.shell.close()  # nothing may write to the shadow while the tests run
        try:
            targets = await self.targets_for(draft)
            may_be_provisional = is_finished and publisher.shows_provisional and not self.reviewer.is_due
            if may_be_provisional and not await self._will_be_reminded(draft, targets):
                verification = await publisher.verify(draft, summary, targets)
            else:
                verification = await Verifier(context.runner, targets, context.emit).verify(draft)
            if is_finished:
                verification = await self._add_behaviour_diff(draft, targets, verification)
        except SetupError as error:  # the work is still worth having, and the project may have checks of its own
            reason = Reason(ReasonCode.TESTS_NOT_RUN, f"the tests cannot be run: {error}")
            targets, untested = Targets((), Draft()), Verdict(Status.INCONCLUSIVE, (reason,))
            verification = VerificationResult(untested, TestRun())
            with suppress(SetupError):
                verdict, output = await run_and_apply_checks(context.runner, draft, untested, context.emit)
                verification = VerificationResult(verdict, TestRun(), output)
        finally:
            await context.working_copy.check_out()
        if not self.is_fix:  # with no failing test to go by, the verdict rests on all that the tests imported
            fixed = (test for test in verification.verdict.tests.fixed if test in targets.unasked)
            tests, failures = (*targets.tests, *fixed), {**targets.unasked, **targets.failures}
            involved = targets.involved | verification.run.modules
            targets = replace(
                targets, tests=tests, failures={t: failures[t] for t in tests if t in failures}, involved=involved
            )
        attempt = Attempt(draft, verification.verdict, summary, targets=targets)
        self.best = max(attempt, self.best, key=self._score) if self._keeps_best else attempt
        verification = replace(verification, verdict=judge_findings(verification.verdict, context.environment.settings))
        feedback = self._failures(verification) or await self._reminders.give(draft, verification.verdict)
        if publisher.is_answered:
            self.best = attempt
            return None
        if feedback:
            has_failed = verification.verdict.status == Status.FAILED
            why = "" if has_failed else "the model has been asked to look at it again"
            publisher.withdraw(verification.verdict, why)
            reasons = format_list(verification.verdict.reason_texts, 1)
            self._objection = reasons if has_failed else "no test fails because of it, but it needs a second look"
        return f"{feedback} {jobs}".strip() if feedback else None

    def _has_failed(self, verdict: Verdict) -> bool:
        return judge_findings(verdict, self.context.environment.settings).status == Status.FAILED

    def _score(self, attempt: Attempt) -> tuple[bool, bool, int]:
        if (verdict := attempt.verdict) is None:
            return False, False, -1
        return not self._has_failed(verdict), not verdict.tests.broken, len(verdict.tests.fixed)

    def _failures(self, verification: VerificationResult) -> str | None:
        if (verdict := verification.verdict).status != Status.FAILED:
            return None
        failed = [result for result in verification.run.failed if result.id not in verdict.tests.failed_before]
        lines = ["The verdict is failed:", *(f"- {reason}" for reason in verdict.reason_texts)]
        lines += [describe_failures(failed, self.context.shadow), verification.check_output]
        return "\n".join([*filter(None, lines), "Your edits are still in place. Fix this, and propose again."])

    async def _will_be_reminded(self, draft: Draft, targets: Targets) -> bool:
        """Return whether a reminder would follow even a passing verdict, and so withdraw a provisional proposal."""
        passing = Verdict(Status.VERIFIED, tests=TestCounts(targets.tests, collected=1))
        return bool(await self._reminders.find_due(draft, passing))

    async def _add_behaviour_diff(
        self, draft: Draft, targets: Targets, result: VerificationResult
    ) -> VerificationResult:
        """Compare the behaviour now, so that the model can hear of the differences before the user does."""
        if self.publisher.is_answered:
            return result
        return replace(result, verdict=await add_behaviour_diff(self.context.runner, draft, targets, result.verdict))
