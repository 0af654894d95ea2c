"""Writes the edits that add, split or remove an import statement, keeping the file's layout and comments."""

import ast
import itertools
import re
import sys
from collections.abc import Iterator

from proofmend.analysis.source import Source, is_docstring, lines_of, parse_module
from proofmend.repair.edits import CodeNode, TextEdit, span_of
from proofmend.workspace.text import line_end_at

Import = ast.Import | ast.ImportFrom
_COMMA = re.compile(r"(\s*,)?[ \t]*")


def add_import(source: Source, statement: str) -> TextEdit:
    """Return the edit that adds an import statement.

    It goes among the imports of its kind, in alphabetical order; or else below the docstring, set off by empty lines.
    """
    body, end = source.tree.body, line_end_at(source.content, 0)
    head = list(itertools.takewhile(lambda s: isinstance(s, Import) or is_docstring(s), body))
    imports = [s for s in head if isinstance(s, Import)]
    new = parse_module(statement).body[0]
    assert isinstance(new, Import)
    if not imports:
        at = source.offset(lines_of(head[-1]).stop if head else lines_of(body[0]).start)
        gap = end + end if hasattr(body[0], "decorator_list") else end
        return TextEdit(at, at, f"{end}{statement}{end}" if head else f"{statement}{end}{gap}")
    section = _order(new)[0]
    earlier = next((s for s in reversed(imports) if _order(s) <= _order(new)), None)
    following = next((s for s in imports if _order(s) > _order(new)), None)
    joins_earlier, joins_following = (s and _order(s)[0] == section for s in (earlier, following))
    if earlier and (joins_earlier or not joins_following):
        at = source.offset(lines_of(earlier).stop)
        return TextEdit(at, at, f"{statement}{end}" if joins_earlier else f"{end}{statement}{end}")
    assert following
    at = source.offset(following.lineno)
    return TextEdit(at, at, f"{statement}{end}" if joins_following else f"{statement}{end}{end}")


def _order(statement: Import) -> tuple[int, bool, str]:
    """Return isort's sort key: the section, then plain imports first, then the name."""
    is_from = isinstance(statement, ast.ImportFrom)
    module = (statement.module or "") if isinstance(statement, ast.ImportFrom) else statement.names[0].name
    is_standard = module.partition(".")[0] in sys.stdlib_module_names and not getattr(statement, "level", 0)
    return 0 if module == "__future__" else 1 if is_standard else 2, is_from, module.lower()


def split_import(
    source: Source, node: ast.ImportFrom, gone: list[ast.alias], wanted: dict[str, list[ast.alias]], moved: set[str]
) -> Iterator[TextEdit]:
    """Take the names that are `gone` out of an import. `wanted` says which module each is now to come from."""
    start, stop = span_of(source, node)
    for other in _neighbours(source, node):
        is_settled = (moved - {alias.name for alias in gone}).isdisjoint(alias.name for alias in other.names)
        if is_settled and (names := wanted.pop("." * other.level + (other.module or ""), None)):
            yield _appended(source, other, names)
    if gone == node.names and [gone] == list(wanted.values()):
        head = re.compile(r"from\s*[\w.]+").match(source.content, start)
        yield TextEdit(start, head.end() if head else start, f"from {next(iter(wanted))}")
        return
    added = [f"from {module} import {', '.join(map(ast.unparse, names))}" for module, names in wanted.items()]
    gap, end = "; ", stop
    if own := _own_lines(source, node):
        gap = line_end_at(source.content, start) + source.content[own.start : start]
        end = own.start + len(source.content[own.start : own.stop].rstrip("\r\n"))
    if gone != node.names:
        yield from _without(source, node, gone)
        yield TextEdit(end, end, "".join(gap + statement for statement in added))
    elif added:
        yield TextEdit(start, stop, gap.join(added))
    else:
        yield from remove_import(source, node, gone)


def remove_import(source: Source, node: Import, gone: list[ast.alias]) -> Iterator[TextEdit]:
    """Yield the edits that take these names out of an import, or that remove it if it has no others."""
    if gone != node.names:
        yield from _without(source, node, gone)
    elif (own := _own_lines(source, node)) and not _is_a_whole_block(source, node):
        yield TextEdit(own.start, own.stop, "")
    else:
        yield TextEdit(*span_of(source, node), "pass")


def _neighbours(source: Source, node: ast.ImportFrom) -> list[ast.ImportFrom]:
    """Return the imports that can take a name from `node`: nothing runs between them, and no comment is displaced."""
    runs = (list(run) for _, run in itertools.groupby(source.tree.body, lambda each: isinstance(each, Import)))
    beside = (each for run in runs if node in run for each in run if isinstance(each, ast.ImportFrom))
    return [each for each in beside if each.names[0].name != "*" and "#" not in source.text(lines_of(each))]


def _appended(source: Source, statement: ast.ImportFrom, names: list[ast.alias]) -> TextEdit:
    """Return the edit that adds the missing names to an import, one to a line if it is laid out that way."""
    last, present = statement.names[-1], set(map(ast.unparse, statement.names))
    start, stop = span_of(source, last)
    indent = source.content[source.offset(last.lineno) : start]
    is_stacked = indent.isspace() and "(" in source.text(lines_of(statement))
    gap = line_end_at(source.content, start) + indent if is_stacked else " "
    return TextEdit(stop, stop, "".join(f",{gap}{name}" for name in map(ast.unparse, names) if name not in present))


def _without(source: Source, statement: Import, gone: list[ast.alias]) -> Iterator[TextEdit]:
    """Yield the edits that remove these names from an import."""
    start, stop = span_of(source, statement)
    is_stacked = len(lines_of(statement)) > 1 and source.content[start:stop].endswith(")")
    last_kept = next(alias for alias in reversed(statement.names) if alias not in gone)
    for alias in gone:
        start, stop = span_of(source, alias)
        if is_stacked and (own := _own_lines(source, alias)):
            yield TextEdit(own.start, own.stop, "")
        elif is_stacked or start < span_of(source, last_kept)[0]:
            comma = _COMMA.match(source.content, stop)
            yield TextEdit(start, comma.end() if comma else stop, "")
    if not is_stacked:
        yield TextEdit(span_of(source, last_kept)[1], span_of(source, statement.names[-1])[1], "")


def _own_lines(source: Source, node: CodeNode) -> range | None:
    """Return the offsets of the node's lines, if they hold nothing else but its comma and a comment."""
    start, stop = span_of(source, node)
    lines = range(source.offset(node.lineno), source.offset(lines_of(node).stop))
    before, after = source.content[lines.start : start], source.content[stop : lines.stop]
    return None if before.strip() or after.partition("#")[0].strip() not in ("", ",") else lines


def _is_a_whole_block(source: Source, node: ast.stmt) -> bool:
    above = (each for each in ast.walk(source.tree) if each is not source.tree)
    return any(value == [node] for each in above for _, value in ast.iter_fields(each))
