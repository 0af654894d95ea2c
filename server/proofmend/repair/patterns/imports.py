"""An import left out."""

import ast
import importlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import can_be_spelt, module_parts
from proofmend.analysis.source import Source, lines_of, source_of
from proofmend.repair.patterns.misspellings import missing_name
from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority, assigned_names
from proofmend.workspace.text import line_end_at

# Where a name is in several, it usually comes from the earlier one.
_COMMON_MODULES = (
    *("collections", "collections.abc", "itertools", "functools", "dataclasses", "datetime", "decimal", "fractions"),
    *("pathlib", "enum", "abc", "contextlib", "copy", "math", "statistics", "textwrap", "string", "io", "typing"),
    *("operator", "heapq", "bisect", "uuid", "urllib.parse", "time"),
)

Import = ast.Import | ast.ImportFrom


def missing_import(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.Name) and site.failure.kind == "NameError" and node.id == missing_name(site):
        # Whichever comes first and works is the way that this project would write it.
        for statement in dict.fromkeys([*_from_the_project(site, node.id), *_from_the_library(node.id)]):
            yield Mutation(
                (insertion(site.source, statement),),
                Priority.INDICATED,
                "a missing import",
                node,
                equivalence_key=node.id,
            )


def _from_the_project(site: MutationSite, name: str) -> Iterator[str]:
    file, vocabulary = site.suspect.file, site.vocabulary
    others = {path: source for path, source in vocabulary.mentioning(name).items() if path != file}
    if committed := vocabulary.changes.get(file):
        others = {file: source_of(committed.base), **others}
    for path, source in others.items():
        for statement in source.tree.body:
            is_relative = isinstance(statement, ast.ImportFrom) and statement.level
            if isinstance(statement, Import) and (
                not is_relative or PurePosixPath(path).parent == PurePosixPath(file).parent
            ):
                for alias in statement.names:
                    if (alias.asname or alias.name.partition(".")[0]) == name:
                        yield ast.unparse(type(statement)(**{**dict(ast.iter_fields(statement)), "names": [alias]}))
    for path, source in others.items():
        defined = {getattr(s, "name", None) for s in source.tree.body} | set(assigned_names(source.tree.body))
        if name in defined and path != file and not is_test_code(path):
            parts = module_parts(path)
            tails = (parts[start:] for start in range(parts[:1] == ("src",), len(parts)))
            yield from (f"from {'.'.join(tail)} import {name}" for tail in tails if can_be_spelt(tail))


def _from_the_library(name: str) -> Iterator[str]:
    if name in sys.stdlib_module_names:
        yield f"import {name}"
    for module in map(importlib.import_module, _COMMON_MODULES):
        if name in getattr(module, "__all__", vars(module)):
            yield f"from {module.__name__} import {name}"


def insertion(source: Source, statement: str) -> Edit:
    """Among the imports of its kind, in alphabetical order; or else below the docstring, set off by empty lines."""
    body, end = source.tree.body, line_end_at(source.content, 0)
    head = list(itertools.takewhile(lambda s: isinstance(s, Import) or _is_docstring(s), body))
    imports = [s for s in head if isinstance(s, Import)]
    new = ast.parse(statement).body[0]
    assert isinstance(new, Import)
    if not imports:
        at = source.offset(lines_of(head[-1]).stop if head else lines_of(body[0]).start)
        gap = end * (2 if hasattr(body[0], "decorator_list") else 1)
        return Edit(at, at, f"{end}{statement}{end}" if head else f"{statement}{end}{gap}")
    earlier = [s for s in imports if _order(s) <= _order(new)]
    following = next((s for s in imports if _order(s) > _order(new)), None)
    if earlier and (
        _order(earlier[-1])[0] == _order(new)[0] or not following or _order(following)[0] != _order(new)[0]
    ):
        at = source.offset(lines_of(earlier[-1]).stop)
        return Edit(at, at, end * (_order(earlier[-1])[0] != _order(new)[0]) + statement + end)
    assert following
    at = source.offset(following.lineno)
    return Edit(at, at, statement + end + end * (_order(following)[0] != _order(new)[0]))


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _order(statement: Import) -> tuple[int, bool, str]:
    """As isort has it: the section, plain imports first, and the name."""
    is_from = isinstance(statement, ast.ImportFrom)
    module = (statement.module or "") if isinstance(statement, ast.ImportFrom) else statement.names[0].name
    is_standard = module.partition(".")[0] in sys.stdlib_module_names and not getattr(statement, "level", 0)
    return 0 if module == "__future__" else 1 if is_standard else 2, is_from, module.lower()
