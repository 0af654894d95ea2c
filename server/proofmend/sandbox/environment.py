"""The variables that a command starts with."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from proofmend.sandbox.python import Python

_SECRET_NAME = re.compile(r"(?i)^ANTHROPIC_|SECRET|PASSW|CREDENTIAL|(^|_)(API_?KEY|KEY|TOKEN|AUTH|PASS)S?($|_)")
_NOT_PASSED = (
    "PYTHONDONTWRITEBYTECODE",  # the shadow has bytecode of its own, and runs take three times as long without
    "PYTHONPYCACHEPREFIX",
    "PYTHONINSPECT",
    "PYTEST_CURRENT_TEST",
    "VIRTUAL_ENV",
    "FORCE_COLOR",
    "PY_COLORS",
)


def base_environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not _SECRET_NAME.search(name)}
    for name in _NOT_PASSED:
        env.pop(name, None)
    return env | {"PYTHONBREAKPOINT": "0", "PAGER": "cat", "GIT_PAGER": "cat"}


def activated(env: dict[str, str], python: Python, import_folders: Iterable[Path]) -> dict[str, str]:
    """`env` as it is in a shell where the interpreter's environment is active."""
    active = {
        "PATH": _joined(python.executable.parent, env.get("PATH", os.defpath)),
        "PYTHONPATH": _joined(*import_folders, env.get("PYTHONPATH")),
    }
    return env | active | ({"VIRTUAL_ENV": str(python.prefix)} if python.is_virtual else {})


def _joined(*parts: Path | str | None) -> str:
    return os.pathsep.join(str(part) for part in parts if part)
