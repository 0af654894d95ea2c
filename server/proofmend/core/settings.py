"""What the user can choose, under the same names in the terminal and in editors."""

import posixpath
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from proofmend.core.endpoints import validate_service
from proofmend.core.errors import SetupError
from proofmend.core.mcp_servers import SETTINGS_CONFIG, McpServer, ServerName

Effort = Literal["low", "medium", "high", "xhigh", "max"]
"""How much a model thinks before it answers. Each client sends the nearest level that its model has."""


def _validate_project_path(path: str) -> str:
    plain = posixpath.normpath(path.replace("\\", "/"))
    if plain.partition("/")[0] in ("", "..") or plain[1:2] == ":":
        raise ValueError("write a path in the project, relative to its folder")
    return plain


ProjectPath = Annotated[str, AfterValidator(_validate_project_path)]


class Settings(BaseModel):
    """Every setting with its default. Outside Python their names are in camelCase."""

    model_config = SETTINGS_CONFIG

    model: str | None = None
    fallback_model: str | None = None
    summary_model: str | None = None
    effort: Effort | None = None
    embedding_model: str | None = None
    review: bool = False
    explain_commands: bool = False
    web_search: bool = False
    mcp_servers: dict[ServerName, McpServer] = {}
    python: str | None = None
    pytest_args: tuple[str, ...] = ()
    test_command: str | None = None
    test_folder: ProjectPath | None = None
    test_paths: tuple[ProjectPath, ...] = ()
    sandbox: Literal["auto", "bubblewrap", "sandbox-exec", "docker", "podman", "none"] = "auto"
    image: str | None = None
    full: bool = False
    try_anyway: bool = False
    build: Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = ()
    checks: tuple[str, ...] = ()
    formatter: str | None = None
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    max_steps: PositiveInt = 100
    max_cost: NonNegativeFloat = 2.0
    max_context: Annotated[int, Field(ge=4000)] = 200_000
    idle_timeout: PositiveFloat = 120
    test_timeout: PositiveFloat = 60
    regression_budget: PositiveFloat = 120
    compare_budget: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 5
    same_behaviour: bool = False
    strict: bool = False
    max_memory: PositiveInt = 4096
    max_cpu_seconds: PositiveInt = 3600
    max_processes: PositiveInt = 512
    max_cache: PositiveInt = 4096
    allow_network: tuple[Annotated[str, AfterValidator(validate_service)], ...] = ()
    allow_env: tuple[str, ...] = ()
    allow_folders: tuple[str, ...] = ()
    env_file: str | None = None
    save_on_accept: bool = True
    debug: bool = False

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that were set, even if to their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def overlaid(self, other: Self) -> Self:
        """Return these settings with what `other` has set in their place. Its lists and servers are added to ours."""
        chosen = other.chosen
        lists = {name: (*getattr(self, name), *value) for name, value in chosen.items() if isinstance(value, tuple)}
        servers = {"mcp_servers": self.mcp_servers | other.mcp_servers} if "mcp_servers" in chosen else {}
        return self.model_copy(update=chosen | lists | servers)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Read settings from outside data, in which null and the empty string mean "not set"."""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value not in (None, "")})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if to_camel(name) == "mcpServers":  # its values can be secret, so they are not quoted
                place = ".".join(str(key) for key in ("mcpServers", *problem["loc"][1:]) if key != "[key]")
                raise McpServer.explain_error(place, problem["type"], problem["msg"]) from None
            if problem["type"] != "extra_forbidden":
                message = f"The setting {to_camel(name)} cannot be {problem['input']!r}."
                raise SetupError("bad-setting", message, f"{problem['msg'].replace('Value error, w', 'W')}.") from None
            raise cls.unknown(name) from None

    @classmethod
    def names(cls) -> list[str]:
        return [to_camel(field) for field in cls.model_fields]

    @classmethod
    def unknown(cls, name: str) -> SetupError:
        near = get_close_matches(name, cls.names(), n=1)
        advice = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(cls.names())}."
        return SetupError("bad-setting", f"There is no setting named {name}.", advice)
