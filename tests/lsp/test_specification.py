"""What LSP asks of a server, message by message, with the server in this process."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import psutil
import pytest

from proofmend.core.errors import CancelledByUserError, SetupError
from proofmend.core.stdio import Writer, read_in_a_thread
from proofmend.core.verdict import TestCounts
from proofmend.lsp import lifecycle
from proofmend.lsp.apply_edit import apply_edit
from proofmend.lsp.documents import path_of
from proofmend.lsp.framing import FrameDecoder
from proofmend.lsp.server import Server
from proofmend.session.worker import Worker
from proofmend.session_api.client import Edit
from proofmend.session_api.results import ApplyResult
from proofmend.workspace.draft import Change, Draft
from tests.support.editor import eventually
from tests.support.worker import InProcessWorker

START = {"line": 0, "character": 0}
NO_SUCH_METHOD = {"error": {"code": -32601, "message": "Method not found"}}


def framed(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


class Wire:
    """An editor that sends just what a test writes."""

    def __init__(self):
        self.server, self.reader, self.received = Server(Worker(InProcessWorker)), asyncio.StreamReader(), []
        self.replies = {}
        """To the server's requests, by method."""
        self.status = asyncio.ensure_future(self.server.listen(self.reader, self))

    def write(self, data):
        self.received.append(message := json.loads(data.partition(b"\r\n\r\n")[2]))
        if reply := self.replies.get(message.get("method")):
            self.send(id=message["id"], **reply)

    def send(self, **message):
        self.reader.feed_data(framed(**message))

    async def ask(self, method, **fields):
        self.send(id=(number := len(self.received) + 1), method=method, **fields)
        return await eventually(lambda: next((m for m in self.received if m.get("id") == number), None))

    async def tell(self, method, **params):
        """Returns once it has been handled."""
        self.send(method=method, params=params)
        await self.ask("$/nothing")

    async def open(self, uri, text):
        item = {"uri": uri, "languageId": "python", "version": 1, "text": text}
        await self.tell("textDocument/didOpen", textDocument=item)

    def sent(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]


@asynccontextmanager
async def initialized(folder, **params):
    wire = Wire()
    await wire.ask("initialize", params={"capabilities": {}, "rootUri": folder.as_uri(), **params})
    yield wire
    wire.reader.feed_eof()
    assert await wire.status == 0


async def test_every_request_is_answered_whenever_and_however_it_comes(tmp_path):
    async def code(method, **fields):
        return (await wire.ask(method, **fields)).get("error", {}).get("code")

    wire, lenses = Wire(), {"textDocument": {"uri": (tmp_path / "test_a.py").as_uri()}}
    await wire.open(lenses["textDocument"]["uri"], "def test_a(): pass\n")
    assert await code("textDocument/codeLens", params=lenses) == -32002
    assert await code("initialize", params={"capabilities": {}}) is None
    assert (await wire.ask("textDocument/codeLens", params=lenses))["result"] == [], "too early to have been opened"
    assert await code("initialize", params={"capabilities": {}}) == -32600
    assert await code("textDocument/codeLens", params={"textDocument": {}}) == -32602
    assert await code("no/such/method") == -32601
    assert await code("shutdown", params={}) is None
    assert await code("textDocument/codeLens", params=lenses) == -32600
    wire.send(method="exit")
    assert (await wire.status, wire.sent("window/showMessage")) == (0, [])


async def test_an_exit_without_a_shutdown_is_a_failure():
    (wire := Wire()).send(method="exit")
    assert await wire.status == 1


async def test_it_ends_with_the_editor_but_not_for_an_id_that_is_no_ancestors(tmp_path, monkeypatch):
    assert not await lifecycle.wait_for_editor_exit(None)
    assert not await lifecycle.wait_for_editor_exit(os.getpid())
    answers = iter([True, False])
    monkeypatch.setattr(lifecycle, "_POLL_SECONDS", 0)
    monkeypatch.setattr("proofmend.lsp.server.collect_between_tasks", lambda *_: asyncio.sleep(0))
    editor = psutil.Process().parent()
    monkeypatch.setattr(psutil.Process, "parents", lambda self: [editor])
    monkeypatch.setattr(psutil.Process, "is_running", lambda self: next(answers))
    await (wire := Wire()).ask("initialize", params={"capabilities": {}, "processId": editor.pid})
    wire.send(method="initialized", params={})
    assert (await wire.status, list(answers)) == (1, [])


async def test_a_pipe_can_be_read_as_on_windows_and_one_that_has_broken_is_no_error():
    (source, sink), reader = os.pipe(), asyncio.StreamReader()
    read_in_a_thread(source, reader)
    (writer := Writer(sink)).write(b"x" * 200_000)
    writer.close()
    assert await reader.read() == b"x" * 200_000
    os.close(source)

    source, sink = os.pipe()
    os.close(source)
    (writer := Writer(sink)).write(b"to nobody")
    writer.close()


