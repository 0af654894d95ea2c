"""Runs the model's tool calls. Whatever goes wrong, but for a full disk, becomes a result for the model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from proofmend.agent.permissions import PermissionDecision, Permissions
from proofmend.agent.tool import ImageResult, Tool, ToolError, ToolTraits, current_call
from proofmend.core.cancel import uninterruptible
from proofmend.core.errors import ProofmendError
from proofmend.core.events import Emit, ToolCalled, ToolReturned
from proofmend.core.messages import ToolCall, ToolResult
from proofmend.core.secrets import Redactor
from proofmend.core.storage import as_storage_error
from proofmend.model.protocol import ToolSpec

_Decisions = Sequence[PermissionDecision]
_MOST_AT_ONCE = 8


@dataclass(frozen=True)
class ToolPolicy:
    """The checks between a call and its tool, and between the result and the model."""

    permissions: Permissions
    approve: Callable[[ToolCall, _Decisions], Awaitable[str | None]]
    """Asks the user, and returns why the call is refused, or None if it is allowed."""
    redact: Redactor
    put_blob: Callable[[bytes], str]
    """Stores an image, or a long result for `read_output`, and returns its name."""


class ToolExecutor:
    """Authorizes and runs the calls of each reply, and emits their results in order.

    Calls that only read run side by side, and may start while the reply is still streaming.
    """

    def __init__(self, tools: Iterable[Tool], policy: ToolPolicy, emit: Emit) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._policy = policy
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
        """Return the model's final message, or None if none of the calls ends the turn."""
        endings = (str(next(iter(call.arguments.values()), "")) for call in calls if self._traits(call).ends_turn)
        return next((words.strip() for words in endings), None)

    def start_early(self, call: ToolCall) -> None:
        """Start a call while the reply is streaming, unless it or an earlier call has effects or needs approval."""
        self._may_start_early &= self._traits(call).only_reads and not self._find_obstacles(call)
        if self._may_start_early and not self._traits(call).is_costly:
            self._start(call)

    def refuse(self, calls: Iterable[ToolCall], why: str) -> None:
        for call in calls:
            if call.id not in self._started:
                self._emit(ToolCalled(call.id, call.name, call.arguments))
            self._emit(ToolReturned(call.id, why, failed=True))

    async def run(self, calls: Sequence[ToolCall], results: Mapping[str, ToolResult], window: int) -> None:
        """Run the calls that are not yet in `results`. `emit` must add each new result to `results`."""
        waiting = [call for call in calls if call.id not in results]
        room = max(1000, window // max(2, len(calls)))  # in characters, so together they take a third of it at most
        # Every question comes before any effect, so that the user decides on the reply as a whole.
        cleared = {call.id: await self._authorize(call) for call in waiting}
        for index, call in enumerate(waiting):
            for other in waiting[index:]:  # the calls up to the next one that has effects run side by side
                if not self._traits(other).only_reads:
                    break
                if other.id not in self._started and not isinstance(cleared[other.id], str):
                    self._start(other)
            if call.id not in self._started:
                refusal = cleared[call.id]
                if not isinstance(refusal, str):  # an earlier call may have changed what this one means
                    refusal = await self._authorize(call, granted=refusal)
                if self._traits(call).ends_turn and any(result.failed for result in results.values()):
                    refusal = "Not done, because an earlier call in this reply failed."
                if isinstance(refusal, str):
                    self.refuse([call], refusal)
                    continue
                self._start(call)
            result = self._truncate(await self._started[call.id], call, room)
            del self._started[call.id]
            self._emit(ToolReturned(call.id, result.text, result.failed, images=result.images))
        await self.drop_started()

    async def drop_started(self) -> None:
        """Cancel the calls that were started for a reply that then broke off, or for a turn that is cancelled."""
        tasks, self._started, self._may_start_early = list(self._started.values()), {}, True
        for task in tasks:
            task.cancel()
        await uninterruptible(asyncio.gather(*tasks, return_exceptions=True))

    async def _authorize(self, call: ToolCall, granted: _Decisions = ()) -> str | _Decisions:
        """Return why the call is refused, or else the decisions that the user has approved for it."""
        decisions = self._find_obstacles(call)
        if denial := next((decision for decision in decisions if decision.effect == "deny"), None):
            return f"Denied ({denial.target.text or call.name}): {denial.why}. Do not try to get around that."
        asks = [decision for decision in decisions if decision not in granted]
        return (await self._policy.approve(call, asks) if asks else None) or decisions

    def _find_obstacles(self, call: ToolCall) -> list[PermissionDecision]:
        """Return the decisions that deny the call or need the user's approval."""
        try:
            tool = self._tool(call.name)
            targets = tool.targets(call.arguments)
        except (ProofmendError, OSError):
            return []  # the call will fail in the same way
        group = tool.traits.permission_group
        decisions = (self._policy.permissions.decide(call.name, group, target) for target in targets)
        return [decision for decision in decisions if decision.effect != "allow"]

    def _start(self, call: ToolCall) -> None:
        self._emit(ToolCalled(call.id, call.name, call.arguments))
        self._started[call.id] = asyncio.create_task(self._execute(call))

    async def _execute(self, call: ToolCall) -> ToolResult:
        current_call.set(call.id)
        try:
            async with self._slots:
                returned = await self._tool(call.name).call(call.arguments)
            if isinstance(returned, ImageResult):
                images = tuple(image.store(self._policy.put_blob) for image in returned.images)
                text = "\n".join(filter(None, (returned.text, *(image.label for image in images))))
                return ToolResult(call.id, text, images=images)
            return ToolResult(call.id, returned)
        except Exception as error:
            if no_storage := as_storage_error(error):  # the model can do nothing about it
                raise no_storage from None
            return ToolResult(call.id, _describe_failure(call.name, error), failed=True)

    def _truncate(self, result: ToolResult, call: ToolCall, room: int) -> ToolResult:
        text = self._policy.redact(result.text) or "(no text)"  # Anthropic refuses an error that has none
        room = min(room, self._traits(call).longest_result)
        if len(text) > room:
            head, tail = text[: room // 2], text[-(room // 2) :]
            first, last = head.count("\n") + 1, text.count("\n", 0, -len(tail)) + 1
            name = self._policy.put_blob(text.encode(errors="replace"))
            gap = f'lines {first} to {last} are cut; read_output has them under the name "{name}"'
            text = f"{head}\n[... {gap} ...]\n{tail}"
        return replace(result, text=text)

    def _traits(self, call: ToolCall) -> ToolTraits:
        return self._tools[call.name].traits if call.name in self._tools else ToolTraits()

    def _tool(self, name: str) -> Tool:
        if name not in self._tools:
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, self._tools, n=1))
            raise ToolError(f"There is no tool named {name}.{near} The tools are: {', '.join(self._tools)}.")
        return self._tools[name]


def _describe_failure(tool: str, error: Exception) -> str:
    if isinstance(error, ProofmendError):
        return str(error)
    if isinstance(error, OSError):
        return f"{tool} failed: {error.strerror or error}."
    return f"{tool} failed: {type(error).__name__}: {error}."
