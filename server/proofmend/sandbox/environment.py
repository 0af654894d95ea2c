"""Decides which variables a command starts with, and which it must not see."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.providers import is_ours
from proofmend.core.secrets import is_secret_variable
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import Image
from proofmend.sandbox.interpreter import Interpreter
from proofmend.sandbox.secret_files import decode_secret_file, parse_dotenv

_NOT_PASSED = (
    "PYTHONDONTWRITEBYTECODE",  # the shadow has bytecode of its own, and runs take three times as long without
    "PYTHONPYCACHEPREFIX",
    "PYTHONINSPECT",
    "PYTHONVERBOSE",
    "PYTEST_CURRENT_TEST",
    "VIRTUAL_ENV",
    "FORCE_COLOR",
    "PY_COLORS",
)
SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL")
"""These differ from one shell to the next, and have no bearing on a test."""
_GIT_SETTING = re.compile(r"GIT_CONFIG_(COUNT|KEY_|VALUE_)")  # they go together, and a value can be a token


def secret_variables(settings: Settings | None = None) -> dict[str, str]:
    """Return those of Proofmend's own variables that hold secrets."""
    servers = settings.mcp_servers.values() if settings else ()
    tokens = {name for server in servers for name in server.secret_variables()}
    return {
        name: value
        for name, value in os.environ.items()
        if (name in tokens or is_secret_variable(name, value)) and not _GIT_SETTING.match(name)
    }


def base_environment(image: Image | None = None, settings: Settings | None = None) -> dict[str, str]:
    """Return the variables that every command gets: our own but for the secrets, or else the image's."""
    given = image.variables if image else os.environ
    left_out = {*_NOT_PASSED, *(() if image else secret_variables(settings))}
    env = {name: value for name, value in given.items() if name not in left_out and not _GIT_SETTING.match(name)}
    return env | {"PYTHONBREAKPOINT": "0", "PAGER": "cat", "GIT_PAGER": "cat"}


def allowed_variables(settings: Settings, root: Path) -> dict[str, str]:
    """Return the variables that the settings add for test runs."""
    variables = {}
    if settings.env_file:
        try:
            data = (root / os.path.expanduser(settings.env_file)).read_bytes()
        except (OSError, ValueError) as error:
            message = f"Cannot read {settings.env_file}: {getattr(error, 'strerror', error)}."
            raise SetupError("bad-setting", message, "Correct --env-file (the envFile setting).") from None
        variables = parse_dotenv(decode_secret_file(data), expand=True)
    variables |= {name: os.environ[name] for name in settings.allow_env if name in os.environ}
    return {name: value for name, value in variables.items() if not is_ours(value, settings) and "\0" not in value}


def activated(env: Mapping[str, str], python: Interpreter, import_folders: Iterable[Path]) -> dict[str, str]:
    """Return `env` as it is in a shell where the interpreter's environment is active, and `uv run` leaves it alone."""
    scripts = dict.fromkeys((python.executable.parent, python.own.executable.parent))
    active = {
        "PATH": _join_paths(*scripts, env.get("PATH", os.defpath)),
        "PYTHONPATH": _join_paths(*import_folders, env.get("PYTHONPATH")),
        "UV_NO_SYNC": "1",
        "UV_NO_CACHE": "1",
    }
    if python.is_virtual:
        active |= dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(python.prefix))
    return {**env, **active}


def _join_paths(*parts: Path | str | None) -> str:
    return os.pathsep.join(str(part) for part in parts if part)
