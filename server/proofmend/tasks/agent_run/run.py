"""Ties the agent loop to one turn: its tools, its checks and the conversation's log."""

from collections.abc import Collection, Sequence
from functools import partial

from proofmend.agent.model_client import ModelClient
from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import current_call
from proofmend.agent.tool_executor import ToolExecutor, ToolPolicy
from proofmend.core import events
from proofmend.core.errors import ProviderError
from proofmend.core.text import format_list, truncate_middle
from proofmend.runners.runner import TestRunner
from proofmend.tasks.agent_run.extensions import load_extensions
from proofmend.tasks.agent_run.prompts import describe_commands, format_sections, read_instructions
from proofmend.tasks.agent_run.rebase import load_rebased
from proofmend.tasks.agent_run.step_results import add_step_result
from proofmend.tasks.agent_run.subagents import AgentFactory, Reviewer
from proofmend.tasks.agent_run.verify_loop import VerifyLoop
from proofmend.tasks.consent import agree_to_pay, approve
from proofmend.tasks.install_consent import approve_install
from proofmend.tasks.mentions import ResolvedMentions, UserMessage, resolve_mentions
from proofmend.tasks.turn import Turn
from proofmend.tools.context import ToolContext
from proofmend.tools.registry import AgentRole, tools_for
from proofmend.tools.working_copy import WorkingCopy
from proofmend.verification.formatter import format_draft
from proofmend.workspace.draft import Draft

_INSTRUCTIONS_FOR_A_FIX = 4000
_PINNED_ATTACHMENTS = 20
_MEANWHILE = "# The user says, while you are working (this comes before anything of theirs that it contradicts)"


