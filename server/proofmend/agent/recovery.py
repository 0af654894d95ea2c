"""Asking again when the provider fails in passing."""

import asyncio
import random

from proofmend.core.events import Emit, Notice, TextStreamed
from proofmend.model.messages import Model, PassingError, Prompt, Reply

RETRIES = 3
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30


async def reply_with_retries(model: Model, prompt: Prompt, emit: Emit) -> Reply:
    def on_text(text: str) -> None:
        emit(TextStreamed(text))

    for attempt in range(RETRIES):
        try:
            return await model.reply(prompt, on_text)
        except PassingError as error:
            backoff = _FIRST_WAIT * 2**attempt * random.uniform(0.75, 1.25)
            wait = min(backoff if error.retry_after is None else error.retry_after, _LONGEST_WAIT)
            emit(Notice(f"{error.message} Trying again in {wait:.1f} s."))
            await asyncio.sleep(wait)
    return await model.reply(prompt, on_text)
