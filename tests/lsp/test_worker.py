"""The process that runs an editor's tasks: it may crash or fall idle, and it never outlives the server."""

import asyncio
import errno
import json
import os
import secrets
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from proofmend.core.errors import WorkerCrashedError
from proofmend.core.folders import state_folder
from proofmend.core.log import Log
from proofmend.core.process_marks import MARK_VARIABLE, new_mark
from proofmend.lsp.protocol import VERSION
from proofmend.session import worker as worker_module
from proofmend.session.remote import queries
from proofmend.session.worker import Worker
from proofmend.tasks.proposals import lifecycle
from tests.lsp.known_fix import FAILING
from tests.lsp.test_panel import OPTIONS, RIGHT
from tests.lsp.test_specification import framed
from tests.lsp.test_staying_true import propose_untested
from tests.support.editor import Panel, eventually
from tests.support.fake_provider import Reply, propose, run
from tests.support.long_suite import LongSuite
from tests.support.processes import children_with, have_ended, running_with, wait_until
from tests.support.worker import InProcessWorker

SHIPPING, TESTS = "shop/shipping.py", "tests/test_cart.py"
NO_MODEL = {"model": "none"}


def list_workers():
    """On Windows each is two processes, since a virtual environment's python.exe only starts the real one."""
    return children_with("proofmend.session.worker_main")


def kill_worker():
    found = list_workers()
    assert found
    for process in reversed(found):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture
def workers(monkeypatch):
    """The in-process workers that have been started, each of which ends as soon as it is idle."""
    started, start = [], InProcessWorker.start
    monkeypatch.setattr(InProcessWorker, "start", lambda self: started.append(self) or start(self))
    monkeypatch.setattr(worker_module, "IDLE_SECONDS", 0.05)
    return started


async def test_a_conversation_goes_on_after_a_crash_in_a_reply_at_a_question_and_in_an_edit(shop, model):
    model.will(Reply(["Let me"], fault="stall"), [run("echo hello")], [RIGHT, propose()])
    async with Panel(shop.root).running(options=OPTIONS, has_real_worker=True) as panel:
        await panel.request("handshake", protocol=VERSION)
        panel.open(SHIPPING)
        conversation = (await panel.request("send", text="Fix it.")).conversation
        await panel.next("Streamed")
        kill_worker()
        assert "ended unexpectedly" in (await panel.next("Stopped")).message
        assert (await panel.next("TurnEnded")).outcome.error.code == "worker-crashed"

        await panel.request("send", conversation=conversation, text="/continue")
        question = await panel.next("Asked")
        kill_worker()
        assert (await panel.next("TurnEnded")).outcome.error.code == "worker-crashed"
        await panel.request("answer", id=question.id, answer="Once")
        proposal = await panel.next("Proposed")
        assert next(event.text[:5] for event in panel.before if event.type == "ToolReturned") == "hello"
        assert (await panel.next("TurnEnded")).outcome.verdict == "verified"

        panel.on_edit = lambda edit: kill_worker() or panel.apply(edit)
        answer = await panel.execute("proofmend.acceptProposal", {"id": proposal.id})
        assert (answer["applied"], "error" in answer, answer["usage"]["calls"]) == (True, False, 1)
        assert (await panel.next("ProposalResolved")).status == "accepted"
        assert (await panel.execute("proofmend.undo", {}))["applied"]
        assert (await panel.next("ProposalResolved")).status == "undone"
        assert "subtotal > FREE_FROM" in panel.text(SHIPPING)
    assert (len(model.requests), list_workers()) == (3, [])


async def test_a_provisional_proposal_can_be_accepted_after_a_crash_which_ends_its_unconfined_tests(shop, model):
    LongSuite(shop, SHIPPING, ">= FREE_FROM", "tests")
    model.will([RIGHT, propose()])
    async with Panel(shop.root).running(options={**OPTIONS, "sandbox": "none"}, has_real_worker=True) as panel:
        await panel.request("handshake", protocol=VERSION)
        await panel.request("send", text="Mend test_free_shipping_starts_at_fifty.")
        proposal = await panel.next("Proposed")
        tests = list_workers()[-1].children(recursive=True)
        assert (proposal.verdict.is_provisional, bool(tests)) == (True, True)
        kill_worker()
        assert not (await panel.next("ProposalVerdictUpdated")).verdict.is_provisional
        await panel.next("TurnEnded")
        await eventually(lambda: have_ended(tests))
        answer = await panel.execute("proofmend.acceptProposal", {"id": proposal.id})
        assert (answer["applied"], answer["verdict"]) == (True, "inconclusive")


