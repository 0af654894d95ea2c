"""The container back end, with `stand_in_engine.py` in the engine's place."""

import asyncio
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from proofmend.probe.records import RunRequest
from proofmend.workspace.draft import Draft
from tests.support.processes import running_with, wait_until
from tests.support.project import Project
from tests.support.tool_driver import tool_driver

DOCKER = {"NCPU": 2, "MemoryLimit": True, "CpuCfsQuota": True, "PidsLimit": True}
PODMAN = {"host": {"cpus": 2, "cgroupControllers": ["memory", "pids"], "security": {"rootless": True}}}
IN_DOCKER = {"sandbox": "docker", "image": "shop:1"}


class Engine:
    """Its one image has an interpreter at /image/env, and a library, neither of which this machine has."""

    def __init__(self, folder):
        self.folder = folder
        self.image = Project(folder / "image")
        self.site = self.image.make_venv("env", pytest=False)
        (self.site / "borrowed.pth").write_text("/libraries\n")
        (self.site / "only_in_image.py").write_text("LIMIT = 50\n")
        (folder / "running").mkdir()
        script = Path(__file__).with_name("stand_in_engine.py")
        for name in ("docker", "podman"):
            command = shlex.join([sys.executable, "-I", "-S", str(script), str(folder)])
            (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / name).chmod(0o755)
        self.set_up()

    def set_up(self, info=DOCKER, leaks=False, path="/image/env/bin:/usr/bin:/bin"):
        system = ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix)
        folders = {place: place for place in system if os.path.exists(place)}
        folders |= {"/image": str(self.image.root), "/libraries": sysconfig.get_path("purelib")}
        variables = [f"PATH={path}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "BAKED=in"]
        given = {"info": info, "leaks": leaks, "folders": folders, "variables": variables}
        (self.folder / "engine.json").write_text(
            json.dumps({**given, "image": "shop:1", "bwrap": shutil.which("bwrap")})
        )

    @property
    def running(self):
        return list((self.folder / "running").iterdir())


@pytest.fixture
def engine(bubblewrap, tmp_path, monkeypatch):
    made = Engine(tmp_path / "engine")
    monkeypatch.setenv("PATH", str(made.folder), prepend=os.pathsep)
    yield made
    assert not made.running


def test_a_fix_runs_in_the_image_and_reaches_the_draft_past_the_copy_installed_there(engine, tmp_path):
    project = Project(tmp_path / "a, b").write("""
        --- src/shop/__init__.py
        from only_in_image import LIMIT

        def is_free(total):
            return total > LIMIT
        --- tests/test_shop.py
        from shop import is_free

        def test_at_the_limit():
            assert is_free(50)

        def test_around_it():
            assert is_free(51) and not is_free(49)
    """)
    shutil.copytree(project / "src/shop", engine.site / "shop")
    result = project.json("fix", "--sandbox", "docker", "--image", "shop:1", "--model", "none", "--apply")
    assert (result["verdict"], result["tests"]["ran"], result["notices"]) == ("verified", 2, [])
    assert "total >= LIMIT" in (project / "src/shop/__init__.py").read_text()


async def test_commands_share_a_container_that_shows_only_what_is_theirs(engine, project, tmp_path, monkeypatch):
    engine.set_up(PODMAN)
    project.write("--- .gitignore\n.venv\n--- .env\nA=1\n").commit().make_venv()
    (tmp_path / "beside").touch()
    monkeypatch.setenv("OF_MY_SHELL", "1")
    settings = {"python": str(project / ".venv/bin/python"), "allow_network": ["*"]}
    async with tool_driver(project, sandbox="podman", image="shop:1", **settings) as use:
        said = await use.run(
            f"echo $BAKED:$OF_MY_SHELL:$https_proxy:; find .venv .env {tmp_path}/beside -type f -size +0"
        )
        assert "in:::\n" in said
        assert said.count("No such file") == 2
        assert "pyvenv.cfg" not in said
        assert "[core]" not in await use.run("cat .git/config")
        assert (await use.run("touch .git/x /image/x ~/x /tmp/x")).count("Read-only file system") == 2
        await use.run("sleep 7771", background=True)
        assert "changed: new.py" in await use.run("setsid sleep 7772 >/dev/null 2>&1 & sleep 0.2; echo 1 > new.py")
        await asyncio.to_thread(wait_until, lambda: not running_with("7772"))
        assert running_with("7771")
        assert "inside the image shop:1" in await use("library_docs", name="json", fails=True)
        notices = " ".join(use.turn.notices)
    for part in ("/image/env/bin/python3", "no cgroup controller for cpu", "allowNetwork is ignored"):
        assert part in notices
    await asyncio.to_thread(wait_until, lambda: not running_with("7771"))


async def test_no_container_outlives_a_timeout_or_a_cancel(engine, project):
    project.write("--- test_it.py\nimport os\ndef test_it():\n    os.system('sleep 7773')\n")
    async with project.runner(**IN_DOCKER) as runner:
        finished = await runner.environment.sandbox.run_check(
            "echo begun; sleep 7773", await runner.environment.python(), ".", 0.5
        )
        assert (finished.stopped, engine.running) == ("was stopped after 0.5 s", [])
        run = asyncio.create_task(runner.run(Draft(), RunRequest()))
        await asyncio.to_thread(wait_until, lambda: running_with("7773"))
        run.cancel()
        await asyncio.gather(run, return_exceptions=True)
        assert not engine.running


def test_no_container_outlives_proofmend(engine, project):
    project.write("--- test_it.py\nimport os\ndef test_it():\n    os.system('sleep 7774')\n")
    command = project.command("explain", "test_it.py", "--sandbox", "docker", "--image", "shop:1")
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: running_with("7774"))
        process.kill()
    wait_until(lambda: not engine.running, 20)


