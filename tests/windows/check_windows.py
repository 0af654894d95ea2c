"""What a user on Windows does. `make test-windows` runs this under Wine; on Windows itself, give it to pytest."""

import asyncio
import json
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.sandbox.test_access import needing
from tests.support.editor import Editor, eventually
from tests.support.fake_provider import call, edit, propose, run
from tests.support.processes import running_with, wait_until
from tests.support.project import Project, User

pytestmark = pytest.mark.timeout(600)

TESTS, SHIPPING = "tests/test_cart.py", "shop/shipping.py"
RIGHT = (SHIPPING, "subtotal > FREE_FROM", "subtotal >= FREE_FROM")


@pytest.fixture
def shop(tmp_path):
    """The example as git checks it out on Windows, in a folder whose name needs care, with a virtual environment."""
    assert sys.platform == "win32"
    project = Project(tmp_path / "Zoë's shop & 店").copy_example()
    for path in project.root.rglob("*.py"):
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    project.make_venv()
    return project


def is_mended_with_its_line_ends(text):
    return RIGHT[2] in text and text.count("\n") == text.count("\r\n") > 0


def make_tests_hang(project):
    """Return a word in the command line of a process that the tests start and wait for."""
    mark = secrets.token_hex(8)
    sleep = f"[sys.executable, '-c', 'import time; time.sleep(300)', '{mark}']"
    project.write(f"--- conftest.py\nimport subprocess, sys\nsubprocess.run({sleep})\n")
    return mark


def test_a_fix_is_found_with_no_model_applied_with_the_files_own_line_ends_and_undone(shop):
    before = shop.contents()
    result = shop.json("fix", r".\tests\test_cart.py", "--model", "none", "--apply")
    assert (result["verdict"], result["applied"], result["status"]) == ("verified", True, 0)
    assert is_mended_with_its_line_ends((shop / SHIPPING).read_bytes().decode())
    assert shop.json("undo")["applied"]
    assert shop.contents() == before


def test_a_patch_is_judged_on_the_draft_though_the_project_is_installed_as_editable(shop):
    patch = shop.patch(RIGHT).replace("shop/", "src/shop/").replace("\r\n", "\n")
    (shop / "src").mkdir()
    (shop / "shop").rename(shop / "src/shop")
    (shop / ".venv/Lib/site-packages/shop.pth").write_text(f"import sys; sys.path.append({str(shop / 'src')!a})\n")
    (file := shop.root.parent / "fix.patch").write_text(patch, "utf-16")  # as `>` writes it in PowerShell 5
    before = shop.contents()
    result = shop.json("verify", "--patch", file, "--dry-run", "--compare-budget", "20")
    assert (result["verdict"], result["behaviour"]["compared"] > 0) == ("verified", True)
    wrong = shop.run("verify", "--patch", "-", "--dry-run", given=patch.replace(">= FREE_FROM", "< FREE_FROM"))
    assert (wrong.returncode, "failed" in wrong.stdout) == (1, True)
    assert shop.contents() == before


def test_a_failure_is_explained_in_a_pipe(shop):
    assert "shipping_cost" in shop.run("explain", shop / TESTS, "--model", "none").stdout


async def test_a_chat_turn_runs_commands_in_cmd_and_proposes_what_they_wrote(shop, model):
    commands = [
        run('python -c "print(chr(0x5e97), 6 * 7)" && echo second'),
        run(r"echo made> shop\made.txt"),
        run("exit 3"),
        call("run_python", code='print("a \\"b\\" & %PATH%")'),
        call("search", pattern="FREE_FROM ="),
        call("read_file", path=r"shop\shipping.py"),
    ]
    model.will(commands, [edit(*RIGHT), propose()])
    result = await shop.say("Mend it.", allow=["run_command", "run_python"], sandbox="none")
    both, made, failed, code, found, read = model.told(1)
    assert both == "店 42\nsecond\nIt exited with status 0."
    assert (made.endswith("It changed: shop/made.txt"), failed) == (True, "It exited with status 3.")
    assert code.startswith('a "b" & %PATH%\n')
    assert (SHIPPING in found, "def shipping_cost" in read) == (True, True)
    assert "cmd.exe" in model.requests[0]["system"]
    assert result["verdict"] == "verified"
    await shop.answer(result, accept=True)
    assert is_mended_with_its_line_ends((shop / SHIPPING).read_bytes().decode())
    assert (shop / "shop/made.txt").read_bytes() == b"made\r\n"


async def test_an_allowed_command_cannot_bring_a_second_one(shop, model):
    hidden = "echo 'a & mkdir second & echo b'"  # one command to Bash, and three to cmd.exe
    model.will([run('echo "a & b"'), run(hidden), run("echo a\necho b")], ["Done."])
    await shop.say("Go.", allow=["run_command(echo *)"], sandbox="none", user=(user := User("No")))
    allowed, refused, two_lines = model.told()
    assert (allowed.startswith('"a & b"'), len(user.asked), "refused" in refused) == (True, 1, True)
    assert "only one line" in two_lines


