"""The server answers before its tasks have been loaded."""

import json
import subprocess
import sys

from proofmend.lsp.command_names import CommandName
from proofmend.lsp.commands import Commands


def test_the_commands_that_are_announced_are_those_that_have_handlers():
    assert set(CommandName) == set(Commands(None, None).handlers)


def test_it_starts_without_tasks_and_reads_even_from_a_plain_file(tmp_path):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}})
    (tmp_path / "messages").write_text(f"Content-Length: {len(body)}\r\n\r\n{body}")
    with (tmp_path / "messages").open("rb") as messages:
        command = [sys.executable, "-X", "importtime", "-m", "proofmend", "serve"]
        done = subprocess.run(command, stdin=messages, capture_output=True, text=True, check=True)
    assert "proofmend.fixTest" in done.stdout
    assert not [
        name for name in ("proofmend.tasks", "proofmend.sandbox", "pydantic", "filelock") if name in done.stderr
    ]
