"""Creates a turn's agents: the main one, and the researcher and reviewer, which only read, in contexts of their own."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.agent.loop import Agent
from proofmend.agent.model_client import ModelClient
from proofmend.agent.permissions import PermissionDecision, PermissionTarget
from proofmend.agent.tool import ToolError, current_call
from proofmend.agent.tool_executor import ToolExecutor, ToolPolicy
from proofmend.agent.transcript import Transcript
from proofmend.conversation.agent_state import AgentState
from proofmend.core import events
from proofmend.core.errors import ProviderError, SetupError
from proofmend.core.messages import ToolCall
from proofmend.core.text import format_list, truncate_middle
from proofmend.core.verdict import Verdict
from proofmend.model.protocol import WEB_SEARCH
from proofmend.sandbox.shell_kind import find_shell_kind
from proofmend.tasks.agent_run.prompts import (
    IN_THE_SHELL,
    ON_THE_WEB,
    SYSTEM,
    UPDATE_THE_TEST,
    format_sections,
    read_instructions,
)
from proofmend.tasks.turn import Turn
from proofmend.tools.context import ToolContext
from proofmend.tools.conversation import send_back
from proofmend.tools.registry import TOOLSETS, AgentRole, tools_for
from proofmend.tools.shell import run_command
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Draft

_LONGEST_FINDINGS = 6000


@dataclass
class SubagentTask:
    """A sub-agent's one request, and what came of it. It is also the `Hooks` of that sub-agent's loop."""

    role: AgentRole
    id: str
    """The prefix for the ids of its calls, which some providers number from zero in every context."""
    step: str
    request: str
    answer: str = ""
    last_calls: Sequence[ToolCall] = ()
    halted: str = ""

    async def deliver_messages(self) -> bool:
        return False

    async def after_reply(self) -> str | None:
        return None

    async def at_stop(self, final_message: str) -> str | None:
        self.answer = final_message
        return None

    def pinned_context(self) -> str:
        return self.request


@dataclass(frozen=True)
class AgentFactory:
    """Creates the main agent and the sub-agents. They share one `ModelClient`, and so one cost limit."""

    turn: Turn
    client: ModelClient
    context: ToolContext
    policy: ToolPolicy

    @property
    def char_budget(self) -> int:
        """The most characters for each thing that is sent with a request: about a tenth of the window."""
        return min(self.client.model.window, self.turn.settings.max_context, 100_000) // 3

    def create_agent(self, role: AgentRole, executor: ToolExecutor, transcript: Transcript, emit: events.Emit) -> Agent:
        searches = role not in ("fix", "review") and self._may_search()
        settings = self.turn.settings.model_copy(update={"web_search": searches})
        system = SYSTEM[role] + ON_THE_WEB if searches else SYSTEM[role]
        if run_command in TOOLSETS[role]:
            system += IN_THE_SHELL[find_shell_kind(self.context.environment.sandbox.backend)]
        return Agent(self.client, system, executor, transcript, settings, emit, self.context.get_blob)

    async def run_subagent(self, task: SubagentTask, near: Sequence[str] = ()) -> None:
        """Run a sub-agent. Its calls are logged but its words are not, so a task that is cut off begins again."""
        transcript, agent_state = Transcript(), AgentState()

        def emit(event: events.Event) -> None:
            if isinstance(event, events.ModelInputAdded | events.Compacted):
                event = self.turn.redact.within(event)
            transcript.apply(event)
            agent_state.apply(event)
            match event:
                case events.ToolCalled() | events.ToolReturned():
                    self.turn.emit(replace(event, id=f"{task.id}/{event.id}"))
                case events.Step():
                    self.turn.emit(events.Step(task.step))
                case events.Notice() | events.Retrying() | events.Progress():
                    self.turn.emit(event)
                case events.Replied():
                    task.last_calls = event.message.calls

        rules, _ = read_instructions(self.context.shadow, near, (), self.char_budget)
        emit(events.ModelInputAdded(f"{rules}\n\n{task.request}".strip()))
        policy = replace(self.policy, approve=_refuse_approval)
        executor = ToolExecutor(tools_for(task.role, self.context.fork(agent_state, emit)), policy, emit)
        try:
            halt = await self.create_agent(task.role, executor, transcript, emit).run(task)
            task.halted = halt.text if halt else ""
        except (ProviderError, SetupError) as error:
            task.halted = error.message.rstrip(".")

    def _may_search(self) -> bool:
        """Return whether to offer web search. A search cannot be held back, so any ask or deny rule turns it off."""
        turn = self.turn
        if not turn.settings.web_search:
            return False
        if turn.permissions.decide(WEB_SEARCH, None, PermissionTarget("", is_opaque=True)).effect == "allow":
            return True
        turn.emit(events.Notice("Web search is off: an ask or deny rule covers it, and a search cannot be held back."))
        return False


async def _refuse_approval(call: ToolCall, asks: Sequence[PermissionDecision]) -> str:
    return "Not done: it needs the user's approval, which you cannot ask for. Say in your answer that you lacked it."


async def research(agents: AgentFactory, question: str) -> str:
    """Have another agent read the project and answer a question, which keeps all that it reads out of your window.
    Use it where the answer takes many searches and files, not for one or two. It sees your edits but nothing of this
    conversation, so say all that it needs. Several in one reply work side by side."""
    if not question.strip():
        raise ToolError("The question is empty.")
    task = SubagentTask("research", current_call.get(), "Researching", f"# The question\n{question}")
    await agents.run_subagent(task)
    if task.halted:
        raise ToolError(f"The research was not finished: {task.halted}.")
    return task.answer


@dataclass(frozen=True)
class Reviewer:
    """Has a sub-agent read a finished draft. It can send the draft back once, and has no say in the verdict."""

    turn: Turn
    agents: AgentFactory

    @property
    def has_objected(self) -> bool:
        return self.turn.state.in_rework is not None

    @property
    def is_due(self) -> bool:
        return self.turn.settings.review and not self.turn.state.is_reviewed

    async def feedback(self, draft: Draft, verdict: Verdict) -> str | None:
        """Review the draft, which the shadow must hold. Return the findings for its author if it is sent back."""
        if not self.is_due:
            return None
        emit, request = self.turn.emit, self._write_request(draft, verdict)
        task = SubagentTask("review", f"review-{secrets.token_hex(2)}", "Reviewing the diff", request)
        await self.agents.run_subagent(task, near=list(draft))
        if task.halted:
            emit(events.Notice(f"The draft has not been reviewed: {task.halted}."))
            return None
        said = truncate_middle(task.answer, _LONGEST_FINDINGS)
        objects = any(call.name == send_back.__name__ for call in task.last_calls)
        emit(events.Notice(f"The reviewer {'sent the draft back' if objects else 'let the draft pass'}: {said}"))
        emit(events.ReviewerFinished(said if objects else ""))
        if not objects:
            return None
        return (
            f"A reviewer, who saw only the request and your diff, sends it back:\n\n{said}\n\nIt can be wrong. Fix "
            "the real defects, and propose again, with a summary of the whole change and of what you left."
        )

    def _write_request(self, draft: Draft, verdict: Verdict) -> str:
        """Write the reviewer's request. It holds none of the author's words, except a plan that the user approved."""
        state, room = self.turn.state, self.agents.char_budget
        is_update = state.latest is not None and state.latest.task == "update-test"
        sections = {
            "What the user asked for, the latest last": truncate_middle("\n\n".join(state.requests), room),
            "The plan that they approved": truncate_middle(state.plan, room // 2),
            "The tests that were to be made to pass": format_list(self.agents.context.targets, 20),
            "The test runner's verdict": "\n".join([str(verdict), *(f"- {reason}" for reason in verdict.reason_texts)]),
            "The files that are changed": format_list(draft, 200),
            "The diff": truncate_middle(unified_diff(draft), 3 * room),
        }
        return f"{UPDATE_THE_TEST}\n\n{format_sections(sections)}" if is_update else format_sections(sections)
