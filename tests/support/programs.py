"""The programs that some tests need. Without one they are skipped, or in CI on Linux fail."""

import functools
import os
import shutil
import subprocess
import sys

import pytest


def _go_without(what):
    (pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip)(what)


def needs(program, path=None):
    return shutil.which(program, path=path) or _go_without(f"{program} is not installed")


def needs_python(age):
    """Return the interpreter that is "OURS", or the "OLDEST" or the "NEWEST" that the probe claims."""
    name = f"PROOFMEND_{age}_PYTHON"
    return sys.executable if age == "OURS" else needs(os.environ.get(name, name))


@functools.cache
def has_bubblewrap():
    command = [shutil.which("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(command[0]) and subprocess.run(command, capture_output=True, check=False).returncode == 0


def needs_bubblewrap():
    if not has_bubblewrap():
        _go_without("bubblewrap is not installed, or cannot start")


def needs_posix(what):
    """Skip the rest of a test on Windows."""
    if sys.platform == "win32":
        pytest.skip(f"Windows has no {what}", allow_module_level=True)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it is about something that only Linux has")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell, fork, signals or file modes")
