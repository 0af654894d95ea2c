"""The loop: ask the model, carry out its calls, and go on until the task lets it stop.

All that it knows is in the transcript, so it can be started again at any point of a conversation's log.
"""

import json
from dataclasses import asdict, replace
from typing import Protocol

from proofmend.agent.compaction import FULL, compact
from proofmend.agent.model_client import RETRIES, ModelClient
from proofmend.agent.stuck_detector import HaltError, StuckDetector
from proofmend.agent.tool_executor import ToolExecutor
from proofmend.agent.transcript import CHARACTERS_A_TOKEN, Transcript
from proofmend.core.errors import ProviderError
from proofmend.core.events import (
    Emit,
    Halt,
    HaltCode,
    ModelInputAdded,
    Notice,
    Replied,
    Retrying,
    Step,
    Streamed,
    ToolCalled,
    ToolReturned,
)
from proofmend.core.log import digest
from proofmend.core.messages import Message, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.settings import Settings
from proofmend.core.text import pluralize
from proofmend.model.protocol import WEB_SEARCH, ContextOverflowError, ModelRequest, Reply, Search, StreamEvent

_NOTHING = TextPart("(nothing)")
_FEW_STEPS = 3


class Hooks(Protocol):
    """How a task steers the loop."""

    async def after_reply(self) -> str | None:
        """Called when a reply's calls have run and the model will go on. Its text joins their results."""

    async def at_stop(self, last_words: str) -> str | None:
        """Called when the model wants to stop. Any text sends it back to work."""

    def pinned_context(self) -> str:
        """What the model must still know, word for word, when the conversation has been summarised."""


