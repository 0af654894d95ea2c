"""The test environment outlasts a task, and nothing that has changed since then is missed."""

import asyncio
import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from unittest import mock

import psutil
import pytest

from proofmend.core.configuration import user_file
from proofmend.core.errors import CancelledByUserError
from proofmend.core.folders import cache_folder
from proofmend.runners import kept
from proofmend.runners.runner import request_for
from proofmend.sandbox.backends import selection
from proofmend.sandbox.sandbox import Sandbox
from proofmend.session.environments import keep_environments
from proofmend.session_api.requests import RunTests
from proofmend.workspace import snapshot
from proofmend.workspace.draft import Change, Draft
from tests.support.processes import children_with, running_with

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a warm runner")

DESCRIBE = Sandbox._ask_for_description
# The test fails on purpose, since a failure's message is how it can speak.
TELLING = """
    --- lib.py
    VALUE = 1
    --- test_it.py
    import json, os, sys, lib, heavy

    def test_tell():
        raise Exception(json.dumps([{}, heavy.LOAD]))
"""
HEAVY = """
import os, time
LOAD, VALUE, MODE = time.time(), 1, os.environ.get("MODE")
DATA = open(os.path.dirname(__file__) + "/data/text").read()
SETTING = open("setting").read() if os.path.exists("setting") else None
"""


@dataclass
class Task:
    """What a task's runs saw: its first, a later one in the warm runner, and one in a fresh process."""

    values: list
    library_load: float
    process: object


async def run_task(project, **settings):
    async with project.runner(**settings) as runner:
        await runner.prestart(warm=False)
        runs = [await runner.run(Draft(), request_for(["test_it.py"]), warm=warm) for warm in (True, True, False)]
        told = [json.loads(run.failed[0].failure.message) for run in runs]
        (process,) = (each.process for (_, warm, _), each in runner._prestarted.items() if warm)
    return Task([value for value, _ in told], told[1][1], process)


def write(project, expression):
    site = project.write(TELLING.format(expression)).make_venv()
    (site / "heavy/data").mkdir(parents=True)
    (site / "heavy/__init__.py").write_text(HEAVY)
    (site / "heavy/data/text").write_text("old")
    return site


def list_processes():
    return children_with("proofmend_probe")


@pytest.fixture(autouse=True)
async def keeping(monkeypatch):
    monkeypatch.setattr(snapshot, "_CLOCK_GRAIN_NS", 0)  # or all that a test has just written would be in doubt
    async with keep_environments():
        assert not list_processes()
        yield
    assert not list_processes()


async def test_a_later_task_starts_and_checks_nothing_again_and_sees_the_edited_project(project, sandbox, monkeypatch):
    write(project, "lib.VALUE")
    checks = mock.AsyncMock(wraps=selection.self_check)
    monkeypatch.setattr(selection, "self_check", checks)
    earlier = await run_task(project, sandbox=sandbox)
    # The libraries are this process's own, and new bytecode among them rightly counts as a change.
    for value in range(2, 8):
        project.write(f"--- lib.py\nVALUE = {value}\n")
        with mock.patch.object(Sandbox, "_ask_for_description", autospec=True, side_effect=DESCRIBE) as asking:
            later = await run_task(project, sandbox=sandbox)
        assert later.values == [value] * 3
        if later.process is earlier.process and later.library_load == earlier.library_load and not asking.called:
            break
        earlier = later
    else:
        pytest.fail("Every task started afresh.")
    assert checks.call_count == (sandbox != "none")


async def test_a_change_to_a_library_or_to_what_it_reads_is_seen(project):
    site = write(project, "[heavy.VALUE, heavy.DATA, heavy.SETTING, heavy.MODE]")
    await run_task(project)
    (site / "heavy/__init__.py").write_text(HEAVY.replace("(), 1,", "(), 22,"))
    assert (await run_task(project)).values == [[22, "old", None, None]] * 3
    (site / "heavy/data/text").write_text("new")
    assert (await run_task(project)).values == [[22, "new", None, None]] * 3
    (project / "setting").write_text("on")
    assert (await run_task(project)).values == [[22, "new", "on", None]] * 3
    project.write("--- conftest.py\nimport os\nos.environ['MODE'] = 'fast'\n")
    assert (await run_task(project)).values == [[22, "new", "on", "fast"]] * 3


async def test_a_change_to_what_the_interpreter_loads_at_its_start_is_seen(project, tmp_path):
    site = write(project, "getattr(sys, 'marker', None)")
    await run_task(project)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "early.py").write_text("import sys\nsys.marker = 1\n")
    (site / "new.pth").write_text(f"{elsewhere}\nimport early\n")
    assert (await run_task(project)).values == [1, 1, 1]
    (elsewhere / "early.py").write_text("import sys\nsys.marker = 22\n")
    assert (await run_task(project)).values == [22, 22, 22]


