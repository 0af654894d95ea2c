"""What a user on macOS does, in the system's own sandbox. It holds for bubblewrap too, so it can be tried on Linux."""

import socket
import sys

import pytest

from proofmend.core.settings import Settings
from proofmend.sandbox.backends.selection import choose_backend
from tests.sandbox.test_access import greet, needing
from tests.sandbox.test_confinement import shell

SANDBOX = "sandbox-exec" if sys.platform == "darwin" else "bubblewrap"


async def test_the_sandbox_passes_its_self_check():
    assert (await choose_backend(Settings(sandbox=SANDBOX), print)).confines


async def test_the_examples_fix_is_verified(project):
    assert (await project.copy_example().commit().fix(sandbox=SANDBOX))["verdict"] == "verified"


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("git log --format=%s", "Work\n"),
        ("cat <<E\nhere\nE", "here\n"),
        ('mkdir -p ~/.cache; echo a > ~/.cache/a; echo b > "$TMPDIR/b"; cat ~/.cache/a "$TMPDIR/b"', "a\nb\n"),
        ("python -c 'import multiprocessing as m; print(m.Manager().list([1]))'", "[1]\n"),
        ("cat {root}/../beside.txt {root}/.git/config 2>/dev/null", ""),
    ],
)
async def test_a_command_finds_what_it_would_on_linux(project, command, output):
    project.write("--- a.txt\n--- ../beside.txt\nprivate\n").commit()
    assert (await shell(project, command.format(root=project.root), sandbox=SANDBOX)).output == output


async def test_an_allowed_service_is_reached(project):
    with greet(socket.create_server(("127.0.0.1", 0))) as server:
        host, port = server.getsockname()
        result = await needing(project, (host, port)).fix(sandbox=SANDBOX, allow_network=[f"localhost:{port}"])
    assert result["verdict"] == "passing"
