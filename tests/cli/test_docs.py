"""The references cannot drift from the code."""

import re
from pathlib import Path

from pydantic.alias_generators import to_camel

from proofmend.core.settings import Settings
from proofmend.tasks.outcome import Outcome, as_json

DOCS = Path(__file__).parents[2] / "docs"


def test_every_setting_is_listed_with_its_default():
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \|[^|]*\| ?([^|]*?) ?\|", (DOCS / "settings.md").read_text()))
    defaults = {to_camel(name): value for name, value in Settings()}
    assert rows == {
        name: "" if value in (None, ()) else str(value).lower().removesuffix(".0") for name, value in defaults.items()
    }


def test_every_option_and_json_field_is_mentioned(project):
    text = (DOCS / "commands.md").read_text() + (DOCS / "settings.md").read_text()
    helps = "".join(project.run(command, "--help").stdout for command in ("fix", "verify", "undo", "trust"))
    words = {*re.findall(r"--[a-z-]+[a-z]", helps), *(f"`{field}`" for field in as_json(None, Outcome()))}
    assert {word for word in words if word not in text} == {"--help"}
