"""The loop: ask the model, carry out its calls, and go on until the task lets it stop.

All that it knows is in the transcript, so it can be started again at any point of a conversation's log.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from proofmend.agent.compaction import FULL, compact
from proofmend.agent.images import ImageSelector
from proofmend.agent.model_client import RETRIES, ModelClient
from proofmend.agent.stuck_detector import HaltError, StuckDetector
from proofmend.agent.tool_executor import ToolExecutor
from proofmend.agent.transcript import CHARACTERS_A_TOKEN, Transcript
from proofmend.core import events
from proofmend.core.errors import ProviderError
from proofmend.core.log import digest
from proofmend.core.messages import Message, TextPart, Thinking, ToolCall, ToolResult
from proofmend.core.settings import Settings
from proofmend.core.text import pluralize
from proofmend.model.protocol import (
    WEB_SEARCH,
    ContextOverflowError,
    ImagesRefusedError,
    ModelRequest,
    Reply,
    Search,
    StreamEvent,
    ThinkingRefusedError,
)

_NOTHING = TextPart("(nothing)")
"""This stands in for an empty reply, since providers refuse a message that has no text or call."""
_FEW_STEPS = 3
"""The model is warned when this many steps are left, unless its limit was low from the start."""


class Hooks(Protocol):
    """The points at which a task can steer the loop."""

    async def deliver_messages(self) -> bool:
        """Add to the next request whatever the user has said meanwhile, and return whether there was anything."""

    async def after_reply(self) -> str | None:
        """Return text to add to the results of a reply's calls. It is called only if the model will go on."""

    async def at_stop(self, final_message: str) -> str | None:
        """Return None to let the model stop, or text that sends it back to work."""

    def pinned_context(self) -> str:
        """Return what the model must still know, word for word, after the conversation has been summarised."""


