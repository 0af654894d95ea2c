"""Chooses and opens the models that a task calls, from the settings."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from proofmend.core.errors import SetupError
from proofmend.core.providers import PROVIDERS, Api, Provider
from proofmend.core.settings import Settings
from proofmend.core.trust import Payment
from proofmend.model.anthropic import Anthropic
from proofmend.model.openai import OpenAI
from proofmend.model.protocol import Model

DEFAULT_MODEL = "claude-sonnet-5-6"
"""The user waits for a fix and the tests catch a wrong one, so the quick current model beats the largest."""
CHEAP_MODEL = "claude-haiku-5-5"

HOW_TO_CONFIGURE = (
    "To have a model look at it, set ANTHROPIC_API_KEY; --model (the model setting) chooses which."
    " After `ant auth login`, --model is enough."
)

_CLIENTS: dict[Api, Callable[[str, Provider], Model]] = {"messages": Anthropic, "chat": OpenAI}
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")
"""Any of these turns the default model on. A sign-in that another program has left on disk does not."""


@dataclass(frozen=True)
class Models:
    """The models of one turn: the main one, one that takes over if that fails, and a cheap one for summaries."""

    main: Model
    fallback: Model | None = None
    cheap: Model | None = None


def model_name(settings: Settings) -> str | None:
    """Return the name of the model to use, or None for the model-free search."""
    if settings.model is None:
        return DEFAULT_MODEL if any(map(os.environ.get, _CREDENTIALS)) else None
    return None if settings.model == "none" else settings.model


def payment_for(settings: Settings) -> Payment | None:
    """Return what these settings may cost, or None if no model that may be called costs anything."""
    names = dict.fromkeys((model_name(settings), settings.fallback_model, settings.summary_model))
    paid = [name for name in names if name and name != "none" and not _parse(name)[1].is_local]
    return Payment(models=paid, max_cost=settings.max_cost) if model_name(settings) and paid else None


def check_model(settings: Settings) -> None:
    """Raise `SetupError` if the model's name is not valid. Nothing is loaded or called."""
    if name := model_name(settings):
        _parse(name)


@asynccontextmanager
async def open_models(settings: Settings) -> AsyncIterator[Models | None]:
    """Yield the models that the settings name, or None if they name none, and close them afterwards."""
    if not (name := model_name(settings)):
        yield None
        return
    cheap = settings.summary_model or (CHEAP_MODEL if name.removeprefix("anthropic:").startswith("claude-") else None)
    main = _create(name)
    others = [_create(other) if other and other != "none" else None for other in (settings.fallback_model, cheap)]
    main.prepare()
    try:
        yield Models(main, *others)
    finally:
        for model in filter(None, (main, *others)):
            await model.close()


def _create(setting: str) -> Model:
    name, provider = _parse(setting)
    return _CLIENTS[provider.api](name, provider)


def _parse(setting: str) -> tuple[str, Provider]:
    provider, colon, name = setting.partition(":")
    if not colon:
        provider, name = "anthropic", provider
    if provider not in PROVIDERS or not name:
        advice = f"Write NAME or PROVIDER:NAME, such as {DEFAULT_MODEL}. The providers are {', '.join(PROVIDERS)}."
        raise SetupError("bad-model", f"{setting} does not name a model of a known provider.", advice)
    return name, PROVIDERS[provider]
