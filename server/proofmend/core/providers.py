"""The providers that a model's name can begin with. One that speaks a known API needs only a row here."""

import os
from dataclasses import dataclass
from typing import Literal

from proofmend.core.logins import readable_logins
from proofmend.core.settings import Settings

Api = Literal["messages", "responses", "chat", "editor"]
"""Anthropic's Messages, OpenAI's Responses, OpenAI's chat completions, or the editor's own models."""


@dataclass(frozen=True)
class Provider:
    """A service that runs models: the API that it speaks, and the environment variables that configure it."""

    name: str
    api: Api
    key_variables: tuple[str, ...]
    """The variables that can hold its key. A server of OpenAI's APIs is sent the first."""
    address_variable: str
    default_address: str = ""
    is_local: bool = False
    """It costs nothing, needs no key, and can be named by its host alone."""

    @property
    def account(self) -> str:
        """The name under which its key is stored."""
        return account_of(f"{self.name}:")


ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN")
_AWS_KEYS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_OPENAI = "https://api.openai.com/v1"
_GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
_ROWS = (
    Provider("anthropic", "messages", ANTHROPIC_KEYS, "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    Provider("bedrock", "messages", _AWS_KEYS, "AWS_REGION"),
    Provider("vertex", "messages", (), "CLOUD_ML_REGION"),
    Provider("openai", "chat", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", _OPENAI),  # at OpenAI itself, "responses"
    Provider("responses", "responses", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", _OPENAI),
    Provider("azure", "responses", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT"),
    Provider("openrouter", "chat", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"),
    Provider("gemini", "chat", ("GEMINI_API_KEY",), "GEMINI_BASE_URL", _GEMINI),
    Provider("deepseek", "chat", ("DEEPSEEK_API_KEY",), "DEEPSEEK_BASE_URL", "https://api.deepseek.com"),
    Provider("ollama", "chat", ("OLLAMA_API_KEY",), "OLLAMA_HOST", "http://127.0.0.1:11434", is_local=True),
    Provider("llamacpp", "chat", ("LLAMA_API_KEY",), "LLAMA_BASE_URL", "http://127.0.0.1:8080", is_local=True),
    Provider("vscode", "editor", (), ""),
)
PROVIDERS = {provider.name: provider for provider in _ROWS}


def account_of(model: str) -> str:
    """Return the name under which the key for a model is stored. OpenAI's two APIs share one."""
    provider = model.partition(":")[0] if ":" in model else "anthropic"
    return "openai" if provider == "responses" else provider


def is_ours(value: str, settings: Settings) -> bool:
    """Return whether `value` is a model's key, which may reach only its provider, whatever the settings say."""
    models = list(filter(None, (settings.model, settings.fallback_model, settings.summary_model)))
    used = filter(None, (PROVIDERS.get(model.partition(":")[0]) for model in models))
    variables = (*ANTHROPIC_KEYS, *(name for provider in used for name in provider.key_variables))
    accounts = {"anthropic", *map(account_of, models)}
    stored = (login for account, login in readable_logins().items() if account in accounts)
    return bool(value) and (value in map(os.environ.get, variables) or any(login.has_key(value) for login in stored))


@dataclass(frozen=True)
class ModelChoice:
    """A model that `/model` offers."""

    name: str
    short_name: str = ""
    remark: str = ""
