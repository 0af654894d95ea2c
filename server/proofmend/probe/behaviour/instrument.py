"""Rewrites a test's function so that a `Recorder` supplies its literals, and sees what its expressions give.

Nodes are known by numbers that depend only on the source, so they are the same on both sides of a comparison.
"""

from __future__ import annotations
import __future__

import ast
import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from .assertions import EXPECTING, list_operands, simplify_assertions
from .syntax import (
    COMPREHENSIONS,
    DEFINITIONS,
    FUNCTIONS,
    FunctionNode,
    bound_variables,
    copy_node,
    dotted_name,
    last_name,
    read_variables,
    variable_of,
)
from .values import is_private

RECORDER = "__proofmend__"
"""The global under which rewritten code finds the recorder."""

_NODES_IN_A_FUNCTION = 100_000
_OBSERVED = (ast.Call, ast.Subscript, ast.Attribute, ast.Await, ast.ListComp, ast.SetComp, ast.DictComp)
_OPERATIONS = (ast.Compare, ast.BinOp, ast.UnaryOp, ast.JoinedStr)
_ACTING_STATEMENTS = (ast.AugAssign, ast.Delete, ast.For, ast.AsyncFor, ast.With, ast.AsyncWith)
_POSITIONS = frozenset({"lineno", "tb_lineno", "f_lineno", "co_firstlineno"})
"""These attributes, of warnings and frames, follow from where code stands in its file."""
# The arguments of these set the stage, and are no input of the code under test.
_STAGING = frozenset(
    {"monkeypatch", "mocker", "mock", "patch", "pytest", "unittest", "warnings", "logging", "caplog", "importlib"}
    | {"os", "sys", "subprocess", "shutil", "signal", "socket", "time", "tempfile", "tmpdir", "tmp_path"}
    | {"open", "isinstance", "getattr", "setattr", "hasattr", "print", "eval", "exec"}
)


@dataclass(frozen=True)
class Site:
    """An expression or a statement whose result is observed."""

    node: ast.AST
    arguments: list[str]
    """The variables that it could change."""
    is_quiet: bool
    """It is of interest only when it runs watched code itself, as with a comparison."""
    is_public: bool
    points: tuple[int, ...]
    """The points of the changed constants and classes that it names."""


class UnreadableError(Exception):
    """Raised for a function that cannot be rewritten."""


class RewrittenFunction:
    """A test, a fixture or a helper, as a syntax tree and as a function that reports to the recorder."""

    def __init__(self, original: FunctionType, index: int, changed_names: Mapping[str, int]) -> None:
        self.original = original
        self.tree: FunctionNode = simplify_assertions(_parse(original))
        self.numbers = {node: n for n, node in enumerate(ast.walk(self.tree), index * _NODES_IN_A_FUNCTION)}
        self.parameters = [each.arg for each in (*self.tree.args.args, *self.tree.args.kwonlyargs)]
        self.variables = set(self.parameters).union(*map(bound_variables, self.tree.body))
        self.sites: dict[int, Site] = {}
        self.statements: dict[int, ast.stmt] = {}
        self.calls: dict[int, ast.Call] = {}
        self.displays: set[int] = set()
        """The slots that are lists, tuples or dictionaries written out in the code."""
        self.changed_names = changed_names
        self.fixture = ""
        """The name that its result is known by, if it is a fixture."""

    def compile(self, helpers: Mapping[str, int], is_sliced: bool = False) -> FunctionType:
        """Return the new function. With `is_sliced`, it asks before it runs each of its outermost statements."""
        body = _Rewriter(self, helpers).rewrite_block(self.tree.body)
        if is_sliced:
            body = [ast.If(_ask("runs", place), [statement], []) for place, statement in enumerate(body)]
        function = FunctionType(self._compile_body(body), self.original.__globals__, None, self.original.__defaults__)
        function.__kwdefaults__ = self.original.__kwdefaults__
        return function

    def compile_forwarder(self) -> CodeType:
        """Return code with the same parameters, which hands its frame to the recorder's `intercept`."""
        call = _ask("intercept")
        return self._compile_body(
            [ast.Return(ast.Await(call) if isinstance(self.tree, ast.AsyncFunctionDef) else call)]
        )

    def _compile_body(self, body: list[ast.stmt]) -> CodeType:
        definition = copy_node(self.tree, lambda child: child, body=body, decorator_list=[])
        module = ast.fix_missing_locations(ast.Module([definition], []))
        flags = self.original.__code__.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(module, "<test>", "exec", flags=flags, dont_inherit=True)
        return next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == self.tree.name)


