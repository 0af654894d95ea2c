"""From the `model` setting to a model."""

import os

from proofmend.core.errors import SetupError
from proofmend.model.anthropic import Anthropic
from proofmend.model.messages import Model

DEFAULT_MODEL = "claude-sonnet-5-6"
"""The user waits for a fix and the tests catch a wrong one, so the quick current model beats the largest."""

HOW_TO_CONFIGURE = "To have a model look at it, set ANTHROPIC_API_KEY; --model (the model setting) chooses which."

_PROVIDERS = {"anthropic": Anthropic}
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE")


def choose_model(setting: str | None) -> Model | None:
    """None stands for the model-free search."""
    if setting == "none" or (setting is None and not any(map(os.environ.get, _CREDENTIALS))):
        return None
    provider, colon, name = (setting or DEFAULT_MODEL).partition(":")
    if not colon:
        provider, name = "anthropic", provider
    if provider not in _PROVIDERS or not name:
        advice = f"Write NAME or PROVIDER:NAME, such as {DEFAULT_MODEL}. The providers are {', '.join(_PROVIDERS)}."
        raise SetupError("bad-model", f"{setting} does not name a model of a known provider.", advice)
    return _PROVIDERS[provider](name)
