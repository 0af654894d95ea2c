"""The input that all the checks for cheating share."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Source, source_of
from proofmend.probe.records import TestId
from proofmend.runners.changes import changed_lines
from proofmend.verification.observations import Observations

Finding = tuple[int, str]
"""A line number, and words for what was found there."""


@dataclass(frozen=True)
class EditedFile:
    """A Python file that the draft changes."""

    path: str
    old: Source
    new: Source
    lines: set[int]

    def added(self, *kinds: type[ast.AST], key: Callable[[Any], str] = ast.unparse) -> Iterator[Any]:
        """Yield the nodes of these kinds, in changed lines, that were not merely moved or indented."""
        old: list[Any] = [node for node in self._nodes[0] if isinstance(node, kinds)]
        new: list[Any] = [node for node in self._nodes[1] if isinstance(node, kinds)]
        touched = [n for n in new if not self.lines.isdisjoint(range(n.lineno, (n.end_lineno or n.lineno) + 1))]
        if touched:
            surplus = Counter(map(key, new)) - Counter(map(key, old))
            yield from (node for node in touched if key(node) in surplus)

    @cached_property
    def _nodes(self) -> tuple[list[ast.AST], list[ast.AST]]:
        return list(ast.walk(self.old.tree)), list(ast.walk(self.new.tree))

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.new.tree) for child in ast.iter_child_nodes(node)}


class CheatCheckInput:
    """The observations that the checks for cheating read, and what they work out from them."""

    def __init__(self, seen: Observations, fixed: Sequence[TestId]) -> None:
        self.draft, self.before, self.after = seen.draft, seen.before, seen.after
        self.failures, self.user_changes, self._originals = seen.failures, seen.user_changes, seen.originals
        self.fixed = fixed
        self.test_files = {test.file for test in (*seen.before.collected, *fixed)}
        """The files that tests were collected from, whatever their names."""
        self.code = [
            EditedFile(path, source_of(change.base), source_of(change.new), changed_lines(change))
            for path, change in seen.draft.items()
            if path.endswith(".py") and not is_test_code(path)
        ]
        """The changed Python files that are not tests."""
        # A case's id can differ from run to run, so its function stands for it.
        functions = {test.function for test in fixed}
        self.traces = [*(trace for test, trace in seen.traces if test.function in functions), *seen.import_traces]
        """The traces of the fixed tests, and of what was imported before them."""

    def original(self, path: str) -> Source:
        return source_of(self._originals[path])

    def ran(self, path: str, node: ast.stmt | ast.expr | ast.pattern) -> bool:
        """Return whether this code ran in a fixed test, as far as can be told."""
        wanted = {path: list(range(node.lineno, (node.end_lineno or node.lineno) + 1))}
        return any(trace.spawned or trace.reaches(wanted) for trace in self.traces)
