"""Running the command on a real terminal."""

import io
import os
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, suppress
from unittest import mock

from proofmend.cli import app
from tests.support.programs import needs, needs_posix

if sys.platform != "win32":
    import termios


def open_terminal():
    needs_posix("pseudo-terminals")
    return os.openpty()


def in_a_terminal(project, *arguments, answers):
    """Run the command in this process, on a terminal of its own. Returns the status and all that was shown.

    `answers` maps a question's end to a function that gives the keys.
    """
    ours, theirs = open_terminal()

    def watch():
        shown = b""
        with closing(io.FileIO(ours)), suppress(OSError):  # how a terminal says that the program has gone
            while more := os.read(ours, 65536):
                seen, shown = len(shown), shown + more
                for question, answer in answers.items():
                    if question.encode() in shown[max(0, seen - len(question) + 1) :]:
                        os.write(ours, answer())
        return shown.decode()

    with ThreadPoolExecutor() as thread:
        screen = thread.submit(watch)
        with (
            open(theirs, encoding="utf-8") as keys,
            open(theirs, "w", encoding="utf-8", closefd=False) as output,
            mock.patch.multiple(sys, stdin=keys, stdout=output, stderr=output),
            chdir(project.root),
        ):
            status = app.run(list(map(str, arguments)))
        return status, screen.result()


class Keyboard:
    """Starts the command as a process, and plays a user who waits for something to appear before they type."""

    def __init__(self, project, *arguments):
        self._ours, theirs = open_terminal()
        termios.tcsetwinsize(theirs, (40, 200))
        self.process = subprocess.Popen(
            [needs("setsid"), "--ctty", *project.command(*arguments)],
            cwd=project.root,
            env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._unseen = b""

    def __enter__(self):
        return self

    def __exit__(self, kind, *error):
        if kind:
            self.process.kill()
        with suppress(OSError):
            while os.read(self._ours, 65536):
                pass
        os.close(self._ours)
        self.status = self.process.wait()

    def wait_for(self, text):
        while text.encode() not in self._unseen:
            assert select.select([self._ours], [], [], 60)[0], self._unseen.decode()[-2000:]
            self._unseen += os.read(self._ours, 65536)
        before, self._unseen = self._unseen.split(text.encode(), 1)
        return before.decode(errors="replace")

    def answer(self, text, keys):
        """Type the keys once the text has appeared, and return what was shown before it."""
        before = self.wait_for(text)
        os.write(self._ours, keys.encode())
        return before
