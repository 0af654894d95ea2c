"""The programs that some tests need. Without one they are skipped, or in CI fail."""

import functools
import os
import shutil
import subprocess

import pytest


def _go_without(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def needs(program, path=None):
    return shutil.which(program, path=path) or _go_without(f"{program} is not installed")


@functools.cache
def has_bubblewrap():
    command = [shutil.which("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(command[0]) and subprocess.run(command, capture_output=True, check=False).returncode == 0


def needs_bubblewrap():
    if not has_bubblewrap():
        _go_without("bubblewrap is not installed, or cannot start")