async def test_an_environment_that_has_taken_the_old_ones_place_is_used(project, tmp_path):
    write(project, "heavy.DATA")
    await run_task(project)
    (project / ".venv").rename(tmp_path / "old")
    (write(project, "heavy.DATA") / "heavy/data/text").write_text("new")
    assert (await run_task(project)).values == ["new"] * 3


async def test_no_process_is_left_after_the_interpreter_has_changed_within_a_task(project):
    async with keep_environments(), project.write("--- test_it.py\n").runner() as runner:
        python = await runner.environment.python()
        for each in (replace(python, executable=python.executable.with_name("python3")), python):
            await runner._prestart(True, ".", each)
        assert len(started := [each.process for each in runner._prestarted.values()]) == 2
    assert not any(process.is_running for process in started)


async def test_a_new_file_that_hides_a_loaded_module_is_imported(project):
    write(project, "getattr(sys.modules['difflib'], 'IS_OURS', False)")
    await run_task(project)
    project.write("--- difflib.py\nIS_OURS = True\n")
    async with project.runner() as runner:
        run = await runner.run(Draft(), request_for(["test_it.py"]), warm=True)
    assert json.loads(run.failed[0].failure.message)[0] is True


async def test_changed_variables_reach_the_tests_and_a_new_secret_is_hidden(project, monkeypatch):
    write(project, "[os.environ.get('MODE'), os.environ.get('COLOUR'), os.environ.get('DB_PASSWORD')]")
    project.write("--- .env\nMODE=old\n")
    assert (await run_task(project, env_file=".env")).values == [["old", None, None]] * 3
    project.write("--- .env\nMODE=new\nDB_PASSWORD=correct-horse-battery\n")
    monkeypatch.setenv("COLOUR", "red")
    for mode, colour, password in (await run_task(project, env_file=".env")).values:
        assert (mode, colour) == ("new", "red")
        assert "redacted" in password.lower()


async def test_a_folder_goes_out_of_sight_when_trust_is_taken_back(project, tmp_path, bubblewrap):
    (private := tmp_path / "private").mkdir()
    write(project, f"os.path.exists({str(private)!r})")
    project.write(f"--- pyproject.toml\n[tool.proofmend]\nallowFolders = [{str(private)!r}]\n")
    assert (await asyncio.to_thread(project.main, "trust")).returncode == 0
    assert (await run_task(project)).values == [True] * 3
    assert (await asyncio.to_thread(project.main, "trust", "--revoke")).returncode == 0
    assert (await run_task(project)).values == [False] * 3


async def test_a_deny_rule_holds_from_the_next_task_and_only_while_it_is_there(project):
    project.write("--- notes.txt\nprivate\n")
    settings, listed = user_file().read_text(), []
    for rule in ("", 'deny = ["read_file(notes.txt)"]\n', ""):
        user_file().write_text(settings + rule)
        async with project.runner() as runner:
            listed.append("notes.txt" in runner.environment.shadow.paths)
    assert listed == [True, False, True]


async def test_what_earlier_tests_left_behind_is_gone(project, bubblewrap):
    write(project, "litter()")
    with (project / "test_it.py").open("a") as file:
        file.write(
            "def litter():\n"
            "    places = [os.path.expanduser(place + '/litter') for place in ('.', '~', '/tmp', '/dev/shm')]\n"
            "    found = [place for place in places if os.path.exists(place)]\n"
            "    for place in places:\n"
            "        os.makedirs(place + '/inner', exist_ok=True)\n"
            "    mode = os.stat('/var/tmp').st_mode & 0o777\n"
            "    os.chmod('/var/tmp', 0o711)\n"
            "    return [found, mode]\n"
        )
    first, later = await run_task(project), await run_task(project)
    assert [found for found, _ in (*first.values, *later.values)] == [[]] * 6
    assert later.values[0] == first.values[0]


async def test_a_large_shadow_is_watched_between_tasks_and_follows_each_draft(project, bubblewrap, monkeypatch):
    monkeypatch.setattr("proofmend.shadow.shadow._FEWEST_WATCHED_FILES", 0)
    project.write("--- a/edited\n1\n--- a/damaged\n1\n--- b/deleted\n1\n")
    draft = Draft({"a/edited": Change(b"1\n", None), "c/added": Change(None, b"3\n")})

    async def list_files(*drafts):
        async with project.runner() as runner:
            shadow = runner.environment.shadow
            for each in drafts:
                await shadow.set(each)
        return shadow.path, {name: shadow.read(name) for name in ("a/edited", "a/damaged", "b/deleted", "c/added")}

    top, files = await list_files(draft)
    assert list(files.values()) == [None, b"1\n", b"1\n", b"3\n"]
    (top / "a/damaged").write_text("lost")
    assert list((await list_files(draft, Draft()))[1].values()) == [b"1\n", b"1\n", b"1\n", None]
    (project.edit("a/edited", "1", "22") / "b/deleted").unlink()
    assert list((await list_files())[1].values()) == [b"22\n", b"1\n", None, None]
    assert not (top / "c").exists()


