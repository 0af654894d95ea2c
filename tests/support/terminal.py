"""Running the command on a real terminal."""

import os
import pty
import subprocess
from contextlib import suppress


def in_a_terminal(project, *arguments, answers):
    """`answers` maps a question's end to a function that gives the keys. Returns the status and the screen."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        project.command(*arguments), cwd=project.root, stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how a terminal says that the program has gone
        while more := os.read(ours, 65536):
            shown += more
            for question, answer in answers.items():
                if question.encode() in more:
                    os.write(ours, answer())
    os.close(ours)
    return process.wait(), shown.decode()
