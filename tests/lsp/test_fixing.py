"""From a code action to an edit, against the real server."""

import asyncio
import json
import secrets
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from proofmend.core.folders import project_folder
from proofmend.lsp.server import Server
from proofmend.workspace.draft import Change
from tests.support.editor import eventually
from tests.support.fake_provider import Reply, call, edit, propose
from tests.support.processes import running_with

TESTS, SHIPPING = "tests/test_cart.py", "shop/shipping.py"
FIX = ("Fix failing test", TESTS, 24)
RIGHT = edit(SHIPPING, "subtotal > FREE_FROM", "subtotal >= FREE_FROM")


async def test_a_fix_arrives_as_a_minimal_edit_to_confirm_with_its_verdict(editor, project):
    before = project.contents()
    async with editor.running(in_process=False):
        editor.open(SHIPPING)
        action = (await editor.actions(TESTS, 24))["Fix failing test test_free_shipping_starts_at_fifty"]
        assert (action.kind, action.command.command) == ("quickfix", "proofmend.fixTest")
        result = await editor.choose(*FIX)
    assert (result["verdict"], result["applied"]) == ("verified", True)
    (sent,) = editor.edits
    (change,) = sent.edit.document_changes
    (text_edit,) = change.edits
    annotation = sent.edit.change_annotations[text_edit.annotation_id]
    assert annotation.needs_confirmation
    assert annotation.label == "verified: 1 of 1 fixed, all 5 tests ran, 1 of 1 changed line ran"
    assert (change.text_document.version, text_edit.new_text) == (1, "=")
    assert "subtotal >= FREE_FROM" in editor.text(SHIPPING)
    assert editor.diagnostics(TESTS) == []
    (progress,) = editor.client.progress_reports.values()
    assert (progress[0].cancellable, progress[-1].kind) == (True, "end")
    assert "Running the other tests" in [report.message for report in progress]
    assert any("-m pytest" in logged.message for logged in editor.client.log_messages)
    assert project.contents() == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_a_bug_and_its_test_exist_only_in_unsaved_buffers(editor, project, encoding):
    right = 'def last(xs):\r\n    # a\x0cb\u2028c\r\n    return "😀é" + xs[-1]\r\n'
    (project / "shop/last.py").write_bytes(right.encode())
    async with editor.running(encoding=encoding):
        editor.open("shop/last.py")
        editor.type("shop/last.py", "[-1]", "[-2]")
        editor.open(
            "tests/test_new.py", 'from shop.last import last\ndef test_last():\n    assert last("abcd") == "😀éd"\n'
        )
        result = await editor.choose("Fix failing test", "tests/test_new.py", 3)
    assert result["verdict"] == "verified"
    assert editor.text("shop/last.py") == right
    assert not (project / "tests/test_new.py").exists()


@pytest.mark.parametrize("client", [{"previews": False}, {"name": "Neovim"}])
async def test_an_editor_that_cannot_preview_gets_a_diff_and_two_actions(editor, known_fix, client):
    async with editor.running(**client):
        editor.open(SHIPPING)
        assert not (await editor.choose(*FIX))["applied"]
        assert editor.edits == []
        shown = Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text()
        assert shown.startswith("# verified: 1 of 1 fixed, all 5 tests ran")
        assert "+    if subtotal >= FREE_FROM:" in shown
        assert (await editor.choose("Accept proposal", TESTS, 1))["applied"]
        assert await editor.actions(SHIPPING, 1) == {}
    assert editor.edits[0].edit.change_annotations is None
    assert "subtotal >= FREE_FROM" in editor.text(SHIPPING)


async def test_a_rejected_or_replaced_proposal_cannot_be_accepted(editor, known_fix):
    async with editor.running(previews=False):
        accepts = []
        for _ in range(2):
            await editor.choose(*FIX)
            accepts.append(next(iter((await editor.actions(SHIPPING, 1)).values())).command)
        await editor.choose("Reject proposal", SHIPPING, 1)
        for accept in accepts:
            assert (await editor.execute(accept.command, *accept.arguments))["error"]["code"] == "no-proposal"
    assert editor.edits == []