def _parse(function: FunctionType) -> FunctionNode:
    code = function.__code__
    odd = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    if code.co_freevars or code.co_posonlyargcount or code.co_flags & odd:
        raise UnreadableError
    try:
        source = inspect.getsource(code)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            node: Any = ast.parse(f"if 1:\n{source}" if source[0].isspace() else source).body[0]
    except (OSError, SyntaxError, IndexError) as error:
        raise UnreadableError from error
    node = node.body[0] if isinstance(node, ast.If) else node
    if not isinstance(node, FUNCTIONS) or node.name != code.co_name:
        raise UnreadableError
    return node


def _ask(method: str, *arguments: int | ast.expr) -> ast.Call:
    values = [ast.Constant(each) if isinstance(each, int) else each for each in arguments]
    return ast.Call(ast.Attribute(ast.Name(RECORDER, ast.Load()), method, ast.Load()), values, [])


def find_local_helpers(tree: FunctionNode) -> set[str]:
    """Return the functions that a test defines only to call them itself. The others are inputs of the code."""
    callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    passed = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in callees}
    defined = [node for node in tree.body if isinstance(node, FUNCTIONS) and not node.decorator_list]
    plain = (node for node in defined if not any(isinstance(n, (ast.Yield, ast.YieldFrom)) for n in ast.walk(node)))
    return {node.name for node in plain} - passed


class _Rewriter:
    def __init__(self, function: RewrittenFunction, helpers: Mapping[str, int]) -> None:
        self._function = function
        self._numbers = function.numbers
        self._helpers = helpers
        self._local_helpers = find_local_helpers(function.tree)
        self._locals = function.variables | {n.arg for n in ast.walk(function.tree) if isinstance(n, ast.arg)}
        self._locals |= {n.id for n in ast.walk(function.tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        self._operands: set[ast.expr] = set()
        items = (node for node in ast.walk(function.tree) if isinstance(node, ast.withitem) and node.optional_vars)
        self._caught = {
            name for item in items if variable_of(item.context_expr) == EXPECTING for name in bound_variables(item)
        }

    def rewrite_block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [self._rewrite_statement(statement) for statement in statements]

    def _rewrite_statement(self, node: ast.stmt) -> ast.stmt:
        number = self._numbers[node]
        self._function.statements[number] = node
        targets = node.targets if isinstance(node, ast.Assign) else []
        inner: ast.stmt
        if isinstance(node, ast.Assert):
            self._operands.update(list_operands(node.test))
            inner = ast.Expr(self._rewrite(node.test, observes=True, varies=True))
        elif isinstance(node, FUNCTIONS) and node.name in self._local_helpers:
            inner = copy_node(node, lambda child: child, body=self.rewrite_block(node.body))
        else:
            # A value that is poked into a private attribute need not keep the object's rules.
            is_poked = any(isinstance(each, ast.Attribute) and is_private(each.attr) for each in targets)
            inner = self._rewrite_parts(node, observes=not isinstance(node, DEFINITIONS), varies=not is_poked)
        is_store = any(isinstance(each, (ast.Subscript, ast.Attribute)) and not variable_of(each) for each in targets)
        if is_store or isinstance(node, _ACTING_STATEMENTS):
            self._add_site(node, [], is_quiet=True)
        return ast.copy_location(ast.With([ast.withitem(_ask("step", number), None)], [inner]), node)

    def _rewrite_parts(self, node: Any, observes: bool, varies: bool) -> Any:
        kept = {name: getattr(node, name) for name in ("annotation", "returns", "pattern") if hasattr(node, name)}

        def rewrite_child(child: ast.AST) -> ast.AST:
            if isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant) and not observes:
                return child  # a docstring
            if isinstance(child, ast.stmt) and observes:
                return self._rewrite_statement(child)
            if isinstance(child, ast.expr):
                return self._rewrite(child, observes, varies)
            return self._rewrite_parts(child, observes, varies)  # type: ignore[no-any-return]

        return copy_node(node, rewrite_child, **kept)

    def _rewrite(self, node: ast.expr, observes: bool, varies: bool, is_owner: bool = False) -> ast.expr:
        """Rewrite an expression. `is_owner` is for one that is called or awaited, or whose attribute is taken."""
        if isinstance(node, ast.Name) and node.id == EXPECTING:
            return _ask("expecting")
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node if variable_of(node) else self._rewrite_parts(node, False, varies)
        number, name = self._numbers[node], dotted_name(node)
        if _is_literal(node):
            return _ask("slot", number, node) if varies else node
        rewritten = node if name or isinstance(node, ast.JoinedStr) else self._rewrite_inside(node, observes, varies)
        if varies and not is_owner and (_is_display(node) or (name and name.partition(".")[0] not in self._locals)):
            if _is_display(node):
                self._function.displays.add(number)
            rewritten = _ask("slot", number, rewritten)
        is_site = isinstance(node, (*_OBSERVED, *_OPERATIONS)) or (name and node in self._operands)
        is_site = is_site and last_name(node) not in _POSITIONS
        if not (observes and is_site) or (is_owner and isinstance(node, ast.Attribute)):
            return rewritten
        arguments = self._find_arguments(node.value if isinstance(node, ast.Await) else node)
        site = self._add_site(node, arguments, isinstance(node, _OPERATIONS))
        return _ask("end", _ask("begin", number, *(arguments if site.arguments else ())), rewritten)

    def _rewrite_inside(self, node: ast.expr, observes: bool, varies: bool) -> ast.expr:
        def keep(child: ast.AST) -> ast.AST:
            return child

        if isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
            return copy_node(node, keep, value=self._rewrite_inside(node.value, observes, varies))
        if isinstance(node, ast.Attribute):
            return copy_node(node, keep, value=self._rewrite(node.value, observes, varies, is_owner=True))
        if isinstance(node, ast.Call):
            return self._rewrite_call(node, observes, varies)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            varies &= not isinstance(getattr(node.right, "value", None), str)  # a part of a path
        if type(node).__name__ == "TemplateStr":
            return node
        is_scope = isinstance(node, (*COMPREHENSIONS, ast.Lambda))
        return self._rewrite_parts(node, observes and not is_scope, varies)  # type: ignore[no-any-return]

    def _rewrite_call(self, node: ast.Call, observes: bool, varies: bool) -> ast.expr:
        number, name = self._numbers[node], dotted_name(node.func)
        if name == "super":
            return node
        varies &= name.partition(".")[0] not in _STAGING
        arguments = [self._rewrite(argument, observes, varies) for argument in node.args]
        keywords = [ast.keyword(each.arg, self._rewrite(each.value, observes, varies)) for each in node.keywords]
        if name in self._helpers:
            owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return ast.Call(_ask("helper", self._helpers[name]), [*owner, *arguments], keywords)
        callee = self._rewrite(node.func, observes, varies, is_owner=True)
        if not varies:
            return ast.Call(callee, arguments, keywords)
        self._function.calls[number] = node
        return ast.Call(
            _ask("callee", number, callee), arguments, [*keywords, ast.keyword(None, _ask("extra", number))]
        )

    def _find_arguments(self, node: ast.expr) -> list[ast.expr]:
        """Return the test's variables that a call is given, or is a method of."""
        if not isinstance(node, ast.Call):
            return []
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        given = [*owner, *node.args, *(keyword.value for keyword in node.keywords)]
        named = {variable_of(each): each for each in given}
        return [each for name, each in named.items() if name in self._locals or "." in name]

    def _add_site(self, node: ast.AST, arguments: list[ast.expr], is_quiet: bool) -> Site:
        callee = node.value if isinstance(node, ast.Await) else node
        callee = callee.func if isinstance(callee, ast.Call) else callee
        is_public = not any(map(is_private, (dotted_name(callee) or last_name(callee)).split(".")))
        is_public &= self._caught.isdisjoint(read_variables(node))  # the call that raised it shows it better
        changed = self._function.changed_names
        named = {last_name(inner) for inner in ast.walk(node)} if changed and isinstance(node, ast.expr) else set()
        points = tuple(sorted({changed[name] for name in named if name in changed}))
        site = Site(node, list(map(variable_of, arguments)), is_quiet, is_public, points)
        self._function.sites[self._numbers[node]] = site
        return site


def _is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant)


