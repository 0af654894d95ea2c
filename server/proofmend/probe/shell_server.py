"""A script that stays in a sandbox and starts the model's commands there, so that they share its loopback and /tmp.

`sandbox/channel.py` describes the protocol. `shell_server.py FILE` only writes its own folder and variables to FILE,
which is how a command's shell passes them on to the next.
"""

from __future__ import annotations

import base64
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

KEPT_OUTPUT = 2**20
"""The number of bytes that are kept from each end of a command's output."""
LARGEST_READ = 16 * 10**6
_SET_BY_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PROOFMEND_JOB")
_RUN_AND_SAVE_STATE = """\
__proofmend_leave() { set +eux; "$__proofmend_python" -I -S "$__proofmend_server" "$__proofmend_file"; } 2>/dev/null
__proofmend_python=$1 __proofmend_server=$2 __proofmend_file=$3 __proofmend_command=$4
set --; trap __proofmend_leave EXIT; set -a; eval "$__proofmend_command"
"""


def cmd_command_line(command: str) -> str:
    """Return the line that has cmd.exe run a command, without the start-up script or `!NAME!` that a user may set up.

    COMSPEC is not used, since it can name a shell of another language.
    """
    program = os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe")
    return f'"{program}" /d /v:off /s /c "{command.strip()}"'


class Job:
    """One running command, with a thread that collects its output."""

    def __init__(self, start: dict[str, Any], mark: str) -> None:
        handle, self._state_file = tempfile.mkstemp(prefix="proofmend-")
        os.close(handle)
        variables = {**os.environ, **start["variables"], "PROOFMEND_JOB": mark}
        self._process = subprocess.Popen(
            start.get("argv") or self._shell_command(start["command"]),
            cwd=start["folder"],
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._output, self._dropped = bytearray(), 0
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _shell_command(self, command: str) -> list[str] | str:
        if sys.platform == "win32":  # as a list, its quotes would be escaped in a way that cmd.exe does not know
            if "\n" in command.strip():
                raise ValueError("cmd.exe runs only one line. Join the commands with &&, or write a script.")
            return cmd_command_line(command)
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        return [shell, "-c", _RUN_AND_SAVE_STATE, "sh", sys.executable, __file__, self._state_file, command]

    def _read(self) -> None:
        assert self._process.stdout
        while data := os.read(self._process.stdout.fileno(), 65536):
            with self._lock:
                self._output += data
                if (excess := len(self._output) - 2 * KEPT_OUTPUT) > 0:
                    del self._output[KEPT_OUTPUT : KEPT_OUTPUT + excess]
                    self._dropped += excess

    def report(self, seconds: float, end: bool) -> dict[str, Any]:
        """Wait up to `seconds`, and return the output since the last report. The status is None while it runs."""
        waiter = threading.Thread(target=self._process.wait, daemon=True)  # `wait` itself would poll
        waiter.start()
        waiter.join(seconds)
        status, state = self._process.returncode, None
        if end or status is not None:
            self._kill()
            with suppress(OSError, ValueError), open(self._state_file, encoding="ascii") as file:
                state = json.load(file)
            with suppress(OSError):
                os.unlink(self._state_file)
        with self._lock:
            gap = b"\n[... %d bytes cut ...]\n" % self._dropped if self._dropped else b""
            output = self._output[:KEPT_OUTPUT] + gap + self._output[KEPT_OUTPUT:]
            self._output, self._dropped = bytearray(), 0
        return {"status": status, "output": output.decode("utf-8", "replace"), **_changed_state(state)}

    def _kill(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        self._reader.join(0.5)


def _changed_state(state: dict[str, Any] | None) -> dict[str, Any]:
    if not state:
        return {}
    now = state["variables"]
    changed = {name: now.get(name) for name in {*now, *os.environ} if now.get(name) != os.environ.get(name)}
    return {"folder": state["folder"], "variables": {k: v for k, v in changed.items() if k not in _SET_BY_THE_SHELL}}


def _read_file(name: str, folders: list[str], project: str) -> dict[str, Any]:
    """Return a file in base64, if it is in one of `folders`, and is neither the project's nor mounted there."""
    with suppress(OSError, ValueError):
        path = os.path.realpath(name)
        status = os.stat(path)
        tops = [top for top in map(os.path.realpath, folders) if path.startswith(top + os.sep)]
        is_own = any(os.stat(top).st_dev == status.st_dev for top in tops) and not path.startswith(project + os.sep)
        if is_own and os.path.isfile(path) and status.st_size <= LARGEST_READ:
            with open(path, "rb") as file:
                return {"status": 0, "output": base64.b64encode(file.read(LARGEST_READ)).decode()}
    return {"status": 1, "output": ""}


def _handle(request: dict[str, Any], jobs: dict[str, Job]) -> dict[str, Any]:
    if "read" in request:
        return _read_file(request["read"], request["folders"], request["project"])
    if "job" not in request:
        return {"status": 0, "output": ""}
    if "start" in request:
        if not os.path.isdir(request["start"]["folder"]):
            return {"status": None, "output": "", "folder_is_gone": True}
        try:
            jobs[request["job"]] = Job(request["start"], request["job"])
        except (OSError, ValueError, RuntimeError) as error:
            return {"status": 126, "output": f"It could not be started: {error}"}
    reply = jobs[request["job"]].report(request["seconds"], request["end"])
    if request["end"] or reply["status"] is not None:
        del jobs[request["job"]]
    return reply


def serve() -> None:
    jobs: dict[str, Job] = {}
    for request in map(json.loads, sys.stdin):
        print(request["mark"] + json.dumps(_handle(request, jobs)), flush=True)
    for job in jobs.values():  # Proofmend has gone
        job.report(0, end=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with suppress(OSError), open(sys.argv[1], "w", encoding="ascii") as stream:
            json.dump({"folder": os.getcwd(), "variables": dict(os.environ)}, stream)
    else:
        serve()
