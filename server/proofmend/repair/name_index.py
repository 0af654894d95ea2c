"""What the project as a whole says about a name."""

import ast
import re
from collections.abc import Sequence
from functools import cache

from proofmend.analysis.source import Definition, Source, Sources
from proofmend.runners.changes import line_hunks
from proofmend.workspace.draft import Draft

_MOST_FILES = 300


class NameIndex:
    def __init__(self, files: Sequence[str], sources: Sources, changes: Draft) -> None:
        """`files` are the project's Python files, the most relevant first."""
        self.files = files
        self.changes = changes
        self._sources = sources
        self.mentioning = cache(self._mentioning)

    def _mentioning(self, name: str) -> dict[str, Source]:
        sources = {file: self._sources(file) for file in self.files[:_MOST_FILES]}
        return {file: source for file, source in sources.items() if name in source.content}

    def uses(self, name: str) -> int:
        word = re.compile(rf"\b{re.escape(name)}\b")
        return sum(len(word.findall(source.content)) for source in self.mentioning(name).values())

    def callees(self, call: ast.Call) -> list[Definition]:
        """The project's functions that go by the name that is called."""
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if not name:
            return []
        sources = {**self.mentioning(f"def {name}("), **self.mentioning(f"class {name}")}.values()
        return [
            found
            for source in sources
            for found in source.definitions
            if found.is_function and (found.node.name == name or found.name.endswith(f"{name}.__init__"))
        ]

    def renamed_to(self, name: str) -> list[str]:
        """The names that have taken this one's place in the user's uncommitted changes."""
        found = []
        for change in self.changes.values():
            old = (change.base or b"").splitlines()
            for hunk in line_hunks(change):
                before = set(re.findall(r"\w+", b" ".join(old[hunk.start : hunk.stop]).decode(errors="ignore")))
                after = set(re.findall(r"\w+", b" ".join(hunk.lines).decode(errors="ignore")))
                if name in before - after and len(after - before) <= 3:
                    found += sorted(word for word in after - before if word.isidentifier())
        return found
