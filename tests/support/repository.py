"""A project in a git repository, with a proposal that has been accepted in it."""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from proofmend.core.events import Proposed, Started
from proofmend.core.verdict import Status, TestCounts, Verdict
from proofmend.session_api.client import Client
from proofmend.tasks.proposals import lifecycle
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.paths import read_if_there
from tests.support.project import Project

VERIFIED = Verdict(Status.VERIFIED, tests=TestCounts(fixed=("test_fees.py::test_free",), ran=2, collected=2))
_GH = """\
#!{python} -IS
import json, os, sys
with open({calls!r}, "a") as file:
    print(json.dumps({{"argv": sys.argv[1:], "body": sys.stdin.read()}}), file=file)
status, said = json.loads(os.environ.get("GH_WILL", '[0, "https://example.invalid/pull/1"]'))
print(said, file=sys.stderr if status else sys.stdout)
sys.exit(status)
"""


def with_own_git_settings(monkeypatch, folder):
    (settings := folder / "gitconfig").write_text(
        "[user]\nname = Ada\nemail = ada@example.invalid\nuseConfigOnly = true\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return settings


def program(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return file


def stand_in_gh(monkeypatch, folder):
    """Returns a function that gives its calls so far."""
    (calls := folder / "gh-calls").touch()
    program(folder / "bin/gh", _GH.format(python=sys.executable, calls=str(calls)))
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return lambda: list(map(json.loads, calls.read_text().splitlines()))


def accept(root, changes, summary="Fifty is free.", said=(), before=()):
    """As if a fix, or what was `said`, had led to it. A change can be a pair of bytes to replace. Returns the id."""
    draft = Draft(
        {
            path: change
            if isinstance(change, Change)
            else Change(old := read_if_there(root / path), old.replace(*change))
            for path, change in changes.items()
        }
    )
    turn = Project(root).turn()
    for event in before or [
        Started("run" if text else "fix", str(root), text=text, own_words=text) for text in said or [""]
    ]:
        turn.emit(event)
    turn.emit(
        Proposed(
            turn.answerable_id(), summary, unified_diff(draft), VERIFIED, turn.conversation.save_draft(draft), (), {}
        )
    )
    with ThreadPoolExecutor() as thread:  # the calling test may be in an event loop already
        thread.submit(asyncio.run, lifecycle.accept(turn, turn.state.proposal.id)).result()
    return turn.conversation.id


async def aside(root, request, confirm=None):
    """Run a request that is no conversation of its own, such as a commit."""
    (client := Client()).confirm = confirm
    return await Project(root).session(client=client, is_logged=False).run(request)
