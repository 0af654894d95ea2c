"""Lists the models that the user can choose from, and knows the short names of Anthropic's."""

import os
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches

from proofmend.core.errors import SetupError
from proofmend.core.providers import PROVIDERS, ModelChoice, Provider
from proofmend.core.settings import Settings
from proofmend.model.factory import CHEAP_MODEL, DEFAULT_MODEL, check_model, model_name
from proofmend.model.openai import address_of
from proofmend.session_api.relay import EditorModel

SHORT_NAMES = {"sonnet": DEFAULT_MODEL, "opus": "claude-opus-5-6", "fable": "claude-fable-5-2", "haiku": CHEAP_MODEL}
_SECONDS_TO_LIST = 3
_MOST_OF_A_PROVIDER = 100


def resolve_model(name: str) -> str:
    """Return the full name of the model that the user means. Raise `SetupError` if it cannot be a model's."""
    name = name.strip().strip("\"'`")
    full = SHORT_NAMES.get(name.lower(), name)
    if near := get_close_matches(full.lower(), SHORT_NAMES, n=1, cutoff=0.75):
        raise SetupError("bad-arguments", f"There is no model {name}.", f"Did you mean {near[0]}?")
    check_model(Settings(model=full))
    return full


def list_models(settings: Settings, editors: Sequence[EditorModel] = ()) -> list[ModelChoice]:
    """Return the model in use, the editor's, Anthropic's current ones, and those that other providers list.

    Only providers that the user has set up are asked. That can take a few seconds.
    """
    current = model_name(settings)
    configured = [name for name in (current, settings.fallback_model) if name and name != "none"]
    names = [*configured, *(f"vscode:{model.id}" for model in editors), *SHORT_NAMES.values()]
    for provider in PROVIDERS.values():
        is_set_up = any(map(os.environ.get, (provider.address_variable, *provider.key_variables)))
        is_in_use = any(name.startswith(f"{provider.name}:") for name in configured)
        # `responses` shares its variables with `openai`. Azure lists its models, but not the user's deployments.
        if (provider.api == "chat" and (is_set_up or is_in_use)) or (provider.name == "responses" and is_in_use):
            names += [f"{provider.name}:{name}" for name in _ask_for_models(provider)]
    short = {full: name for name, full in SHORT_NAMES.items()}
    return [
        ModelChoice(name, short.get(name, ""), "in use" if name == current else "") for name in dict.fromkeys(names)
    ]


def _ask_for_models(provider: Provider) -> list[str]:
    """Return the models that a server of OpenAI's APIs lists, or none if it does not answer with a list."""
    import httpx2

    key = os.environ.get(provider.key_variables[0], "").strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError):
        response = httpx2.get(address_of(provider, "/models"), headers=headers, timeout=_SECONDS_TO_LIST)
        names = sorted(str(model["id"]) for model in response.raise_for_status().json()["data"])
        return [name for name in names if name.isprintable()][:_MOST_OF_A_PROVIDER]
    return []
