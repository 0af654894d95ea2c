"""The system's keyring, which is used through a child process.

A keyring can wait for ever for someone to unlock it, and only a process can be stopped then. The `keyring` library
also stays out of Proofmend's own start-up and memory that way.
"""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from proofmend.core.errors import SetupError, how_to_install
from proofmend.core.folders import state_folder

SECONDS_TO_ANSWER = 30.0
"""This leaves time to type a password into the keyring's own window."""
_CHILD = Path(__file__).with_name("system_keyring_child.py")


class KeyringError(SetupError):
    """The keyring is absent, locked or silent."""

    def __init__(self, reason: str, next_step: str = "") -> None:
        super().__init__("no-keyring", f"The system's keyring cannot be used: {reason}.", next_step)


def read_key(account: str) -> str | None:
    return _ask("read", account)


def write_key(account: str, key: str) -> None:
    if _ask("write", account, key) != key:  # a keyring that has been turned off takes anything, and keeps nothing
        raise KeyringError("it did not keep the key")


def delete_key(account: str) -> None:
    _ask("delete", account)


def _ask(action: Literal["read", "write", "delete"], account: str, key: str = "") -> str | None:
    """Have the child do it, and return the key that the keyring then holds."""
    if not find_spec("keyring"):
        raise KeyringError("the optional extra `keyring` is not installed", how_to_install("keyring"))
    request = json.dumps({"action": action, "account": account, "key": key, "seconds": SECONDS_TO_ANSWER})
    argv = [sys.executable, "-P", str(_CHILD)]
    try:
        # It starts outside the project, so that a relative PYTHONPATH leads to none of the project's code.
        done = subprocess.run(
            argv, input=request.encode(), capture_output=True, timeout=SECONDS_TO_ANSWER, cwd=state_folder()
        )
        answer = json.loads(done.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        raise KeyringError(f"it did not answer within {SECONDS_TO_ANSWER:g} s, and may be locked") from None
    except (OSError, ValueError, IndexError):
        raise KeyringError("the keyring library crashed") from None
    if reason := answer.get("error"):
        raise KeyringError(reason.replace(key, "[the key]") if key else reason)
    held: str | None = answer["key"]
    return held
