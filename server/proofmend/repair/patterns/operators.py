"""One operator written for another."""

import ast
import itertools
from collections.abc import Iterator

from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority

TELLING, USUAL, RARE = Priority.INDICATED, Priority.COMMON, Priority.RARE

_IDENTITY = dict.fromkeys(("is", "is not"), RARE)
_COMPARISONS: dict[type[ast.cmpop], dict[str, Priority]] = {
    ast.Lt: {"<=": TELLING, ">": USUAL, ">=": USUAL, "==": USUAL, "!=": USUAL, **_IDENTITY},
    ast.LtE: {"<": TELLING, ">=": USUAL, ">": USUAL, "==": USUAL, "!=": USUAL, **_IDENTITY},
    ast.Gt: {">=": TELLING, "<": USUAL, "<=": USUAL, "==": USUAL, "!=": USUAL, **_IDENTITY},
    ast.GtE: {">": TELLING, "<=": USUAL, "<": USUAL, "==": USUAL, "!=": USUAL, **_IDENTITY},
    ast.Eq: {"!=": USUAL, "<=": RARE, ">=": RARE, "<": RARE, ">": RARE},
    ast.NotEq: {"==": USUAL, "<=": RARE, ">=": RARE, "<": RARE, ">": RARE},
    ast.Is: {"is not": USUAL, "==": TELLING, **dict.fromkeys(("!=", "<", "<=", ">", ">="), RARE)},
    ast.IsNot: {"is": USUAL, "!=": TELLING, **dict.fromkeys(("==", "<", "<=", ">", ">="), RARE)},
    ast.In: {"not in": USUAL},
    ast.NotIn: {"in": USUAL},
}
_ARITHMETIC: dict[type[ast.operator], dict[str, Priority]] = {
    ast.Add: {"-": USUAL, "*": USUAL, "/": RARE},
    ast.Sub: {"+": USUAL, "*": USUAL, "/": RARE},
    ast.Mult: {"/": USUAL, "+": USUAL, "-": USUAL, "//": RARE, "**": RARE},
    ast.Div: {"//": TELLING, "*": USUAL, "%": RARE, "+": RARE, "-": RARE},
    ast.FloorDiv: {"/": TELLING, "%": USUAL, "*": USUAL},
    ast.Mod: {"//": USUAL, "/": RARE},
    ast.Pow: {"*": USUAL},
    ast.BitAnd: {"|": USUAL},
    ast.BitOr: {"&": USUAL},
    ast.BitXor: {"**": USUAL, "|": RARE, "&": RARE},
    ast.LShift: {">>": USUAL},
    ast.RShift: {"<<": USUAL},
}
_EVERYDAY = dict.fromkeys(("+", "-", "*", "/", "//", "%", "|", "&"), RARE)