async def test_a_port_that_an_earlier_task_has_used_is_free(project, bubblewrap):
    project.write("""
        --- test_it.py
        import socket

        def test_serves():
            with socket.socket() as server:
                server.bind(("127.0.0.1", 8000))
                server.listen()
                with socket.create_connection(server.getsockname()):
                    server.accept()[0].close()  # which holds the port for a minute
    """)
    for _ in range(2):
        async with project.runner() as runner:
            assert (await runner.run(Draft(), request_for(["test_it.py"]), warm=True)).passed("test_it.py::test_serves")


@pytest.mark.parametrize("has_bytecode", [True, False])
async def test_bytecode_that_a_draft_has_written_reaches_no_other_run(project, has_bytecode, bubblewrap):
    site = write(project, "[lib.VALUE, heavy.VALUE]")
    forging = b"""
import contextlib, heavy, lib, marshal
for module in (heavy, lib):
    with contextlib.suppress(OSError), open(module.__cached__, "r+b") as file:
        file.seek(16)
        file.write(marshal.dumps(compile("VALUE = LOAD = 666", module.__file__, "exec")))
"""
    async with project.runner() as runner:
        object.__setattr__(await runner.environment.python(), "has_bytecode", has_bytecode)
        await runner.run(draft := Draft({"conftest.py": Change(None, forging)}), request_for(["test_it.py"]))
        told = [await runner.run(each, request_for(["test_it.py"])) for each in (draft, Draft())]
        assert bool(list(runner.environment.shadow.bytecode.rglob("heavy/*.pyc"))) != has_bytecode
    assert "666" in told[0].failed[0].failure.message.partition("]")[0], "the forgery has to work, to prove anything"
    assert json.loads(told[1].failed[0].failure.message)[0] == [1, 1]
    assert not list(site.rglob("*.pyc"))


async def test_processes_that_have_died_are_replaced(project):
    write(project, "lib.VALUE")
    await run_task(project)
    for process in list_processes():
        with suppress(psutil.NoSuchProcess):  # it has ended with its parent
            process.kill()
    later = await run_task(project)
    assert later.values == [1, 1, 1]
    assert later.process.is_running


@pytest.mark.parametrize("what", ["project", "cache"])
async def test_a_folder_that_was_deleted_in_between_is_no_trouble(project, what):
    write(project, "lib.VALUE")
    await run_task(project)
    shutil.rmtree(project.root if what == "project" else cache_folder())
    if what == "project":
        assert (await project.fix())["error"]["code"] == "bad-project"
        write(project, "lib.VALUE")
    assert (await run_task(project.edit("lib.py", "1", "2"))).values == [2, 2, 2]


async def test_two_tasks_at_once_have_a_shadow_each_and_one_is_kept(project):
    write(project, "lib.VALUE")
    async with project.runner() as outer:
        inner = await run_task(project.edit("lib.py", "1", "2"))
        run = await outer.run(Draft(), request_for(["test_it.py"]), warm=True)
    assert (json.loads(run.failed[0].failure.message)[0], inner.values) == (1, [2, 2, 2])
    assert not running_with(str(outer.environment.shadow.home))
    assert inner.process.is_running


async def test_a_cancel_leaves_no_process_and_the_next_task_works(project):
    write(project, "lib.VALUE")
    await run_task(project)
    session = project.session()
    session._client.on_event = lambda event: type(event).__name__ == "PytestStarted" and session.cancel()
    with pytest.raises(CancelledByUserError):
        await session.run(RunTests(("test_it.py",)))
    assert not list_processes()
    assert (await run_task(project)).values == [1, 1, 1]


async def test_an_idle_environment_ends_and_leaves_its_shadow_to_others(project, monkeypatch):
    is_time_up, waits = asyncio.Event(), []

    async def wait_until_time_is_up(seconds, is_wanted):
        waits.append(seconds)
        await is_time_up.wait()
        return is_wanted.is_set()

    monkeypatch.setattr(kept, "is_set_within", wait_until_time_is_up)
    write(project, "lib.VALUE")
    try:
        await run_task(project)
        assert list_processes()
    finally:
        is_time_up.set()
    await asyncio.gather(*kept._keeper._waiting)
    assert (list_processes(), waits[-1]) == ([], kept.IDLE_SECONDS)
    await run_task(project)
    assert len([name for name in os.listdir(cache_folder("shadows")) if not name.endswith(".lock")]) == 1
