"""Looks up how a name is used across the project."""

import ast
import re
from collections.abc import Sequence
from functools import cache

from proofmend.analysis.source import Definition, Source, Sources
from proofmend.runners.changes import line_hunks
from proofmend.workspace.draft import Draft

_MOST_FILES = 300


def last_name(node: ast.AST | None) -> str:
    """Return the name of a variable, or the `b` of `a.b`. For any other node it is empty."""
    return getattr(node, "id", None) or getattr(node, "attr", "")


class NameIndex:
    """Finds the uses, definitions and renames of a name in the project's Python `files`, the most relevant first."""

    def __init__(self, files: Sequence[str], sources: Sources, changes: Draft) -> None:
        self.files = files
        self.changes = changes
        self._sources = sources
        self.mentioning = cache(self._mentioning)

    def _mentioning(self, name: str) -> dict[str, Source]:
        sources = {file: self._sources(file) for file in self.files[:_MOST_FILES]}
        return {file: source for file, source in sources.items() if name in source.content}

    def uses(self, name: str) -> int:
        """Count how often the name occurs as a word."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        return sum(len(word.findall(source.content)) for source in self.mentioning(name).values())

    def callees(self, call: ast.Call) -> list[Definition]:
        """Return the project's functions that have the name that is called."""
        if not (name := last_name(call.func)):
            return []
        sources = {**self.mentioning(f"def {name}("), **self.mentioning(f"class {name}")}.values()
        functions = (found for source in sources for found in source.definitions if found.is_function)
        return [found for found in functions if found.node.name == name or found.name.endswith(f"{name}.__init__")]

    def renamed_to(self, name: str) -> list[str]:
        """Return the names that have taken this one's place in the user's uncommitted changes."""
        found = []
        for change in self.changes.values():
            old = (change.base or b"").splitlines()
            for hunk in line_hunks(change):
                before = set(re.findall(r"\w+", b" ".join(old[hunk.start : hunk.stop]).decode(errors="ignore")))
                after = set(re.findall(r"\w+", b" ".join(hunk.lines).decode(errors="ignore")))
                if name in before - after and len(after - before) <= 3:
                    found += sorted(word for word in after - before if word.isidentifier())
        return found
