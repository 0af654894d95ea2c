"""Turning the command line's arguments into a project's root, settings, messages and patches."""

import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.events import Started
from proofmend.core.settings import Settings
from proofmend.workspace.patch_syntax import MAX_PATCH_SIZE
from proofmend.workspace.paths import find_root

_NEVER_CARRIED = frozenset({"sandbox", "allow", "allow_network", "allow_env", "allow_folders", "env_file"})


def root_of(repo: str | None) -> Path:
    if repo is None:
        try:
            return find_root(Path.cwd().resolve())
        except FileNotFoundError:
            message = "The current folder has been deleted."
            raise SetupError("bad-project", message, "Go to the project's folder, or name it with --repo.") from None
    if not os.path.isdir(folder := os.path.expanduser(repo)):
        raise SetupError("bad-project", f"{repo} is not a folder.", "Correct --repo.")
    return Path(folder).resolve()


def settings_of(arguments: Namespace, earlier: Started | None = None) -> Settings:
    """Return the settings among the arguments, and the options of an `earlier` turn that loosen nothing."""
    values = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    for name in ("python", "env_file"):
        if values[name] and os.path.exists(values[name]):
            values[name] = os.path.abspath(values[name])
    values["allow_folders"] = [os.path.abspath(os.path.expanduser(name)) for name in arguments.allow_folders or ()]
    for name, value in earlier.options.items() if earlier else ():
        if name in ("ask", "deny") and isinstance(value, list):
            values[name] = list(dict.fromkeys([*value, *(values.get(name) or ())]))
        elif name in Settings.model_fields and name not in _NEVER_CARRIED and values.get(name) is None:
            values[name] = value
    return Settings.parse(values)


def read_message(words: list[str]) -> str:
    """Return the words as one message. A lone `-` stands for standard input."""
    return sys.stdin.buffer.read(2**20).decode(errors="replace") if words == ["-"] else " ".join(words)


def read_patch(name: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            patch = file.read(MAX_PATCH_SIZE + 1)
    except OSError as error:
        raise SetupError("bad-patch", f"Cannot read the patch {name}: {error.strerror}.") from None
    if len(patch) > MAX_PATCH_SIZE:
        message = f"The patch is over {MAX_PATCH_SIZE >> 20} MB."
        raise SetupError("bad-patch", message, "Leave generated files out of it.")
    return patch
