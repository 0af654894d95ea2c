"""One stretch of a model's work: its desk, its tools and its loop, tied to the conversation's log."""

from collections.abc import Collection, Sequence
from functools import partial

from proofmend.agent.model_client import ModelClient
from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import current_call
from proofmend.agent.tool_executor import ToolExecutor, ToolPolicy
from proofmend.core import events
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import ProviderError
from proofmend.core.text import format_list, truncate_middle
from proofmend.runners.runner import TestRunner
from proofmend.tasks.agent_run.extensions import load_extensions
from proofmend.tasks.agent_run.project_instructions import read_instructions
from proofmend.tasks.agent_run.reviewer import Reviewer
from proofmend.tasks.agent_run.subagents import AgentFactory
from proofmend.tasks.agent_run.verify_loop import VerifyLoop
from proofmend.tasks.consent import agree_to_pay, approve
from proofmend.tasks.turn import Turn
from proofmend.tools.context import ToolContext
from proofmend.tools.registry import AgentRole, tools_for
from proofmend.tools.working_copy import WorkingCopy
from proofmend.workspace.draft import Draft

_INSTRUCTIONS_FOR_A_FIX = 4000


class AgentRun:
    def __init__(
        self, turn: Turn, line: ModelClient, runner: TestRunner, job: AgentRole, targets: Sequence[str], draft: Draft
    ) -> None:
        """`draft` is the conversation's so far, which the shadow must hold."""
        self._turn = turn
        self._job = job
        self._line = line
        self._tries: VerifyLoop | None = None
        self._logged = draft, turn.state.agent.shell
        self.last_words = ""
        working_copy = WorkingCopy(runner.environment, draft, turn.state.agent.shell)
        self.tools = ToolContext(
            runner,
            working_copy,
            turn.state.agent,
            turn.emit,
            self._ask,
            turn.conversation.get_blob,
            self._may_change,
            targets,
        )
        oversight = ToolPolicy(turn.permissions, partial(approve, turn), turn.redact, self._keep)
        self._toolbox = ToolExecutor(tools_for(job, self.tools), oversight, self._emit)
        self._crew = AgentFactory(turn, line, self.tools, oversight)
        self.reviewer = Reviewer(turn, self._crew, self.tools.targets)

    @property
    def char_budget(self) -> int:
        return self._crew.char_budget

    def send_request(self, *sections: str, shown: Sequence[str]) -> None:
        """Give the model the latest request. `shown` are the files that it quotes."""
        self._toolbox.refuse(self._turn.state.transcript.open_calls, "Not done: the user interrupted.")
        rules, files = self._instructions(shown, self.tools.state.seen)
        self._turn.emit(events.ModelInputAdded("\n\n".join(filter(None, (rules, *sections)))))
        self.tools.mark_read(*shown, *files)

    async def run(self, tries: VerifyLoop | None, news: str = "") -> events.Halt | None:
        """Returns why it was halted, if it was. A draft is judged all the same."""
        turn, self._tries = self._turn, tries
        await agree_to_pay(turn)
        if tries and (sent_back := turn.state.in_rework):
            reviewed = await run_in_thread(turn.conversation.load_draft, sent_back.draft)
            reviewed, _ = await run_in_thread(reviewed.rebase_dropping_conflicts, self.tools.shadow.original)
            await tries.restore_reviewed(reviewed, sent_back.summary)
        try:
            async with load_extensions(turn, self._job, self.tools, self._crew) as tools:
                self._toolbox.add(tools)
                agent = self._crew.create_agent(self._job, self._toolbox, turn.state.transcript, self._emit)
                halted = await agent.run(self, news)
        except ProviderError as error:
            if not (tries and (tries.best.draft or self.tools.working_copy.draft) and self._line.usage.calls):
                raise
            text = f"the model's work was cut off: {error.message.rstrip('.')}"
            halted = events.Halt(events.HaltCode.PROVIDER_FAILED, text)
        if halted and tries:
            await tries.verify("")
            tries.end_unfinished()
        return halted

    async def after_reply(self) -> str | None:
        rules, files = self._instructions(
            [*self.tools.state.seen, *self.tools.working_copy.draft], self.tools.state.seen
        )
        said = await self._tries.after_reply() if self._tries else None
        self.tools.mark_read(*files)
        return "\n\n".join(filter(None, (said, rules)))

    async def at_stop(self, last_words: str) -> str | None:
        self.last_words = last_words
        return await self._tries.at_stop(last_words) if self._tries else None

    def pinned_context(self) -> str:
        """Where it has to be cut, that is in the middle, so what matters most is at the ends."""
        ledger, memo, draft = self._turn.state, self.tools.state, self.tools.working_copy.draft
        *earlier, latest = ledger.requests or [""]
        sections = {
            "The user's request": truncate_middle(latest, self.char_budget),
            "The tests to make pass": format_list(self.tools.targets, 20),
            "Their earlier requests": "\n\n".join(
                truncate_middle(request, self.char_budget // 8) for request in earlier
            ),
            "The plan": truncate_middle(ledger.plan, self.char_budget // 2),
            "What the project tells you": self._instructions([*memo.seen, *draft], ())[0],
            "The files that you have edited": format_list(draft, 50),
            "Your to-do list": "\n".join(map(str, memo.todos)),
            "Your notes": "\n".join(f"- {note}" for note in memo.notes),
        }
        return "\n\n".join(f"# {title}\n{text}" for title, text in sections.items() if text)

    def _instructions(self, near: Sequence[str], known: Collection[str]) -> tuple[str, list[str]]:
        return read_instructions(
            self.tools.shadow, near, known, _INSTRUCTIONS_FOR_A_FIX if self._job == "fix" else self.char_budget
        )

    def _emit(self, event: events.Event) -> None:
        now = self.tools.working_copy.draft, self.tools.working_copy.shell.state
        if isinstance(event, events.ToolReturned) and now != self._logged:
            self._turn.emit(events.DraftChanged(self._turn.conversation.save_draft(now[0]), now[1], event.id))
            self._logged = now
        self._turn.emit(event)

    async def _ask(self, question: str, choices: Sequence[str]) -> events.QuestionAnswered:
        return await self._turn.ask(
            question, choices, "another answer" if choices else "your answer", current_call.get()
        )

    def _keep(self, text: str) -> str:
        return self._turn.conversation.put_blob(text.encode(errors="replace"))

    def _may_change(self, path: str) -> bool:
        return self._turn.permissions.decide("edit_file", None, PermissionTarget(path)).effect == "allow"
