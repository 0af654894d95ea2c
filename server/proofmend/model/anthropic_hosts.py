"""The places that serve Anthropic's models, and how the SDK's client for each is made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from proofmend.core.errors import SetupError, how_to_install

if TYPE_CHECKING:
    import anthropic

    SdkClient = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex


@dataclass(frozen=True)
class Host:
    """One place that serves Anthropic's models: Anthropic itself, or a cloud."""

    connect: Callable[..., SdkClient]
    vendor: str
    """The vendor whose prices apply."""
    key_advice: str
    searches_web: bool = True


def _direct(**options: Any) -> SdkClient:
    import anthropic

    client = anthropic.AsyncAnthropic(**options)
    if not (client.api_key or client.auth_token or client.credentials):
        advice = "Set ANTHROPIC_API_KEY, or choose another provider with --model."
        raise SetupError("no-key", "There is no key for Anthropic's models.", advice)
    if client.base_url.scheme not in ("http", "https"):
        advice = "Begin it with http:// or https://, or unset it."
        raise SetupError("bad-provider", "ANTHROPIC_BASE_URL is not an address.", advice)
    return client


def _bedrock(**options: Any) -> SdkClient:
    import anthropic

    _require("bedrock", "botocore")
    return anthropic.AsyncAnthropicBedrock(**options)


def _vertex(**options: Any) -> SdkClient:
    import anthropic

    _require("vertex", "google", "google.auth")
    return anthropic.AsyncAnthropicVertex(**options)


def _require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SetupError("missing-extra", f"This provider needs the extra {extra}.", how_to_install(extra))


_VERTEX_ADVICE = "Run `gcloud auth application-default login`, and set ANTHROPIC_VERTEX_PROJECT_ID."
DIRECT = Host(_direct, "anthropic", "Check ANTHROPIC_API_KEY.")
HOSTS = {
    "anthropic": DIRECT,
    "bedrock": Host(_bedrock, "aws", "Check your AWS credentials, or AWS_BEARER_TOKEN_BEDROCK.", searches_web=False),
    "vertex": Host(_vertex, "google", _VERTEX_ADVICE),
}
