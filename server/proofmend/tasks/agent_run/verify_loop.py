"""Checks the model's draft after each of its replies, and each time that it wants to stop."""

import ast
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import source_of
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Notice, Step
from proofmend.core.text import format_list
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict
from proofmend.runners.run import TestRun
from proofmend.shadow.shadow import Shadow
from proofmend.tasks.agent_run.subagents import Reviewer
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tools.context import ToolContext
from proofmend.tools.run_tests import describe_failures, run_tests
from proofmend.verification.check_commands import run_and_apply_checks
from proofmend.verification.linters import Linters
from proofmend.verification.verifier import Targets, VerificationResult, Verifier
from proofmend.workspace.draft import Draft

MOST_VERDICTS = 3
_UNCHANGED = "No file has changed, so the tests still fail. Edit the code, or say why no edit can mend it."
_DOCS = (".md", ".rst")
_HISTORY = re.compile(r"(?i)change(s|log)|history|news|release")


def _score(attempt: Attempt) -> tuple[bool, bool, int]:
    if (verdict := attempt.verdict) is None:
        return False, False, -1
    return verdict.status != Status.FAILED, not verdict.tests.broken, len(verdict.tests.fixed)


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
        self._keeps_best = self._has_reminded = self.is_fix

    async def after_reply(self) -> str | None:
        if (draft := self.context.working_copy.draft) == self._tested:
            return None
        self._tested, said = draft, [await self._lint()]
        if self.context.targets:
            self.context.emit(Step("Running the failing tests again"))
            said.append(await run_tests(self.context))
        return "\n\n".join(filter(None, said))

    async def at_stop(self, summary: str) -> str | None:
        if errors := await self._lint():
            return f"{errors}\nMend those, or say why they should stay, and propose again."
        feedback = await self.verify(summary, is_finished=True)
        if feedback and self._verdicts < MOST_VERDICTS:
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

    async def _lint(self) -> str | None:
        errors = await self._linters.new_errors(self.context.working_copy.draft)
        await self.context.working_copy.check_out()
        return errors

    def end_unfinished(self) -> None:
        if self.best.draft and self.reviewer.is_due:
            self.context.emit(Notice("The work was cut short, so no reviewer has read this draft."))

    async def _review(self, summary: str) -> str | None:
        """Send a passing draft to the reviewer. A rework that fails does not take the place of that draft."""
        kept = self.best
        if not kept.verdict or kept.verdict.status == Status.FAILED:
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
            return None
        self._tried.append(tried)
        self._verdicts += 1
        if not draft:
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
            targets = replace(targets, tests=tests, failures={t: failures[t] for t in tests}, involved=involved)
        attempt = Attempt(draft, verification.verdict, summary, targets=targets)
        self.best = max(attempt, self.best, key=_score) if self._keeps_best else attempt
        feedback = self._failures(verification) or await self._reminder(draft, verification.verdict)
        if publisher.is_answered:
            self.best = attempt
            return None
        if feedback:
            why = "" if verification.verdict.status == Status.FAILED else "the model has been asked to test its change"
            publisher.withdraw(verification.verdict, why)
        return f"{feedback} {jobs}".strip() if feedback else None

    def _failures(self, verification: VerificationResult) -> str | None:
        if (verdict := verification.verdict).status != Status.FAILED:
            return None
        failed = [result for result in verification.run.failed if result.id not in verdict.tests.failed_before]
        lines = ["The verdict is failed:", *(f"- {reason}" for reason in verdict.reason_texts)]
        lines += [describe_failures(failed, self.context.shadow), verification.check_output]
        return "\n".join([*filter(None, lines), "Your edits are still in place. Mend this, and propose again."])

    async def _missing(self, draft: Draft, verdict: Verdict) -> list[str]:
        if self._has_reminded:
            return []
        return await run_in_thread(lambda: list(missing_tests_and_docs(draft, verdict, self.context.shadow)))

    async def _will_be_reminded(self, draft: Draft, targets: Targets) -> bool:
        """Return whether a reminder would follow even a passing verdict, and so withdraw a provisional proposal."""
        passing = Verdict(Status.VERIFIED, tests=TestCounts(targets.tests, collected=1))
        return bool(await self._missing(draft, passing))

    async def _reminder(self, draft: Draft, verdict: Verdict) -> str | None:
        """Return a reminder of missing tests or docs. It is given only once, since the model may have its reasons."""
        if not (missing := await self._missing(draft, verdict)):
            return None
        self._has_reminded = True
        return "\n".join([*missing, "Mend that if it applies, and propose again."])


def missing_tests_and_docs(draft: Draft, verdict: Verdict, shadow: Shadow) -> Iterator[str]:
    """Yield a reminder if no test depends on the change, and one if it may have outdated the docs."""
    code = {path: change for path, change in draft.items() if path.endswith(".py") and not is_test_code(path)}
    old = dict(pair for change in code.values() for pair in _signatures(change.base))
    new = dict(pair for change in code.values() for pair in _signatures(change.new))
    tests, has_test_edits = verdict.tests, any(map(is_test_code, draft))
    if code and tests.added and not tests.fail_without:
        yield "None of your new tests fails without your change, so they do not test it."
    elif (added := new.keys() - old.keys()) and tests.collected and not (has_test_edits or tests.fixed):
        yield f"No test comes with {format_list(sorted(added))}."
    elif code and tests.collected and ReasonCode.CHANGE_NOT_RUN in verdict.reason_codes:
        yield "No test runs the code that you changed."
    if changed := [name for name, signature in old.items() if new.get(name) != signature]:
        names = "|".join(re.escape(name.rpartition(".")[2]) for name in changed)
        mention = re.compile(rf"(?:`[\w.]*|import )\b(?:{names})\b|\b(?:{names})\(".encode())
        docs = [p for p in shadow.paths if p.endswith(_DOCS) and p not in draft and not _HISTORY.search(p)]
        if outdated := [path for path in docs if mention.search(shadow.read(path) or b"")]:
            what = f"the name or signature of {format_list(changed)}"
            yield f"You have changed {what}, which may outdate {format_list(outdated)}."


def _signatures(data: bytes | None) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the parameter names of each public class and function."""
    for found in source_of(data).definitions:
        if not any(part.startswith("_") for part in found.name.split(".")):
            parameters = () if isinstance(found.node, ast.ClassDef) else ast.walk(found.node.args)
            yield found.name, [node.arg for node in parameters if isinstance(node, ast.arg)]
