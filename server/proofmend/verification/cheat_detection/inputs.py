"""What a review has to go on."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.source import Source, Sources, source_of
from proofmend.probe.records import Failure, Trace, file_of
from proofmend.runners.changes import changed_lines
from proofmend.runners.run import TestRun
from proofmend.workspace.draft import Draft


@dataclass(frozen=True)
class Edited:
    """A Python file that the draft changes."""

    path: str
    old: Source
    new: Source
    lines: set[int]

    def added(self, *kinds: type[ast.AST], key: Callable[[Any], str] = ast.unparse) -> Iterator[Any]:
        """The nodes of these kinds, in changed lines, that were not merely moved or indented."""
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


@dataclass(frozen=True)
class CheatCheckInput:
    draft: Draft
    before: TestRun
    after: TestRun
    fixed: Sequence[str]
    failures: Mapping[str, Failure]
    """How the targets failed without the draft."""
    changes: Draft
    """The user's uncommitted ones."""
    originals: Sources

    @cached_property
    def test_files(self) -> set[str]:
        """Where tests were collected from, whatever their names."""
        return {file_of(test) for test in (*self.before.collected, *self.fixed)}

    @cached_property
    def code(self) -> list[Edited]:
        """The changed Python files that are not tests."""
        return [
            Edited(path, source_of(change.base), source_of(change.new), changed_lines(change))
            for path, change in self.draft.items()
            if path.endswith(".py") and not is_test_code(path)
        ]

    @cached_property
    def traces(self) -> list[Trace]:
        """Of the targets, and of what was imported before them."""
        own = (self.after.results[test].trace for test in self.fixed if test in self.after.results)
        return [*filter(None, own), *self.after.import_traces]

    def ran(self, path: str, node: ast.stmt | ast.expr | ast.pattern) -> bool:
        """In a target, as far as can be told."""
        wanted = {path: list(range(node.lineno, (node.end_lineno or node.lineno) + 1))}
        return any(trace.spawned or trace.reaches(wanted) for trace in self.traces)
