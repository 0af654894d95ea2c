"""The actions beyond fixing a test, in an editor with no plugin of ours."""

from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from proofmend.core.trust import load_grants
from tests.support.fake_provider import call, edit, propose

SHIPPING = "shop/shipping.py"
OPTIONS = {"model": "openai:gpt-5"}


def lines(first, last):
    return types.Range(types.Position(first - 1, 0), types.Position(last, 0))


async def offered(editor, span, **context):
    params = types.CodeActionParams(
        types.TextDocumentIdentifier(editor.uri(SHIPPING)),
        span,
        types.CodeActionContext(**{"diagnostics": [], **context}),
    )
    return {action.title: action.command for action in await editor.client.text_document_code_action_async(params)}


def asked(model):
    return model.requests[-1]["messages"][1]["content"]


async def test_any_linters_diagnostic_can_be_fixed(editor, model):
    model.will([edit(SHIPPING, "subtotal > FREE", "subtotal >= FREE"), propose()])
    found = types.Diagnostic(lines(9, 9), "Odd {comparison}", source="lint", code="X1")
    async with editor.running(options=OPTIONS):
        automatic = await offered(
            editor, lines(9, 9), diagnostics=[found], trigger_kind=types.CodeActionTriggerKind.Automatic
        )
        (command,) = automatic.values()
        assert (await editor.execute(command.command, *command.arguments))["applied"]
    assert ("Odd {comparison} (lint X1)" in asked(model), "9|    if subtotal > FREE_FROM:\n\n" in asked(model)) == (
        True,
        True,
    )
    assert "spends up to $2" in editor.messages


async def test_a_test_that_is_written_for_a_function_is_run_before_it_is_offered(editor, model):
    test = "from shop.shipping import shipping_cost\n\ndef test_large():\n    assert not shipping_cost(99)\n"
    model.will([call("write_file", path="tests/test_shipping.py", content=test), propose()])
    async with editor.running(options=OPTIONS):
        command = (await offered(editor, lines(9, 10)))["Write a test for shipping_cost"]
        result = await editor.execute(command.command, *command.arguments)
    assert (result["verdict"], result["tests"]["added"]) == ("verified", ["tests/test_shipping.py::test_large"])
    assert "7|def shipping_cost" in asked(model)


async def test_explanations_open_as_documents_and_what_is_missing_is_named(editor, model):
    model.will(["It charges for small orders."])
    async with editor.running(options=OPTIONS):
        actions = await offered(editor, lines(9, 10))
        assert list(actions) == ["Write a test for shipping_cost", "Explain the selection"]
        await editor.execute("proofmend.explainSelection", *actions["Explain the selection"].arguments)
        await editor.execute("proofmend.explainFailure", {})
        answer, evidence = (Path(to_fs_path(shown.uri)).read_text() for shown in editor.client.shown_documents)
        assert (answer, "# Suspects" in evidence) == ("It charges for small orders.\n", True)
        for name, argument, said in (
            ("fixTraceback", {}, "needs the traceback"),
            ("editSelection", {"text": "Shorten."}, "needs lines"),
            ("writeTest", {"uri": editor.uri(SHIPPING), "first": 1}, "no function here"),
        ):
            assert said in (await editor.execute(f"proofmend.{name}", argument))["error"]["message"]
        await editor.execute("proofmend.fixTraceback", {"text": "KeyError: 'x'"})
    assert "```\nKeyError: 'x'\n```" in asked(model)


async def test_a_folder_can_be_trusted_from_the_editor(editor):
    async with editor.running():
        await editor.execute("proofmend.trustFolder", {})
    assert load_grants(editor.root).trusted
