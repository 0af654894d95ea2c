"""Finds the statements that a change adds or edits, and the lines whose running would show that each of them ran."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from proofmend.analysis.source import FunctionNode, Source, header_of, lines_of, source_of
from proofmend.runners.changes import line_hunks
from proofmend.workspace.draft import Change

_Runnable = ast.stmt | ast.ExceptHandler | ast.match_case


@dataclass(frozen=True)
class ChangedStatement:
    """A simple statement, or the first lines of a compound one, with at least one changed line."""

    lines: tuple[int, ...]
    """Its changed lines, without those that are blank or hold only a comment."""
    evidence: Sequence[int]
    """It ran if any of these are in `Trace.lines`. Python reports a long statement by those of its lines with code."""


def find_changed_statements(change: Change) -> list[ChangedStatement]:
    source, hunks, found = source_of(change.new), line_hunks(change), list[ChangedStatement]()
    left = {line for hunk in hunks for line in range(hunk.new_start + 1, hunk.new_stop + 1)}
    left = {line for line in left if source.line(line).strip()[:1] not in ("", "#")}
    if not left:
        return []
    removed = {line for hunk in hunks for line in range(hunk.start + 1, hunk.stop + 1)}
    starts = _find_inline_functions(source, _list_lambdas(source_of(change.base), removed))
    for node in _walk_runnable(source.tree):
        own, evidence = _find_lines(node)
        lines = sorted(left.intersection(own))
        left.difference_update(lines)
        for start, part in groupby(lines, starts.get):
            found.append(ChangedStatement(tuple(part), (-start,) if start else evidence))
    return found


def _list_lambdas(source: Source, lines: set[int]) -> set[str]:
    """Return the lambdas on these lines, in a form that does not depend on their layout."""
    nodes = ast.walk(source.tree) if lines and "lambda" in source.content else ()
    return {ast.dump(node) for node in nodes if isinstance(node, ast.Lambda) and not lines.isdisjoint(lines_of(node))}


def _find_inline_functions(source: Source, old_lambdas: set[str]) -> dict[int, int]:
    """Return the lines of the new lambdas and the one-line functions, each with the line where its function starts.

    Such a line runs when the function is defined, so only a call of the function shows that its body ran.
    """
    starts: dict[int, int] = {}
    untraceable = _find_postponed_annotations(source)
    for node in ast.walk(source.tree):
        if (isinstance(node, ast.Lambda) and node not in untraceable and ast.dump(node) not in old_lambdas) or (
            isinstance(node, FunctionNode) and find_one_line_header(node, source)
        ):
            starts |= dict.fromkeys(lines_of(node), lines_of(node).start)
    return starts


def _find_postponed_annotations(source: Source) -> set[ast.AST]:
    """Return the nodes in annotations that Python keeps as text. A library that runs them does so outside the file."""
    futures = (node for node in source.tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__")
    if not any(alias.name == "annotations" for node in futures for alias in node.names):
        return set()
    annotations = (getattr(node, name, None) for node in ast.walk(source.tree) for name in ("annotation", "returns"))
    return {node for annotation in annotations if annotation for node in ast.walk(annotation)}


def find_one_line_header(node: FunctionNode | ast.ClassDef, source: Source) -> str:
    """Return what stands before a body that has code and is on its header's line. Otherwise return nothing."""
    before_body = source.line(node.body[0].lineno).encode()[: node.body[0].col_offset].decode(errors="ignore")
    return "" if all(map(_has_no_code, node.body)) else before_body.strip()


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
