"""A tool is an async function. Its docstring is its description, and its signature is its schema."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from proofmend.agent.permissions import PermissionTarget
from proofmend.core.arguments import coerce_arguments
from proofmend.core.errors import ProofmendError
from proofmend.core.images import Image
from proofmend.model.protocol import ToolSpec

Arguments = Mapping[str, Any]
ToolFunction = Callable[..., Awaitable["str | ImageResult"]]

current_call: ContextVar[str] = ContextVar("current_call")
"""The id of the call that a tool is carrying out."""


@dataclass(frozen=True)
class ImageResult:
    """What a tool returns to show the model images. A sentence that names each is added to the text."""

    images: list[Image]
    text: str = ""


class ToolError(ProofmendError):
    """A tool's failure. Its message goes back to the model, which can then correct its call."""

    def __init__(self, message: str) -> None:
        super().__init__("tool-error", message)


@dataclass(frozen=True)
class ToolTraits:
    """The facts about a tool that decide how its calls are checked and run."""

    targets: Callable[[Any, Arguments], list[PermissionTarget]] = lambda context, arguments: [PermissionTarget("")]
    """Returns what permission rules can match in a call, given the tool's context and the call's arguments."""
    permission_group: str | None = None
    """The name of another tool, whose rules hold for this one too."""
    only_reads: bool = False
    """The tool changes nothing and needs no lock, so it can run beside others, and before the reply has ended."""
    is_costly: bool = False
    """The tool is not started before the reply has ended, even if it only reads."""
    ends_turn: bool = False
    """A call ends the turn, and its first argument is the model's final message."""
    longest_result: int = 30_000


class Tool(Protocol):
    """Anything that the model can call: a `FunctionTool`, or the tool of an MCP server."""

    spec: ToolSpec
    traits: ToolTraits

    def targets(self, arguments: Arguments) -> list[PermissionTarget]: ...

    async def call(self, arguments: Arguments) -> str | ImageResult: ...


class FunctionTool:
    """A tool made from an async function. It checks the model's arguments against the function's signature."""

    def __init__(self, function: ToolFunction, context: Any, traits: ToolTraits, omit: Collection[str] = ()) -> None:
        """`context` is passed as the first argument. The model gives the others, except those named in `omit`."""
        self.traits = traits
        self._function = function
        self._context = context
        # A closure is new in each turn, and remembering it would keep all of that turn alive.
        is_lasting = inspect.isfunction(function) and not function.__closure__
        self._arguments, schema = (_recall_arguments if is_lasting else _describe_arguments)(function, tuple(omit))
        self._schema = schema
        description = " ".join((function.__doc__ or "").split())
        self.spec = ToolSpec(function.__name__, description, _compact(schema, schema.get("$defs", {})))

    def targets(self, arguments: Arguments) -> list[PermissionTarget]:
        return self.traits.targets(self._context, self._parse(arguments))

    async def call(self, arguments: Arguments) -> str | ImageResult:
        return await self._function(self._context, **self._parse(arguments))

    def _parse(self, arguments: Arguments) -> dict[str, Any]:
        with suppress(ValidationError):
            return dict(self._arguments.model_validate(arguments))
        try:
            return dict(self._arguments.model_validate(coerce_arguments(arguments, self._schema)))
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            takes = ", ".join(self._arguments.model_fields)
            raise ToolError(f"Wrong arguments ({problems}). {self.spec.name} takes: {takes}.") from None


def _describe_arguments(function: ToolFunction, omit: tuple[str, ...]) -> tuple[type[BaseModel], dict[str, Any]]:
    _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    offered = [p for p in parameters if p.name not in omit]
    fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in offered}
    model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
    return model, model.model_json_schema()


_recall_arguments = cache(_describe_arguments)


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Remove from a schema all that tells the model nothing, since schemas are sent with every request."""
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
