"""A project in a git repository, with a proposal that has been accepted in it."""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from proofmend.core.events import Proposed, Started
from proofmend.core.log import digest
from proofmend.core.verdict import Status, TestCounts, Verdict
from proofmend.session_api.client import Client
from proofmend.tasks.proposals import lifecycle
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.paths import read_if_there
from tests.support.programs import needs_posix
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
    needs_posix("scripts that start with #!")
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


def make_draft(root, changes):
    """Each change is a `Change`, or a pair of bytes to replace."""

    def replacing(path, old, new):
        return Change(base := read_if_there(root / path), base.replace(old, new))

    return Draft({path: c if isinstance(c, Change) else replacing(path, *c) for path, c in changes.items()})


def emit_proposal(turn, draft, summary, targets=()):
    """Log a verified proposal, without running any test."""
    stored, digests = turn.conversation.save_draft(draft), {path: digest(c.base) for path, c in draft.items()}
    verdict = replace(VERIFIED, tests=replace(VERIFIED.tests, fixed=targets)) if targets else VERIFIED
    turn.emit(Proposed(turn.answerable_id(), summary, unified_diff(draft), verdict, stored, targets, digests))


def accept(root, changes, summary="Fifty is free.", said=(), before=()):
    """Apply the changes as if a fix, or what was `said`, had led to them. Returns the conversation's id."""
    turn = Project(root).turn()
    requests = [Started("run", str(root), text=text, own_words=text) for text in said]
    for event in before or requests or [Started("fix", str(root))]:
        turn.emit(event)
    emit_proposal(turn, make_draft(root, changes), summary)
    with ThreadPoolExecutor() as thread:  # the calling test may be in an event loop already
        thread.submit(asyncio.run, lifecycle.accept(turn, turn.state.proposal.id)).result()
    return turn.conversation.id


async def run_unlogged(root, request, confirm=None):
    """Run a request that is no conversation of its own, such as a commit."""
    (client := Client()).confirm = confirm
    return await Project(root).session(client=client, is_logged=False).run(request)