async def test_a_command_that_outlasts_its_time_is_ended_with_all_that_it_started(shop, model):
    mark, left = secrets.token_hex(8), []
    command = f'python -c "import time; print(1, flush=True); time.sleep(300)" {mark}'
    model.will([run(command, timeout=15)], lambda request: left.extend(running_with(mark)) or ["Done."])
    await shop.say("Go.", allow=["run_command"], sandbox="none")
    assert (model.told(), left) == (["1\nIt was stopped after 15 s."], [])


async def test_a_check_keeps_its_quotes(shop):
    check = """python -c "import sys; sys.exit('>=' in open('shop/shipping.py').read())\""""
    result = await shop.verify(shop.patch(RIGHT), checks=[check])
    assert (result["verdict"], check in json.dumps(result).replace('\\"', '"')) == ("failed", True)


async def test_a_service_that_is_down_is_not_blamed_on_the_code(shop):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert (await needing(shop, unused.getsockname()).fix("test_it.py"))["error"]["code"] == "service-down"


# Under Wine there is no console to press it in. Like Windows, this raises the signal in a thread of its own.
WITH_CTRL_C = """
import os, signal, threading, time
from proofmend.cli.app import main
def press():
    while not os.path.exists("../ctrl-c"):
        time.sleep(0.5)
    signal.raise_signal(signal.SIGINT)
threading.Thread(target=press, daemon=True).start()
main()
"""


def test_ctrl_c_ends_the_command_and_its_tests(shop):
    mark, command = make_tests_hang(shop), [sys.executable, "-P", "-c", WITH_CTRL_C, "fix", "--json"]
    with subprocess.Popen(command, cwd=shop.root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            wait_until(lambda: running_with(mark), 200)
            (shop / "../ctrl-c").touch()
            assert json.loads(process.communicate(timeout=60)[0])["error"]["code"] == "cancelled"
        finally:
            process.kill()
    wait_until(lambda: not running_with(mark))


@pytest.fixture
def local_model(model, monkeypatch):
    """Return an editor's options for a scripted model that mends the example, and costs nothing."""
    monkeypatch.setenv("LLAMA_BASE_URL", model.url)
    monkeypatch.setenv("LLAMA_API_KEY", model.KEY)
    model.will([edit(*RIGHT), propose()])
    return {"model": "llamacpp:small"}


class VSCode(Editor):
    """VS Code writes a drive in lower case, and escapes its colon."""

    def uri(self, path):
        drive, _, rest = (self.root / path).as_uri().removeprefix("file:///").partition(":")
        return f"file:///{drive.lower()}%3A{rest}"


@pytest.mark.parametrize("kind", [Editor, VSCode])
async def test_an_editor_gets_a_fix_for_its_unsaved_text_under_its_own_uri(shop, kind, local_model):
    editor, before = kind(shop.root), shop.contents()
    async with editor.running(options=local_model, in_process=False):
        editor.open(TESTS)
        editor.open(SHIPPING)
        editor.type(SHIPPING, "FREE_FROM =", "# Mine: é😀\r\nFREE_FROM =")
        await editor.choose("Run", TESTS, 24)
        await eventually(lambda: editor.diagnostics(TESTS))
        result = await editor.choose("Fix failing test", TESTS, 24)
        assert (result["verdict"], result["applied"]) == ("verified", True)
        await eventually(lambda: not editor.diagnostics(TESTS))
    (change,) = editor.edits[0].edit.document_changes
    assert (change.text_document.uri, change.text_document.version) == (editor.uri(SHIPPING), 2)
    assert is_mended_with_its_line_ends(editor.text(SHIPPING))
    assert "# Mine: é😀\r\n" in editor.text(SHIPPING)
    assert shop.contents() == before


async def test_an_editor_is_shown_a_diff_and_can_cancel_the_next_task(shop, local_model):
    editor = VSCode(shop.root)
    async with editor.running(previews=False, options=local_model, in_process=False):
        assert not (await editor.choose("Fix failing test", TESTS, 24))["applied"]
        assert "+    if subtotal >=" in Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text("utf-8")
        mark = make_tests_hang(shop)
        fixing = asyncio.create_task(editor.execute("proofmend.fixTest", {"uri": editor.uri(TESTS)}))
        await eventually(lambda: running_with(mark))
        *_, token = editor.client.progress_reports
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
        assert (await fixing)["error"]["code"] == "cancelled"
        await eventually(lambda: not running_with(mark))
    assert editor.edits == []
