"""Writes `src/protocol.generated.ts` from the JSON schemas of the server's types.

Run it with the Python that has Proofmend installed. `tests/lsp/test_clients.py` fails while the file is out of date.
"""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from proofmend.lsp import protocol
from proofmend.lsp.event_encoding import WIRE_MODELS

OUTPUT = Path(__file__).parent / "src/protocol.generated.ts"
_HEADER = """\
// Generated from server/proofmend/lsp/protocol.py and event_encoding.py. Do not edit it.
// To make it again, run: .venvs/dev/bin/python vscode-client/generate_protocol.py"""
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}

Schema = dict[str, Any]


def generate() -> str:
    """Return the text of the TypeScript module."""
    pairs = [*protocol.REQUESTS.values(), *protocol.MODEL_REQUESTS.values()]
    models = [*WIRE_MODELS.values(), *(model for pair in pairs for model in pair)]
    schemas = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    del schemas[protocol.WireEvent.__name__]  # the union of the events takes the place of their base
    parameters = {given.__name__ for given, _ in protocol.REQUESTS.values()}
    events = "".join(f"\n  | {model.__name__}" for model in WIRE_MODELS.values())
    requests = "".join(
        f"  {method.removeprefix('proofmend/')}: [{given.__name__}, {result.__name__}];\n"
        for method, (given, result) in protocol.REQUESTS.items()
    )
    parts = [
        _HEADER,
        f"export const PROTOCOL = {protocol.VERSION};",
        f"/** The parameters and the result of each request. */\nexport interface Requests {{\n{requests}}}",
        f"export type Event ={events};",
        *(_declare(name, schema, name in parameters) for name, schema in schemas.items()),
    ]
    return "\n\n".join(parts) + "\n"


def _declare(name: str, schema: Schema, is_parameter: bool) -> str:
    if schema.get("properties") == {}:
        return f"export type {name} = Record<string, never>;"
    if "properties" not in schema:
        return f"export type {_rename(name)} = {_translate(schema)};"
    lines = [f"export interface {_rename(name)} {{"]
    for field, kind in schema["properties"].items():
        # A client may leave out whatever has a default. The server leaves out only what defaults to null.
        if "default" in kind and (is_parameter or kind["default"] is None):
            lines.append(f"  {field}?: {_translate(kind).removesuffix(' | null')};")
        else:
            lines.append(f"  {field}: {_translate(kind)};")
    return "\n".join([*lines, "}"])


def _translate(schema: Schema) -> str:
    """Return the TypeScript for a type. Any kind of schema that the protocol has not used so far is an error."""
    match schema:
        case {"$ref": reference}:
            return _rename(reference.rpartition("/")[2])
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": options}:
            return " | ".join(map(_translate, options))
        case {"type": "array", "items": item}:
            return f"({text})[]" if " | " in (text := _translate(item)) else f"{text}[]"
        case {"type": "object", "additionalProperties": True}:
            return "Record<string, unknown>"
        case {"type": "object", "additionalProperties": value}:
            return f"Record<string, {_translate(value)}>"
    return _SCALARS[schema["type"]]


def _rename(name: str) -> str:
    """Drop the prefix that keeps a type apart from the server's own, such as `WireVerdict` from `Verdict`."""
    return name.removeprefix("Wire")


if __name__ == "__main__":
    OUTPUT.write_text(generate(), "utf-8", newline="\n")