def _is_display(node: ast.expr) -> bool:
    if isinstance(node, ast.Dict):
        return None not in node.keys
    parts = node.elts if isinstance(node, (ast.List, ast.Tuple)) else None
    return parts is not None and not any(isinstance(part, (ast.Starred, ast.Slice)) for part in parts)


def find_expected_values(function: RewrittenFunction) -> tuple[list[tuple[set[int], set[int]]], set[str]]:
    """Find what may be only an expected value, and so is not worth varying.

    Return the numbers of the nodes in each such expression, with those of the sites that would show it to be more if
    they ran watched code. Also return the variables that are used only in assertions, as whole operands.
    """
    numbers, nodes = function.numbers, list(ast.walk(function.tree))
    operands = {each: node.test for node in nodes if isinstance(node, ast.Assert) for each in list_operands(node.test)}
    names = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    only_compared = function.variables - {node.id for node in names if node not in operands}
    for node in nodes:
        if isinstance(node, ast.Assign) and set() < bound_variables(node) <= only_compared:
            operands[node.value] = node.value
    found = []
    for operand, test in operands.items():
        if not read_variables(operand) & function.variables:
            inside = {numbers[node] for node in ast.walk(operand) if isinstance(node, ast.expr)}
            found.append((inside, inside | {numbers[test]}))
    return found, only_compared
