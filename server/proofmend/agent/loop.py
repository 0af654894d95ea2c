"""The loop: ask the model, carry out its calls, and go on until the task lets it stop."""

from dataclasses import replace
from typing import Protocol

from proofmend.agent.recovery import reply_with_retries
from proofmend.agent.toolbox import Toolbox
from proofmend.core.events import Emit, Replied, Step
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.core.words import count
from proofmend.model.messages import Message, Model, Part, Prompt, Prose, Reply, ToolResult

_CUT_SHORT = "Your reply was cut short, so none of its calls were run. Go on in smaller steps."


class Hooks(Protocol):
    """How a task steers the loop."""

    async def after_reply(self) -> str | None:
        """Called when a reply's calls have run and the model will go on. Its text joins their results."""

    async def at_stop(self, last_words: str) -> str | None:
        """Called when the model wants to stop. Any text sends it back to work."""


class Agent:
    def __init__(self, model: Model, system: str, toolbox: Toolbox, settings: Settings, emit: Emit) -> None:
        self.usage = Usage()
        self._model = model
        self._system = system
        self._toolbox = toolbox
        self._settings = settings
        self._emit = emit
        self._messages: list[Message] = []
        """Only ever appended to, so that each request extends the last and the provider's cache holds."""

    async def run(self, opening: str, hooks: Hooks) -> str | None:
        """Returns the limit that ended the work, if one did."""
        self._messages.append(Message("user", (Prose(opening),)))
        while not (limit := self._limit_reached()):
            reply = await self._ask()
            remark: str | None
            if reply.cut_short:
                results, remark = [ToolResult(call.id, "Not run.", failed=True) for call in reply.calls], _CUT_SHORT
            elif self._goes_on(reply, results := await self._toolbox.run(reply.calls)):
                remark = await hooks.after_reply()
            elif (remark := await hooks.at_stop(reply.text)) is None:
                return None
            self._messages.append(Message("user", _joined(results, remark)))
        return limit

    async def _ask(self) -> Reply:
        self._emit(Step(f"Asking {self._model.name}"))
        prompt = Prompt(self._system, self._toolbox.specs, self._messages)
        reply = await reply_with_retries(self._model, prompt, self._emit)
        self.usage += reply.usage
        self._emit(Replied(reply.text, self.usage))
        # Providers refuse an empty message, and one that is nothing but thinking.
        filler = () if reply.text or reply.calls else (Prose("(nothing)"),)
        self._messages.append(Message("assistant", (*reply.parts, *filler)))
        return reply

    def _goes_on(self, reply: Reply, results: list[ToolResult]) -> bool:
        if any(result.failed for result in results):
            return True
        return bool(results) and not any(map(self._toolbox.ends_turn, reply.calls))

    def _limit_reached(self) -> str | None:
        if self.usage.calls >= self._settings.max_steps:
            return f"the model was stopped at its limit of {count(self._settings.max_steps, 'step')} (--max-steps)"
        if self.usage.dollars >= self._settings.max_cost:
            return f"the model was stopped at its limit of ${self._settings.max_cost:g} (--max-cost)"
        return None


def _joined(results: list[ToolResult], remark: str | None) -> tuple[Part, ...]:
    if not remark:
        return tuple(results)
    if not results:
        return (Prose(remark),)
    return (*results[:-1], replace(results[-1], text=f"{results[-1].text}\n\n{remark}"))
