"""The table in docs/reference/settings.md is what the code does."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic.alias_generators import to_snake

from proofmend.cli.arguments import parser
from proofmend.cli.inputs import settings_of
from proofmend.core.configuration import Configuration, user_file
from proofmend.core.errors import SetupError
from proofmend.core.model_names import CHEAP_MODEL, DEFAULT_MODEL
from proofmend.core.settings import Settings
from proofmend.core.trust import set_trust

TEXT = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text("utf-8")
ROWS = {
    name: dict(zip(("option", "default", "untrusted", "meaning"), map(str.strip, cells.split("|")), strict=True))
    for name, cells in re.findall(r"(?m)^\| `(\w+)` \|(.*)\|$", TEXT)
}
SAMPLES = {
    "testPaths": ["other"],
    "sandbox": "none",
    "effort": "max",
    "allowNetwork": ["localhost:1"],
    "mcpServers": {"a": {"command": "b"}},
}


def default_of(name):
    return getattr(Settings(), to_snake(name))


def another_value(name):
    """For a limit, a higher one."""
    if isinstance(default := default_of(name), bool):
        return not default
    if isinstance(default, int | float):
        return int(default) + 1
    return SAMPLES.get(name, ["/other"] if default == () else "other")


def takes_effect(root, name, value, confined=True):
    toml = "{a = {command = 'b'}}" if name == "mcpServers" else json.dumps(value)
    (root / "pyproject.toml").write_text(f"[tool.proofmend]\n{name} = {toml}\n")
    notices = []
    settings = Configuration(root, Settings(), notices.append, confined).settings()
    took = getattr(settings, to_snake(name)) != default_of(name)
    assert [f"sets {name}, which is ignored" in notice.text for notice in notices] == ([] if took else [True])
    return took


def test_each_setting_has_a_row_with_its_default():
    def written(value):
        return "" if value in (None, ()) else json.dumps(value).strip('"').removesuffix(".0")

    assert {name: row["default"] for name, row in ROWS.items()} == {n: written(default_of(n)) for n in Settings.names()}
    assert f"`{DEFAULT_MODEL}`" in ROWS["model"]["meaning"]
    assert f"`{CHEAP_MODEL}`" in ROWS["summaryModel"]["meaning"]
    sandboxes = get_args(Settings.model_fields["sandbox"].annotation)
    assert tuple(re.findall("`(.+?)`", ROWS["sandbox"]["meaning"])) == sandboxes


def test_each_option_sets_its_setting_and_none_is_missing():
    commands = parser()
    has_option = {name for name in ROWS if hasattr(commands.parse_args(["fix"]), to_snake(name))}
    assert has_option == {name for name, row in ROWS.items() if row["option"]}
    for name in has_option:
        value = another_value(name)
        words = [] if isinstance(value, bool) else value if isinstance(value, list) else [str(value)]
        given = settings_of(commands.parse_args(["fix", ROWS[name]["option"].strip("`"), *words]))
        assert {other for other in ROWS if getattr(given, to_snake(other)) != default_of(other)} == {name}


def test_an_untrusted_project_sets_only_what_the_table_says_and_a_trusted_one_anything(tmp_path):
    def reach(name):
        if takes_effect(tmp_path, name, value := another_value(name)):
            return "yes" if takes_effect(tmp_path, name, value, confined=False) else "in a sandbox"
        if type(value) is int and takes_effect(tmp_path, name, value - 2):
            return "only lower"
        is_free_text = value == "other"
        return "only `none`" if is_free_text and takes_effect(tmp_path, name, "none") else "no"

    assert {name: reach(name) for name in ROWS} == {name: row["untrusted"] for name, row in ROWS.items()}
    set_trust(tmp_path, True)
    assert set(map(reach, ROWS)) == {"yes"}


def test_the_users_own_file_is_not_passed_over_when_it_cannot_be_read(tmp_path):
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_text('deny = ["run_command"]\n', "utf-16")  # as Windows PowerShell's `>` writes it
    with pytest.raises(SetupError, match=r"config\.toml cannot be read: it is not UTF-8"):
        Configuration(tmp_path, Settings(), print).settings()


@pytest.mark.parametrize("name", ["model", "fallbackModel", "summaryModel"])
def test_a_short_name_is_kept_since_a_gateway_may_have_a_model_of_that_name(name):
    assert getattr(Settings.parse({name: "sonnet"}), to_snake(name)) == "sonnet"


def test_the_defaults_that_help_names_are_the_real_ones(capsys):
    with pytest.raises(SystemExit):
        parser().parse_args(["fix", "--help"])
    options = re.split(r"\n  --", capsys.readouterr().out)[1:]
    named = {text.split()[0]: found[1] for text in options if (found := re.search(r"\(default:\s+(\d+)\)", text))}
    assert "max-cost" in named
    assert all(float(value) == default_of(option.replace("-", "_")) for option, value in named.items())
