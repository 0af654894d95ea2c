"""Carrying out the model's calls. Whatever goes wrong becomes a result that it can act on."""

from collections.abc import Iterable
from difflib import get_close_matches

from proofmend.agent.tool import Tool, ToolError
from proofmend.core.errors import ProofmendError
from proofmend.core.events import Emit, ToolCalled, ToolReturned
from proofmend.core.secrets import Redactor
from proofmend.core.words import cut
from proofmend.model.messages import ToolCall, ToolResult

LONGEST_RESULT = 30_000


class Toolbox:
    def __init__(self, tools: Iterable[Tool], redact: Redactor, emit: Emit) -> None:
        self._redact = redact
        self._tools = {tool.name: tool for tool in tools}
        self._emit = emit
        self.specs = [tool.spec for tool in self._tools.values()]

    def ends_turn(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].ends_turn

    async def run(self, calls: Iterable[ToolCall]) -> list[ToolResult]:
        results: list[ToolResult] = []
        for call in calls:
            self._emit(ToolCalled(call.id, call.name, call.arguments))
            try:
                if self.ends_turn(call) and any(result.failed for result in results):
                    raise ToolError("Not done, because an earlier call in this reply failed.")
                result = ToolResult(call.id, cut(await self._tool(call.name).call(call.arguments), LONGEST_RESULT))
            except ProofmendError as error:
                result = ToolResult(call.id, str(error), failed=True)
            except OSError as error:
                result = ToolResult(call.id, f"{call.name} failed: {error.strerror or error}.", failed=True)
            result = self._redact.within(result)
            self._emit(ToolReturned(call.id, result.text, result.failed))
            results.append(result)
        return results

    def _tool(self, name: str) -> Tool:
        if name not in self._tools:
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, self._tools, n=1))
            raise ToolError(f"There is no tool named {name}.{near} The tools are: {', '.join(self._tools)}.")
        return self._tools[name]