@dataclass
class Agent:
    """Runs the loop for one model with one set of tools, within the limits on steps, cost and context.

    It reports all that happens through `emit`, which must apply each event to `transcript`.
    """

    client: ModelClient
    system: str
    tools: ToolExecutor
    transcript: Transcript
    settings: Settings
    emit: events.Emit
    get_blob: Callable[[str], bytes | None]
    """Returns the data of an image in the transcript."""

    def __post_init__(self) -> None:
        search = [WEB_SEARCH] if self.settings.web_search else []
        self._preamble = json.dumps([self.system, *map(asdict, self.tools.specs), *search])
        self._stuck_detector = StuckDetector()
        self._images = ImageSelector(self.transcript, self.get_blob, self.emit)
        self._begun = ""
        """The text of replies that were cut short, which the next reply continues."""

    async def run(self, hooks: Hooks, notes: str = "") -> events.Halt | None:
        """Run until the hooks let the model stop. Return why the loop was halted before that, if it was.

        `notes` are sent to the model as soon as all of its calls have their results.
        """
        try:
            if (reply := self.transcript.unanswered) and await self._handle_reply(reply, hooks):
                return None
            self._add_user_text(notes)
            for left in range(self.settings.max_steps, 0, -1):
                if left == _FEW_STEPS and self.settings.max_steps // 2 > _FEW_STEPS:
                    self._add_user_text(f"Only {left} steps are left. Finish with what you have.")
                await hooks.deliver_messages()
                if await self._handle_reply(await self._query_model(hooks), hooks):
                    return None
        except HaltError as error:
            return error.halt
        finally:
            await self.tools.drop_started()
        steps = pluralize(self.settings.max_steps, "step")
        return events.Halt(events.HaltCode.LIMIT, f"the model was stopped at its limit of {steps} (--max-steps)")

    async def _handle_reply(self, reply: events.Replied, hooks: Hooks) -> bool:
        """Run the reply's calls, tell the model what it must know, and return whether the work is done."""
        message = reply.message
        if not reply.is_whole:
            self.tools.refuse(self.transcript.open_calls, "Not run.")
            await self.tools.drop_started()
            self._begun += "" if message.calls else message.text
            return not self._add_user_text(self._stuck_detector.after_cut(bool(message.calls)))
        if _NOTHING in message.parts:
            return not self._add_user_text(self._stuck_detector.after_empty())
        words, self._begun = self._begun + message.text, ""
        await self.tools.run(message.calls, self.transcript.results, self._window())
        results = [self.transcript.results[call.id] for call in message.calls]
        warning = self._stuck_detector.after_calls(message.calls, results)
        final_message = self.tools.final_message(message.calls) if results else ""
        if final_message is None or any(result.failed for result in results):
            self._add_user_text(await hooks.after_reply(), warning)
            return False
        if await hooks.deliver_messages():  # the work is not done, so a verdict on it would be wasted
            return False
        return not self._add_user_text(await hooks.at_stop(final_message or words.strip()))

    def _add_user_text(self, *remarks: str | None) -> bool:
        """Add the remarks to the next request, and return whether there were any."""
        if text := "\n\n".join(filter(None, remarks)):
            self.emit(events.ModelInputAdded(text, joins_result=self.transcript.unanswered is not None))
        return bool(text)

    async def _query_model(self, hooks: Hooks) -> events.Replied:
        """Get the next reply. If need be, compact the conversation or switch to the fallback model first."""
        overflows, must_compact, drops_thinking = 0, False, False
        while True:
            await self.client.model.ready()
            tokens = self.transcript.tokens(len(self._preamble) // CHARACTERS_A_TOKEN)
            if must_compact or (tokens > FULL * self._window() and len(self.transcript.messages) > 1):
                self._check_cost()
                await self.compact(hooks)
            self._check_cost()
            model = self.client.model
            try:
                return await self._request(drops_thinking)
            except ContextOverflowError as error:
                if (overflows := overflows + 1) > RETRIES:
                    raise
                must_compact = True
                stated = error.window if overflows == 1 else None
                model.window = stated or int(FULL * min(tokens, model.window))
                self.emit(events.Retrying(error.message))
            except ImagesRefusedError as error:
                self._images.note_refusal(model.name, error)
            except ProviderError as error:
                if isinstance(error, ThinkingRefusedError) and not drops_thinking:
                    drops_thinking = True
                    self.emit(events.Retrying(f"{model.name} refused its earlier thinking. Trying again without it."))
                elif not self.client.switch_to_fallback(model, error):
                    raise

    async def compact(self, hooks: Hooks, is_requested: bool = False, focus: str = "") -> None:
        """Replace the older messages, or all of them, with a summary. `focus` is what the user wants it to keep."""
        await self.client.model.ready()
        self.emit(events.Step("Summarising the conversation"))
        messages, pinned = self.transcript.messages, hooks.pinned_context()
        self.emit(await compact(messages, self._window(), pinned, self.client.summarise, is_requested, focus))

    async def _request(self, drops_thinking: bool) -> events.Replied:
        model = self.client.model
        self.emit(events.Step(f"Asking {model.name}", is_model_call=True))
        images = self._images.select(model.name)
        left_out = images.left_out or ""  # leaving an image out changes the history that thinking was signed with
        context_digest = str(digest(f"{model.api_tag}{model.name}{self._preamble}{left_out}".encode()))
        if self.settings.web_search and not model.searches_web:
            text = f"{model.name} goes on without web search, which only anthropic and vertex provide."
            self.emit(events.Notice(text))
        messages, searches = self.transcript.view(context_digest), self.settings.web_search and model.searches_web
        if drops_thinking:
            messages = [message.without_thinking for message in messages]
        request = ModelRequest(
            self.system,
            self.tools.specs,
            images.apply(messages),
            web_search=searches,
            images=images.data,
            effort=self.settings.effort,
        )
        reply = await self._reply_through_pauses(request)
        self._images.note_success(model.name)
        if reply.stop_reason == "no-room":
            raise ContextOverflowError("its window filled up during the reply")
        # Thinking that was cut short has no signature, and providers refuse a message that is nothing but thinking.
        is_whole = reply.stop_reason == "whole"
        parts = reply.parts if is_whole else Message("assistant", reply.parts).without_thinking.parts
        filler = () if any(not isinstance(part, Thinking) for part in parts) else (_NOTHING,)
        message = Message("assistant", (*parts, *filler), context_digest)
        self.emit(replied := events.Replied(message, reply.tokens, is_whole, self._window(), drops_thinking))
        return replied

    async def _reply_through_pauses(self, request: ModelRequest) -> Reply:
        """Get a whole reply. A provider may pause between its searches, and goes on when sent the reply so far."""
        reply = await self.client.reply(request, self._on_stream_event)
        for _ in range(RETRIES):
            if reply.stop_reason != "paused":
                break
            self._check_cost()
            so_far = [*request.messages, Message("assistant", reply.parts)]
            rest = await self.client.reply(replace(request, messages=so_far), self._on_stream_event)
            reply = replace(rest, parts=(*reply.parts, *rest.parts))
        return reply

    def _on_stream_event(self, event: StreamEvent) -> None:
        match event:
            case ToolCall():
                self.tools.start_early(event)
            case Search():
                self.emit(events.ToolCalled(event.id, WEB_SEARCH, {"query": event.query}))
            case ToolResult():
                self.emit(events.ToolReturned(event.call, event.text, event.failed))
            case TextPart() | Thinking():
                self.emit(events.Streamed(event.text, isinstance(event, Thinking)))

    def _window(self) -> int:
        return min(self.client.model.window, self.settings.max_context)

    def _check_cost(self) -> None:
        if self.client.usage.dollars >= self.settings.max_cost:
            text = f"the model was stopped at its limit of ${self.settings.max_cost:g} (--max-cost)"
            raise HaltError(events.HaltCode.LIMIT, text)
        # These calls have no price that the cap could add up, so they are counted, those of sub-agents included.
        if self.client.usage.editor_calls >= self.settings.max_steps:
            text = f"the model was stopped at its limit of {pluralize(self.settings.max_steps, 'call')} (--max-steps)"
            raise HaltError(events.HaltCode.LIMIT, text)
