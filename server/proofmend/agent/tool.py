"""A tool is an async function. Its docstring is its description, and its signature is its schema."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import ConfigDict, ValidationError, create_model

from proofmend.agent.permissions import PermissionTarget
from proofmend.core.errors import ProofmendError
from proofmend.model.protocol import ToolSpec

current_call: ContextVar[str] = ContextVar("current_call")
"""The id of the call that a tool is carrying out."""


class ToolError(ProofmendError):
    """Goes back to the model, which can do better next time."""

    def __init__(self, message: str) -> None:
        super().__init__("tool-error", message)


@dataclass(frozen=True)
class ToolTraits:
    """How a tool's calls are carried out."""

    subjects: Callable[[Any, Mapping[str, Any]], list[PermissionTarget]] = lambda context, arguments: [
        PermissionTarget("")
    ]
    """Gives what permission rules can match in a call, from the tool's context and the call's arguments."""
    permission_group: str | None = None
    """Another tool, whose rules hold for this one too."""
    only_reads: bool = False
    """It changes nothing and needs nothing to itself, so it can run beside others, and before the reply has ended."""
    is_costly: bool = False
    """It is not begun before the reply has ended, even if it only reads."""
    ends_turn: bool = False
    """Its first argument is the model's last word."""
    longest_result: int = 30_000


class Tool(Protocol):
    """A `FunctionTool`, or one whose schema and work are another program's."""

    spec: ToolSpec
    traits: ToolTraits

    def subjects(self, arguments: Mapping[str, object]) -> list[PermissionTarget]: ...

    async def call(self, arguments: Mapping[str, object]) -> str: ...


class FunctionTool:
    def __init__(
        self,
        function: Callable[..., Awaitable[str]],
        context: object,
        conduct: ToolTraits,
        without: Collection[str] = (),
    ) -> None:
        """`context` is passed as the function's first argument. The model gives the others, but for those `without`."""
        self.traits = conduct
        self._function = function
        self._context = context
        _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in parameters
            if p.name not in without
        }
        self._arguments = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
        schema = self._arguments.model_json_schema()
        description = " ".join((function.__doc__ or "").split())
        self.spec = ToolSpec(function.__name__, description, _compact(schema, schema.get("$defs", {})))

    def subjects(self, arguments: Mapping[str, object]) -> list[PermissionTarget]:
        return self.traits.subjects(self._context, self._parsed(arguments))

    async def call(self, arguments: Mapping[str, object]) -> str:
        return await self._function(self._context, **self._parsed(arguments))

    def _parsed(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        try:
            return dict(self._arguments.model_validate(arguments))
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            takes = ", ".join(self._arguments.model_fields)
            raise ToolError(f"Wrong arguments ({problems}). {self.spec.name} takes: {takes}.") from None


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Schemas are sent with every request, so they hold only what tells the model something."""
    kinds = [kind for kind in schema.get("anyOf", ()) if kind != {"type": "null"}]
    if len(kinds) == 1:
        schema = {**schema, **kinds[0], "anyOf": None}
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    unsaid = ("title", "default", "$defs", "additionalProperties")
    compact = {key: value for key, value in schema.items() if key not in unsaid and value is not None}
    if "properties" in schema:
        compact["properties"] = {name: _compact(field, definitions) for name, field in schema["properties"].items()}
    if "items" in schema:
        compact["items"] = _compact(schema["items"], definitions)
    for key in compact.keys() & {"anyOf", "oneOf", "prefixItems"}:
        compact[key] = [_compact(kind, definitions) for kind in schema[key]]
    return compact
