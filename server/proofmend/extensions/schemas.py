"""Rewrites another program's schema in a form that providers accept. One that they refuse would fail every request.

It is rebuilt from the keywords that are well formed in JSON Schema 2020-12, so it can allow more than the original. The
tool itself still checks its arguments.
"""

import re
from collections.abc import Mapping
from typing import Any

Schema = dict[str, Any]

_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_CHOICES = ("anyOf", "oneOf", "allOf")
_OLD_DEFINITIONS = re.compile(r"(?<!/properties)/definitions/")
"""Earlier drafts of JSON Schema had this name for `$defs`."""
_PLAIN: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("$ref", "description", "format", "pattern"), (str,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), (int,)),
    **dict.fromkeys(("const", "default"), (str, int, float, bool, list, dict)),
    "enum": (list,),
}


def portable(schema: Mapping[str, object]) -> Schema:
    """Return the rewritten schema. Raise `ValueError`, with the reason, if a required argument cannot be offered."""
    whole = _rebuild(schema)
    # The top must be a plain object, so what it refers to or chooses among lends it their arguments.
    parts = [_follow_reference(part, whole) for part in (whole, *whole.get("allOf", ()))]
    choices = [_follow_reference(choice, whole) for key in ("anyOf", "oneOf") for choice in parts[0].get(key, ())]
    arguments = {name: value for part in (*choices, *parts) for name, value in part.get("properties", {}).items()}
    required = list(dict.fromkeys(name for part in parts for name in part.get("required", ())))
    if unfit := [name for name in required if not _ARGUMENT.fullmatch(name)]:
        raise ValueError(f"providers refuse an argument named {unfit[0]}")
    return {
        "type": "object",
        "properties": {name: value for name, value in arguments.items() if _ARGUMENT.fullmatch(name)},
        **({"required": required} if required else {}),
        **{key: whole[key] for key in ("$defs", "additionalProperties") if key in whole},
    }


def _follow_reference(part: Schema, whole: Schema) -> Schema:
    place, _, name = part.get("$ref", "").removeprefix("#/").partition("/")
    target: Schema = whole.get(place, {}).get(name, {}) if place == "$defs" else {}
    return target | part


def _rebuild(given: object) -> Schema:
    if not isinstance(given, Mapping):
        return {}
    schema = {key: value for key, value in given.items() if type(value) in _PLAIN.get(key, ())}
    named = given.get("type")
    if types := [name for name in _TYPES if name in (named if isinstance(named, list) else [named])]:
        schema["type"] = types if len(types) > 1 else types[0]
    if "$ref" in schema:
        schema["$ref"] = _OLD_DEFINITIONS.sub("/$defs/", schema["$ref"])
    for key, new_key in (("properties", "properties"), ("definitions", "$defs"), ("$defs", "$defs")):
        if isinstance(given.get(key), Mapping):
            schema.setdefault(new_key, {}).update((name, _rebuild(value)) for name, value in given[key].items())
    for key in (*_CHOICES, "prefixItems"):
        if isinstance(given.get(key), list) and given[key]:
            schema[key] = list(map(_rebuild, given[key]))
    if isinstance(required := given.get("required"), list):
        schema["required"] = list(dict.fromkeys(name for name in required if isinstance(name, str)))
    if (others := given.get("additionalProperties")) is not None:
        schema["additionalProperties"] = others if isinstance(others, bool) else _rebuild(others)
    if isinstance(items := given.get("items"), list) and items:  # a tuple, as earlier drafts wrote it
        schema["prefixItems"] = list(map(_rebuild, items))
    if "array" in types or items:  # OpenAI refuses an array without
        schema["items"] = _rebuild(items)
    return schema