class AgentRun:
    """The main agent's work in one turn. It sets up the tools, runs the loop, and is that loop's `Hooks`."""

    def __init__(
        self, turn: Turn, client: ModelClient, runner: TestRunner, role: AgentRole, targets: Sequence[str], draft: Draft
    ) -> None:
        """`draft` is the conversation's draft so far, which the shadow must hold."""
        self._turn = turn
        self._role = role
        self._verify_loop: VerifyLoop | None = None
        self.last_words = ""
        state, get_blob = turn.state.agent, turn.conversation.get_blob
        self._logged = draft, state.shell
        self._formatted = Draft()
        self._copy = WorkingCopy(runner.environment, draft, state.shell)
        self.tools = ToolContext(runner, self._copy, state, turn.emit, self._ask, get_blob, self._may_change, targets)
        if role == "edit":
            self.tools.approve_install = partial(approve_install, turn, runner.environment.sandbox.backend.confines)
        policy = ToolPolicy(turn.permissions, partial(approve, turn, client), turn.redact, turn.conversation.put_blob)
        self._executor = ToolExecutor(tools_for(role, self.tools), policy, self._emit)
        self._agents = AgentFactory(turn, client, self.tools, policy)
        self.reviewer = Reviewer(turn, self._agents)

    @property
    def char_budget(self) -> int:
        return self._agents.char_budget

    def send_request(self, *sections: str, shown: Sequence[str], mentions: ResolvedMentions | None = None) -> None:
        """Give the model the latest request. `shown` are the files that it quotes."""
        self._executor.refuse(self._turn.state.transcript.open_calls, "Not done: the user interrupted.")
        rules, files = self._instructions(shown, self.tools.state.seen)
        text = "\n\n".join(filter(None, (rules, *sections)))
        self._turn.emit(mentions.attach_to(text) if mentions else events.ModelInputAdded(text))
        self.tools.mark_read(*shown, *files)

    async def run(self, verify_loop: VerifyLoop | None, notes: str = "") -> events.Halt | None:
        """Run the agent, and return why it was halted, if it was. A halted agent's draft is still verified."""
        turn, self._verify_loop = self._turn, verify_loop
        await agree_to_pay(turn)
        if verify_loop and (waiting := turn.state.proposal):
            # It may hold the user's own edits, which a turn that changes nothing must leave unformatted.
            self._formatted = await load_rebased(turn, waiting.draft, self.tools.shadow)
        if verify_loop and (rework := turn.state.in_rework):
            reviewed = await load_rebased(turn, rework.draft, self.tools.shadow)
            await verify_loop.restore_reviewed(reviewed, rework.summary)
        # A new request has told the model of these already, but work that is resumed has none.
        notes = f"{notes}\n\n{describe_commands(turn.state.commands_run, self.char_budget)}".strip()
        try:
            async with load_extensions(turn, self._role, self._agents) as tools:
                self._executor.add(tools)
                agent = self._agents.create_agent(self._role, self._executor, turn.state.transcript, self._emit)
                halted = await agent.run(self, notes)
        except ProviderError as error:
            if not (verify_loop and (verify_loop.best.draft or self._copy.draft) and self._agents.client.usage.calls):
                raise
            text = f"the model's work was cut off: {error.message.rstrip('.')}"
            halted = events.Halt(events.HaltCode.PROVIDER_FAILED, text)
        if halted and verify_loop:
            await self._format_draft()
            await verify_loop.verify("")
            verify_loop.end_unfinished()
        return halted

    async def compact(self, focus: str) -> None:
        """Replace the whole transcript with a summary, at the user's request."""
        await agree_to_pay(self._turn)
        agent = self._agents.create_agent(self._role, self._executor, self._turn.state.transcript, self._emit)
        await agent.compact(self, is_requested=True, focus=focus)

    async def deliver_messages(self) -> bool:
        turn = self._turn
        turn.conversation.refresh()
        has_delivered = False
        for message_id, text in list(turn.state.queued.items()):
            mentions = await resolve_mentions(turn, self.tools.shadow, UserMessage(text, text), self.char_budget)
            if message_id not in turn.state.queued:  # the user has just taken it back
                continue
            turn.emit(mentions.attach_to(f"{mentions.text}\n\n{_MEANWHILE}\n{text}".lstrip()))
            turn.emit(events.MessageDequeued(message_id, text, was_sent=True))
            self.tools.mark_read(*mentions.files)
            has_delivered = True
        return has_delivered

    async def after_reply(self) -> str | None:
        await self._attach_to_answers()
        rules, files = self._instructions([*self.tools.state.seen, *self._copy.draft], self.tools.state.seen)
        said = await self._verify_loop.after_reply() if self._verify_loop else None
        self.tools.mark_read(*files)
        return "\n\n".join(filter(None, (said, rules)))

    async def at_stop(self, final_message: str) -> str | None:
        self.last_words = final_message
        if not self._verify_loop:
            return None
        formatted = await self._format_draft()
        if (feedback := await self._verify_loop.at_stop(final_message)) and formatted:
            feedback += f"\nThe project's formatter has changed {format_list(formatted, 30)}, so read before you edit."
        return feedback

    async def _format_draft(self) -> list[str]:
        """Have the project's formatter go over what is new in this turn's draft. Return the files that it changed."""
        if (draft := self._copy.draft) == self._formatted:
            return []
        self._formatted = formatted = await format_draft(self.tools.environment, draft, self._turn.emit)
        await self._copy.set(formatted)
        if changed := [path for path in draft if formatted.get(path) != draft[path]]:
            self._logged = formatted, self._copy.shell.state
            self._turn.emit(events.DraftChanged(self._turn.conversation.save_draft(formatted), self._logged[1]))
        return changed

    def pinned_context(self) -> str:
        """Return what outlives a summary. If it is too long its middle is cut, so what matters most is at the ends."""
        state, agent_state, draft = self._turn.state, self.tools.state, self._copy.draft
        *earlier, latest = state.requests or [""]
        sections = {
            "The user's request": truncate_middle(latest, self.char_budget),
            "The tests to make pass": format_list(self.tools.targets, 20),
            "Their earlier requests": "\n\n".join(truncate_middle(text, self.char_budget // 8) for text in earlier),
            "The files that they attached, with the names under which read_output has them": "\n".join(
                f"- {path}: {blob}" for path, blob in list(state.outside_files.items())[-_PINNED_ATTACHMENTS:]
            ),
            "The plan": truncate_middle(state.plan, self.char_budget // 2),
            "What the project tells you": self._instructions([*agent_state.seen, *draft], ())[0],
            "The files that you have edited": format_list(draft, 50),
            "Your to-do list": "\n".join(map(str, agent_state.todos)),
            "Your notes": "\n".join(f"- {note}" for note in agent_state.notes),
        }
        return format_sections(sections)

    async def _attach_to_answers(self) -> None:
        """Give the model what the user has mentioned in answering its questions."""
        if words := "\n\n".join(answer.words for answer in self._turn.state.answers.values() if answer.words):
            found = await resolve_mentions(self._turn, self.tools.shadow, UserMessage(words, words), self.char_budget)
            if found.text or found.images:
                text = f"# What the user's answer mentions\n\n{found.text}".strip()
                self._turn.emit(found.attach_to(text))
                self.tools.mark_read(*found.files)

    def _instructions(self, near: Sequence[str], known: Collection[str]) -> tuple[str, list[str]]:
        characters = _INSTRUCTIONS_FOR_A_FIX if self._role == "fix" else self.char_budget
        return read_instructions(self.tools.shadow, near, known, characters)

    def _emit(self, event: events.Event) -> None:
        """Pass an event to the turn. If a tool has changed the draft or the shell, log that before its result."""
        now = self._copy.draft, self._copy.shell.state
        if isinstance(event, events.ToolReturned):
            reported = self.tools.step_results.pop(event.id, None)
            event = add_step_result(event, reported, self._logged[0], now[0], self._turn.redact)
        if isinstance(event, events.ToolReturned) and now != self._logged:
            self._turn.emit(events.DraftChanged(self._turn.conversation.save_draft(now[0]), now[1], event.id))
            self._logged = now
        self._turn.emit(event)

    async def _ask(self, question: str, choices: Sequence[str]) -> events.QuestionAnswered:
        in_words = "another answer" if choices else "your answer"
        return await self._turn.ask(question, choices, in_words, current_call.get())

    def _may_change(self, path: str) -> bool:
        return self._turn.permissions.decide("edit_file", None, PermissionTarget(path)).effect == "allow"
