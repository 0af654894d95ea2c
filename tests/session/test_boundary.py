"""Whatever crosses the session's boundary can be sent to another process as JSON."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Union, get_args, get_origin, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ConfigDict, TypeAdapter

from proofmend.core import events
from proofmend.session_api import client, requests, results
from proofmend.workspace.draft import Change, Draft

AS_JSON = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
VALUE_TYPES = [
    *get_args(events.Event),
    *(
        kind
        for module in (client, requests, results)
        for _, kind in inspect.getmembers(module, dataclasses.is_dataclass)
        if kind.__module__ == module.__name__
    ),
]
NAMES = st.text("abc/.é", min_size=1, max_size=6)
SIMPLE = {
    Draft: st.dictionaries(NAMES, st.builds(Change, st.binary(), st.none() | st.binary()), max_size=2).map(Draft),
    Path: NAMES.map(Path),
    object: NAMES | st.booleans(),
    float: st.floats(0, 100),
    str: NAMES,
}


def values_of(kind):
    """Every field is filled in, also those that have a default."""
    if kind in SIMPLE:
        return SIMPLE[kind]
    if dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return st.builds(kind, **{field.name: values_of(hints[field.name]) for field in dataclasses.fields(kind)})
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return st.one_of(map(values_of, arguments))
    if origin is tuple and arguments[-1] is not ...:
        return st.tuples(*map(values_of, arguments))
    if origin in (tuple, list):
        return st.lists(values_of(arguments[0]), max_size=2).map(origin)
    if origin in (dict, Mapping):
        return st.dictionaries(*map(values_of, arguments), max_size=2)
    return NAMES.map(kind) if inspect.isclass(kind) and kind.__base__ is str else st.from_type(kind)


@pytest.mark.parametrize("kind", VALUE_TYPES, ids=lambda kind: kind.__name__)
@settings(max_examples=5)
@given(data=st.data())
def test_a_value_comes_back_from_json_as_it_was(kind, data):
    value, adapter = data.draw(values_of(kind)), TypeAdapter(list[kind], config=AS_JSON)
    assert adapter.validate_json(adapter.dump_json([value], warnings="error")) == [value]
