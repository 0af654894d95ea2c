"""A `return`, an `await` or an `is None` left out."""

import ast
import re
from collections.abc import Iterator

from proofmend.analysis.source import FunctionNode
from proofmend.repair.patterns.operators import is_tested
from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority
from proofmend.workspace.text import line_end_at

_RETURN = "a missing `return`"


def missing_return(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not isinstance(node, ast.stmt) or not (function := site.function_of(node)):
        return
    if isinstance(node, ast.Expr) and not isinstance(node.value, ast.Yield | ast.YieldFrom):
        is_call = isinstance(node.value, ast.Call | ast.Await)
        is_docstring = node is function.body[0] and len(function.body) > 1 and ast.get_docstring(function)
        edits = site.replace(node, f"return {site.text(node)}")
        if (not is_call and not is_docstring) or _is_last(site, node):
            yield Mutation(edits, Priority.INDICATED, _RETURN, node)
        elif is_call and _ends_a_block(site, node) and _returns_values(function):
            yield Mutation(edits, Priority.COMMON, _RETURN, node)
    if isinstance(node, ast.Return) and node.value is None:
        for name in _results(function):
            yield Mutation(site.replace(node, f"return {name}"), Priority.COMMON, _RETURN, node)
    elif node is function.body[-1] and not isinstance(node, ast.Return | ast.Raise):
        line = site.source.text(range(node.end_lineno or node.lineno, (node.end_lineno or node.lineno) + 1))
        end = site.source.offset(node.end_lineno or node.lineno) + len(line.rstrip("\r\n"))
        indent = site.source.content[site.source.offset(node.lineno) : site.start(node)]
        for name in _results(function):
            text = f"{line_end_at(site.source.content, end)}{indent}return {name}"
            yield Mutation((Edit(end, end, text),), Priority.COMMON, _RETURN, node)


def _ends_a_block(site: MutationSite, node: ast.AST) -> bool:
    parent = site.parents[node]
    return any(getattr(parent, block, [None])[-1:] == [node] for block in ("body", "orelse"))


def _is_last(site: MutationSite, node: ast.AST) -> bool:
    """Nothing of the function runs after it, so returning there skips nothing."""
    parent = site.parents[node]
    if isinstance(parent, ast.For | ast.AsyncFor | ast.While):
        return False
    is_end = _ends_a_block(site, node) or isinstance(node, ast.ExceptHandler | ast.match_case)
    return is_end and (isinstance(parent, FunctionNode) or _is_last(site, parent))


def _returns_values(function: FunctionNode) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))


def _results(function: FunctionNode) -> list[str]:
    """What the function has assigned, and might have meant to return."""
    assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)]
    targets = [node.targets[0] if isinstance(node, ast.Assign) else node.target for node in assignments]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    return list(
        dict.fromkeys([*names, *(argument.arg for argument in function.args.args[:1] if argument.arg == "self")])
    )


def missing_await(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.Call) and isinstance(site.function_of(node), ast.AsyncFunctionDef):
        parent = site.parents[node]
        if not isinstance(parent, ast.Await):
            binds_tighter = node in (getattr(parent, "func", None), getattr(parent, "value", None))
            binds_tighter &= isinstance(parent, ast.Call | ast.Attribute | ast.Subscript)
            text = f"(await {site.text(node)})" if binds_tighter else f"await {site.text(node)}"
            yield Mutation(site.replace(node, text), Priority.INDICATED, "a missing `await`", node)


def truthiness_for_none(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        return
    kind, text, parent = "a test of truth in place of `is None`", site.text(node), site.parents.get(node)
    if not (isinstance(parent, ast.UnaryOp | ast.BoolOp) or is_tested(site, node)):
        return
    # Where the value is never None, the new test would always go one way.
    oddness = Priority.INDICATED if _may_be_none(site, node) else Priority.RARE
    if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not):
        yield Mutation(site.replace(parent, f"{text} is None"), oddness, kind, node)
    elif is_tested(site, node):
        yield Mutation(site.replace(node, f"{text} is not None"), oddness, kind, node)
    elif isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.Or) and parent.values[:-1] == [node]:
        choice = f"{site.operand(parent.values[1])} if {text} is None else {text}"
        is_nested = isinstance(site.parents[parent], ast.BoolOp | ast.IfExp | ast.comprehension)
        if oddness == Priority.INDICATED and not isinstance(node, ast.Call):
            yield Mutation(site.replace(parent, f"({choice})" if is_nested else choice), oddness, kind, node)


def _may_be_none(site: MutationSite, node: ast.expr) -> bool:
    """It defaults to None, is annotated as optional, is assigned None, or comes from `.get`."""
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", "") == "get" and len(node.args) == 1
    name = re.escape(getattr(node, "id", None) or getattr(node, "attr", None) or site.text(node))
    scope = site.source.text(site.suspect.lines) if isinstance(node, ast.Name) else site.source.content
    signs = rf"\b{name}\s*(:[^=\n]*?(\bNone\b|Optional\[)|(:[^=\n]*)?=\s*None\b|=.*\.get\([^,()]*\)|is (not )?None\b)"
    return bool(re.search(signs, scope))
