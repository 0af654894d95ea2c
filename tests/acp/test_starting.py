"""What the agent does before the user has asked for anything."""

import json
import subprocess

from tests.support.programs import posix_only


@posix_only
async def test_opening_a_chat_runs_nothing(editor, project):
    python = project.write("--- python\n#!/bin/sh\ntouch $0.ran\n") / "python"
    python.chmod(0o755)
    async with editor.chatting(python=str(python), sandbox="none"):
        await editor.send("/help")
        assert not (project / "python.ran").exists()
        await editor.send("/fix")
        assert (project / "python.ran").exists()


def test_its_options_are_settings(project):
    opening = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "session/new",
        "params": {"cwd": str(project.root), "mcpServers": []},
    }
    command = project.command("acp", "--model", "ollama:mine")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        print(json.dumps(opening), file=agent.stdin, flush=True)
        options = json.loads(agent.stdout.readline())["result"]["configOptions"]
        agent.communicate(timeout=60)
    assert "ollama:mine" in [option["currentValue"] for option in options]
