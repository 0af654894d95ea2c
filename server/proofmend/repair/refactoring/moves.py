"""Makes imports follow a definition to its new file."""

import ast
from collections.abc import Iterator, Sequence

from proofmend.analysis.imports import can_be_spelt, module_parts
from proofmend.analysis.modules import Modules, imported_from
from proofmend.repair.edits import FileEdit
from proofmend.repair.import_edits import add_import, split_import
from proofmend.repair.refactoring.detect import Move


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
            yield move.file, add_import(home, f"from {module} import {move.old}")
