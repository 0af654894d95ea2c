"""One small word for another: a truth value, a jump, a count, or a decorator left out."""

import ast
from collections.abc import Iterator

from proofmend.analysis.source import FunctionNode
from proofmend.repair.patterns.boundaries import integer
from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority
from proofmend.workspace.text import line_end_at

_LARGEST_COUNT = 3
"""A larger number is a quantity, and moving it would only fit the code to a test."""


def wrong_truth_value(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        yield Mutation(
            site.replace(node, str(not node.value)), Priority.COMMON, "a wrong truth value", node, inverts=True
        )


def wrong_jump(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.Break | ast.Continue):
        other = "continue" if isinstance(node, ast.Break) else "break"
        yield Mutation(site.replace(node, other), Priority.COMMON, f"`{site.text(node)}` for `{other}`", node)


def wrong_count(site: MutationSite, node: Node) -> Iterator[Mutation]:
    """The tests must pin it down: if a step further passes too, they do not say what it should be."""
    parent = site.parents.get(node)
    if (
        (value := integer(node)) is None
        or isinstance(parent, ast.UnaryOp)
        or not site.text(node).strip("-( )").isdigit()
    ):
        return

    def written(number: int) -> tuple[Edit, ...]:
        return site.replace(
            node, f"({number})" if number < 0 and node is getattr(parent, "left", None) else str(number)
        )

    is_idle = value == 0 and isinstance(parent, ast.BinOp)  # nobody adds nought
    for step in (-1, 1):
        if abs(moved := value + step) <= _LARGEST_COUNT and not (is_idle and moved < 0):
            oddness = Priority.INDICATED if is_idle else Priority.RARE
            yield Mutation(written(moved), oddness, "an off-by-one", node, control_mutations=(written(moved + step),))
    if 0 < abs(value) <= _LARGEST_COUNT and not (value > 0 and isinstance(parent, ast.BinOp)):
        yield Mutation(written(-value), Priority.RARE, "a wrong sign", node, control_mutations=(written(0),))


def missing_decorator(site: MutationSite, node: Node) -> Iterator[Mutation]:
    """Only those that the method's own parameters call for."""
    if not (isinstance(node, FunctionNode) and "." in site.suspect.function):
        return
    names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
    wanted = "classmethod" if names[:1] == ["cls"] else "staticmethod" if names[:1] != ["self"] else "property"
    is_called_for = wanted != "property" or (names == ["self"] and not node.name.startswith("__"))
    if node is site.root and is_called_for and not node.decorator_list and node.name != "__new__":
        start = site.source.offset(node.lineno)
        text = f"{site.source.content[start : site.start(node)]}@{wanted}{line_end_at(site.source.content, start)}"
        oddness = Priority.RARE if wanted == "property" else Priority.INDICATED
        yield Mutation((Edit(start, start, text),), oddness, f"a missing `@{wanted}`", node)
