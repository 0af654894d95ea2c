"""Finds the statements that a change adds or edits, and the lines whose running would show that each of them ran."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from proofmend.analysis.source import FunctionNode, header_of, lines_of, source_of
from proofmend.runners.changes import line_hunks
from proofmend.workspace.draft import Change

_Runnable = ast.stmt | ast.ExceptHandler | ast.match_case


@dataclass(frozen=True)
class ChangedStatement:
    """A simple statement, or the first lines of a compound one, with at least one changed line."""

    lines: tuple[int, ...]
    """Its changed lines, without those that are blank or hold only a comment."""
    evidence: range
    """It ran if any of these lines did. Python reports a long statement by whichever of its lines have code."""


def find_changed_statements(change: Change) -> list[ChangedStatement]:
    source, found = source_of(change.new), []
    left = {line for hunk in line_hunks(change) for line in range(hunk.new_start + 1, hunk.new_stop + 1)}
    left = {line for line in left if source.line(line).strip()[:1] not in ("", "#")}
    for node in _walk_runnable(source.tree) if left else ():
        own, evidence = _find_lines(node)
        if lines := left.intersection(own):
            left -= lines
            found.append(ChangedStatement(tuple(sorted(lines)), evidence))
    return found


def _walk_runnable(node: ast.AST) -> Iterator[_Runnable]:
    """Yield the statements and clauses that Python reports when they run, the outer ones first."""
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if isinstance(node, ast.If) and is_for_types else ast.iter_child_nodes(node):
        if isinstance(child, _Runnable) and not _has_no_code(child):
            yield child
            yield from _walk_runnable(child)


def _has_no_code(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.Global() | ast.Nonlocal() | ast.Pass() | ast.AnnAssign(value=None):
            return True
    return False


def _find_lines(node: _Runnable) -> tuple[range, range]:
    """Return the node's own lines, and those that show that it ran."""
    if isinstance(node, ast.match_case):
        first, last = node.pattern.lineno, lines_of(node.body[-1])[-1]
        return range(first, max(lines_of(node.body[0]).start, first + 1)), range(first, last + 1)
    if isinstance(node, FunctionNode) and not all(map(_has_no_code, node.body)):
        return header_of(node), range(node.body[0].lineno, lines_of(node).stop)  # to define it is not to run it
    return header_of(node), lines_of(node)