async def test_typing_elsewhere_while_a_proposal_is_open_is_merged_and_tested_again(editor, known_fix):
    async with editor.running(previews=False):
        editor.open(SHIPPING)
        await editor.choose(*FIX)
        editor.type(SHIPPING, "FREE_FROM =", "# Mine.\n\nFREE_FROM =")
        typed = editor.text(SHIPPING)
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["applied"]
    assert editor.text(SHIPPING) == typed.replace("subtotal > FREE", "subtotal >= FREE")
    assert "tested again (verified" in editor.messages


@pytest.mark.parametrize(("old", "new"), [("> FREE_FROM:", "> FREE_FROM:  # mine"), ('"50.00"', '"60.00"')])
async def test_a_stale_proposal_is_refused(editor, known_fix, old, new):
    async with editor.running(previews=False):
        editor.open(SHIPPING)
        await editor.choose(*FIX)
        editor.type(SHIPPING, old, new)
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["error"]["code"] == "stale"
    assert editor.edits == []
    assert "othing was applied" in editor.messages


async def test_typing_while_the_task_runs_is_merged_before_the_preview(editor, known_fix):
    async with editor.running():
        editor.open(SHIPPING)
        fixing = asyncio.ensure_future(editor.choose(*FIX))
        await eventually(lambda: editor.client.log_messages)
        editor.type(SHIPPING, "from decimal", "# Mine.\nfrom decimal")
        typed = editor.text(SHIPPING)
        assert (await fixing)["applied"]
    assert editor.text(SHIPPING) == typed.replace("subtotal > FREE", "subtotal >= FREE")


async def test_an_editor_that_says_applied_but_changes_nothing_is_not_believed(editor, known_fix, monkeypatch):
    monkeypatch.setattr("proofmend.lsp.apply_edit._SETTLE_SECONDS", 0)
    editor.on_edit = lambda edit: True
    async with editor.running():
        editor.open(SHIPPING)
        assert not (await editor.choose(*FIX))["applied"]
    assert len(editor.diagnostics(TESTS)) == 1


@pytest.mark.parametrize("is_taken", [True, False])
async def test_the_undo_record_is_on_disk_before_the_edit_is_sent_and_stays_only_if_it_is_taken(
    editor, known_fix, monkeypatch, is_taken
):
    def records():
        return [json.loads(file.read_bytes()) for file in project_folder(editor.root, "applied").glob("*.json")]

    def send_edit(server, params):
        at_sending.extend(records())
        return send(server, params)

    at_sending, send = [], Server.workspace_apply_edit_async
    monkeypatch.setattr(Server, "workspace_apply_edit_async", send_edit)
    editor.on_edit = lambda edit: is_taken and editor.apply(edit)
    async with editor.running(previews=False):
        editor.open(SHIPPING)
        await editor.choose(*FIX)
        assert records() == []
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["applied"] == is_taken
    assert [list(record["changes"]) for record in at_sending] == [[SHIPPING]]
    assert records() == (at_sending if is_taken else [])


async def test_after_a_partial_accept_the_tests_run_again(editor, known_fix):
    known_fix.edit("shop/cart.py", "class Line:", "class Line:  # a row")
    editor.on_edit = lambda edit: editor.apply(edit, files=slice(1))
    async with editor.running():
        assert not (await editor.choose(*FIX))["applied"]
    assert "the verdict does not hold" in editor.messages
    assert "1 failed, 4 passed" in editor.messages


async def test_a_proposal_can_create_a_file(editor, known_fix):
    known_fix.changes["shop/notes.py"] = Change(None, b"X = 1\n")
    async with editor.running():
        assert (await editor.choose(*FIX))["applied"]
    assert editor.text("shop/notes.py") == "X = 1\n"


async def test_a_change_to_the_test_itself_makes_a_proposal_stale(editor, known_fix):
    async with editor.running(previews=False):
        editor.open(TESTS)
        await editor.choose(*FIX)
        editor.type(TESTS, 'Decimal("50.00")', 'Decimal("51.00")')
        assert (await editor.choose("Accept proposal", TESTS, 1))["error"]["code"] == "stale"
    assert editor.edits == []


async def test_an_accepted_change_of_mode_is_made(editor, project, known_fix):
    known_fix.edit("shop/cart.py", "", "", executable=True)
    async with editor.running():
        assert (await editor.choose(*FIX))["applied"]
    assert (project / "shop/cart.py").stat().st_mode & 0o100


async def test_a_failing_test_can_be_updated_in_place_of_the_code(editor):
    async with editor.running():
        await editor.execute("proofmend.runTests")
        assert (await editor.choose("Update this test", TESTS, 24))["verdict"] == "needs-review"
    assert '== Decimal("54.90")' in editor.text(TESTS)


