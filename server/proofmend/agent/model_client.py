"""Gets a reply from a provider that may stall, fail or cut the reply short."""

import asyncio
import random
from dataclasses import replace

from proofmend.core.errors import ProofmendError, ProviderError
from proofmend.core.events import Emit, Notice, Retrying, UsageRecorded
from proofmend.core.messages import TextPart
from proofmend.core.text import pluralize
from proofmend.core.usage import Usage
from proofmend.model import protocol
from proofmend.model.factory import Models
from proofmend.model.protocol import ContextOverflowError, Model, ModelRequest, Reply, RetryableError, StreamCallback

RETRIES = 3
_OVERLOAD_RETRIES = 7
"""The waits before this many retries add up to about `_OVERLOAD_SECONDS`, unless the provider asks for longer ones."""
_OVERLOAD_SECONDS = 60
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30


class _SilenceError(RetryableError):
    """The model sent nothing for too long, though it may still have been at work.

    An older Claude holds a long argument back until it is whole, and OpenAI sends nothing while a model reasons.
    """


class ModelClient:
    """Calls the models of one turn with retries and fallback, and adds up their usage."""

    def __init__(self, models: Models, idle_seconds: float, emit: Emit) -> None:
        self.model = models.main
        self.usage = Usage()
        self._fallback = models.fallback
        self._cheap = models.cheap
        self._idle_seconds = idle_seconds
        self._emit = emit

    async def reply(self, request: ModelRequest, on_event: StreamCallback) -> Reply:
        """Get a reply. If it met its length limit before it could be of use, ask again with a higher limit."""
        reply = await self._with_retries(self.model, request, on_event)
        while _is_wasted(reply) and request.max_tokens < self.model.max_output_tokens:
            request = replace(request, max_tokens=2 * request.max_tokens)
            self._emit(Retrying("The reply was too long for its limit. Trying again with a higher one."))
            reply = await self._with_retries(self.model, request, on_event)
        return reply

    def switch_to_fallback(self, failed: Model, error: ProviderError) -> bool:
        """Use the fallback model for the rest of the turn. Return False if there is no other model to try."""
        if failed is not self.model:  # another agent that shares this client met the failure first
            return True
        if not self._fallback:
            return False
        self.model, self._fallback = self._fallback, None
        self._emit(Retrying(error.message))
        self._emit(Notice(f"{error.message} Going on with {self.model.name}."))
        return True

    async def summarise(self, request: ModelRequest) -> str:
        """Get a whole summary from the cheap model, or else from the main one. Return "" if both fail."""
        for model in filter(None, (self._cheap, self.model)):
            try:
                return _whole_text(await self._with_retries(model, request, lambda event: None))
            except ContextOverflowError:
                raise
            except ProofmendError as error:
                self._emit(Notice(f"{model.name} could not summarise the conversation. {error.message}"))
                self._cheap = None
        return ""

    async def ask_cheap_model(self, request: ModelRequest, seconds: float) -> str:
        """Get a short answer while the user waits: one attempt, with the cheap model if there is one."""
        model = self._cheap or self.model
        try:
            async with asyncio.timeout(seconds):
                reply = await self._attempt(model, request, lambda event: None, self._idle_seconds)
        except TimeoutError:
            raise _SilenceError(f"{model.name} did not answer within {seconds:g} s.") from None
        return _whole_text(reply)

    async def _with_retries(self, model: Model, request: ModelRequest, on_event: StreamCallback) -> Reply:
        """Get a reply despite passing failures. An overload is waited out only if no other model can take over."""
        faults, overloads, waited, idle_seconds = 0, 0, 0.0, self._idle_seconds
        while True:
            try:
                return await self._attempt(model, request, on_event, idle_seconds)
            except RetryableError as error:
                if isinstance(error, _SilenceError):  # it may have been at work, and would take as long again
                    idle_seconds *= 2
                if error.is_overload and model is self.model and not self._fallback:
                    is_last = overloads == _OVERLOAD_RETRIES or waited >= _OVERLOAD_SECONDS
                    wait = max(_backoff(overloads), error.retry_after or 0)
                    overloads += 1
                else:
                    is_last = faults == RETRIES
                    wait = _backoff(faults) if error.retry_after is None else error.retry_after
                    faults += 1
                if is_last:
                    message = f"{error.message} That was the last of {pluralize(faults + overloads, 'attempt')}."
                    raise ProviderError(error.code, message, error.next_step) from None
                wait = min(wait, _LONGEST_WAIT)
                self._emit(Retrying(f"{error.message} Trying again in {wait:.1f} s."))
            await asyncio.sleep(wait)
            waited += wait

    async def _attempt(self, model: Model, request: ModelRequest, on_event: StreamCallback, seconds: float) -> Reply:
        """Get a reply, unless the model falls silent. A read timeout would not do: a stalled stream can send pings."""
        await model.ready()
        clock = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(seconds) as watchdog:

                def on_progress(event: protocol.StreamEvent) -> None:
                    if not watchdog.expired():
                        watchdog.reschedule(clock() + seconds)
                    on_event(event)

                reply = await model.reply(request, on_progress)
        except BaseException as error:
            self._record_usage(model.failed_usage)
            if isinstance(error, TimeoutError):
                raise _SilenceError(f"{model.name} sent nothing for {seconds:g} s (--idle-timeout).") from None
            raise
        self._record_usage(reply.usage)
        return reply

    def _record_usage(self, usage: Usage) -> None:
        if usage != Usage():
            self.usage += usage
            self._emit(UsageRecorded(usage))


def _whole_text(reply: Reply) -> str:
    """Return a reply's text, or raise if that is empty or cut short: what is missing may be what matters most."""
    if reply.stop_reason == "no-room":
        raise ContextOverflowError("its window filled up during the reply")
    if reply.stop_reason != "whole":
        raise ProviderError("provider-error", "Its answer was cut short.")
    text = "".join(part.text for part in reply.parts if isinstance(part, TextPart))
    if not text.strip():
        raise ProviderError("provider-error", "Its answer was empty.")
    return text


def _backoff(retries: int) -> float:
    return _FIRST_WAIT * 2.0**retries * random.uniform(0.75, 1.25)


def _is_wasted(reply: Reply) -> bool:
    """Return whether a reply was cut beyond use. Text can be continued, but half a call or half a thought cannot."""
    kinds = {part.kind for part in reply.parts}
    return reply.stop_reason == "too-long" and ("call" in kinds or "prose" not in kinds)
