"""Tool arguments as models really send them."""

import json
from typing import Any

import pytest
from pydantic import BaseModel

from proofmend.agent.tool import FunctionTool, ToolError, ToolTraits
from tests.support.fake_provider import call


class Place(BaseModel):
    path: str
    lines: list[int] = []


async def sample(
    context,
    text: str | None = "",
    names: list[str] | None = None,
    place: Place | None = None,
    places: tuple[Place, ...] = (),
    count: int = 1,
    is_on: bool = False,
    either: str | list[str] = "",
    anything: Any = None,
) -> str:
    """Takes every kind of argument."""


def parse(**arguments):
    # A null as text has all the arguments looked at.
    traits = ToolTraits(targets=lambda context, parsed: parsed)
    return FunctionTool(sample, None, traits).targets({"count": "null", **arguments})


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("names", '["a", "[1]"]', ["a", "[1]"]),
        ("names", "test_a.py::test_a[1]", ["test_a.py::test_a[1]"]),
        ("names", "5", ["5"]),
        ("names", "null", None),
        ("place", '{"path": "null", "lines": "[1, 2]"}', Place(path="null", lines=[1, 2])),
        ("places", {"path": "a", "lines": 3}, (Place(path="a", lines=[3]),)),
        ("places", '{"path": "a"}', (Place(path="a"),)),
        ("places", ['{"path": "a"}'], (Place(path="a"),)),
        ("count", "5", 5),
        ("count", None, 1),
        ("is_on", "true", True),
    ],
)
def test_json_text_and_single_items_are_read(name, given, meant):
    assert parse(**{name: given})[name] == meant


@pytest.mark.parametrize("name", ["text", "either", "anything"])
@pytest.mark.parametrize("text", ['["a"]', "null", '"quoted"', "5", ""])
def test_a_real_string_is_never_altered(name, text):
    assert parse(**{name: text})[name] == text


@pytest.mark.parametrize("arguments", [{"names": "['a', 'b']"}, {"count": "many"}, {"place": "[1]"}, {"other": "1"}])
def test_what_cannot_be_read_is_still_refused(arguments):
    with pytest.raises(ToolError, match="Wrong arguments"):
        parse(**arguments)


async def test_the_whole_object_may_be_json_text(project, model):
    model.will([call("read_file") | {"input": json.dumps({"path": "a.py"})}], ["Read."])
    await project.write("--- a.py\nANSWER = 42\n").say("Read a.py.", mode="ask", model="openai:stand-in")
    assert "ANSWER = 42" in json.dumps(model.requests[-1])
