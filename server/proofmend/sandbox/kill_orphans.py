"""A script that kills what the model's commands have left behind in a container, whose processes we cannot see.

The shell server runs it. Its arguments are the marks of the jobs that may go on.
It runs on the image's Python, so on 3.9 and later.
"""

import os
import signal
import sys
from contextlib import suppress

INIT = "proofmend-init"
"""The name of process 1 in Proofmend's containers."""


def _read_proc(pid: int, file: str) -> list[str]:
    with suppress(OSError), open(f"/proc/{pid}/{file}", "rb") as stream:
        return os.fsdecode(stream.read()).split("\0")
    return []


def main() -> None:
    if sys.platform != "linux" or INIT not in _read_proc(1, "cmdline"):
        sys.exit("This is not one of Proofmend's containers.")
    marks, sessions = {f"PROOFMEND_JOB={mark}" for mark in sys.argv[1:]}, {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            sessions[pid] = os.getsid(pid)
    spared = {session for pid, session in sessions.items() if marks.intersection(_read_proc(pid, "environ"))}
    for pid, session in sessions.items():
        if session not in spared and pid not in (1, os.getppid(), os.getpid()):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
