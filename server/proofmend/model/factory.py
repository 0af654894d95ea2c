"""Chooses and opens the models that a task calls, from the settings."""

import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pkgutil import resolve_name

from proofmend.core.errors import SetupError
from proofmend.core.logins import readable_logins
from proofmend.core.model_names import CHEAP_MODEL, DEFAULT_MODEL
from proofmend.core.providers import PROVIDERS, Api, Provider
from proofmend.core.settings import Settings
from proofmend.core.trust import Payment
from proofmend.model.access import ANTHROPIC_SIGN_INS, Access, find_access, host_of
from proofmend.model.protocol import Model
from proofmend.model.relayed import Relayed
from proofmend.session_api.relay import ModelRelay

HOW_TO_CONFIGURE = "To have a model look at it, run `proofmend setup` in a terminal, or set ANTHROPIC_API_KEY."


def _load_on_use(client: str) -> Callable[[str, Access], Model]:
    return lambda name, access: resolve_name(f"proofmend.model.{client}")(name, access)


_CLIENTS: dict[Api, Callable[[str, Access], Model]] = {
    "messages": _load_on_use("anthropic:Anthropic"),
    "responses": _load_on_use("openai_responses:Responses"),
    "chat": _load_on_use("openai_chat:ChatCompletions"),
}


@dataclass(frozen=True)
class Models:
    """The models of one turn: the main one, one that takes over if that fails, and a cheap one for summaries."""

    main: Model
    fallback: Model | None = None
    cheap: Model | None = None


def model_name(settings: Settings) -> str | None:
    """Return the name of the model to use, or None for the model-free search."""
    if settings.model is None:
        # A sign-in that another program has left on disk is no consent to send code, and so is not looked for.
        has_key = any(map(os.environ.get, ANTHROPIC_SIGN_INS)) or "anthropic" in readable_logins()
        return DEFAULT_MODEL if has_key else None
    return None if settings.model == "none" else settings.model


def payment_for(settings: Settings) -> Payment | None:
    """Return what these settings may cost, or None if no model that may be called costs anything."""
    names = dict.fromkeys((model_name(settings), settings.fallback_model, settings.summary_model))
    paid = [name for name in names if name and name != "none" and not _runs_locally(name)]
    if not (model_name(settings) and paid):
        return None
    calls = settings.max_steps if any(_parse(name)[1].api == "editor" for name in paid) else None
    return Payment(models=paid, max_cost=settings.max_cost, max_editor_calls=calls)


def check_model(settings: Settings) -> None:
    """Raise `SetupError` if the model's name is not valid. Nothing is loaded or called."""
    if name := model_name(settings):
        _parse(name)


@asynccontextmanager
async def open_models(settings: Settings, editor: ModelRelay | None = None) -> AsyncIterator[Models | None]:
    """Yield the models that the settings name, or None if they name none, and close them afterwards."""
    if not (name := model_name(settings)):
        yield None
        return
    cheap = settings.summary_model or (CHEAP_MODEL if name.removeprefix("anthropic:").startswith("claude-") else None)
    main = _create(name, editor)
    named = (settings.fallback_model, cheap)
    others = [_create(other, editor) if other and other != "none" else None for other in named]
    if isinstance(main, Relayed):
        await main.ready()  # one that is missing is reported before any test runs, and before the user agrees to it
    main.prepare()
    try:
        yield Models(main, *others)
    finally:
        for model in filter(None, (main, *others)):
            await model.close()


def _create(setting: str, editor: ModelRelay | None) -> Model:
    name, provider = _parse(setting)
    if provider.api == "editor":
        return Relayed(name, editor)
    return create_model(setting, find_access(provider))


def create_model(setting: str, access: Access) -> Model:
    """Return the client for a model at a provider that is reached in this way."""
    name, provider = _parse(setting)
    is_at_openai = provider.name == "openai" and _is_served_by(access, "api.openai.com")
    return _CLIENTS["responses" if is_at_openai else provider.api](name, access)


def _runs_locally(setting: str) -> bool:
    """Return whether the model runs on a machine of the user's. Ollama passes its cloud models on to ollama.com."""
    name, provider = _parse(setting)
    if provider.name == "ollama":
        return not (re.search(r"(?i):(.*-)?cloud$", name) or _is_served_by(find_access(provider), "ollama.com"))
    return provider.is_local


def _is_served_by(access: Access, domain: str) -> bool:
    return f".{host_of(access.url())}".endswith(f".{domain}")


def _parse(setting: str) -> tuple[str, Provider]:
    provider, colon, name = setting.partition(":")
    if not colon:
        provider, name = "anthropic", provider
    if provider not in PROVIDERS or not name:
        advice = f"Write NAME or PROVIDER:NAME, such as {DEFAULT_MODEL}. The providers are {', '.join(PROVIDERS)}."
        raise SetupError("bad-model", f"{setting} does not name a model of a known provider.", advice)
    return name, PROVIDERS[provider]
