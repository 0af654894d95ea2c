"""Reads tool arguments as models send them: often as JSON text, or as one item where a list belongs.

The tool's JSON Schema decides. A value that is of a type which the schema allows is never reinterpreted.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Schema = Mapping[str, Any]
_DEEPEST = 32  # a schema can refer to itself
_TYPES: dict[type, set[str]] = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}


def read_argument_object(given: object) -> dict[str, Any]:
    """Return a call's arguments, which may have come as JSON text. What is no object stands for no arguments."""
    arguments = _decode(given)
    return arguments if isinstance(arguments, dict) else {}


def coerce_arguments(arguments: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Return the arguments in the types of the schema. What cannot be converted is left for validation to refuse."""
    return _coerce_fields(arguments, schema, schema, _DEEPEST)


def _coerce(value: object, schema: object, top: Schema, depth: int) -> object:
    choices = _list_choices(schema, top, depth)
    if not choices or not all(map(_types_of, choices)):
        return value
    decoded = _decode(value)
    for candidate in (value, decoded):
        if fitting := [choice for choice in choices if _types_of(choice) & _TYPES.get(type(candidate), set())]:
            return _coerce_parts(candidate, fitting[0], top, depth - 1) if len(fitting) == 1 else candidate
    array = next((choice for choice in choices if "array" in _types_of(choice)), None)
    if decoded is None:
        return None
    if array is None:
        return value
    # Text in brackets that is not JSON was meant as a list, and would be misread as one item.
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return value
    return _coerce_parts([] if value == "" else [value], array, top, depth - 1)


def _coerce_parts(value: object, schema: Schema, top: Schema, depth: int) -> object:
    if isinstance(value, dict):
        return _coerce_fields(value, schema, top, depth)
    if isinstance(value, list):
        places = dict(enumerate(schema.get("prefixItems", ())))
        return [_coerce(item, places.get(index, schema.get("items")), top, depth) for index, item in enumerate(value)]
    return value


def _coerce_fields(given: Mapping[str, Any], schema: Schema, top: Schema, depth: int) -> dict[str, Any]:
    """Convert each field. A null stands for the default, in an optional field that cannot be null."""
    fields = {}
    for name, value in given.items():
        field = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
        types = [_types_of(choice) for choice in _list_choices(field, top, depth)]
        fields[name] = _coerce(value, field, top, depth)
        refuses_null = types and all(each and "null" not in each for each in types)
        if fields[name] is None and refuses_null and name not in schema.get("required", ()):
            del fields[name]
    return fields


def _list_choices(schema: object, top: Schema, depth: int) -> list[Schema]:
    """Return the alternatives that a schema allows, with references followed. An empty one allows anything."""
    if not isinstance(schema, dict) or depth <= 0:
        return [{}]
    if "$ref" in schema:
        definitions = top.get("$defs") or top.get("definitions") or {}
        return _list_choices(definitions.get(str(schema["$ref"]).rpartition("/")[2]), top, depth // 2)
    if union := schema.get("anyOf") or schema.get("oneOf"):
        return [choice for member in union for choice in _list_choices(member, top, depth - 1)]
    return [schema]


def _types_of(schema: Schema) -> set[str]:
    named = schema.get("type", ())
    return {named} if isinstance(named, str) else set(named)


def _decode(value: object) -> object:
    """Return the value that JSON text stands for. Anything else is returned as it is."""
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value
