"""docs/reference/commands.md says all that the command line takes and gives, and nothing more."""

import argparse
import json
import re
from pathlib import Path

from proofmend.cli.arguments import parser
from proofmend.cli.task import exit_status
from proofmend.core import errors
from proofmend.core.verdict import Status, Verdict
from proofmend.session_api.results import TaskResult
from tests.support.repository import accept, stand_in_gh, with_own_git_settings

DOCS = Path(__file__).parents[2] / "docs/reference"
TEXT = (DOCS / "commands.md").read_text("utf-8")
JSON = (DOCS / "json.md").read_text("utf-8")
TOP = parser()
COMMANDS = next(action.choices for action in TOP._actions if isinstance(action, argparse._SubParsersAction))


def table(heading, text=TEXT):
    """The cells of the first one under it."""
    rows = re.search(r"(?m)(^\|.*\n)+", text[text.index(f"# {heading}\n") :])[0].splitlines()
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in rows[2:]]


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def fields_in(value, above=""):
    if isinstance(value, dict):
        return {field for name, inner in value.items() for field in fields_in(inner, f"{above}{name}.")}
    return fields_in(value[0], above) if value and isinstance(value, list) else {above.rstrip(".")}


def test_the_commands():
    assert {usage.split()[1] for row in table("Commands") for usage in code_in(row[0])} == set(COMMANDS)


def test_each_commands_options_and_whether_they_take_a_value():
    tasks = code_in(re.search(r"The \*tasks\* are (.*)", TEXT)[1])
    page = (DOCS / "settings.md").read_text("utf-8")
    settings = [flag for row in (*table("Settings", page), *table("Advanced", page)) for flag in code_in(row[1])]
    takes_a_value = {
        flag: action.nargs != 0 for c in COMMANDS.values() for action in c._actions for flag in action.option_strings
    }
    documented = set()
    for options, takers, _ in table("Options"):
        named = {*code_in(takers), *(tasks if "tasks" in takers else ())}
        commands = set(COMMANDS) - named if takers.startswith("all") else named or {""}
        flags = [option.split()[0] for option in code_in(options) or settings]
        documented |= {(command, flag) for command in commands for flag in flags}
        if code_in(options) and takers:
            assert {takes_a_value.get(flag) for flag in flags} == {" " in code_in(options)[-1]}, options
    real = {
        (name, flag)
        for name, command in {"": TOP, **COMMANDS}.items()
        for action in command._actions
        for flag in action.option_strings
    }
    assert documented == real - {("", "-h"), ("", "--help")}


def test_the_exit_statuses():
    rows = {int(status): when for status, when in table("Exit status")}
    of_verdicts = {status: exit_status(TaskResult(Verdict(status))) for status in Status}
    of_errors = {kind.exit_status for kind in vars(errors).values() if hasattr(kind, "exit_status")}
    assert set(rows) == {*of_verdicts.values(), *of_errors} == set(map(int, re.findall(r"\d+", TOP.epilog)))
    assert set(code_in(rows[0])) == {status for status, number in of_verdicts.items() if number == 0}


def test_the_json_of_every_command_and_of_an_error(project, monkeypatch, tmp_path):
    def printed(line):
        done = project.main(*line.replace("ID", conversation).split(), "--json")
        return fields_in(json.loads(done.stdout))

    with_own_git_settings(monkeypatch, tmp_path)
    stand_in_gh(monkeypatch, tmp_path)
    project.write(
        "--- a.py\ndef one(): return 2\n--- test_a.py\nimport a\ndef test_a(): assert a.one() == 1\n"
    ).commit()
    project.git("init", "-q", "--bare", tmp_path / "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    conversation = accept(project.root, {"a.py": (b"2", b"3")})

    documented = {field for row in table("Tasks", JSON) for field in code_in(row[0])}
    of_an_error = {field for field in documented if field.startswith("error.")}
    assert printed("explain") == documented - of_an_error
    plain = {re.sub(r"(?<=suspects)\..*", "", field) for field in documented - of_an_error}
    assert printed("undo --dry-run") == plain
    assert printed("trust --no-such-option") == plain | of_an_error

    rows = {line: fields for lines, fields in table("Other commands", JSON) for line in code_in(lines)}
    cheaply = {"commit": "commit --dry-run", "pr": "pr --dry-run", "doctor": "doctor --python no/python"}
    cheaply["setup"] = "setup ollama:any --keep-model"
    for line in sorted(rows, key=lambda line: "--delete" in line):
        expected = {*code_in(rows[line]), *(plain if "those of a task" in rows[line] else ())}
        assert printed(cheaply.get(line, line)) == expected, line
    with_json = {name for name, command in COMMANDS.items() if "--json" in command._option_string_actions}
    assert with_json == {
        "undo",
        *code_in(re.search(r"The \*tasks\* are (.*)", TEXT)[1]),
        *(line.split()[0] for line in rows),
    }
