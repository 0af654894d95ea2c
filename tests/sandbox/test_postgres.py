"""A Django project whose tests need a real PostgreSQL."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile

import pytest

from tests.support.fake_provider import call, edit, propose
from tests.support.programs import needs
from tests.support.project import changed_lines

PLUGIN = ["-p", "pytest_django.plugin"]


@pytest.fixture
def postgres(bubblewrap):
    """Its port, and the folder of its Unix socket."""
    programs = os.path.dirname(
        needs("initdb", path=os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), *os.get_exec_path()]))
    )
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        if user:
            shutil.chown(folder, user)
            os.chmod(folder, 0o755)

        def run(program, *arguments):
            command = [f"{programs}/{program}", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "library", "--auth=trust", "--no-sync")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-F -p {port} -h 127.0.0.1 -k {folder}", "start")
        yield port, folder
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def library(project, postgres, monkeypatch):
    monkeypatch.setenv("PGPORT", str(postgres[0]))
    return project.copy_example("library")


async def test_it_is_fixed_once_the_database_is_allowed(library, postgres):
    service = f"localhost:{postgres[0]}"
    assert f"--allow-network {service}" in (await library.fix(pytest_args=PLUGIN))["error"]["message"]
    result = await library.fix(pytest_args=PLUGIN, allow_network=[service])
    assert (result["verdict"], result["tests"]["ran"]) == ("verified", 2)
    assert changed_lines(result["diff"])[1].endswith("count() < self.copies")


async def test_over_its_socket_and_a_models_command_then_needs_approval(library, postgres, model, monkeypatch):
    port, folder = postgres
    monkeypatch.setenv("PGHOST", folder)
    path = f"{folder}/.s.PGSQL.{port}"
    assert f"--allow-network {path}" in (await library.fix(pytest_args=PLUGIN))["error"]["message"]
    model.will([call("run_command", command="touch ran")], [edit("loans/models.py", "<=", "<"), propose()])
    result = await library.fix(pytest_args=PLUGIN, allow_network=[path])
    assert (result["verdict"], "ran" in result["diff"]) == ("verified", False)
    assert "needs the user's approval" in model.told()[0]