@pytest.mark.parametrize(("answer", "runs"), [("Once", True), ("No", False), (None, False)])
async def test_a_command_without_a_sandbox_is_asked_about(editor, model, tmp_path, answer, runs):
    model.will([call("run_command", command=f"touch {tmp_path}/ran")], [RIGHT, propose()])
    if answer:  # Helix has no such method
        editor.client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)(lambda params: types.MessageActionItem(answer))
    editor.client.report_server_error = lambda error, source: None
    async with editor.running(options={"sandbox": "none"}):
        assert (await editor.choose(*FIX))["verdict"] == "verified"
    assert (tmp_path / "ran").exists() == runs


async def test_an_editor_and_a_terminal_at_once(editor, project):
    async with editor.running():
        editor.open(SHIPPING)
        editor.type(SHIPPING, "> FREE", ">= FREE")
        in_editor, in_terminal = await asyncio.gather(editor.choose(*FIX), asyncio.to_thread(project.json, "fix"))
    assert (in_editor["verdict"], in_terminal["verdict"]) == ("passing", "verified")


async def cancel(editor, how):
    if how == "progress":
        (token,) = editor.client.progress_reports
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    elif how == "request":
        editor.client.protocol.notify(types.CANCEL_REQUEST, types.CancelParams("the-fix"))
    else:
        await editor.choose("Cancel: Fixing", TESTS, 1)


@pytest.mark.parametrize("how", ["progress", "request", "action"])
@pytest.mark.parametrize("during", ["a test", "a stream"])
async def test_a_cancel_stops_everything_and_no_edit_arrives(editor, project, model, how, during):
    mark = secrets.token_hex(8)
    if during == "a test":
        sleep = f"[sys.executable, '-c', 'import time; time.sleep(300)', '{mark}']"
        project.write(f"--- conftest.py\nimport subprocess, sys\nsubprocess.run({sleep})\n")
    model.will(Reply([RIGHT, propose()], fault="stall"))
    async with editor.running():
        params = types.ExecuteCommandParams("proofmend.fixTest", [{"uri": editor.uri(TESTS)}])
        fixing = asyncio.wrap_future(
            editor.client.protocol.send_request(types.WORKSPACE_EXECUTE_COMMAND, params, msg_id="the-fix")
        )
        await eventually(lambda: running_with(mark) or model.stalled.is_set())
        assert await editor.lenses(TESTS), "the editor must not wait for the agent"
        await cancel(editor, how)
        (answer,) = await asyncio.gather(fixing, return_exceptions=True)
        assert answer.code == -32800 if isinstance(answer, JsonRpcException) else answer["error"]["code"] == "cancelled"
        await eventually(lambda: not running_with(mark))
        assert [reports[-1].kind for reports in editor.client.progress_reports.values()] == ["end"]
        model.closing.set()
        assert not any(title.startswith("Cancel") for title in await editor.actions(TESTS, 1))
    assert editor.edits == []


async def test_with_no_fix_the_evidence_is_shown(editor, project):
    project.edit(SHIPPING, '"50.00"', '"75.00"')
    async with editor.running():
        assert (await editor.choose(*FIX))["verdict"] == "failed"
    assert "ANTHROPIC_API_KEY" in editor.messages
    assert "shipping_cost" in Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text()


async def test_settings_come_from_the_options_and_the_configuration(editor, known_fix):
    async with editor.running(options={"python": "no/python", "pytestArgs": ["-q"]}):
        assert (await editor.choose(*FIX))["error"]["code"] == "no-interpreter"
        editor.client.set_configuration({"python": "", "pytestArg": []}, section="proofmend")
        assert (await editor.choose(*FIX))["verdict"] == "verified"
    assert "Did you mean pytestArgs?" in editor.messages
    assert "pytest -q " in editor.client.log_messages[0].message


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["a", "b"], "bad-arguments"), ([{"test": 1}], "bad-arguments"), ([{"uri": "untitled:1"}], "bad-path")],
)
async def test_a_wrong_command_gets_a_message(editor, arguments, code):
    async with editor.running():
        result = await editor.execute("proofmend.fixTest", *arguments)
    assert (result["error"]["code"], result["error"]["message"]) == (code, editor.messages)