async def test_a_proposal_is_accepted_after_its_idle_worker_has_ended(editor, project, known_fix, workers):
    project.write(
        "--- pyproject.toml\n[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.proofmend]\nsandbox = 'none'\n"
    )
    async with editor.running(previews=False, options=NO_MODEL):
        editor.open(SHIPPING)
        fixed = await editor.execute("proofmend.fixTest", {"test": FAILING})
        await eventually(lambda: all(worker.has_ended for worker in workers))
        before = len(workers)
        accepted = await editor.choose("Accept proposal", SHIPPING, 1)
        assert (accepted["applied"], len(workers) > before) == (True, True)
        assert "subtotal >= FREE_FROM" in editor.text(SHIPPING)
        again = await editor.execute("proofmend.fixTest", {"test": FAILING})
    assert accepted["notices"] == again["notices"] == fixed["notices"]
    assert editor.messages.count("which is ignored") == 1


async def test_asking_what_waits_starts_a_worker_only_if_a_conversation_has_changed(shop, workers):
    async def list_waiting():
        await eventually(lambda: all(worker.has_ended for worker in workers))
        before = len(workers)
        return [each.id for each in (await panel.request("waiting")).waiting], len(workers) > before

    async with Panel(shop.root).running(options=NO_MODEL) as panel:
        await panel.request("handshake", protocol=VERSION)
        assert await list_waiting() == ([], False)
        proposal = propose_untested(shop)
        assert await list_waiting() == ([proposal], True)
        assert await list_waiting() == ([proposal], False)
        assert (await asyncio.to_thread(shop.main, "history", proposal, "--delete")).returncode == 0
        assert await list_waiting() == ([], True)


async def test_a_plain_editor_can_still_accept_after_a_crash_in_a_merge(editor, known_fix, workers, monkeypatch):
    async def crash(turn, request):
        workers[-1].crash()
        await asyncio.Event().wait()

    async with editor.running(previews=False, options=NO_MODEL):
        editor.open(SHIPPING)
        await editor.execute("proofmend.fixTest", {"test": FAILING})
        editor.type(SHIPPING, "from decimal", "# Typed.\nfrom decimal")
        monkeypatch.setattr(lifecycle, "rebase", crash)
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["error"]["code"] == "worker-crashed"
        assert "ended unexpectedly" in editor.messages
        editor.type(SHIPPING, "# Typed.\n", "")
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["applied"]


async def test_a_worker_stays_while_only_it_has_the_conversation(editor, known_fix, workers, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Log, "append", refuse)
    async with editor.running(previews=False, options=NO_MODEL):
        editor.open(SHIPPING)
        await editor.execute("proofmend.fixTest", {"test": FAILING})
        await asyncio.sleep(4 * worker_module.IDLE_SECONDS)
        assert (await editor.choose("Accept proposal", SHIPPING, 1))["applied"]


async def test_what_is_typed_while_an_edit_is_on_its_way_from_the_worker_stops_it(editor, known_fix, monkeypatch):
    def type_and_write_record(*arguments):
        editor.type(SHIPPING, "from decimal", "# Typed.\nfrom decimal")
        return write_record(*arguments)

    write_record = lifecycle.write_record
    monkeypatch.setattr(lifecycle, "write_record", type_and_write_record)
    async with editor.running(previews=False, options=NO_MODEL):
        editor.open(SHIPPING)
        await editor.execute("proofmend.fixTest", {"test": FAILING})
        assert not (await editor.choose("Accept proposal", SHIPPING, 1))["applied"]
        assert (editor.edits, "changed just before the edit" in editor.messages) == ([], True)
        assert (await editor.execute("proofmend.undo", {}))["error"]["code"] == "nothing-to-undo"


async def test_a_command_can_be_cancelled_while_the_worker_is_starting(editor, monkeypatch):
    async def start_slowly(self):
        is_starting.set()
        await may_start.wait()
        return await start(self)

    start, is_starting, may_start = InProcessWorker.start, asyncio.Event(), asyncio.Event()
    monkeypatch.setattr(InProcessWorker, "start", start_slowly)
    async with editor.running(options=NO_MODEL):
        fixing = asyncio.ensure_future(editor.execute("proofmend.fixTest", {}))
        await is_starting.wait()
        await editor.execute("proofmend.cancel", {})
        may_start.set()
        assert (await fixing)["error"]["code"] == "cancelled"


