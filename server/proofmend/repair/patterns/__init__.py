"""The patterns: each proposes the edits that would undo one kind of common mistake.

No pattern changes a magic number, disables a branch, or looks at what the test expects.
"""

import ast
from collections.abc import Callable, Iterator
from types import UnionType
from typing import Any

from proofmend.analysis.source import FunctionNode
from proofmend.repair.edits import CodeNode
from proofmend.repair.patterns import boundaries, missing_code, operators, wrong_names
from proofmend.repair.site import Mutation, MutationSite

_PATTERNS: dict[Callable[[MutationSite, Any], Iterator[Mutation]], type | UnionType] = {
    operators.wrong_comparison: ast.Compare,
    operators.wrong_arithmetic: ast.BinOp | ast.UnaryOp,
    operators.wrong_assignment: ast.AugAssign | ast.Assign,
    operators.wrong_connective: ast.BoolOp,
    operators.wrong_negation: ast.expr,
    boundaries.index_off_by_one: ast.Subscript,
    boundaries.range_off_by_one: ast.Call,
    boundaries.count_off_by_one: ast.BinOp | ast.Call | ast.Assign,
    operators.wrong_truth_value: ast.Constant,
    operators.wrong_jump: ast.Break | ast.Continue,
    boundaries.wrong_count: ast.Constant | ast.UnaryOp,
    missing_code.missing_decorator: FunctionNode,
    missing_code.missing_return: ast.stmt,
    missing_code.missing_await: ast.Call,
    missing_code.truthiness_for_none: ast.Name | ast.Attribute | ast.Subscript | ast.Call,
    missing_code.missing_import: ast.Name,
    wrong_names.misspelt_use: CodeNode,
    wrong_names.misspelt_assignment: ast.Name | ast.Attribute,
    wrong_names.wrong_variable: ast.Name,
    wrong_names.wrong_attribute: ast.Attribute,
    wrong_names.opposite_function: ast.Call,
    wrong_names.swapped_arguments: ast.Call | ast.BinOp,
}
"""Each pattern, with the kinds of node that it is given. The order breaks ties between candidates."""


def mutations_at(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    """Yield every pattern's mutations of one node."""
    return (found for pattern, kinds in _PATTERNS.items() if isinstance(node, kinds) for found in pattern(site, node))
