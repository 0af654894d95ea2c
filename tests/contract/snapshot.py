"""These functions compare the public contract with the files in `snapshots/`."""

import json
import os
from pathlib import Path

_FOLDER = Path(__file__).with_name("snapshots")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def load_snapshot(name, current):
    """Return the recorded value. With RECORD_CONTRACT=1, `current` is recorded first."""
    file = _FOLDER / f"{name}.json"
    if os.environ.get("RECORD_CONTRACT") == "1":
        file.write_text(json.dumps(current, indent=1) + "\n", "utf-8")
    return json.loads(file.read_text("utf-8"))


def assert_only_grew(name, current):
    """Fail if anything in the snapshot is gone or has changed. Additions pass."""
    current = json.loads(json.dumps(current))
    breaks = list(find_breaks(load_snapshot(name, current), current, name))
    assert not breaks, "\n".join(breaks)


def find_breaks(old, new, path):
    """Yield a sentence for each way in which `new` would break a user of `old`.

    Objects may gain keys, an `enum` may gain values, and `required` may only lose them. All else must be equal.
    """
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield f"{path} was {old!r}, and is now {new!r}."
        return
    for name in sorted(set(new.get("required", ())) - set(old.get("required", ()))):
        yield f"{path} now requires {name}."
    for key, value in old.items():
        if key == "required":
            continue
        if key not in new:
            yield f"{path}.{key} is gone."
        elif key == "enum":
            yield from (f"{path} no longer takes {choice!r}." for choice in value if choice not in new[key])
        elif key != "default":
            yield from find_breaks(value, new[key], f"{path}.{key}")
        elif value != new[key]:
            yield f"The default of {path} was {value!r}, and is now {new[key]!r}."


def describe_types(value):
    """Replace each value in JSON data with the name of its type. The first item of an array stands for all."""
    if isinstance(value, dict):
        return {key: describe_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return {"type": "array", "items": describe_types(value[0])} if value else {"type": "array"}
    return _TYPE_NAMES[type(value)]


def describe_result(result):
    """Return the types of a JSON result, with the values that programs branch on."""
    codes = {"verdict": result.get("verdict"), "applied": result.get("applied")}
    return {**codes, "error": result.get("error", {}).get("code"), "fields": describe_types(result)}


def simplify_schema(schema, definitions=None):
    """Return a JSON schema without its prose, and without the class names that titles and references hold."""
    if isinstance(schema, list):
        return [simplify_schema(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = schema.get("$defs", definitions)
    if "$ref" in schema:
        return simplify_schema(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {
        key: simplify_schema(value, definitions)
        for key, value in schema.items()
        if key != "$defs" and not (key in ("title", "description") and isinstance(value, str))
    }