def wrong_comparison(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not isinstance(node, ast.Compare):
        return
    for operator, (left, right) in zip(node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True):
        for text, oddness in _comparisons(site, node, operator, right).items():
            if not _is_foregone(left, text, right):
                inverts = oddness == USUAL and len(node.ops) == 1
                yield Mutation(site.replace_between(left, right, text), oddness, "a wrong comparison", node, inverts)


def _comparisons(site: MutationSite, node: ast.Compare, operator: ast.cmpop, right: ast.expr) -> dict[str, Priority]:
    """What a person may have meant depends on what is compared."""
    others = _COMPARISONS[type(operator)]
    if isinstance(operator, ast.In | ast.NotIn):
        return others
    match right:
        case ast.Constant(None):
            return {"is not" if isinstance(operator, ast.Is | ast.Eq) else "is": USUAL}
        case ast.Constant(str(word)) if len(node.ops) == 1 and _is_a_label(site, node.left, word):
            is_ordered = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            return {"==": TELLING if is_ordered else USUAL, "!=": USUAL}
        case ast.Constant(value) if not isinstance(value, bool):
            others = {text: oddness for text, oddness in others.items() if text not in _IDENTITY}
    if any(isinstance(other, ast.Lt | ast.LtE) for other in node.ops if other is not operator):
        return {text: min(others[text], USUAL) for text in ("<", "<=") if text in others}
    return others


def _is_a_label(site: MutationSite, left: ast.expr, word: str) -> bool:
    """Letters and versions are put in order, but words are only told apart."""
    is_word = len(word) != 1 and not any(map(str.isdigit, word))
    return is_word or f"{site.text(left)} == " in site.source.text(site.suspect.lines)


def _is_foregone(left: ast.expr, operator: str, right: ast.expr) -> bool:
    """Such as `len(x) >= 0`, which would disable a branch, or `len(x) <= 0`, which nobody writes for `==`."""
    written = f"{getattr(getattr(left, 'func', None), 'id', '')} {operator} {ast.unparse(right)}"
    mirrored = f"{ast.unparse(left)} {operator} {getattr(getattr(right, 'func', None), 'id', '')}"
    return written in ("len >= 0", "len < 0", "len <= 0", "len != 0", "abs >= 0", "abs < 0") or mirrored in (
        "0 <= len",
        "0 > len",
    )


def wrong_arithmetic(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.BinOp):
        for text, oddness in (_EVERYDAY | _ARITHMETIC.get(type(node.op), {})).items():
            is_neutral = text in ("*", "/", "//", "**") and ast.unparse(node.right) == "1"
            if is_idle(node) and text in ("+", "-"):
                yield Mutation(site.replace_between(node.left, node.right, text), TELLING, "a wrong operator", node)
            elif not is_neutral:  # `n * 1` is a roundabout way to drop `+ 1`
                yield Mutation(site.replace_between(node.left, node.right, text), oddness, "a wrong operator", node)
    elif isinstance(node, ast.UnaryOp) and (not isinstance(node.op, ast.Not) or _is_number(node.operand)):
        is_minus = isinstance(node.op, ast.USub)
        width = 4 if site.text(node).startswith("not ") else 3 if isinstance(node.op, ast.Not) else 1
        sign = Edit(site.start(node), site.start(node) + width, "" if is_minus else "-")
        if not _is_number(node.operand) or not is_minus:  # `wrong_count` has that one
            yield Mutation((sign,), USUAL, "a wrong sign", node)


def is_idle(node: ast.expr) -> bool:
    """Such as `n * 1`, which nobody writes on purpose."""
    match node:
        case ast.BinOp(_, ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Pow(), ast.Constant(int(factor))):
            return factor == 1
    return False


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def wrong_assignment(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.AugAssign):
        for text, oddness in {**_ARITHMETIC.get(type(node.op), {}), "": RARE}.items():
            if text in ("+", "-") or ast.unparse(node.value) != "1":
                yield Mutation(
                    site.replace_between(node.target, node.value, f"{text}="), oddness, "a wrong operator", node
                )
    elif isinstance(node, ast.Assign) and len(node.targets) == 1 and not isinstance(node.targets[0], ast.Tuple):
        in_loop = any(isinstance(above, ast.For | ast.AsyncFor | ast.While) for above in site.ancestors(node))
        for text in ("+=", "-="):
            edits = site.replace_between(node.targets[0], node.value, text)
            yield Mutation(edits, USUAL if in_loop else RARE, "a wrong operator", node)


def wrong_connective(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.BoolOp):
        other = "or" if isinstance(node.op, ast.And) else "and"
        each = [site.replace_between(left, right, other)[0] for left, right in itertools.pairwise(node.values)]
        for edits in dict.fromkeys([tuple(each), *((edit,) for edit in each)]):
            yield Mutation(edits, USUAL, "a wrong boolean operator", node)


def wrong_negation(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield Mutation(site.replace(node, site.text(node)[3:].lstrip()), USUAL, "a stray `not`", node, inverts=True)
    elif isinstance(node, ast.UnaryOp):
        if is_tested(site, node):
            edits = site.replace(node, f"not {site.text(node)[1:].lstrip()}")
            yield Mutation(edits, USUAL, f"`{site.text(node)[0]}` for `not`", node, inverts=True)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.BoolOp):
        parent = site.parents[node]
        is_plain = is_tested(site, node) and not isinstance(node, ast.BoolOp)
        if not isinstance(parent, ast.UnaryOp) and (
            is_tested(site, node) or isinstance(parent, ast.Return | ast.BoolOp)
        ):
            edits = site.replace(node, f"not {site.operand(node)}")
            yield Mutation(edits, USUAL if is_plain else RARE, "a missing `not`", node, inverts=True)


def is_tested(site: MutationSite, node: ast.expr) -> bool:
    """Only its truth matters."""
    parent = site.parents.get(node)
    if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not):
        return True
    return is_tested(site, parent) if isinstance(parent, ast.BoolOp) else site.condition_of(node) is node
