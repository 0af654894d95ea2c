"""What is kept out of the sandbox, and the settings that let it in. Every target here is the test's own."""

import asyncio
import os
import re
import shutil
import socket
import sys
import tempfile
import threading
import zipfile
from pathlib import Path

import pytest

from proofmend.core.errors import SetupError
from proofmend.probe.records import RunRequest
from proofmend.sandbox.backend import Unconfined
from proofmend.sandbox.backends import port_forwarder
from proofmend.sandbox.backends.selection import self_check
from proofmend.workspace.draft import Draft
from tests.sandbox.test_confinement import shell
from tests.support.programs import needs
from tests.support.project import Project
from tests.support.tool_driver import shell_of

pytestmark = pytest.mark.usefixtures("bubblewrap")


def greet(server):
    """Answer each connection with a greeting, until the server is closed."""

    def serve():
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            with connection:
                connection.sendall(b"hello")

    threading.Thread(target=serve, daemon=True).start()
    return server


@pytest.fixture
def port():
    with greet(socket.create_server(("127.0.0.1", 0))) as server:
        yield server.getsockname()[1]


@pytest.fixture
def short_folder():
    """A socket's path has to be short."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def needing(project, address, family="AF_INET"):
    return project.write(f"""
        --- test_it.py
        import socket
        def test_it():
            with socket.socket(socket.{family}) as connection:
                connection.connect({address!r})
                assert connection.recv(9) == b"hello"
    """)


async def test_the_home_folder_is_hidden_but_an_interpreter_in_it_works(project, tmp_path, monkeypatch):
    project.write("--- ../home/.ssh/id_rsa\nprivate\n--- ../home/notes/a.txt\nprivate\n--- ../beside.txt\nprivate\n")
    site = project.make_venv("../home/envs/shop")
    (site / "wishful.pth").write_text(f"{tmp_path}/home\n{tmp_path}/home/.ssh\n{tmp_path}/home/notes\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    command = "cat ~/.ssh/id_rsa ~/notes/a.txt ../beside.txt; python -c 'import pytest; print(1 + 1)'"
    output = (await shell(project, command, python="../home/envs/shop")).output
    assert ("private" in output, output.split()[-1]) == (False, "2")


async def test_a_blocked_service_is_named_with_the_setting_that_allows_it(project, port, model):
    error = (await needing(project, ("localhost", port)).fix())["error"]
    assert (error["code"], model.requests) == ("sandbox-blocked", [])
    assert f"--allow-network localhost:{port}" in error["message"]
    for allowed in (f"localhost:{port}", f"127.0.0.1:{port}", "*"):
        assert (await project.fix(allow_network=[allowed]))["verdict"] == "passing"


async def test_allowing_one_port_allows_no_other(project, port):
    with socket.create_server(("127.0.0.1", 0)) as other:
        allowed = [f"localhost:{other.getsockname()[1]}"]
        assert (await needing(project, ("localhost", port)).fix(allow_network=allowed))["error"][
            "code"
        ] == "sandbox-blocked"


@pytest.mark.parametrize("host", ["db.example.invalid", "192.0.2.7"])
async def test_a_service_elsewhere_is_reached_under_its_own_name_and_port(project, port, monkeypatch, host):
    dialled = []

    def dial_our_own(endpoint):
        dialled.append(str(endpoint))
        return asyncio.open_connection("127.0.0.1", port)

    monkeypatch.setattr(port_forwarder, "dial", dial_our_own)
    assert (await needing(project, (host, 443)).fix(allow_network=[f"{host}:443"]))["verdict"] == "passing"
    assert set(dialled) == {f"{host}:443"}


async def test_a_service_that_is_down_is_not_blamed_on_the_sandbox_or_the_code(project, sandbox):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = (await needing(project, unused.getsockname()).fix(sandbox=sandbox))["error"]
    assert (error["code"], "nothing is listening" in error["message"]) == ("service-down", True)


async def test_a_mocked_connection_error_is_a_failure_like_any_other(project):
    project.write("""
        --- lib.py
        def fetch(get, tries):
            for attempt in range(1, tries):
                try:
                    return get()
                except ConnectionError:
                    if attempt == tries - 1:
                        raise
        --- test_it.py
        from unittest.mock import Mock
        import lib
        def test_it():
            assert lib.fetch(Mock(side_effect=[ConnectionError("Connection refused: localhost:5432"), "ok"]), 2) == "ok"
    """)
    assert "error" not in await project.fix()


async def test_a_unix_socket_is_hidden_even_in_a_folder_that_is_shown(project, short_folder):
    path = str(short_folder / "db.sock")
    with greet(socket.create_server(path, family=socket.AF_UNIX)):
        needing(project, path, "AF_UNIX")
        assert f"--allow-network {path}" in (await project.fix())["error"]["message"]
        assert (await project.fix(allow_folders=[str(short_folder)]))["verdict"] != "passing"
        assert (await project.fix(allow_network=[path]))["verdict"] == "passing"


async def test_a_folder_outside_can_be_let_in_to_read(project, tmp_path):
    project.write("--- ../data/x.txt\n--- test_it.py\ndef test_it():\n    open('../data/x.txt').close()\n")
    assert f"--allow-folder {tmp_path}/data/x.txt" in (await project.fix())["error"]["message"]
    assert (await project.fix(allow_folders=["../data"]))["verdict"] == "passing"
    assert "Read-only" in (await shell(project, "touch ../data/y", allow_folders=["../data"])).output


@pytest.mark.parametrize("lookup", ["os.environ['SHOP_API_TOKEN']", "os.getenv('SHOP_API_TOKEN')"])
async def test_a_secret_variable_is_named_with_the_setting_that_allows_it(project, monkeypatch, lookup):
    monkeypatch.setenv("SHOP_API_TOKEN", "t0ken-of-the-user")
    project.write(f"--- test_it.py\nimport os\ndef test_it():\n    value = {lookup}\n    assert len(value) == 17\n")
    assert "--allow-env SHOP_API_TOKEN" in (await project.fix())["error"]["message"]
    assert (await project.fix(allow_env=["SHOP_API_TOKEN"]))["verdict"] == "passing"


async def test_a_secret_variable_that_makes_no_difference_is_not_blamed(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_TOKEN", "t0ken-of-the-user")
    project.copy_example().write("--- conftest.py\nimport os\nTOKEN = os.getenv('SHOP_API_TOKEN')\n")
    assert (await project.fix())["verdict"] == "verified"


async def test_runs_take_turns_once_a_service_is_reachable(project, short_folder):
    connections, most = set(), 0

    async def count(reader, writer):
        nonlocal most
        connections.add(writer)
        most = max(most, len(connections))
        await reader.read()
        connections.remove(writer)
        writer.close()

    async def run():
        async with project.runner(allow_network=[path]) as runner:
            return (await runner.run(Draft(), RunRequest())).summary

    path = str(short_folder / "db.sock")
    project.write(f"""
        --- test_it.py
        import socket, time
        def test_it():
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect({path!r})
                time.sleep(2)
    """)
    async with await asyncio.start_unix_server(count, path):
        assert await asyncio.gather(run(), run()) == ["1 passed"] * 2
    assert most == 1


@pytest.mark.parametrize(
    ("command", "caps", "said"),
    [
        ("for n in $(seq 30); do sleep 50 & done; wait", {"max_processes": 20}, "maxProcesses"),
        ("while :; do :; done", {"max_cpu_seconds": 1}, "maxCpuSeconds"),
        (
            "for n in 1 2 3 4; do python -c 'x = b\"1\" * 10**8; import time; time.sleep(50)' & done; wait",
            {"max_memory": 300},
            "maxMemory",
        ),
        ("fallocate -l 1100M /tmp/big", {}, "No space left"),
        ("truncate -s 3G big", {}, "File size limit|File too large|SIGXFSZ"),
        (
            "mkdir /new || mount -o remount,rw /usr",
            {},
            "Read-only.*\n.*(permission denied|must be superuser|not found)",
        ),
    ],
)
async def test_a_command_keeps_to_its_caps(project, command, caps, said):
    finished = await shell(project, command, **caps)
    assert re.search(said, finished.output + finished.ending)


async def test_endless_output_takes_bounded_memory(project):
    output = (await shell(project, "echo first; yes | head -c 200000000; echo last")).output
    assert (output[:5], output[-5:], len(output) < 3 * 2**20) == ("first", "last\n", True)


async def test_uv_run_uses_the_environment_as_it_is(project, monkeypatch):
    uv = needs("uv", path=os.path.dirname(sys.executable))
    (project / "../home/.local/bin").mkdir(parents=True)
    shutil.copy(uv, project / "../home/.local/bin")
    monkeypatch.setenv("HOME", str(project.root.parent / "home"))
    monkeypatch.setenv("PATH", f"{project.root.parent}/home/.local/bin:{os.defpath}")
    project.write(
        "--- pyproject.toml\n[project]\nname = 'x'\nversion = '1'\ndependencies = ['not-installed']\n"
    ).make_venv()
    async with project.runner() as runner:
        command = "uv run python -c 'import sys; print(sys.prefix)'"
        ran = await shell_of(runner).run(command, await runner.environment.python(), 60)
        finished, changes = ran.finished, ran.changes
    assert (finished.output.split()[-1], changes.kept) == (str(project / ".venv"), ())


async def test_pip_install_leaves_the_environment_alone(project, sandbox):
    site = project.make_venv()
    with zipfile.ZipFile(project / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    output = (await shell(project, "python -m pip install --no-index tiny-1-py3-none-any.whl", sandbox=sandbox)).output
    assert "Installing collected packages: tiny" in output
    assert not list(site.glob("tiny*"))


async def test_a_back_end_that_does_not_confine_fails_the_self_check():
    with pytest.raises(SetupError, match="private file, reach the network, read Proofmend's environment, write out"):
        await self_check(Unconfined())


@pytest.mark.parametrize(
    ("test", "hidden"),
    [
        ("def test_it():\n    open('data/x.txt').close()", "shared/x.txt"),
        ("import util\ndef test_it(): pass", "shared"),
    ],
    ids=["through a link", "on pythonpath"],
)
async def test_what_is_used_from_beside_the_project_is_named(project, tmp_path, test, hidden):
    project.write(f"--- ../shared/x.txt\n--- ../shared/util.py\n--- test_it.py\n{test}\n")
    project.write("--- pytest.ini\n[pytest]\npythonpath = ../shared\n")
    (project / "data").symlink_to(tmp_path / "shared")
    assert f"--allow-folder {tmp_path / hidden}," in (await project.fix())["error"]["message"]
    assert (await project.fix(allow_folders=[str(tmp_path / hidden)]))["verdict"] == "passing"


async def test_git_works_in_a_worktree_whatever_the_variables_configure(project, tmp_path, monkeypatch):
    project.write("--- a.txt\n").commit().git("worktree", "add", "../tree")
    for name, value in {"COUNT": "1", "KEY_0": "http.extraHeader", "VALUE_0": "Authorization: x"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert (
        await shell(Project(tmp_path / "tree"), "git log --format=%s; env | grep -c Authorization")
    ).output == "Work\n0\n"


async def test_a_write_to_a_borrowed_folder_is_named_as_the_sandboxs_doing(project):
    project.copy_example().write(
        "--- node_modules/x\n--- tests/test_w.py\ndef test_w():\n    open('node_modules/y', 'w')\n"
    )
    assert (await project.fix("tests/test_w.py"))["error"]["code"] == "sandbox-blocked"
    assert "the sandbox or a missing service may be why" in (await project.fix("tests/test_cart.py"))["notes"][0]


async def test_a_project_that_reads_the_models_own_key_is_told_why_it_cannot(project, model):
    error = (await project.write("--- test_it.py\nimport os\nos.environ['ANTHROPIC_API_KEY']\n").fix())["error"]
    assert ("never let in" in error["message"], model.requests) == (True, [])


async def test_a_program_in_the_home_folder_is_named(project, tmp_path, monkeypatch):
    project.write("--- ../home/bin/tool\n#!/bin/sh\n")
    project.write("--- test_it.py\nimport subprocess\ndef test_it():\n    subprocess.run(['tool'])\n")
    (tmp_path / "home/bin/tool").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{tmp_path}/home/bin:{os.defpath}")
    assert f"--allow-folder {tmp_path}/home/bin," in (await project.fix())["error"]["message"]
    assert (await project.fix(allow_folders=["~/bin"]))["verdict"] == "passing"
