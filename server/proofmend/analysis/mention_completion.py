"""What can follow an @ in a message, for completion."""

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
    def __init__(self, root: Path) -> None:
        self._paths = [
            path for path in take_snapshot(root).paths if not is_secret_file(path) and path == escape_controls(path)
        ]
        code = sorted((path for path in self._paths if path.endswith(".py")), key=len)[:_MOST_SCANNED]
        self._names = {name.decode() for path in code for name in _DEFINED.findall(read_if_there(root / path) or b"")}

    def like(self, typed: str) -> list[str]:
        """As they are to be written. Those whose names begin so come first."""
        typed = typed.lower()
        found = [name for name in (*self._paths, *(self._names if typed else ())) if typed in name.lower()]
        found.sort(key=lambda name: (not name.rpartition("/")[2].lower().startswith(typed), len(name), name))
        return [name if re.fullmatch(r"[\w./-]+", name) else f'"{name}"' for name in found[:_MOST_OFFERED]]
