"""Patterns for one operator or keyword that was written in place of another."""

import ast
import itertools
from collections.abc import Iterator

from proofmend.repair.edits import CodeNode, TextEdit
from proofmend.repair.site import COMMON, INDICATED, RARE, Mutation, MutationSite, Priority

_IDENTITY = dict.fromkeys(("is", "is not"), RARE)
_COMPARISONS: dict[type[ast.cmpop], dict[str, Priority]] = {
    ast.Lt: {"<=": INDICATED, **dict.fromkeys(("==", ">", "!=", ">="), COMMON), **_IDENTITY},
    ast.LtE: {"<": INDICATED, **dict.fromkeys(("==", ">", "!=", ">="), COMMON), **_IDENTITY},
    ast.Gt: {">=": INDICATED, **dict.fromkeys(("==", "<", "!=", "<="), COMMON), **_IDENTITY},
    ast.GtE: {">": INDICATED, **dict.fromkeys(("==", "<", "!=", "<="), COMMON), **_IDENTITY},
    ast.Eq: {"!=": COMMON, "<=": RARE, ">=": RARE, "<": RARE, ">": RARE},
    ast.NotEq: {"==": COMMON, "<=": RARE, ">=": RARE, "<": RARE, ">": RARE},
    ast.Is: {"is not": COMMON, "==": INDICATED, **dict.fromkeys(("!=", "<", "<=", ">", ">="), RARE)},
    ast.IsNot: {"is": COMMON, "!=": INDICATED, **dict.fromkeys(("==", "<", "<=", ">", ">="), RARE)},
    ast.In: {"not in": COMMON},
    ast.NotIn: {"in": COMMON},
}
"""The operators that may have been meant. Within one priority, those that people write more often come first."""
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE
_ARITHMETIC: dict[type[ast.operator], dict[str, Priority]] = {
    ast.Add: {"-": COMMON, "*": COMMON, "/": RARE},
    ast.Sub: {"+": COMMON, "*": COMMON, "/": RARE},
    ast.Mult: {"/": COMMON, "+": COMMON, "-": COMMON, "//": RARE, "**": RARE},
    ast.Div: {"//": INDICATED, "*": COMMON, "%": RARE, "+": RARE, "-": RARE},
    ast.FloorDiv: {"/": INDICATED, "%": COMMON, "*": COMMON},
    ast.Mod: {"//": COMMON, "/": RARE},
    ast.Pow: {"*": COMMON},
    ast.BitAnd: {"|": COMMON},
    ast.BitOr: {"&": COMMON},
    ast.BitXor: {"**": COMMON, "|": RARE, "&": RARE},
    ast.LShift: {">>": COMMON},
    ast.RShift: {"<<": COMMON},
}
_FOREGONE = ("len >= 0", "len < 0", "len <= 0", "len != 0", "abs >= 0", "abs < 0")
_OPERATOR = "a wrong operator"
_EVERYDAY = dict.fromkeys(("+", "-", "*", "/", "//", "%", "|", "&"), RARE)


def wrong_comparison(site: MutationSite, node: ast.Compare) -> Iterator[Mutation]:
    is_negated = isinstance(getattr(site.parents.get(node), "op", None), ast.Not) and len(node.ops) == 1
    weight = 0.2 if is_negated else 1  # few people write `not a == b`, so the `not` is more likely the mistake
    for operator, (left, right) in zip(node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True):
        for text, priority in _comparisons(site, node, operator, right).items():
            if not _is_foregone(left, text, right):
                inverts = priority == COMMON and len(node.ops) == 1
                edits = site.replace_between(left, right, text)
                yield Mutation(edits, priority, "a wrong comparison", node, inverts, weight=weight)


def _comparisons(site: MutationSite, node: ast.Compare, operator: ast.cmpop, right: ast.expr) -> dict[str, Priority]:
    """Return the operators that may have been meant, which depend on what is compared."""
    others = _COMPARISONS[type(operator)]
    if isinstance(operator, ast.In | ast.NotIn):
        return others
    match right:
        case ast.Constant(None):
            return {"is not" if isinstance(operator, ast.Is | ast.Eq) else "is": COMMON}
        case ast.Constant(str(word)) if len(node.ops) == 1 and _is_a_label(site, node.left, word):
            is_ordered = isinstance(operator, _ORDERINGS)
            return {"==": INDICATED if is_ordered else COMMON, "!=": COMMON}
        case ast.Constant(value) if not isinstance(value, bool):
            others = {text: priority for text, priority in others.items() if text not in _IDENTITY}
    if any(isinstance(other, ast.Lt | ast.LtE) for other in node.ops if other is not operator):
        return {text: min(others[text], COMMON) for text in ("<", "<=") if text in others}
    if isinstance(operator, _ORDERINGS) and _is_among_equalities(site, node):
        return {text: max(priority, COMMON) for text, priority in others.items()} | {"==": INDICATED}
    return others


def _is_among_equalities(site: MutationSite, node: ast.Compare) -> bool:
    """Return whether the function tells several cases of this value apart with `==`, and orders it nowhere else."""
    comparisons = (other for other in site.parents if isinstance(other, ast.Compare) and other is not node)
    operators = [other.ops[0] for other in comparisons if site.text(other.left) == site.text(node.left)]
    is_ordered = any(isinstance(operator, _ORDERINGS) for operator in operators)
    return sum(isinstance(operator, ast.Eq) for operator in operators) > 1 and not is_ordered


