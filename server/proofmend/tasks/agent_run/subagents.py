"""The agents of one shift: the model at the desk, and sub-agents that only read, each with a context of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from proofmend.agent.loop import Agent
from proofmend.agent.model_client import ModelClient
from proofmend.agent.permissions import PermissionDecision, PermissionTarget
from proofmend.agent.tool import FunctionTool, ToolError, ToolTraits, current_call
from proofmend.agent.tool_executor import ToolExecutor, ToolPolicy
from proofmend.agent.transcript import Transcript
from proofmend.conversation.agent_state import AgentState
from proofmend.core import events
from proofmend.core.errors import ProviderError, SetupError
from proofmend.core.messages import ToolCall
from proofmend.model.protocol import WEB_SEARCH
from proofmend.tasks.agent_run.project_instructions import read_instructions
from proofmend.tasks.agent_run.prompts import ON_THE_WEB, SYSTEM
from proofmend.tasks.turn import Turn
from proofmend.tools.context import ToolContext
from proofmend.tools.registry import AgentRole, tools_for


@dataclass
class SubagentTask:
    """A sub-agent's one request, and what came of it."""

    role: AgentRole
    id: str
    """Goes before the ids of its calls, which some providers number from nought in every context."""
    step: str
    request: str
    answer: str = ""
    last_calls: Sequence[ToolCall] = ()
    halted: str = ""

    async def after_reply(self) -> str | None:
        return None

    async def at_stop(self, last_words: str) -> str | None:
        self.answer = last_words
        return None

    def pinned_context(self) -> str:
        return self.request


class AgentFactory:
    """They share one line, so what any of them spends counts towards the turn's cap."""

    def __init__(self, turn: Turn, line: ModelClient, desk: ToolContext, oversight: ToolPolicy) -> None:
        self._turn = turn
        self._client = line
        self._tools = desk
        self._oversight = replace(oversight, approve=_never)

    @property
    def char_budget(self) -> int:
        """In characters, for each of the things that come with a request: about a tenth of the window."""
        return min(self._client.model.window, self._turn.settings.max_context, 100_000) // 3

    def create_agent(self, job: AgentRole, toolbox: ToolExecutor, transcript: Transcript, emit: events.Emit) -> Agent:
        searches = job not in ("fix", "review") and self._may_search()
        settings = self._turn.settings.model_copy(update={"web_search": searches})
        return Agent(self._client, SYSTEM[job] + ON_THE_WEB * searches, toolbox, transcript, settings, emit)

    async def run_subagent(self, errand: SubagentTask, near: Sequence[str] = ()) -> None:
        """Its calls are shown and logged, but not its words, so an errand that is cut off begins again."""
        transcript, memo = Transcript(), AgentState()

        def emit(event: events.Event) -> None:
            if isinstance(event, events.ModelInputAdded | events.Compacted):
                event = self._turn.redact.within(event)
            transcript.apply(event)
            memo.apply(event)
            match event:
                case events.ToolCalled() | events.ToolReturned():
                    self._turn.emit(replace(event, id=f"{errand.id}/{event.id}"))
                case events.Step():
                    self._turn.emit(events.Step(errand.step))
                case events.Notice() | events.Retrying() | events.Progress():
                    self._turn.emit(event)
                case events.Replied():
                    errand.last_calls = event.message.calls

        rules, _ = read_instructions(self._tools.shadow, near, (), self.char_budget)
        emit(events.ModelInputAdded(f"{rules}\n\n{errand.request}".strip()))
        toolbox = ToolExecutor(tools_for(errand.role, self._tools.fork(memo, emit)), self._oversight, emit)
        try:
            halt = await self.create_agent(errand.role, toolbox, transcript, emit).run(errand)
            errand.halted = halt.text if halt else ""
        except (ProviderError, SetupError) as error:
            errand.halted = error.message.rstrip(".")

    def _may_search(self) -> bool:
        """The provider searches without asking us, so any rule that could stand in a search's way turns it off."""
        turn = self._turn
        if not turn.settings.web_search:
            return False
        if turn.permissions.decide(WEB_SEARCH, None, PermissionTarget("", is_opaque=True)).effect == "allow":
            return True
        turn.emit(events.Notice("Web search is off: an ask or deny rule covers it, and a search cannot be held back."))
        return False


async def _never(call: ToolCall, asks: Sequence[PermissionDecision]) -> str:
    return "Not done: it needs the user's approval, which you cannot ask for. Say in your answer that you lacked it."


async def research(crew: AgentFactory, question: str) -> str:
    """Have another agent read the project and answer a question, which keeps all that it reads out of your window.
    Use it where the answer takes many searches and files, not for one or two. It sees your edits but nothing of this
    conversation, so say all that it needs. Several in one reply work side by side."""
    if not question.strip():
        raise ToolError("The question is empty.")
    await crew.run_subagent(
        errand := SubagentTask("research", current_call.get(), "Researching", f"# The question\n{question}")
    )
    if errand.halted:
        raise ToolError(f"The research was not finished: {errand.halted}.")
    return errand.answer


def research_tool(crew: AgentFactory) -> FunctionTool:
    return FunctionTool(research, crew, ToolTraits(only_reads=True, is_costly=True))
