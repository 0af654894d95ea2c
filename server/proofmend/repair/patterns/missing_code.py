"""Patterns for something that was left out: a `return`, an `await`, an `is None`, a decorator or an import."""

import ast
import importlib
import re
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import can_be_spelt, module_parts
from proofmend.analysis.source import FunctionNode, lines_of, source_of
from proofmend.repair.edits import TextEdit
from proofmend.repair.import_edits import Import, add_import
from proofmend.repair.name_index import last_name
from proofmend.repair.patterns.operators import is_tested
from proofmend.repair.patterns.wrong_names import missing_name
from proofmend.repair.site import COMMON, INDICATED, RARE, Mutation, MutationSite, names_bound_in
from proofmend.workspace.text import line_end_at

_RETURN = "a missing `return`"
# Where a name is in several, it usually comes from the earlier one.
_COMMON_MODULES = (
    *("collections", "collections.abc", "itertools", "functools", "dataclasses", "datetime", "decimal", "fractions"),
    *("pathlib", "enum", "abc", "contextlib", "copy", "math", "statistics", "textwrap", "string", "io", "typing"),
    *("operator", "heapq", "bisect", "uuid", "urllib.parse", "time"),
)


def missing_return(site: MutationSite, node: ast.stmt) -> Iterator[Mutation]:
    if not (function := site.function_of(node)):
        return
    if isinstance(node, ast.Expr) and not isinstance(node.value, ast.Yield | ast.YieldFrom):
        is_call = isinstance(node.value, ast.Call | ast.Await)
        is_docstring = node is function.body[0] and len(function.body) > 1 and ast.get_docstring(function)
        edits = site.replace(node, f"return {site.text(node)}")
        if (not is_call and not is_docstring) or _is_last(site, node):
            yield Mutation(edits, INDICATED, _RETURN, node)
        elif is_call and _ends_a_block(site, node) and _returns_values(function):
            yield Mutation(edits, COMMON, _RETURN, node)
    if isinstance(node, ast.Return) and node.value is None:
        for name in _possible_results(function):
            yield Mutation(site.replace(node, f"return {name}"), COMMON, _RETURN, node)
    elif node is function.body[-1] and not isinstance(node, ast.Return | ast.Raise):
        last = lines_of(node)[-1]
        end = site.source.offset(last) + len(site.source.text(range(last, last + 1)).rstrip("\r\n"))
        indent = site.source.content[site.source.offset(node.lineno) : site.start(node)]
        for name in _possible_results(function):
            text = f"{line_end_at(site.source.content, end)}{indent}return {name}"
            yield Mutation((TextEdit(end, end, text),), COMMON, _RETURN, node)


def _ends_a_block(site: MutationSite, node: ast.AST) -> bool:
    parent = site.parents[node]
    return any(getattr(parent, block, [None])[-1:] == [node] for block in ("body", "orelse"))


def _is_last(site: MutationSite, node: ast.AST) -> bool:
    """Return whether nothing of the function runs after the node, so that returning there skips nothing."""
    parent = site.parents[node]
    if isinstance(parent, ast.For | ast.AsyncFor | ast.While):
        return False
    is_end = _ends_a_block(site, node) or isinstance(node, ast.ExceptHandler | ast.match_case)
    return is_end and (isinstance(parent, FunctionNode) or _is_last(site, parent))


def _returns_values(function: FunctionNode) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))


def _possible_results(function: FunctionNode) -> list[str]:
    """Return the variables that the function assigns, and might have meant to return."""
    assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)]
    targets = [node.targets[0] if isinstance(node, ast.Assign) else node.target for node in assignments]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    names += [argument.arg for argument in function.args.args[:1] if argument.arg == "self"]
    return list(dict.fromkeys(names))


def missing_await(site: MutationSite, node: ast.Call) -> Iterator[Mutation]:
    parent = site.parents[node]
    if isinstance(site.function_of(node), ast.AsyncFunctionDef) and not isinstance(parent, ast.Await):
        binds_tighter = node in (getattr(parent, "func", None), getattr(parent, "value", None))
        binds_tighter &= isinstance(parent, ast.Call | ast.Attribute | ast.Subscript)
        text = f"(await {site.text(node)})" if binds_tighter else f"await {site.text(node)}"
        yield Mutation(site.replace(node, text), INDICATED, "a missing `await`", node)


