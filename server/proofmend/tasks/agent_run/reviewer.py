"""A second reader of a finished draft. It can send that back once, and has no say in the verdict."""

import secrets
from collections.abc import Sequence

from proofmend.core.events import Notice, ReviewerFinished
from proofmend.core.text import format_list, truncate_middle
from proofmend.core.verdict import Verdict
from proofmend.tasks.agent_run.prompts import UPDATE_THE_TEST
from proofmend.tasks.agent_run.subagents import AgentFactory, SubagentTask
from proofmend.tasks.turn import Turn
from proofmend.tools.propose import send_back
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Draft

_LONGEST_FINDINGS = 6000


class Reviewer:
    def __init__(self, turn: Turn, crew: AgentFactory, targets: Sequence[str]) -> None:
        self._turn = turn
        self._crew = crew
        self._targets = targets

    @property
    def has_objected(self) -> bool:
        return self._turn.state.in_rework is not None

    @property
    def is_due(self) -> bool:
        return self._turn.settings.review and not self._turn.state.is_reviewed

    async def feedback(self, draft: Draft, verdict: Verdict) -> str | None:
        """For the author, if the draft is sent back. The shadow must hold it."""
        if not self.is_due:
            return None
        emit = self._turn.emit
        errand = SubagentTask(
            "review", f"review-{secrets.token_hex(2)}", "Reviewing the diff", self._case(draft, verdict)
        )
        await self._crew.run_subagent(errand, near=list(draft))
        if errand.halted:
            emit(Notice(f"The draft has not been reviewed: {errand.halted}."))
            return None
        said = truncate_middle(errand.answer, _LONGEST_FINDINGS)
        objects = any(call.name == send_back.__name__ for call in errand.last_calls)
        emit(Notice(f"The reviewer {'sent the draft back' if objects else 'let the draft pass'}: {said}"))
        emit(ReviewerFinished(said if objects else ""))
        if not objects:
            return None
        return (
            f"A reviewer, who saw only the request and your diff, sends it back:\n\n{said}\n\nIt can be wrong. Mend "
            "what is right in that, and propose again, with a summary of the whole change and of what you left."
        )

    def _case(self, draft: Draft, verdict: Verdict) -> str:
        """None of the author's words are in it, but for a plan that the user has made their own."""
        ledger, room = self._turn.state, self._crew.char_budget
        is_update = ledger.latest is not None and ledger.latest.task == "update-test"
        sections = {
            "What the user asked for, the latest last": truncate_middle("\n\n".join(ledger.requests), room),
            "The plan that they approved": truncate_middle(ledger.plan, room // 2),
            "The tests that were to be made to pass": format_list(self._targets, 20),
            "The test runner's verdict": "\n".join([str(verdict), *(f"- {reason}" for reason in verdict.reason_texts)]),
            "The files that are changed": format_list(draft, 200),
            "The diff": truncate_middle(unified_diff(draft), 3 * room),
        }
        parts = (f"# {title}\n{text}" for title, text in sections.items() if text)
        return "\n\n".join([*[UPDATE_THE_TEST] * is_update, *parts])
