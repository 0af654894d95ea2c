"""Getting a reply from a provider that may stall, fail or cut it short."""

import asyncio
import random
from dataclasses import replace

from proofmend.core.errors import ProofmendError, ProviderError
from proofmend.core.events import Emit, Notice, Retrying, UsageRecorded
from proofmend.core.messages import TextPart
from proofmend.core.text import pluralize
from proofmend.core.usage import Usage
from proofmend.model.factory import Models
from proofmend.model.protocol import (
    ContextOverflowError,
    Model,
    ModelRequest,
    Reply,
    RetryableError,
    StreamCallback,
    StreamEvent,
)

RETRIES = 3
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30


class _SilenceError(RetryableError):
    """Anthropic holds a long argument back until it is whole, and OpenAI sends nothing while a model reasons."""


class ModelClient:
    """To the models of one turn. It counts all that is spent on them."""

    def __init__(self, models: Models, idle_seconds: float, emit: Emit) -> None:
        self.model = models.main
        self.usage = Usage()
        self._fallback = models.fallback
        self._cheap = models.cheap
        self._idle_seconds = idle_seconds
        self._emit = emit

    async def reply(self, prompt: ModelRequest, listen: StreamCallback) -> Reply:
        """A reply that met its limit before it could be of use is asked for again, with a higher one."""
        reply = await self._with_retries(self.model, prompt, listen)
        while _is_wasted(reply) and prompt.max_tokens < self.model.most_output:
            prompt = replace(prompt, max_tokens=2 * prompt.max_tokens)
            self._emit(Retrying("The reply was too long for its limit. Trying again with a higher one."))
            reply = await self._with_retries(self.model, prompt, listen)
        return reply

    def switch_to_fallback(self, failed: Model, error: ProviderError) -> bool:
        """Whether another model takes over, for the rest of the turn."""
        if failed is not self.model:  # another agent on this line met the failure first
            return True
        if not self._fallback:
            return False
        self.model, self._fallback = self._fallback, None
        self._emit(Retrying(error.message))
        self._emit(Notice(f"{error.message} Going on with {self.model.name}."))
        return True

    async def summarise(self, prompt: ModelRequest) -> str:
        for model in filter(None, (self._cheap, self.model)):
            try:
                parts = (await self._with_retries(model, prompt, lambda piece: None)).parts
                return "".join(part.text for part in parts if isinstance(part, TextPart))
            except ContextOverflowError:
                raise
            except ProofmendError as error:
                self._emit(Notice(f"{model.name} could not summarise the conversation. {error.message}"))
                self._cheap = None
        return ""

    async def _with_retries(self, model: Model, prompt: ModelRequest, listen: StreamCallback) -> Reply:
        attempt, patience = 0, self._idle_seconds
        while True:
            try:
                return await self._with_idle_timeout(model, prompt, listen, patience)
            except RetryableError as error:
                if isinstance(error, _SilenceError):  # it may have been at work, and would take as long again
                    patience *= 2
                if attempt == RETRIES:
                    message = f"{error.message} That was the last of {pluralize(RETRIES + 1, 'attempt')}."
                    raise ProviderError(error.code, message, error.next_step) from None
                backoff = _FIRST_WAIT * 2**attempt * random.uniform(0.75, 1.25)
                wait = min(backoff if error.retry_after is None else error.retry_after, _LONGEST_WAIT)
                self._emit(Retrying(f"{error.message} Trying again in {wait:.1f} s."))
            await asyncio.sleep(wait)
            attempt += 1

    async def _with_idle_timeout(
        self, model: Model, prompt: ModelRequest, listen: StreamCallback, patience: float
    ) -> Reply:
        """A read timeout would not do, since a stalled stream can go on sending pings."""
        await model.ready()
        clock = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(patience) as watchdog:

                def hear(piece: StreamEvent) -> None:
                    if not watchdog.expired():
                        watchdog.reschedule(clock() + patience)
                    listen(piece)

                reply = await model.reply(prompt, hear)
        except BaseException as error:
            self._spend(model.wasted)
            if isinstance(error, TimeoutError):
                raise _SilenceError(f"{model.name} sent nothing for {patience:g} s (--idle-timeout).") from None
            raise
        self._spend(reply.usage)
        return reply

    def _spend(self, usage: Usage) -> None:
        if usage != Usage():
            self.usage += usage
            self._emit(UsageRecorded(usage))


def _is_wasted(reply: Reply) -> bool:
    """Text can be continued, but half a call or half a thought cannot."""
    kinds = {part.kind for part in reply.parts}
    return reply.ending == "too-long" and ("call" in kinds or "prose" not in kinds)