async def test_the_worker_starts_when_a_failing_test_is_first_shown_and_runs_nothing(editor, project, workers):
    project.write(f"--- .pytest_cache/v/cache/lastfailed\n{json.dumps({FAILING: True})}\n")
    async with editor.running():
        await eventually(lambda: editor.diagnostics(TESTS))
        assert not workers, "its file is not open"
        editor.open(TESTS)
        await eventually(lambda: workers and workers[0].has_ended)
        editor.type(TESTS, "def test_", "\ndef test_")
        await editor.lenses(TESTS)
    assert (len(workers), editor.client.progress_reports) == (1, {})


async def test_a_worker_ignores_the_projects_modules_and_stray_prints_and_ends_when_idle(
    project, tmp_path, monkeypatch
):
    project.write("--- psutil.py\nraise SystemExit(5)\n")
    (tmp_path / "sitecustomize.py").write_text("import atexit\nprint('Hello', flush=True)\natexit.register(print, 1)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(worker_module, "IDLE_SECONDS", 0.5)
    worker = Worker()
    assert await worker.query(queries.list_conversations, project.root, 1) == []
    started = list_workers()
    assert started
    await eventually(lambda: have_ended(started))
    await worker.close()


async def test_the_debug_log_holds_the_servers_warnings_as_well_as_the_workers_steps(editor):
    async with editor.running(options={**NO_MODEL, "debug": True}, in_process=False):
        await editor.execute("proofmend.undo", {})
        editor.client.protocol.notify("no/suchMethod", {})
    text = (state_folder() / "debug.log").read_text()
    assert [words for words in ("The debug log is", "unknown method 'no/suchMethod'") if words not in text] == []


async def test_a_worker_that_cannot_start_is_reported(project, tmp_path, monkeypatch):
    (tmp_path / "psutil.py").write_text("raise SystemExit(5)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = Worker()
    with pytest.raises(WorkerCrashedError, match="exited with status 5"):
        await worker.query(queries.list_conversations, project.root, 1)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with pytest.raises(WorkerCrashedError, match="could not be started"):
        await worker.query(queries.list_conversations, project.root, 1)
    await worker.close()


async def test_a_worker_that_is_stuck_is_ended_by_force(project, monkeypatch):
    monkeypatch.setattr(worker_module, "GRACE_SECONDS", 0.1)
    (worker := Worker()).start_ahead()
    for process in (stuck := await eventually(list_workers)):
        process.suspend()
    await worker.close()
    await eventually(lambda: have_ended(stuck))


def test_a_worker_ends_after_its_front_end_even_if_its_input_does_not():
    start = "import runpy; from proofmend.session import worker; worker.GRACE_SECONDS = 0;"
    start += "runpy.run_module('proofmend.session.worker_main', run_name='__main__')"
    (gone := subprocess.Popen([sys.executable, "-S", "-c", ""])).wait()
    env = {**os.environ, MARK_VARIABLE: new_mark()}
    with subprocess.Popen(
        [sys.executable, "-c", start, str(gone.pid)], stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=env
    ) as process:
        assert (process.wait(60), process.stderr.read()) == (1, b"")


@pytest.mark.parametrize("how", ["the editor goes", "the server is terminated", "the server is killed"])
def test_no_process_is_left_even_without_a_sandbox(project, how):
    mark = secrets.token_hex(8)
    sleep = f"[sys.executable, '-c', 'import time; time.sleep(300)', '{mark}']"
    project.write(f"--- test_a.py\nimport subprocess, sys\nsubprocess.run({sleep})\n")
    start = {"capabilities": {}, "rootUri": project.root.as_uri(), "initializationOptions": {"sandbox": "none"}}
    command = [sys.executable, "-m", "proofmend", "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0) as server:
        server.stdin.write(framed(id=1, method="initialize", params=start))
        server.stdin.write(framed(id=2, method="workspace/executeCommand", params={"command": "proofmend.runTests"}))
        wait_until(lambda: running_with(mark))
        processes = psutil.Process(server.pid).children(recursive=True)
        {"the editor goes": server.stdin.close, "the server is killed": server.kill}.get(how, server.terminate)()
        wait_until(lambda: have_ended(processes), 30)
