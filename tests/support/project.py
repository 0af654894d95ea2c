"""A user's project, written as one string, and the `proofmend` command on it."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
from contextlib import chdir
from pathlib import Path
from unittest import mock

from proofmend.cli import app
from proofmend.conversation.store import Conversation
from proofmend.core.errors import NoStorageError, ProviderError, SetupError
from proofmend.core.events import QuestionAnswered
from proofmend.core.settings import Settings
from proofmend.session.session import Session
from proofmend.session_api.client import Client
from proofmend.session_api.json_output import to_json
from proofmend.session_api.requests import Accept, Chat, Explain, Fix, Resume, Verify
from proofmend.session_api.results import TaskResult
from proofmend.tasks.turn import Turn
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from tests.support.programs import needs

EXAMPLES = Path(__file__).parents[2] / "examples"


def parse_files(text):
    """Each file starts with a line `--- path`."""
    _, *parts = re.split(r"(?m)^--- (.+)\n", textwrap.dedent(text))
    return dict(zip(parts[::2], parts[1::2], strict=True))


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, path):
        return self.root / path

    def write(self, text):
        for path, content in parse_files(text).items():
            (self / path).parent.mkdir(parents=True, exist_ok=True)
            (self / path).write_text(content, "utf-8", newline="")
        return self

    def copy_example(self, name="shop"):
        ignored = shutil.ignore_patterns("__pycache__", ".pytest_cache")
        shutil.copytree(EXAMPLES / name, self.root, dirs_exist_ok=True, ignore=ignored)
        return self

    def edit(self, path, old, new):
        content = (self / path).read_bytes()
        assert old.encode() in content
        (self / path).write_bytes(content.replace(old.encode(), new.encode()))
        return self

    def git(self, *arguments, given=None):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return subprocess.run(
            [needs("git"), *identity, *arguments], cwd=self.root, input=given, capture_output=True, check=True
        ).stdout

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Work")
        return self

    def make_venv(self, path=".venv", pytest=True):
        """Returns its site-packages. It borrows pytest from the environment that these tests run in."""
        venv.create(self / path, symlinks=os.name != "nt")
        site = next((self / path).glob("[Ll]ib/**/site-packages"))
        if pytest:
            (site / "borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n")
        return site

    def contents(self):
        files = (path for path in self.root.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {path: (path.read_bytes(), path.stat().st_mode) for path in files}

    def patch(self, *edits, files="", delete=()):
        """A diff that makes each `(path, old, new)` edit, writes `files` and deletes `delete`."""
        new = {path: content.encode() for path, content in parse_files(files).items()} | dict.fromkeys(delete)
        for path, old, replacement in edits:
            content = new.get(path) or (self / path).read_bytes()
            assert old.encode() in content, old
            new[path] = content.replace(old.encode(), replacement.encode(), 1)
        bases = {path: (self / path).read_bytes() if (self / path).exists() else None for path in new}
        return unified_diff(Draft({path: Change(bases[path], new[path]) for path in new}))

    def command(self, *arguments):
        return [sys.executable, "-P", "-m", "proofmend", *map(str, arguments)]

    def run(self, *arguments, given="", cwd="."):
        done = subprocess.run(
            self.command(*arguments), cwd=self / cwd, input=given, capture_output=True, text=True, timeout=300
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        result = {**json.loads(done.stdout), "status": done.returncode, "stderr": done.stderr}
        assert result.get("error", {}).get("code") != "internal", result["error"]
        return result

    def main(self, *arguments, given=""):
        """As `run`, but in this process."""
        stdin, stdout, stderr = (io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (given.encode(), b"", b""))
        with chdir(self.root), mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr):
            status = app.run(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, status, *(s.buffer.getvalue().decode() for s in (stdout, stderr)))

    def session(self, to=None, client=None, is_logged=True, **settings):
        """A session with a turn begun: in a new conversation, or in the one whose result is `to`."""
        client = client or RecordingClient()
        session = Session.reopen(client, to["id"]) if to else Session.create(client, self.root, is_logged)
        session.begin_turn(Settings(**settings))
        return session

    async def task(self, request, to=None, user=None, **settings):
        """As `json`, but in this process, which saves starting one."""
        session, client = None, RecordingClient(user)
        self.events = client.events
        try:
            result = await (session := self.session(to, client, **settings)).run(request)
        except (SetupError, ProviderError, NoStorageError) as error:
            return to_json(session and session.turn, TaskResult(), error=error)
        return to_json(session.turn, result)

    async def fix(self, *tests, update_test=False, **settings):
        return await self.task(Fix(tests, update_test), **settings)

    async def explain(self, *tests, **settings):
        return await self.task(Explain(tests), **settings)

    async def verify(self, patch, *tests, **settings):
        return await self.task(Verify(patch.encode(), tests), **settings)

    async def say(self, text, to=None, mode="edit", focus=None, user=None, **settings):
        """One turn of a conversation: a new one, or the one whose result is `to`. With no text, it is resumed."""
        return await self.task(Resume() if text is None else Chat(text, mode, focus), to, user, **settings)

    async def answer(self, result, accept):
        session = self.session(result)
        proposal = session.waiting_proposal()
        return (await session.run(Accept(proposal.id))).proposal if accept else session.reject(proposal.id)

    def turn(self, buffers=None, **settings):
        """For a test of what lies behind the session."""
        return Turn(self.root, Settings(**settings), RecordingClient(buffers=buffers), Conversation())

    def runner(self, buffers=None, **settings):
        return self.turn(buffers, **settings).runner([])


class RecordingClient(Client):
    """A front end that keeps the events, has `user` answer the questions, and has these unsaved `buffers`."""

    def __init__(self, user=None, buffers=None):
        self.events = []
        self.buffers = buffers or {}
        self._user = user

    def on_event(self, event):
        self.events.append(event)

    async def ask(self, question):
        return await self._user(question) if self._user else None

    async def unsaved_files(self):
        return self.buffers


def changed_lines(diff):
    return [line for line in diff.split("\n") if line[:1] in ("+", "-") and not line.startswith(("+++ ", "--- "))]


class User:
    """Gives these answers in turn: each the start of a choice, or else words."""

    def __init__(self, *answers):
        self.asked = []
        self._answers = list(answers)

    async def __call__(self, question):
        self.asked.append(question)
        answer = self._answers.pop(0)
        chosen = next((choice for choice in question.choices if choice.startswith(answer)), None)
        return QuestionAnswered(question.id, chosen) if chosen else QuestionAnswered(question.id, words=answer)
