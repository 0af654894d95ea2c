"""The chat's own commands, at the terminal."""

import json
import re
from types import SimpleNamespace

import pytest

from proofmend.cli.chat import ChatLoop
from proofmend.core.errors import SetupError
from proofmend.session import queries
from proofmend.session_api.chat_commands import ChatCommand
from tests.support.terminal import Keyboard, in_a_terminal

MODEL = ("--model", "openai:gpt-5")


@pytest.fixture
def small(project):
    return project.write("--- a.py\nONE = 1\n")


def test_every_command_of_the_shared_table_is_carried_out_and_listed(small, model):
    assert set(ChatLoop(SimpleNamespace(screen=None), "edit").commands) == set(ChatCommand)
    listed = small.main("chat", *MODEL, given="/help\n").stdout
    assert [command for command in ChatCommand if command.description not in listed] == []


def test_the_basics_work_from_a_pipe(small, model):
    model.will(["One."], ["Two."], ["Three."])
    lines = ["!cat a.py", "First?", "Second?", "/context", "/rewind", "/rewind two", "/compact", "/clear", "/resume"]
    done = small.main("chat", *MODEL, given="\n".join([*lines, "/model", "Third?", "/model opus", "/unqueue"]))
    said = ("ONE = 1", "context holds", ". Second?", "is summarised", "new conversation", "in use", "now claude-opus")
    assert [text for text in said if text not in done.stdout] == []
    assert (done.returncode, done.stderr.count("error: ")) == (0, 1)
    assert ("ONE = 1" in json.dumps(model.requests[0]), "First?" in json.dumps(model.requests[-1])) == (True, False)


def test_a_note_on_the_set_up_comes_once_in_a_chat(small, model):
    model.will(["One."], ["Two."])
    small.write("--- pyproject.toml\n[tool.proofmend]\nsandbox = 'none'\n")
    done = small.main("chat", *MODEL, given="First?\nSecond?\n")
    assert ("Two." in done.stdout, done.stderr.count("sets sandbox")) == (True, 1)


def test_a_slip_in_a_command_or_a_models_name_gets_what_was_meant(small, model):
    done = small.main("chat", *MODEL, given="/exit\n/model sonet\n")
    assert re.findall(r"Did you mean (\S+)\?", done.stderr) == ["/quit", "sonnet"]


def test_a_rewound_message_comes_back_to_be_edited_and_a_conversation_is_picked_from_a_list(small, model):
    model.will(["One."], ["Two."], ["Three."], ["Four."])
    with Keyboard(small, "chat", "First?", *MODEL) as keys:
        keys.answer("edit>", "Second?\r")
        keys.wait_for("Two.")
        keys.answer("edit>", "/rewind\r")
        keys.answer("which message?", "2\r")
        keys.wait_for("before message 2")
        keys.answer("edit>", " Briefly.\r")
        keys.wait_for("Three.")
        keys.answer("edit>", "/clear\r/resume\r")
        keys.answer("Open which one?", "7\r")
        keys.answer("no number 7", "/model\r")
        keys.answer("Switch to which one?", "/resume\r")
        keys.answer("None was chosen.", "\r")
        keys.answer("Open which one?", "1\r")
        keys.wait_for("Briefly.")
        keys.answer("Three.", "More.\r")
        keys.wait_for("Four.")
        keys.answer("edit>", "\x04")
    sent = json.dumps(model.requests[-1]["messages"])
    assert ("One." in sent, "Two." in sent, "Second? Briefly." in sent) == (True, False, True)


def test_ctrl_v_mentions_the_image_on_the_clipboard_or_says_why_not(small, model, monkeypatch):
    def store_clipboard_image():
        if is_empty.pop():
            raise SetupError("no-image", "Empty-clipboard.")
        return "@a.py"

    def once(keys):
        left = [keys]
        return lambda: left.pop() if left else b""

    is_empty = [False, True]
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(queries, "store_clipboard_image", store_clipboard_image)
    model.will(["Seen."])
    keys = {"edit>": b"Read\x16", "Empty-clipboard.": b"\x16", "@a.py": b"\r", "1 call": b"/quit\r"}
    answers = {text: once(typed) for text, typed in keys.items()}
    assert in_a_terminal(small, "chat", *MODEL, answers=answers)[0] == 0
    assert "Read @a.py" in json.dumps(model.requests[0])
