"""A tool is an async function. Its docstring is its description, and its signature is its schema."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic import ConfigDict, ValidationError, create_model

from proofmend.core.errors import ProofmendError
from proofmend.model.messages import ToolSpec


class ToolError(ProofmendError):
    """Goes back to the model, which can do better next time."""

    def __init__(self, message: str) -> None:
        super().__init__("tool-error", message)


class Tool:
    def __init__(self, function: Callable[..., Awaitable[str]], context: object, ends_turn: bool = False) -> None:
        """`context` is passed as the function's first argument, and the model gives the others."""
        self.name = function.__name__
        self.ends_turn = ends_turn
        self._function = function
        self._context = context
        _, *parameters = inspect.signature(function).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @property
    def spec(self) -> ToolSpec:
        schema = self._arguments.model_json_schema()
        properties = {name: _compact(field) for name, field in schema["properties"].items()}
        description = " ".join((self._function.__doc__ or "").split())
        required = {"required": schema["required"]} if "required" in schema else {}
        return ToolSpec(self.name, description, {"type": "object", "properties": properties, **required})

    async def call(self, arguments: Mapping[str, object]) -> str:
        try:
            parsed = self._arguments.model_validate(arguments)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            takes = ", ".join(self._arguments.model_fields)
            raise ToolError(f"Wrong arguments ({problems}). {self.name} takes: {takes}.") from None
        return await self._function(self._context, **dict(parsed))


def _compact(field: dict[str, Any]) -> dict[str, Any]:
    """Schemas are sent with every request, so they hold only what tells the model something."""
    kinds = [kind for kind in field.get("anyOf", ()) if kind != {"type": "null"}]
    merged = {**field, **kinds[0]} if len(kinds) == 1 else field
    unsaid = ("title", "default", "anyOf") if len(kinds) == 1 else ("title", "default")
    return {key: value for key, value in merged.items() if key not in unsaid}
