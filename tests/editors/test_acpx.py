"""A real client of the Agent Client Protocol, written by others, has Proofmend fix a test."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.fake_provider import edit, propose
from tests.support.programs import needs

FILES = """
--- calc.py
def add(a, b):
    return a - b
--- test_calc.py
from calc import add

def test_add():
    assert add(2, 3) == 5
"""


def test_a_failing_test_becomes_an_accepted_fix(project, model, tmp_path):
    acpx = needs("acpx", path=Path(__file__).parent / "acpx/node_modules/.bin")
    project.write(FILES)
    (project / "calc.py").write_bytes(b"\xef\xbb\xbfdef add(a, b):\r\n    return a - b\r\n")
    model.will(["The sign is wrong.", edit("calc.py", "a - b", "a + b"), propose()])
    (home := tmp_path / "home").mkdir()
    command = [acpx, "--agent", shlex.join(project.command("acp")), "--approve-all", "--format", "json", "exec", "/fix"]
    environment = {**os.environ, "HOME": str(home)}
    done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True, timeout=110)
    assert done.returncode == 0, done.stdout + done.stderr

    messages = list(map(json.loads, done.stdout.splitlines()))
    _, proposal = (
        each["params"]["toolCall"] for each in messages if each.get("method") == "session/request_permission"
    )
    assert "verified: 1 of 1 fixed" in proposal["title"]
    assert proposal["content"][0]["newText"] == "def add(a, b):\n    return a + b\n"
    assert "fs/write_text_file" in [each.get("method") for each in messages]
    assert messages[-1]["result"] == {"stopReason": "end_turn"}
    assert (project / "calc.py").read_bytes() == b"\xef\xbb\xbfdef add(a, b):\r\n    return a + b\r\n"
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project.root).returncode == 0
