"""The references cannot drift from the code."""

import ast
import re
from pathlib import Path

import pytest

import proofmend
from proofmend.lsp import protocol
from proofmend.lsp.command_names import CommandName
from proofmend.session_api.chat_commands import ChatCommand
from proofmend.tools.registry import ALL_NAMES

DOCS = Path(__file__).parents[2] / "docs"


def test_every_command_of_the_server_is_listed():
    text = (DOCS / "reference/language-server.md").read_text()
    assert {name for name in CommandName if f"`{name}`" not in text} == set()


@pytest.mark.parametrize(("page", "names"), [("reference/agent.md", ALL_NAMES), ("guides/chat.md", ChatCommand)])
def test_every_tool_and_chat_command_is_listed(page, names):
    text = (DOCS / page).read_text()
    assert {name for name in names if f"`{name}" not in text} == set()


def test_the_custom_methods_are_listed():
    methods = set(re.findall(r"`(proofmend/\w+)`", (DOCS / "dev/protocol.md").read_text()))
    assert methods == {*protocol.REQUESTS, *protocol.MODEL_REQUESTS, protocol.EVENT, protocol.SAVE}


def error_codes_in(file):
    """The literal first argument of each call that makes an error."""
    for call in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(call, ast.Call) and call.args and re.search("(Error|_error|__init__)$", ast.unparse(call.func)):
            first = call.args[0]
            if isinstance(first, ast.Constant) and re.fullmatch("[a-z]+(-[a-z]+)*", str(first.value)):
                yield first.value


def test_troubleshooting_has_every_error_code():
    codes = {code for file in Path(proofmend.__file__).parent.rglob("*.py") for code in error_codes_in(file)}
    codes.remove("proofmend")  # the language server's name
    need_no_advice = {"cancelled", "tool-error", "bad-search", "no-answer"}  # the last three only reach the model
    text = (DOCS / "troubleshooting.md").read_text("utf-8")
    assert {code for code in codes if f"`{code}`" not in text} == need_no_advice
