"""Says which shell runs a command. The permission rules read it as that shell does, and the model is told its name."""

import os
import sys
from enum import Enum

from proofmend.sandbox.backend import Backend


class ShellKind(Enum):
    """The language that a command is in. `probe/shell_server.py` chooses its program in the same way."""

    BASH = "bash"
    SH = "sh"
    """Some POSIX shell, which may or may not be Bash."""
    CMD = "cmd"


def find_shell_kind(backend: Backend) -> ShellKind:
    if backend.image:
        return ShellKind.SH
    if sys.platform == "win32":
        return ShellKind.CMD
    return ShellKind.BASH if os.path.exists("/bin/bash") else ShellKind.SH