def _is_a_label(site: MutationSite, left: ast.expr, word: str) -> bool:
    """Return whether the string is only tested for equality.

    Letters and versions are put in order, but words are not.
    """
    is_word = len(word) != 1 and not any(map(str.isdigit, word))
    return is_word or f"{site.text(left)} == " in site.source.text(site.suspect.lines)


def _is_foregone(left: ast.expr, operator: str, right: ast.expr) -> bool:
    """Return whether a comparison is not worth trying.

    `len(x) >= 0` would disable a branch, and nobody writes `len(x) <= 0` for `==`.
    """
    written = f"{getattr(getattr(left, 'func', None), 'id', '')} {operator} {ast.unparse(right)}"
    mirrored = f"{ast.unparse(left)} {operator} {getattr(getattr(right, 'func', None), 'id', '')}"
    return written in _FOREGONE or mirrored in ("0 <= len", "0 > len")


def wrong_arithmetic(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    if isinstance(node, ast.BinOp):
        for text, priority in (_EVERYDAY | _ARITHMETIC.get(type(node.op), {})).items():
            is_neutral = text in ("*", "/", "//", "**") and ast.unparse(node.right) == "1"
            if not is_neutral:  # `n * 1` is a roundabout way to drop `+ 1`
                edits = site.replace_between(node.left, node.right, text)
                yield Mutation(edits, INDICATED if is_idle(node) and text in ("+", "-") else priority, _OPERATOR, node)
    elif isinstance(node, ast.UnaryOp) and (not isinstance(node.op, ast.Not) or _is_number(node.operand)):
        is_minus = isinstance(node.op, ast.USub)
        width = 4 if site.text(node).startswith("not ") else 3 if isinstance(node.op, ast.Not) else 1
        sign = TextEdit(site.start(node), site.start(node) + width, "" if is_minus else "-")
        if not _is_number(node.operand) or not is_minus:  # `wrong_count` has that one
            yield Mutation((sign,), COMMON, "a wrong sign", node)


def is_idle(node: ast.expr) -> bool:
    """Return whether the operation does nothing, as in `n * 1`, which nobody writes on purpose."""
    match node:
        case ast.BinOp(_, ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Pow(), ast.Constant(int(factor))):
            return factor == 1
    return False


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def wrong_assignment(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    if isinstance(node, ast.AugAssign):
        for text, priority in {**_ARITHMETIC.get(type(node.op), {}), "": RARE}.items():
            if text in ("+", "-") or ast.unparse(node.value) != "1":
                yield Mutation(site.replace_between(node.target, node.value, f"{text}="), priority, _OPERATOR, node)
    elif isinstance(node, ast.Assign) and len(node.targets) == 1 and not isinstance(node.targets[0], ast.Tuple):
        if ast.unparse(node.targets[0]) in map(ast.unparse, ast.walk(node.value)):
            return  # `text = text.strip()` has already made use of the old value
        in_loop = any(isinstance(above, ast.For | ast.AsyncFor | ast.While) for above in site.ancestors(node))
        for text in ("+=", "-="):
            edits = site.replace_between(node.targets[0], node.value, text)
            yield Mutation(edits, COMMON if in_loop else RARE, _OPERATOR, node)


def wrong_connective(site: MutationSite, node: ast.BoolOp) -> Iterator[Mutation]:
    other = "or" if isinstance(node.op, ast.And) else "and"
    each = [site.replace_between(left, right, other)[0] for left, right in itertools.pairwise(node.values)]
    for edits in dict.fromkeys([tuple(each), *((edit,) for edit in each)]):
        yield Mutation(edits, COMMON, "a wrong boolean operator", node)


def wrong_negation(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield Mutation(site.replace(node, site.text(node)[3:].lstrip()), COMMON, "a stray `not`", node, inverts=True)
    elif isinstance(node, ast.UnaryOp) and is_tested(site, node):
        edits = site.replace(node, f"not {site.text(node)[1:].lstrip()}")
        yield Mutation(edits, COMMON, f"`{site.text(node)[0]}` for `not`", node, inverts=True)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BoolOp):
        parent, is_condition = site.parents[node], is_tested(site, node)
        if not isinstance(parent, ast.UnaryOp) and (is_condition or isinstance(parent, ast.Return | ast.BoolOp)):
            priority = COMMON if is_condition and not isinstance(node, ast.BoolOp) else RARE
            edits = site.replace(node, f"not {site.operand(node)}")
            yield Mutation(edits, priority, "a missing `not`", node, inverts=True)


def wrong_truth_value(site: MutationSite, node: ast.Constant) -> Iterator[Mutation]:
    if isinstance(node.value, bool):
        yield Mutation(site.replace(node, str(not node.value)), COMMON, "a wrong truth value", node, inverts=True)


def wrong_jump(site: MutationSite, node: ast.Break | ast.Continue) -> Iterator[Mutation]:
    other = "continue" if isinstance(node, ast.Break) else "break"
    yield Mutation(site.replace(node, other), COMMON, f"`{site.text(node)}` for `{other}`", node)


def is_tested(site: MutationSite, node: ast.expr) -> bool:
    """Return whether only the truth of the node's value matters."""
    parent = site.parents.get(node)
    if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not):
        return True
    return is_tested(site, parent) if isinstance(parent, ast.BoolOp) else site.condition_of(node) is node
