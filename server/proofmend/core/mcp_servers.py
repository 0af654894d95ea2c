"""The value of the `mcpServers` setting, which names the servers whose tools the model may use."""

import os
import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveFloat, model_validator
from pydantic.alias_generators import to_camel

from proofmend.core.errors import SetupError
from proofmend.core.secrets import secrets_among

SETTINGS_CONFIG = ConfigDict(
    frozen=True, extra="forbid", alias_generator=to_camel, validate_by_name=True, allow_inf_nan=False
)
VARIABLE = re.compile(r"\$\{(\w+)\}")


def _validate_name(name: str) -> str:
    if len(name) > 32 or not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name):
        raise ValueError("Name it with up to 32 letters, digits, hyphens and single underscores")
    return name


def _expand_variables(text: str) -> str:
    return VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), text)


ServerName = Annotated[str, AfterValidator(_validate_name)]


class McpServer(BaseModel):
    """How to start one MCP server, or how to connect to it."""

    model_config = SETTINGS_CONFIG

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    start_timeout: PositiveFloat = 30
    timeout: PositiveFloat = 120

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        is_mixed = (self.command or self.args or self.env) and (self.url or self.headers)
        if is_mixed or not (self.command or self.url):
            raise ValueError("Give either a command, with any args and env, or a url, with any headers")
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("Begin the url with http:// or https://")
        return self

    def secrets(self) -> Iterator[str]:
        """Yield the secrets in these settings. Their place shows what they are, even if a variable's name does not."""
        values = {name: _expand_variables(value) for name, value in {**self.env, "url": self.url}.items()}
        for header, value in self.headers.items():
            name = header.lower().replace("-", "_").replace("authorization", "token")
            values[name] = _expand_variables(value).rpartition(" ")[2]
        return (value for value in secrets_among(values) if value and "${" not in value)

    def secret_variables(self) -> set[str]:
        """Return the environment variables that its secrets are filled in from."""
        named = VARIABLE.findall(" ".join([self.url, *self.env.values(), *self.headers.values()]))
        return {name for name in named for secret in self.secrets() if secret in os.environ.get(name, "")}

    @classmethod
    def explain_error(cls, place: str, kind: str, detail: str) -> SetupError:
        keys = f"A server has {', '.join(map(to_camel, cls.model_fields))}"
        advice = keys if kind in ("extra_forbidden", "model_type") else detail.removeprefix("Value error, ")
        return SetupError("bad-setting", f"The setting {place} is wrong.", f"{advice}.")
