"""No message that can reach an editor tells its user to pass an option."""

import argparse
import ast
import re
from pathlib import Path

import pytest

import proofmend
from proofmend.acp import wording as acp_wording
from proofmend.cli.arguments import parser
from proofmend.core import events
from proofmend.core.errors import BlockedError
from proofmend.core.settings import Settings
from proofmend.core.usage import Usage
from proofmend.core.verdict import Status, Verdict
from proofmend.lsp.event_encoding import encode_event
from proofmend.lsp.protocol import VERSION
from proofmend.lsp.wording import reword, reword_answer
from tests.support.editor import Panel

SOURCE = Path(proofmend.__file__).parent
NEVER_IN_AN_EDITOR = ("cli", "mcp", "acp", "lsp/wording.py", "session_api/editor_wording.py")


def options_and_commands():
    (commands,) = [action.choices for action in parser()._actions if isinstance(action, argparse._SubParsersAction)]
    options = {name for command in commands.values() for name in command._option_string_actions if name[1] == "-"}
    return options, set(commands)


def messages_in(file):
    """Yield each string of several words that is no docstring, with X for whatever is put into it."""
    nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
    skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in skipped:
            yield node.value


@pytest.mark.parametrize("reword", [reword, acp_wording.reword], ids=["lsp", "acp"])
def test_every_message_in_the_source_is_in_an_editors_words_once_it_is_reworded(reword):
    options, commands = options_and_commands()
    left = []
    for file in sorted(SOURCE.rglob("*.py")):
        if (name := file.relative_to(SOURCE).as_posix()).startswith(NEVER_IN_AN_EDITOR):
            continue
        for message in filter(lambda text: " " in text and not text.startswith('--test-command "'), messages_in(file)):
            text = reword(message)
            own_options = options & set(re.findall(r"(?<![\w-])--[\w-]+", re.sub(r"`.*?`", "", text)))
            own_commands = commands & set(re.findall(r"\bproofmend (\w+)", text))
            if own_options or (own_commands and "in a terminal" not in text):
                left.append(f"{name}: {text}")
            left += [
                f"{name}: {each}"
                for each in re.findall(r"the (\w+) setting\)", message)
                if each not in Settings.names()
            ]
    assert left == [], "Write it as `--max-cost (the maxCost setting)`, or add a rule to editor_wording.py."


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("stopped at its limit of $2 (--max-cost)", "stopped at its limit of $2 (the maxCost setting)"),
        ("Correct --env-file (the envFile setting).", "Correct the envFile setting."),
        ("Check --model and OLLAMA_HOST.", "Check the model setting and OLLAMA_HOST."),
        ("Install it, or choose another --sandbox.", "Install it, or choose another sandbox in the settings."),
        (
            BlockedError("", "allowFolders", "/my data").next_step,
            "To allow it, add '/my data' to the allowFolders setting.",
        ),
        ('Name it, as in --test-command "python x".', 'Name it, as in "python x".'),
        ("`uv sync --python 3.12` failed: unrecognized arguments: --model", None),
    ],
)
def test_an_option_becomes_its_setting_and_another_programs_is_left(message, reworded):
    assert reword(message) == (reworded or message)


def test_our_own_words_are_reworded_wherever_they_are_sent_and_the_models_are_not():
    said = "Name another with --python."
    verdict = Verdict(Status.FAILED).with_notes(said)
    halt = events.Halt(events.HaltCode.LIMIT, said)
    for event in (events.Notice(said), events.Stopped("", said), events.Finished("", halt, verdict, said)):
        assert "--" not in encode_event(event, Usage()).model_dump_json()
    assert encode_event(events.Finished(said), Usage()).summary == said
    answer = reword_answer({"summary": said, "message": said, "notes": [said], "checks": [{"next_step": said}]})
    assert [name for name, value in answer.items() if "--" in str(value)] == ["summary", "message"]


async def test_an_error_names_the_setting_in_a_panel_and_in_a_plain_editor(shop):
    async with Panel(shop.root).running() as panel:
        await panel.execute("proofmend.fixTraceback", {"text": "KeyError"})
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="Go.")
        error = (await panel.next("TurnEnded")).outcome.error
    for text in (panel.messages, error.message, error.next_step):
        assert "name one with the model setting" in text
