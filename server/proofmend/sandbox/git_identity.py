"""Gives git an identity for the tests that make commits, since the sandbox hides the user's own settings."""

import json
import os
from pathlib import Path

from proofmend.workspace import git_read

_FALLBACK = {"user.name": "Proofmend", "user.email": "proofmend@example.invalid"}


def write_git_settings(file: Path, root: Path) -> None:
    """Write a file for `GIT_CONFIG_SYSTEM` to name. Any setting of a test's own then takes precedence over it."""
    settings = {"include.path": os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"), **_FALLBACK}
    lines = []
    for key, value in (settings | git_read.user_settings(root, (*_FALLBACK, "init.defaultbranch"))).items():
        section, _, name = key.partition(".")
        lines += [f"[{section}]", f"{name} = {json.dumps(value, ensure_ascii=False)}"]
    file.write_text("\n".join([*lines, ""]), "utf-8")
