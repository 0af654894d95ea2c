"""Makes imports follow a definition to its new file."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence

from proofmend.analysis.imports import can_be_spelt, module_parts
from proofmend.analysis.modules import Modules, imported_from
from proofmend.analysis.source import Source, lines_of
from proofmend.repair.patterns.missing_code import Import, insertion
from proofmend.repair.refactoring.detect import Move
from proofmend.repair.site import CodeNode, FileEdit, TextEdit, span_of
from proofmend.workspace.text import line_end_at

_COMMA = re.compile(r"(\s*,)?[ \t]*")


def follow_moves(moves: Sequence[Move], modules: Modules) -> Iterator[FileEdit]:
    """Yield the edits for all the moves at once, since one statement may import several of the names."""
    for move in moves:
        yield from _where_it_was(move, modules)
    moved = {move.old for move in moves}
    for file in dict.fromkeys(file for move in moves for file in modules.mentioning(move.old)):
        source = modules.sources(file)
        for node in (node for node in ast.walk(source.tree) if isinstance(node, ast.ImportFrom)):
            named = imported_from(node, file)
            homes = {move.old: move for move in moves if modules.means(named, [move.file])}
            wanted: dict[str, list[ast.alias]] = {}
            for alias in (gone := [alias for alias in node.names if alias.name in homes]):
                move = homes[alias.name]
                if move.to != file or alias.asname:
                    root = None if node.level else module_parts(move.file)[: -len(named)]
                    wanted.setdefault(modules.import_name(move.to, file, node.level, root), []).append(alias)
            yield from ((file, edit) for edit in (split_import(source, node, gone, wanted, moved) if gone else ()))


def _where_it_was(move: Move, modules: Modules) -> Iterator[FileEdit]:
    """Yield the import that the old file needs if it still uses the definition."""
    home, scopes = modules.sources(move.file), modules.scopes(move.file)
    uses = (node for node in ast.walk(home.tree) if isinstance(node, ast.Name) and node.id == move.old)
    if any(scopes.owner(move.old, use) is scopes.module for use in uses):
        level = max((node.level for node in home.tree.body if isinstance(node, ast.ImportFrom)), default=0)
        module = modules.import_name(move.to, move.file, level)
        if can_be_spelt(filter(None, module.split("."))):
            yield move.file, insertion(home, f"from {module} import {move.old}")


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