async def test_tests_get_the_variables_that_are_let_in_and_a_missing_package_is_the_images(engine, project):
    project.write("""
        --- vars.env
        TWO_LINES="it's $(a)\\nb"
        --- test_it.py
        import os

        def test_variable():
            assert os.environ["TWO_LINES"] == "it's $(a)\\nb"
            import left_pad
    """)
    error = (await project.fix("test_it.py", env_file="vars.env", **IN_DOCKER))["error"]
    assert "`pip install left_pad` in the build of the image shop:1" in error["next_step"]


@pytest.mark.parametrize(
    ("set_up", "settings", "code", "words"),
    [
        ({}, {"image": None}, "no-image", "Name one with --image"),
        ({}, {"image": "shop:2"}, "no-image", "docker pull shop:2"),
        ({}, {"image": "--privileged"}, "no-image", "not an image's name"),
        ({"info": None}, {}, "no-sandbox", "engine does not answer (Cannot connect"),
        ({"path": "/nowhere"}, {}, "no-interpreter", "has no python3"),
        ({}, {"python": "/image/typo"}, "no-interpreter", "/image/typo in the image shop:1"),
        ({"leaks": True}, {}, "no-sandbox", "could reach the network"),
        ({}, {"python": "/image/env"}, "no-pytest", "/image/env/bin/python in the image shop:1"),
    ],
)
async def test_what_is_missing_is_named(engine, project, set_up, settings, code, words):
    engine.set_up(**set_up)
    (engine.site / "borrowed.pth").unlink()
    error = (await project.copy_example().fix(**IN_DOCKER | settings))["error"]
    assert error["code"] == code
    assert words in f"{error['message']} {error['next_step']}"


async def test_an_engine_is_never_chosen_unasked_and_may_not_be_installed(engine, project, monkeypatch):
    async with tool_driver(project, image="shop:1") as use:
        assert use.runner.environment.sandbox.backend.name == "bubblewrap"
        assert "is not used" in use.turn.notices[0]
    monkeypatch.setenv("PATH", str(engine.image.root))
    assert (await project.fix(**IN_DOCKER))["error"]["message"].startswith("docker is not installed.")


async def test_a_test_that_needs_a_service_is_not_offered_a_setting_that_would_not_help(engine, project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"socket.create_connection({server.getsockname()!r})"
        project.write(f"--- test_it.py\nimport socket\ndef test_it():\n    {connect}\n")
        error = (await project.fix("test_it.py", allow_network=["*"], **IN_DOCKER))["error"]
    assert "which has no network" in error["message"]
    assert error["next_step"].startswith("No setting lets a container reach a service")
