"""Tries a model with one tiny request, which holds nothing of any project."""

import asyncio

from proofmend.core.errors import ProviderError
from proofmend.core.messages import Message, TextPart, ToolCall
from proofmend.core.settings import Settings
from proofmend.model.protocol import Model, ModelRequest, Reply, RetryableError, ToolSpec

_SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_TOOL = ToolSpec("report", "Reports a word.", _SCHEMA)
_MESSAGE = Message("user", (TextPart('Call the tool report with the word "ready". Write nothing else.'),))
_MOST_TOKENS = 2000
"""A model's thinking counts towards this."""


async def try_model(model: Model, settings: Settings) -> str:
    """Have the model call a tool, and return a sentence on how that went. Raise `ProofmendError` if it did not."""
    request = ModelRequest("This is a test of the connection.", (_TOOL,), (_MESSAGE,), _MOST_TOKENS)
    await model.ready()
    try:
        async with asyncio.timeout(settings.idle_timeout):
            reply = await _get_reply(model, request)
    except TimeoutError:
        message = f"{model.name} did not answer within {settings.idle_timeout:g} s."
        advice = "A local model may still be loading. Try again, or raise --idle-timeout (the idleTimeout setting)."
        raise ProviderError("provider-unavailable", message, advice) from None
    if not any(isinstance(part, ToolCall) and part.name == _TOOL.name for part in reply.parts):
        message = f"{model.name} answers, but did not call the tool that it was asked to, and Proofmend needs tools."
        advice = "Choose a model that can call tools. llama-server also needs --jinja, and a template that shows them."
        raise ProviderError("provider-error", message, advice)
    dollars = reply.usage.dollars
    cost = f" That cost about ${max(dollars, 0.0001):.4f}." if dollars else ""
    return f"{model.name} answered a test request, and called a tool.{cost}"


async def _get_reply(model: Model, request: ModelRequest) -> Reply:
    try:
        return await model.reply(request, lambda event: None)
    except RetryableError as error:
        if error.retry_after != 0:  # with no wait, the client has learnt to leave out an option that was refused
            raise
    return await model.reply(request, lambda event: None)