class Agent:
    def __init__(
        self,
        line: ModelClient,
        system: str,
        toolbox: ToolExecutor,
        transcript: Transcript,
        settings: Settings,
        emit: Emit,
    ) -> None:
        """`emit` must apply each event to `transcript`."""
        self._client = line
        self._system = system
        self._toolbox = toolbox
        self._transcript = transcript
        self._settings = settings
        self._emit = emit
        self._preamble = json.dumps([system, *map(asdict, toolbox.specs), *[WEB_SEARCH] * settings.web_search])
        self._ruts = StuckDetector()
        self._begun = ""
        """The text of replies that were cut short, which the next one continues."""

    async def run(self, hooks: Hooks, news: str = "") -> Halt | None:
        """Returns why the work was halted, if it was. `news` is told as soon as the model is owed no results."""
        try:
            if (reply := self._transcript.unanswered) and await self._handle_reply(reply, hooks):
                return None
            self._add_user_text(news)
            for left in range(self._settings.max_steps, 0, -1):
                if left == _FEW_STEPS < self._settings.max_steps // 2:
                    self._add_user_text(f"Only {left} steps are left. Finish with what you have.")
                if await self._handle_reply(await self._query_model(hooks), hooks):
                    return None
        except HaltError as error:
            return error.halt
        finally:
            await self._toolbox.drop_started()
        steps = pluralize(self._settings.max_steps, "step")
        return Halt(HaltCode.LIMIT, f"the model was stopped at its limit of {steps} (--max-steps)")

    async def _handle_reply(self, reply: Replied, hooks: Hooks) -> bool:
        """Returns whether the work is done."""
        message = reply.message
        if not reply.is_whole:
            self._toolbox.refuse(self._transcript.open_calls, "Not run.")
            await self._toolbox.drop_started()
            self._begun += "" if message.calls else message.text
            return not self._add_user_text(self._ruts.after_cut(bool(message.calls)))
        if _NOTHING in message.parts:
            return not self._add_user_text(self._ruts.after_empty())
        words, self._begun = self._begun + message.text, ""
        await self._toolbox.run(message.calls, self._transcript.results, self._window())
        results = [self._transcript.results[call.id] for call in message.calls]
        warning = self._ruts.after_calls(message.calls, results)
        last_words = self._toolbox.final_message(message.calls) if results else ""
        if last_words is None or any(result.failed for result in results):
            self._add_user_text(await hooks.after_reply(), warning)
            return False
        return not self._add_user_text(await hooks.at_stop(last_words or words.strip()))

    def _add_user_text(self, *remarks: str | None) -> bool:
        if text := "\n\n".join(filter(None, remarks)):
            self._emit(ModelInputAdded(text, joins_result=self._transcript.unanswered is not None))
        return bool(text)

    async def _query_model(self, hooks: Hooks) -> Replied:
        overflows, must_compact = 0, False
        while True:
            await self._client.model.ready()
            tokens = self._transcript.tokens(len(self._preamble) // CHARACTERS_A_TOKEN)
            if must_compact or (tokens > FULL * self._window() and len(self._transcript.messages) > 1):
                self._check_cost()
                self._emit(Step("Summarising the conversation"))
                self._emit(
                    await compact(
                        self._transcript.messages, self._window(), hooks.pinned_context(), self._client.summarise
                    )
                )
            self._check_cost()
            model = self._client.model
            try:
                return await self._request()
            except ContextOverflowError as error:
                if (overflows := overflows + 1) > RETRIES:
                    raise
                must_compact = True
                model.window = (
                    error.window if error.window and overflows == 1 else int(FULL * min(tokens, model.window))
                )
                self._emit(Retrying(error.message))
            except ProviderError as error:
                if not self._client.switch_to_fallback(model, error):
                    raise

    async def _request(self) -> Replied:
        name = self._client.model.name
        self._emit(Step(f"Asking {name}", is_model_call=True))
        setting = str(digest(f"{type(self._client.model).__name__}{name}{self._preamble}".encode()))
        prompt = ModelRequest(
            self._system, self._toolbox.specs, self._transcript.view(setting), web_search=self._searches()
        )
        reply = await self._through_pauses(prompt)
        if reply.ending == "no-room":
            raise ContextOverflowError("its window filled up during the reply")
        # Thinking that was cut short has no signature, and providers refuse a message that is nothing but thinking.
        is_whole = reply.ending == "whole"
        parts = reply.parts if is_whole else Message("assistant", reply.parts).without_thinking.parts
        filler = () if any(not isinstance(part, Thinking) for part in parts) else (_NOTHING,)
        message = Message("assistant", (*parts, *filler), setting)
        self._emit(replied := Replied(message, reply.tokens, is_whole))
        return replied

    def _searches(self) -> bool:
        model = self._client.model
        if self._settings.web_search and not model.searches_web:
            self._emit(Notice(f"{model.name} goes on without web search, which only anthropic and vertex provide."))
        return self._settings.web_search and model.searches_web

    async def _through_pauses(self, prompt: ModelRequest) -> Reply:
        """A provider may pause between its searches. Given the reply so far, it goes on."""
        reply = await self._client.reply(prompt, self._on_stream_event)
        for _ in range(RETRIES):
            if reply.ending != "paused":
                break
            self._check_cost()
            so_far = [*prompt.messages, Message("assistant", reply.parts)]
            rest = await self._client.reply(replace(prompt, messages=so_far), self._on_stream_event)
            reply = replace(rest, parts=(*reply.parts, *rest.parts))
        return reply

    def _on_stream_event(self, piece: StreamEvent) -> None:
        match piece:
            case ToolCall():
                self._toolbox.start_early(piece)
            case Search():
                self._emit(ToolCalled(piece.id, WEB_SEARCH, {"query": piece.query}))
            case ToolResult():
                self._emit(ToolReturned(piece.call, piece.text, piece.failed))
            case TextPart() | Thinking():
                self._emit(Streamed(piece.text, isinstance(piece, Thinking)))

    def _window(self) -> int:
        return min(self._client.model.window, self._settings.max_context)

    def _check_cost(self) -> None:
        if self._client.usage.dollars >= self._settings.max_cost:
            raise HaltError(
                HaltCode.LIMIT, f"the model was stopped at its limit of ${self._settings.max_cost:g} (--max-cost)"
            )
