"""Carrying out the model's calls. Whatever goes wrong becomes a result that it can act on."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from proofmend.agent.permissions import PermissionDecision, Permissions
from proofmend.agent.tool import Tool, ToolError, current_call
from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import ProofmendError
from proofmend.core.events import Emit, ToolCalled, ToolReturned
from proofmend.core.messages import ToolCall, ToolResult
from proofmend.core.secrets import Redactor
from proofmend.model.protocol import ToolSpec

_MOST_AT_ONCE = 8


@dataclass(frozen=True)
class ToolPolicy:
    """What stands between a call and its tool, and between the result and the model."""

    permissions: Permissions
    approve: Callable[[ToolCall, Sequence[PermissionDecision]], Awaitable[str | None]]
    """Asks the user. Returns why the call is refused, or None."""
    redact: Redactor
    keep: Callable[[str], str]
    """Stores a long result, and returns its name for `read_output`."""


class ToolExecutor:
    def __init__(self, tools: Iterable[Tool], oversight: ToolPolicy, emit: Emit) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._oversight = oversight
        self._emit = emit
        self._started: dict[str, asyncio.Task[ToolResult]] = {}
        self._may_start_early = True
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    @property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._tools.values()]

    def add(self, tools: Iterable[Tool]) -> None:
        self._tools |= {tool.spec.name: tool for tool in tools}

    def final_message(self, calls: Iterable[ToolCall]) -> str | None:
        """None if none of the calls ends the turn."""
        endings = (str(next(iter(call.arguments.values()), "")) for call in calls if self._ends_turn(call))
        return next((words.strip() for words in endings), None)

    def start_early(self, call: ToolCall) -> None:
        """While the reply is still streaming. A call that follows one with effects has to see them."""
        self._may_start_early &= self._only_reads(call) and not self._rulings(call)
        if self._may_start_early and not self._tools[call.name].traits.is_costly:
            self._start(call)

    def refuse(self, calls: Iterable[ToolCall], why: str) -> None:
        for call in calls:
            if call.id not in self._started:
                self._emit(ToolCalled(call.id, call.name, call.arguments))
            self._emit(ToolReturned(call.id, why, failed=True))

    async def run(self, calls: Sequence[ToolCall], results: Mapping[str, ToolResult], window: int) -> None:
        """Those of the calls that are not in `results`, which must grow as their returns are emitted."""
        waiting = [call for call in calls if call.id not in results]
        room = max(1000, window // max(2, len(calls)))  # in characters, so together they take a third of it at most
        # Every question comes before any effect, so that the user decides on the reply as a whole.
        cleared = {call.id: await self._authorize(call) for call in waiting}
        for index, call in enumerate(waiting):
            for other in waiting[index:]:
                if not self._only_reads(other):
                    break
                if other.id not in self._started and not isinstance(cleared[other.id], str):
                    self._start(other)
            if call.id not in self._started:
                refusal = cleared[call.id]
                if not isinstance(refusal, str):  # an earlier call may have changed what this one means
                    refusal = await self._authorize(call, granted=refusal)
                if self._ends_turn(call) and any(result.failed for result in results.values()):
                    refusal = "Not done, because an earlier call in this reply failed."
                if isinstance(refusal, str):
                    self.refuse([call], refusal)
                    continue
                self._start(call)
            result = self._truncate(await self._started[call.id], call, room)
            del self._started[call.id]
            self._emit(ToolReturned(call.id, result.text, result.failed))
        await self.drop_started()

    async def drop_started(self) -> None:
        """Ends the calls that were begun for a reply that then broke off, or for a turn that is cancelled."""
        tasks, self._started, self._may_start_early = list(self._started.values()), {}, True
        for task in tasks:
            task.cancel()
        await uninterruptible(asyncio.gather(*tasks, return_exceptions=True))

    async def _authorize(
        self, call: ToolCall, granted: Sequence[PermissionDecision] = ()
    ) -> str | list[PermissionDecision]:
        """Why the call is refused, or else what the user has had to allow for it."""
        rulings = self._rulings(call)
        if denial := next((ruling for ruling in rulings if ruling.effect == "deny"), None):
            return f"Denied ({denial.target.text or call.name}): {denial.why}. Do not try to get around that."
        asks = [ruling for ruling in rulings if ruling not in granted]
        return (await self._oversight.approve(call, asks) if asks else None) or rulings

    def _rulings(self, call: ToolCall) -> list[PermissionDecision]:
        """Those that stand in the call's way."""
        try:
            tool = self._tool(call.name)
            subjects = tool.subjects(call.arguments)
        except (ProofmendError, OSError):
            return []  # the call will fail in the same way
        rulings = (
            self._oversight.permissions.decide(call.name, tool.traits.permission_group, subject) for subject in subjects
        )
        return [ruling for ruling in rulings if ruling.effect != "allow"]

    def _start(self, call: ToolCall) -> None:
        self._emit(ToolCalled(call.id, call.name, call.arguments))
        self._started[call.id] = asyncio.create_task(self._execute(call))

    async def _execute(self, call: ToolCall) -> ToolResult:
        current_call.set(call.id)
        try:
            async with self._slots:
                return ToolResult(call.id, await self._tool(call.name).call(call.arguments))
        except ProofmendError as error:
            return ToolResult(call.id, str(error), failed=True)
        except OSError as error:
            return ToolResult(call.id, f"{call.name} failed: {error.strerror or error}.", failed=True)
        except Exception as error:
            return ToolResult(call.id, f"{call.name} failed: {type(error).__name__}: {error}.", failed=True)

    def _truncate(self, result: ToolResult, call: ToolCall, room: int) -> ToolResult:
        text = self._oversight.redact(result.text) or "(no text)"  # Anthropic refuses an error that has none
        if tool := self._tools.get(call.name):
            room = min(room, tool.traits.longest_result)
        if len(text) > room:
            head, tail = text[: room // 2], text[-(room // 2) :]
            first, last = head.count("\n") + 1, text.count("\n", 0, -len(tail)) + 1
            gap = f'lines {first} to {last} are cut; read_output has them under the name "{self._oversight.keep(text)}"'
            text = f"{head}\n[... {gap} ...]\n{tail}"
        return replace(result, text=text)

    def _only_reads(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].traits.only_reads

    def _ends_turn(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].traits.ends_turn

    def _tool(self, name: str) -> Tool:
        if name not in self._tools:
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, self._tools, n=1))
            raise ToolError(f"There is no tool named {name}.{near} The tools are: {', '.join(self._tools)}.")
        return self._tools[name]