def truthiness_for_none(site: MutationSite, node: ast.expr) -> Iterator[Mutation]:
    kind, text, parent = "a test of truth in place of `is None`", site.text(node), site.parents.get(node)
    if not (isinstance(parent, ast.UnaryOp | ast.BoolOp) or is_tested(site, node)):
        return
    # Where the value is never None, the new test would always go one way.
    priority = INDICATED if _may_be_none(site, node) else RARE
    if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not):
        yield Mutation(site.replace(parent, f"{text} is None"), priority, kind, node)
    elif is_tested(site, node):
        yield Mutation(site.replace(node, f"{text} is not None"), priority, kind, node)
    elif isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.Or) and parent.values[:-1] == [node]:
        choice = f"{site.operand(parent.values[1])} if {text} is None else {text}"
        is_nested = isinstance(site.parents[parent], ast.BoolOp | ast.IfExp | ast.comprehension)
        if priority == INDICATED and not isinstance(node, ast.Call):
            yield Mutation(site.replace(parent, f"({choice})" if is_nested else choice), priority, kind, node)


def _may_be_none(site: MutationSite, node: ast.expr) -> bool:
    """Return whether the value defaults to None, is annotated as optional, is assigned None, or comes from `.get`."""
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", "") == "get" and len(node.args) == 1
    name = re.escape(last_name(node) or site.text(node))
    scope = site.source.text(site.suspect.lines) if isinstance(node, ast.Name) else site.source.content
    signs = rf"\b{name}\s*(:[^=\n]*?(\bNone\b|Optional\[)|(:[^=\n]*)?=\s*None\b|=.*\.get\([^,()]*\)|is (not )?None\b)"
    return bool(re.search(signs, scope))


def missing_decorator(site: MutationSite, node: FunctionNode) -> Iterator[Mutation]:
    """Add the decorator that a method's own parameters call for."""
    names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
    wanted = "classmethod" if names[:1] == ["cls"] else "staticmethod" if names[:1] != ["self"] else "property"
    is_called_for = wanted != "property" or (names == ["self"] and not node.name.startswith("__"))
    is_method = node is site.root and "." in site.suspect.function
    if is_method and is_called_for and not node.decorator_list and node.name != "__new__":
        start = site.source.offset(node.lineno)
        text = f"{site.source.content[start : site.start(node)]}@{wanted}{line_end_at(site.source.content, start)}"
        priority = RARE if wanted == "property" else INDICATED
        yield Mutation((TextEdit(start, start, text),), priority, f"a missing `@{wanted}`", node)


def missing_import(site: MutationSite, node: ast.Name) -> Iterator[Mutation]:
    if site.failure.kind == "NameError" and node.id == missing_name(site):
        # Whichever comes first and works is the way that this project would write it.
        for statement in dict.fromkeys([*_from_the_project(site, node.id), *_from_the_library(node.id)]):
            edits = (add_import(site.source, statement),)
            yield Mutation(edits, INDICATED, "a missing import", node, equivalence_key=node.id)


def _from_the_project(site: MutationSite, name: str) -> Iterator[str]:
    """Yield the import statements by which the project gets, or could get, this name."""
    file, names = site.suspect.file, site.names
    others = {path: source for path, source in names.mentioning(name).items() if path != file}
    if committed := names.changes.get(file):
        others = {file: source_of(committed.base), **others}
    for path, source in others.items():
        is_beside = PurePosixPath(path).parent == PurePosixPath(file).parent
        for statement in source.tree.body:
            if isinstance(statement, Import) and (is_beside or not getattr(statement, "level", 0)):
                for alias in statement.names:
                    if (alias.asname or alias.name.partition(".")[0]) == name:
                        yield ast.unparse(type(statement)(**{**dict(ast.iter_fields(statement)), "names": [alias]}))
    for path, source in others.items():
        defined = {getattr(s, "name", None) for s in source.tree.body} | set(names_bound_in(source.tree.body))
        if name in defined and path != file and not is_test_code(path):
            parts = module_parts(path)
            tails = (parts[start:] for start in range(1 if parts[:1] == ("src",) else 0, len(parts)))
            yield from (f"from {'.'.join(tail)} import {name}" for tail in tails if can_be_spelt(tail))


def _from_the_library(name: str) -> Iterator[str]:
    if name in sys.stdlib_module_names:
        yield f"import {name}"
    for module in map(importlib.import_module, _COMMON_MODULES):
        if name in getattr(module, "__all__", vars(module)):
            yield f"from {module.__name__} import {name}"
