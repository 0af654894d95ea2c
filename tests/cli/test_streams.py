"""Pipes that close, and consoles that are not UTF-8."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import chdir

import pytest

from proofmend.cli import app
from proofmend.cli.live import LiveView
from proofmend.cli.screen import Screen
from proofmend.cli.terminal import Terminal
from proofmend.core.events import Notice, Step
from proofmend.core.settings import Settings
from tests.support.repository import accept


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as stream:
        yield stream


class Console(io.TextIOWrapper):
    def __init__(self, encoding):
        super().__init__(io.BytesIO(), encoding)

    def isatty(self):
        return True


def test_a_closed_pipe_stops_no_work_and_changes_no_status(project, closed_pipe, monkeypatch):
    project.write("--- a.py\ndef one(): return 2\n--- test_a.py\nimport a\ndef test_a(): assert a.one() == 1\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(project.patch(("a.py", "2", "1")).encode())))
    monkeypatch.setattr(sys, "stdout", closed_pipe)
    monkeypatch.setattr(sys, "stderr", closed_pipe)
    with chdir(project.root):
        status = app.run(["verify", "--patch", "-", "--apply"])
    assert (status, (project / "a.py").read_text()) == (0, "def one(): return 1\n")


@pytest.mark.parametrize("arguments", [["--help"], ["trust", "--json"]])
def test_python_says_nothing_of_a_closed_pipe_at_its_exit(project, closed_pipe, arguments):
    done = subprocess.run(project.command(*arguments), cwd=project.root, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("number", "status"), [(errno.EINVAL, 0), (errno.ENOSPC, 2)], ids=["windows-pipe", "full-disk"]
)
def test_only_a_reader_that_has_gone_is_no_error(project, tmp_path, monkeypatch, number, status):
    class Failing(io.TextIOWrapper):
        def write(self, text):
            raise OSError(number, os.strerror(number))

    with Failing((tmp_path / "output").open("wb")) as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        assert app.run(["history", "--repo", str(project.root), "--json"]) == status


def test_a_console_that_is_not_utf_8_is_shown_escapes_and_given_whole_json(project, monkeypatch):
    conversation = accept(project.write("--- a\nold\n").root, {"a": (b"old", b"new")}, said=["Caf\xe9 \u2192"])
    for options in ([], ["--json"]):
        monkeypatch.setattr(sys, "stdout", console := Console("cp1252"))
        assert app.run(["history", conversation, *options]) == 0
        shown = console.buffer.getvalue()
        assert json.loads(shown)["title"] == "Caf\xe9 \u2192" if options else b"Caf\xe9 \\u2192" in shown


@pytest.mark.parametrize(("encoding", "term"), [("cp437", "xterm"), ("utf-8", "dumb")])
def test_progress_is_legible_on_a_plain_console(monkeypatch, encoding, term):
    monkeypatch.setenv("TERM", term)
    with (view := LiveView(Screen(console := Console(encoding)), quiet=False)):
        view.show(Step("Copying"))
    assert (b"Copying" in console.buffer.getvalue(), b"\\u" in console.buffer.getvalue()) == (True, False)


def test_a_quiet_run_shows_notes_but_no_progress():
    with (view := LiveView(Screen(console := Console("utf-8")), quiet=True)):
        view.show(Notice("So far, 3 tests ran.", is_progress=True))
        view.show(Notice("Left out, as flaky."))
    assert (b"So far" in console.buffer.getvalue(), b"Left out" in console.buffer.getvalue()) == (False, True)


def test_under_nohup_a_hangup_cancels_nothing(project):
    async def hung_up(turn):
        signal.raise_signal(signal.SIGHUP)

    earlier = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        terminal = Terminal(quiet=True, as_json=True).open(project.root, Settings())
        terminal.session.run = hung_up
        terminal.run(None)
    finally:
        signal.signal(signal.SIGHUP, earlier)
    assert not terminal.is_told_to_end
