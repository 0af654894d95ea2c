"""An optional import whose guard the user has just broken. Its package was never meant to be needed."""

import ast
from collections.abc import Iterator

from proofmend.analysis.source import lines_of, source_of
from proofmend.runners.changes import changed_lines
from proofmend.workspace.draft import Change


def has_broken_guard(change: Change, module: str) -> bool:
    """Given that the file has failed for want of `module`."""
    was_optional = any(module in _imported(guard) for guard in _guards(change.base))
    changed = changed_lines(change)
    edited = (guard for guard in _guards(change.new) if not changed.isdisjoint(lines_of(guard)))
    return any(was_optional or module in _imported(guard) for guard in edited)


def _guards(data: bytes | None) -> Iterator[ast.Try | ast.With]:
    """One that raises an error of its own says that the package is needed."""
    for node in ast.walk(source_of(data).tree):
        if isinstance(node, ast.Try | ast.With):
            catches = node.handlers if isinstance(node, ast.Try) else "suppress(" in ast.unparse(node.items[0])
            only_imports = all(isinstance(s, ast.Import | ast.ImportFrom | ast.Assign) for s in node.body)
            if catches and only_imports and not any(isinstance(inner, ast.Raise) for inner in ast.walk(node)):
                yield node


def _imported(guard: ast.Try | ast.With) -> set[str]:
    names = [alias.name for s in guard.body if isinstance(s, ast.Import) for alias in s.names]
    names += [s.module or "" for s in guard.body if isinstance(s, ast.ImportFrom) and not s.level]
    return {name.partition(".")[0] for name in names}
