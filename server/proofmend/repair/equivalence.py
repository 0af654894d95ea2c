"""Recognising two ways of writing the same thing, such as `i <= n - 1` and `i < n`."""

import ast

_NEGATIONS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Eq: ast.NotEq,
    ast.Is: ast.IsNot,
    ast.In: ast.NotIn,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
}
_NEGATIONS |= {negation: operator for operator, negation in _NEGATIONS.items()}


def normal_form(tree: ast.Module) -> str:
    """It takes the tree for its own. Operands are read as integers, where these forms meet."""
    return ast.dump(_Normaliser().visit(tree))


class _Normaliser(ast.NodeTransformer):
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
        slack = above - below + isinstance(operator, ast.LtE | ast.GtE)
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
