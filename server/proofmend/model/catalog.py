"""Lists the models that the user can choose from, and checks a name that they type."""

import os
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches

from proofmend.core.errors import SetupError
from proofmend.core.logins import readable_logins
from proofmend.core.model_names import SHORT_NAMES, expand_short_name
from proofmend.core.providers import PROVIDERS, ModelChoice
from proofmend.core.settings import Settings
from proofmend.model.access import Access, find_access
from proofmend.model.factory import check_model, model_name
from proofmend.session_api.relay import EditorModel

_SECONDS_TO_LIST = 3
_MOST_OF_A_PROVIDER = 100


def resolve_model(name: str) -> str:
    """Return the full name of the model that the user means. Raise `SetupError` if it cannot be a model's."""
    name = name.strip().strip("\"'`")
    full = expand_short_name(name)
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
    stored = readable_logins()
    for provider in PROVIDERS.values():
        variables = (provider.address_variable, *provider.key_variables)
        is_set_up = provider.account in stored or any(map(os.environ.get, variables))
        is_in_use = any(name.startswith(f"{provider.name}:") for name in configured)
        # `responses` shares its variables with `openai`. Azure lists its models, but not the user's deployments.
        if (provider.api == "chat" and (is_set_up or is_in_use)) or (provider.name == "responses" and is_in_use):
            names += [f"{provider.name}:{name}" for name in ask_for_models(find_access(provider))]
    short = {full: name for name, full in SHORT_NAMES.items()}
    return [
        ModelChoice(name, short.get(name, ""), "in use" if name == current else "") for name in dict.fromkeys(names)
    ]


def ask_for_models(access: Access) -> list[str]:
    """Return the models that a server of OpenAI's APIs lists, or none if it does not answer with a list."""
    import httpx2

    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError, OSError, SetupError):
        headers = {"Authorization": f"Bearer {key}"} if (key := access.read_key()) else {}
        response = httpx2.get(access.url("/models"), headers=headers, timeout=_SECONDS_TO_LIST)
        listed = response.raise_for_status().json()["data"]
        names = sorted(str(model["id"]).removeprefix("models/") for model in listed)  # prices lack Gemini's prefix
        return [name for name in names if name.isprintable()][:_MOST_OF_A_PROVIDER]
    return []
