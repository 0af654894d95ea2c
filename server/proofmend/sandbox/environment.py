"""Decides which variables a command starts with, and finds the secrets that it must not see or show."""

import io
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.providers import is_ours
from proofmend.core.secrets import is_secret_file, is_secret_variable, secrets_among
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import Image
from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.snapshot import Snapshot

_NOT_PASSED = (
    "PYTHONDONTWRITEBYTECODE",  # the shadow has bytecode of its own, and runs take three times as long without
    "PYTHONPYCACHEPREFIX",
    "PYTHONINSPECT",
    "PYTEST_CURRENT_TEST",
    "VIRTUAL_ENV",
    "FORCE_COLOR",
    "PY_COLORS",
)
_GIT_SETTING = re.compile(r"GIT_CONFIG_(COUNT|KEY_|VALUE_)")  # they go together, and a value can be a token
_LARGEST_SECRET_FILE = 64 * 2**10
_MOST_SECRET_FILES = 50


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
            variables = _parse_dotenv(
                (root / os.path.expanduser(settings.env_file)).read_text("utf-8-sig"), expand=True
            )
        except (OSError, ValueError) as error:
            message = f"Cannot read {settings.env_file}: {getattr(error, 'strerror', 'it is not UTF-8')}."
            raise SetupError("bad-setting", message, "Correct --env-file (the envFile setting).") from None
    variables |= {name: os.environ[name] for name in settings.allow_env if name in os.environ}
    return {name: value for name, value in variables.items() if not is_ours(value, settings) and "\0" not in value}


def activated(env: Mapping[str, str], python: Interpreter, import_folders: Iterable[Path]) -> dict[str, str]:
    """Return `env` as it is in a shell where the interpreter's environment is active, and `uv run` leaves it alone."""
    active = {
        "PATH": _join_paths(python.executable.parent, env.get("PATH", os.defpath)),
        "PYTHONPATH": _join_paths(*import_folders, env.get("PYTHONPATH")),
        "UV_NO_SYNC": "1",
        "UV_NO_CACHE": "1",
    }
    if python.is_virtual:
        active |= dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(python.prefix))
    return {**env, **active}


def _join_paths(*parts: Path | str | None) -> str:
    return os.pathsep.join(str(part) for part in parts if part)


def secret_values(snapshot: Snapshot, settings: Settings) -> Iterator[str]:
    """Yield the secrets in the variables that the settings add, and in the project's secret files."""
    yield from secrets_among(allowed_variables(settings, snapshot.root), from_a_secret_file=True)
    files = [path for path in (*snapshot.tree.files, *snapshot.tree.links) if is_secret_file(path)]
    for path in sorted(files, key=len)[:_MOST_SECRET_FILES]:
        with suppress(OSError, ValueError):
            if (file := snapshot.root / path).is_file() and file.stat().st_size <= _LARGEST_SECRET_FILE:
                yield from _secrets_in(path, file.read_text("utf-8-sig"))


def _secrets_in(path: str, text: str) -> Iterator[str]:
    if ".env" in path:
        yield from secrets_among(_parse_dotenv(text, expand=False), from_a_secret_file=True)
    else:
        for name, *values in re.findall(r"""(\w+)["']? *[:=] *(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,]+))""", text):
            yield from secrets_among({name: "".join(values)}, from_a_secret_file=True)
    yield from re.findall(r"(?m)^[\w+/-]{24,}=*$", text)  # a key's lines, or a token on its own


def _parse_dotenv(text: str, expand: bool) -> dict[str, str]:
    import dotenv  # few projects need it

    logging.getLogger("dotenv.main").disabled = True  # it complains of every line of shell in an .envrc
    values = dotenv.dotenv_values(stream=io.StringIO(text), interpolate=expand)
    return {name: value for name, value in values.items() if value is not None}
