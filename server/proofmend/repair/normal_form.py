"""Tells when two changes are only two spellings of one thing, so that they do not count as rivals."""

import ast

_OPPOSITES = ((ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.In, ast.NotIn), (ast.Lt, ast.GtE), (ast.Gt, ast.LtE))
_NEGATIONS: dict[type, type[ast.cmpop]] = {one: other for pair in _OPPOSITES for one, other in (pair, pair[::-1])}


def to_normal_form(tree: ast.AST) -> str:
    """Return a text that is equal for code that is known to behave alike. The tree is changed on the way."""
    return ast.dump(_Normaliser().visit(tree))


class _Normaliser(ast.NodeTransformer):
    """Rewrites two spellings of one thing, such as `i <= n - 1` and `i < n`, to the same tree.

    It changes the tree in place, and assumes that the operands are integers.
    """

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        inner = node.operand
        if isinstance(node.op, ast.Not) and isinstance(inner, ast.Compare) and len(inner.ops) == 1:
            return self.visit_Compare(ast.Compare(inner.left, [_NEGATIONS[type(inner.ops[0])]()], inner.comparators))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        operator, left, right = node.ops[0], node.left, node.comparators[0]
        if len(node.ops) > 1 or not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            return node
        if isinstance(operator, ast.Gt | ast.GtE):
            left, right = right, left
        (left, below), (right, above) = _without_offset(left), _without_offset(right)
        slack = above - below + (1 if isinstance(operator, ast.LtE | ast.GtE) else 0)
        return ast.Compare(left, [ast.Lt()], [ast.BinOp(right, ast.Add(), ast.Constant(slack))])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Mult) and not isinstance(node.right, ast.Constant):
            node.left, node.right = sorted((node.left, node.right), key=ast.dump)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if ast.unparse(node.func) == "range" and len(node.args) == 2 and ast.unparse(node.args[0]) == "0":
            del node.args[0]
        return node


def _without_offset(node: ast.expr) -> tuple[ast.expr, int]:
    match node:
        case ast.BinOp(left, ast.Add(), ast.Constant(int(offset))):
            return left, offset
        case ast.BinOp(left, ast.Sub(), ast.Constant(int(offset))):
            return left, -offset
    return node, 0
