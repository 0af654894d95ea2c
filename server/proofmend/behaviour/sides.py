"""Makes the two versions of the project that are compared. They have the same tests, and differ in the rest."""

import ast
from dataclasses import dataclass
from typing import Self

from proofmend.analysis.discovery import find_tests, is_test_code, is_test_file
from proofmend.analysis.source import lines_of, source_of
from proofmend.probe.records import TestId
from proofmend.runners.changes import changed_lines
from proofmend.workspace.draft import Change, Draft


@dataclass(frozen=True)
class Sides:
    """The drafts to run on each side, and what lies between them."""

    old: Draft
    new: Draft
    between: Draft
    """The change from the old side to the new, which holds no test code."""
    changed_tests: tuple[str, ...]
    """The tests that the new side adds or edits."""

    @classmethod
    def of(cls, draft: Draft, against: Draft) -> Self:
        tests = {path: change for path, change in draft.items() if is_test_code(path)}
        old = {path: change for path, change in against.items() if not is_test_code(path)}
        between = {
            path: Change(old[path].new if path in old else known.base, draft[path].new if path in draft else known.base)
            for path, known in {**old, **draft}.items()
            if path not in tests
        }
        tolerant = {path: _tolerate_new_imports(c) if path.endswith(".py") else c for path, c in tests.items()}
        changed = (test for path, change in tests.items() if is_test_file(path) for test in _find_changed(path, change))
        return cls(Draft(old | tolerant), draft, Draft(between), tuple(changed))


def _find_changed(path: str, change: Change) -> list[str]:
    old, new = source_of(change.base), source_of(change.new)
    before = {(test.name, old.text(test.lines).rstrip()) for test in find_tests(old)}
    tests = (test for test in find_tests(new) if not test.is_class)
    return [TestId.of(path, test.name) for test in tests if (test.name, new.text(test.lines).rstrip()) not in before]


def _tolerate_new_imports(change: Change) -> Change:
    """Let a test file load although it imports something that only the new side has, so that its other tests run."""
    lines, changed = (change.new or b"").splitlines(keepends=True), changed_lines(change)
    for node in reversed(source_of(change.new).tree.body):
        span = lines_of(node)
        if not isinstance(node, ast.Import | ast.ImportFrom) or changed.isdisjoint(span):
            continue
        if getattr(node, "module", "") == "__future__" or any(b";" in line for line in lines[span[0] - 1 : span[-1]]):
            continue
        singles = (ast.unparse(type(node)(**{**dict(ast.iter_fields(node)), "names": [name]})) for name in node.names)
        guarded = "".join(f"try:\n    {single}\nexcept ImportError:\n    pass\n" for single in singles)
        lines[span[0] - 1 : span[-1]] = [guarded.encode()]
    return change if change.new is None else Change(change.base, b"".join(lines), change.executable)