def test_nothing_else_in_the_process_reaches_the_editors_streams():
    script = """if True:
        import asyncio, sys
        from proofmend.core.stdio import take_stdio

        async def echo():
            reader, writer = take_stdio()
            print("stray", repr(sys.stdin.read()), flush=True)
            writer.write(await reader.read())

        asyncio.run(echo())
    """
    done = subprocess.run([sys.executable, "-c", script], input="message", capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("message", "stray ''\n")


async def test_a_setting_that_the_user_removes_stops_applying(tmp_path):
    async with initialized(tmp_path, initializationOptions={"maxSteps": 7}) as wire:
        for pushed, sandbox in (
            ({"proofmend": {"sandbox": "none"}}, "none"),
            (None, "none"),
            ({"proofmend": {}}, "auto"),
        ):
            await wire.tell("workspace/didChangeConfiguration", settings=pushed)
            settings = await wire.server.editor.settings(tmp_path)
            assert (settings.sandbox, settings.max_steps) == (sandbox, 7)


@pytest.mark.parametrize(
    ("only", "kinds"), [(["quickfix"], {"quickfix"}), ([""], {"quickfix", "refactor"}), (["refactor.inline"], set())]
)
async def test_only_the_kinds_that_are_asked_for_come(tmp_path, only, kinds):
    async with initialized(tmp_path) as wire:
        await wire.open(uri := (tmp_path / "test_a.py").as_uri(), "def test_a():\n    pass\n")
        span = {"start": START, "end": {"line": 1, "character": 4}}
        params = {"textDocument": {"uri": uri}, "range": span, "context": {"diagnostics": [], "only": only}}
        actions = (await wire.ask("textDocument/codeAction", params=params))["result"]
    assert {action["kind"] for action in actions} == kinds


def test_uris_are_decoded_and_only_those_of_files_have_paths(tmp_path):
    assert path_of(f"{tmp_path.as_uri()}/a%20b%23%C3%A9;c.py") == tmp_path / "a b#é;c.py"
    assert path_of(tmp_path.as_uri().replace("file://", "file://localhost")) == tmp_path
    assert [path_of(uri) for uri in ("untitled:1", "git:/a.py", "file:///a%00.py", "")] == [None] * 4


async def test_a_folder_that_was_opened_through_a_link_is_named_as_the_editor_names_it(project, tmp_path):
    project.write("--- sub dir/test_a.py\ndef test_a(): pass\ndef test_b(): pass\n")
    (link := tmp_path / "link").symlink_to(project.root)
    async with initialized(link, capabilities={"workspace": {"configuration": True}}) as wire:
        wire.replies["workspace/configuration"] = {"result": [None]}
        await wire.server.editor.settings(project.root)
        counts = TestCounts(failing=("sub dir/test_a.py::test_a",), broken=("sub dir/test_a.py::test_b",))
        await wire.server.diagnostics.record_accept(project.root, counts)
    assert wire.sent("workspace/configuration")[0]["items"][0]["scopeUri"] == link.as_uri()
    (published,) = wire.sent("textDocument/publishDiagnostics")
    assert published["uri"] == (link / "sub dir/test_a.py").as_uri()
    assert [found["message"].partition(" by")[0] for found in published["diagnostics"]] == [
        "test_a: not fixed",
        "test_b: broken",
    ]


async def test_a_file_that_is_open_under_two_names_has_two_texts(tmp_path):
    (link := tmp_path / "link.py").symlink_to(file := tmp_path / "a.py")
    async with initialized(tmp_path) as wire:
        await wire.open(file.as_uri(), "one")
        await wire.open(link.as_uri(), "two")
        change = {"range": {"start": START, "end": START}, "text": "# "}
        document = {"uri": file.as_uri(), "version": 2}
        await wire.tell("textDocument/didChange", textDocument=document, contentChanges=[change])
        assert wire.server.editor.documents.text(file) == "# one"
        await wire.tell("textDocument/didClose", textDocument={"uri": file.as_uri()})
        assert wire.server.editor.documents.text(file) == "two"


@pytest.mark.parametrize("reply", [NO_SUCH_METHOD, {"result": None}, {"result": {"success": False}}])
async def test_a_document_that_the_editor_does_not_open_is_named(tmp_path, reply):
    async with initialized(tmp_path) as wire:
        wire.replies["window/showDocument"] = reply
        path = await wire.server.editor.show("evidence.txt", "Words.")
    assert str(path) in wire.sent("window/showMessage")[0]["message"]


async def test_an_edit_that_is_answered_with_null_is_checked_by_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr("proofmend.lsp.apply_edit._SETTLE_SECONDS", 0)
    (tmp_path / "a.py").write_bytes(b"new")
    edit = Edit(tmp_path, Draft({"a.py": Change(b"old", b"new")}), "undo", should_save=True)
    async with initialized(tmp_path) as wire:
        wire.replies["workspace/applyEdit"] = {"result": None}
        assert await apply_edit(wire.server.editor, edit) == ApplyResult.APPLIED
        (tmp_path / "a.py").write_bytes(b"old")
        with pytest.raises(SetupError, match="in a terminal"):
            await apply_edit(wire.server.editor, edit)


async def test_a_name_in_pytests_cache_that_no_file_can_have_hides_no_other_failure(project):
    failed = json.dumps({f"{'x' * 300}.py::test_x": True, "test_a.py::test_a": True})
    project.write(f"--- test_a.py\ndef test_a(): pass\n--- .pytest_cache/v/cache/lastfailed\n{failed}\n")
    async with initialized(project.root) as wire:
        watching = asyncio.ensure_future(wire.server.diagnostics.keep_current())
        await eventually(lambda: watching.done() or wire.sent("textDocument/publishDiagnostics"))
        assert watching.cancel()
    assert [sent["uri"] for sent in wire.sent("textDocument/publishDiagnostics")] == [(project / "test_a.py").as_uri()]


@pytest.mark.parametrize(
    "frame",
    [
        b"content-length: %(size)d\r\n\r\n%(body)s",
        b"Content-Type: a/b\r\nContent-Length:%(size)d\nX-Other: 1\n\n%(body)s\r\n",
        b"Content-Length: 7\r\n\r\n%(body)s",
        b"Content-Length: 99999\r\n\r\n%(body)s",
        b"Content-Length: many\r\n\r\n%(body)s",
        b"\xff junk {" + b"x" * 100_000 + b"Content-Length: %(size)d\r\n\r\n%(body)s",
        b"Content-Length: 4\r\n\r\n{no}Content-Length: 2\r\n\r\n[]Content-Length: %(size)d\r\n\r\n%(body)s",
    ],
    ids=["case", "other-headers", "short", "long", "no-number", "junk", "bad-json"],
)
async def test_a_request_in_or_after_a_bad_frame_is_answered_and_so_is_the_next(tmp_path, frame):
    body = '{"jsonrpc": "2.0", "id": "odd", "method": "é Content-Length: 1"}'.encode()
    async with initialized(tmp_path) as wire:
        wire.reader.feed_data(frame % {b"size": len(body), b"body": body})
        await eventually(lambda: any(message.get("id") == "odd" for message in wire.received))
        assert (await wire.ask("no/such"))["error"]["code"] == -32601


def test_messages_may_come_a_byte_at_a_time():
    decoder, data = FrameDecoder(), framed(id=1, params={"a": {}}) + framed(id=2)
    assert [frame.content["id"] for byte in data for frame in decoder.feed(bytes([byte]))] == [1, 2]


async def test_a_change_that_is_lost_in_a_bad_frame_ends_the_server():
    wire = Wire()
    wire.reader.feed_data(framed(method="textDocument/didChange", params={}).replace(b"{}", b"{]"))
    assert await wire.status == 1
    assert "Restart it" in wire.sent("window/showMessage")[0]["message"]


ASKS_FOR_SETTINGS = {"workspace": {"configuration": True}, "window": {"workDoneProgress": True}}


async def wait_for_settings(wire, folder, monkeypatch):
    """Returns the waiting task and its progress token, once the wait is shown."""
    monkeypatch.setattr("proofmend.lsp.editor._UNNOTICED_SECONDS", 0)
    wire.replies["window/workDoneProgress/create"] = {"result": None}
    waiting = asyncio.ensure_future(wire.server.editor.settings(folder))
    return waiting, (await eventually(lambda: wire.sent("$/progress")))[0]["token"]


async def test_settings_that_come_late_are_waited_for_while_other_requests_are_answered(tmp_path, monkeypatch):
    async with initialized(tmp_path, capabilities=ASKS_FOR_SETTINGS) as wire:
        waiting, _ = await wait_for_settings(wire, tmp_path, monkeypatch)
        await wire.ask("no/such")
        request = next(message for message in wire.received if message.get("method") == "workspace/configuration")
        wire.send(id=request["id"], result=[{"model": "none"}])
        assert (await waiting).model == "none"


@pytest.mark.parametrize("by_command", [False, True])
async def test_the_wait_for_settings_can_be_cancelled(tmp_path, monkeypatch, by_command):
    async with initialized(tmp_path, capabilities=ASKS_FOR_SETTINGS) as wire:
        waiting, token = await wait_for_settings(wire, tmp_path, monkeypatch)
        if by_command:
            wire.send(id="stop", method="workspace/executeCommand", params={"command": "proofmend.cancel"})
        else:
            wire.send(method="window/workDoneProgress/cancel", params={"token": token})
        with pytest.raises(CancelledByUserError):
            await waiting
        await eventually(lambda: wire.sent("$/progress")[-1]["value"]["kind"] == "end")


@pytest.mark.parametrize(("reply", "seconds", "why"), [(NO_SUCH_METHOD, 60, "not found"), (None, 0, "within 0 s")])
async def test_nothing_starts_without_the_editors_settings(tmp_path, monkeypatch, reply, seconds, why):
    monkeypatch.setattr("proofmend.lsp.editor._SETTINGS_SECONDS", seconds)
    async with initialized(tmp_path, capabilities=ASKS_FOR_SETTINGS) as wire:
        wire.replies["workspace/configuration"] = reply
        answer = await wire.ask("workspace/executeCommand", params={"command": "proofmend.fixTest"})
    assert answer["result"]["error"]["code"] == "no-settings"
    assert why in wire.sent("window/showMessage")[0]["message"]
