"""What providers take of tools: their number, names and schemas."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from proofmend.extensions.schemas import portable
from proofmend.tasks.agent_run.extensions import MOST_TOOLS
from proofmend.tools.registry import tools_for

TEXT = {"type": "string"}


def test_our_own_tools_are_portable_and_leave_room_for_the_extensions():
    specs = [tool.spec for tool in tools_for("edit", None)]
    assert len(specs) + MOST_TOOLS <= 128
    for spec in specs:
        assert re.fullmatch(r"\w{1,64}", spec.name, re.ASCII)
        assert (bool(spec.description), portable(spec.schema)) == (True, spec.schema)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [TEXT]}, {"type": "array", "prefixItems": [TEXT], "items": {}}),
        ({"anyOf": [{"type": "array"}, TEXT]}, {"anyOf": [{"type": "array", "items": {}}, TEXT]}),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, {"type": "number", "minimum": 0}),
        ({"type": "any", "required": True, "description": "Whatever."}, {"description": "Whatever."}),
        ({"type": "object", "properties": []}, {"type": "object"}),
        ({"properties": {"type": TEXT, "$deep": TEXT}}, {"properties": {"type": TEXT, "$deep": TEXT}}),
    ],
)
def test_an_argument_is_mended_at_any_depth(written, sent):
    def around(schema):
        return {"type": "object", "properties": {"a": {"type": "array", "items": schema}}, "$defs": {"B": schema}}

    assert portable(around(written)) == around(sent)


def test_the_arguments_of_a_choice_at_the_top_are_kept():
    definitions = {"ById": {"properties": {"id": TEXT}, "required": ["id"]}}
    schema = {
        "$defs": definitions,
        "oneOf": [{"$ref": "#/$defs/ById"}, {"properties": {"title": TEXT, "$top": TEXT}}],
        "allOf": [{"properties": {"board": TEXT}, "required": ["board"]}],
    }
    arguments = dict.fromkeys(("id", "title", "board"), TEXT)
    assert portable(schema) == {"type": "object", "properties": arguments, "required": ["board"], "$defs": definitions}


WORDS = st.sampled_from(
    [
        "type",
        "array",
        "items",
        "properties",
        "required",
        "anyOf",
        "allOf",
        "$ref",
        "$defs",
        "enum",
        "minimum",
        "maxItems",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["array", "object", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=60)
@given(JSON)
def test_whatever_a_server_sends_is_made_valid(anything):
    Draft202012Validator.check_schema(portable({"properties": {"a": anything}, "anyOf": [anything]}))


def test_the_definitions_of_an_earlier_draft_get_their_new_name_and_are_still_found():
    def schema_with(key):
        uses = {"owner": {"$ref": f"#/{key}/Name"}, "definitions": {"type": "array", "items": TEXT}}
        uses["term"] = {"$ref": "#/properties/definitions/items"}
        return {"type": "object", "properties": uses, key: {"Name": TEXT}}

    assert portable(schema_with("definitions")) == schema_with("$defs")
