"""What a command in the sandbox can and cannot do. Every target here is the test's own."""

import asyncio
import os
import shutil
import socket

import pytest

from proofmend.core.errors import SetupError
from proofmend.probe.records import RunRequest
from proofmend.sandbox.backends import port_forwarder
from proofmend.sandbox.backends.bubblewrap import Bubblewrap
from proofmend.sandbox.backends.selection import self_check
from proofmend.workspace.draft import Draft
from tests.support.tool_driver import shell_of

pytestmark = pytest.mark.usefixtures("bubblewrap")


async def shell(project, command, **settings):
    async with project.runner(**settings) as runner:
        return (await shell_of(runner).run(command, await runner.environment.python(), 60)).finished


async def test_the_shadow_is_at_the_projects_own_path(project):
    assert (await shell(project, f"pwd; touch {project / 'new'} && ls")).output == f"{project.root}\nnew\n"
    assert not (project / "new").exists()


async def test_a_server_outside_cannot_be_reached(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"python -c 'import socket; socket.create_connection({server.getsockname()!r})'".replace(
            "'127.0.0.1'", '"127.0.0.1"'
        )
        assert "ConnectionRefusedError" in (await shell(project, connect)).output
        assert (await shell(project, connect, sandbox="none")).status == 0


@pytest.mark.parametrize("path", [".venv/planted.py", ".git/hooks/pre-commit", "../beside"])
async def test_the_environment_and_the_repository_cannot_be_changed(project, path):
    project.write("--- .gitignore\n.venv\n").commit().make_venv()
    await shell(project, f"echo x > {path}")
    assert not (project / path).exists()


@pytest.mark.parametrize("allowed", [[], ["localhost:5999"]])
async def test_devices_work_and_their_modes_cannot_be_changed(project, allowed):
    # It asks for the mode that the device has already, so no harm is done if this fails.
    command = "chmod --reference=/dev/zero /dev/zero 2>/dev/null || echo refused; head -c 3 /dev/zero | wc -c"
    assert (await shell(project, command, allow_network=allowed)).output == "refused\n3\n"


async def test_loopback_and_multiprocessing_work_inside(project):
    project.write("""
        --- test_it.py
        import multiprocessing, socket, pytest

        def test_server():
            with socket.create_server(("localhost", 0)) as server:
                socket.create_connection(server.getsockname()).close()

        @pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
        def test_pool(method):
            with multiprocessing.get_context(method).Pool(2) as pool:
                assert pool.map(abs, [-1]) == [1]
    """)
    async with project.runner() as runner:
        assert (await runner.run(Draft(), RunRequest())).summary == "4 passed"


async def test_a_mount_that_fails_is_not_blamed_on_the_tests(project, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    error = (await project.copy_example().fix(allow_folders=[str(tmp_path / "loop")]))["error"]
    assert (error["code"], "bwrap:" in error["message"]) == ("no-sandbox", True)


async def test_a_bubblewrap_from_before_the_size_option_passes_the_self_check(tmp_path):
    (old := tmp_path / "bwrap").write_text(f"""#!/bin/sh
        [ "$1" = --help ] && {{ {shutil.which("bwrap")} --help | grep -v -e --size; exit; }}
        for word; do [ "$word" = --size ] && {{ echo 'bwrap: Unknown option --size' >&2; exit 1; }}; done
        exec {shutil.which("bwrap")} "$@"
    """)
    old.chmod(0o755)
    await self_check(Bubblewrap(str(old)))


@pytest.mark.parametrize(
    ("is_restricted", "is_root", "advice"),
    [
        (True, False, 'profile bwrap "{}" flags=(unconfined) {{ userns, }}'),
        (True, True, "Run as an ordinary user"),
        (False, False, "containers often restrict"),
    ],
)
async def test_the_remedy_for_apparmor_is_given_where_it_is_the_cause(
    tmp_path, monkeypatch, is_restricted, is_root, advice
):
    monkeypatch.setattr("proofmend.sandbox.backends.bubblewrap._owns_devices", lambda: is_root)
    (switch := tmp_path / "switch").write_text(f"{is_restricted:d}\n")
    monkeypatch.setattr("proofmend.sandbox.backends.bubblewrap._APPARMOR_RESTRICTION", switch)
    (program := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1")
    program.chmod(0o755)
    with pytest.raises(SetupError, match="uid map") as raised:
        await self_check(Bubblewrap(str(program)))
    assert advice.format(program) in raised.value.next_step


@pytest.fixture
def restricted_bubblewrap(tmp_path, monkeypatch):
    """Acts out AppArmor's bwrap-userns-restrict for an ordinary user: what bwrap starts gets no capability.

    A second bwrap would need some, so it cannot start.
    """
    (program := tmp_path / "bin/bwrap").parent.mkdir()
    program.write_text(f"""#!/bin/bash
        [ "$IN_BWRAP" ] && {{ echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1; }}
        IN_BWRAP=1 exec {shutil.which("bwrap")} "${{@/#--cap-add/--cap-drop}}"
    """)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("proofmend.sandbox.backends.bubblewrap._owns_devices", lambda: False)


async def test_allowed_services_need_no_capability_in_the_sandbox(project, restricted_bubblewrap, monkeypatch):
    async def answer(reader, writer):
        writer.write(b"hello\n")
        writer.close()

    services = ["localhost:80", "db.example.invalid:443", "192.0.2.7:5432"]
    reads = "".join(f"head -n 1 </dev/tcp/{service.replace(':', '/')}; " for service in services)
    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        monkeypatch.setattr(port_forwarder, "dial", lambda _: asyncio.open_connection(*server.sockets[0].getsockname()))
        result = await shell(project, f"{reads}grep CapEff /proc/self/status", allow_network=services)
    assert result.output.split() == ["hello", "hello", "hello", "CapEff:", "0" * 16]


async def test_a_service_that_cannot_be_listened_for_is_not_blamed_on_the_tests(project):
    error = (await project.copy_example().fix(allow_network=["224.0.0.1:80"]))["error"]  # no interface may have it
    assert (error["code"], "the services that allowNetwork names" in error["message"]) == ("no-sandbox", True)


async def test_a_bubblewrap_that_cannot_start_is_explained_and_not_blamed_on_the_tests(project, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    result = await project.copy_example().fix()
    assert result["verdict"] == "verified"
    assert "uid map" in result["notices"][0]
    assert "user namespaces" in result["notices"][0]
    assert (await project.fix(sandbox="bubblewrap"))["error"]["code"] == "no-sandbox"
