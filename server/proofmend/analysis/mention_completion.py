"""Completes what follows an @ in a message."""

import re
from pathlib import Path

from proofmend.core.secrets import is_secret_file
from proofmend.core.text import escape_controls
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.snapshot import take_snapshot

_MOST_OFFERED = 30
_MOST_SCANNED = 3000
_DEFINED = re.compile(rb"(?m)^[ \t]*(?:async +)?(?:def|class) +(?!__|test_)(\w+)")


class Mentionable:
    """Knows the paths and the defined names of a project, and completes mentions with them."""

    def __init__(self, root: Path) -> None:
        paths = take_snapshot(root).paths
        self._paths = [path for path in paths if not is_secret_file(path) and path == escape_controls(path)]
        code = sorted((path for path in self._paths if path.endswith(".py")), key=len)[:_MOST_SCANNED]
        self._names = {name.decode() for path in code for name in _DEFINED.findall(read_if_there(root / path) or b"")}

    def like(self, typed: str) -> list[str]:
        """Return the completions that contain `typed`, quoted where needed. Those that begin with it come first."""
        typed = typed.lower()
        found = [name for name in (*self._paths, *(self._names if typed else ())) if typed in name.lower()]
        found.sort(key=lambda name: (not name.rpartition("/")[2].lower().startswith(typed), len(name), name))
        return [name if re.fullmatch(r"[\w./-]+", name) else f'"{name}"' for name in found[:_MOST_OFFERED]]
