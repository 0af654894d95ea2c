"""Finds the parts of a module in which a missing name or import may be meant, and those that a line need not run."""

import ast
import re
from collections.abc import Iterable, Iterator

_DEPENDS_ON_SYSTEM = re.compile(
    r"sys\.(version|hexversion|platform|implementation)|platform\.\w+\(|os\.name|find_spec|__version__"
    r"|\b_?(IS_|ON_)?(PY\d*|PYPY|WIN|WINDOWS|MAC|MACOS|LINUX|POSIX)(_\w+)?\b|\b_?(HAS|HAVE)_\w+|\w+_AVAILABLE\b"
)
_CATCHES_IMPORT = re.compile(r"\b(ImportError|ModuleNotFoundError|AttributeError|Exception)\b")
_SHORT_CIRCUITS = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Guards:
    """The guarded nodes of one module."""

    def __init__(self, tree: ast.Module) -> None:
        self.never_checked: set[ast.AST] = set()
        """Annotations, and code that is for a type checker or for some systems."""
        self.for_types: set[ast.AST] = set()
        self.expects_no_name: set[ast.AST] = set()
        self.expects_no_import: set[ast.AST] = set()
        self.may_be_skipped: set[ast.AST] = set()
        """Code that need not run when its line does."""
        for node in ast.walk(tree):
            self._add(node)

    def _add(self, node: ast.AST) -> None:
        self.never_checked.update(_walk([getattr(node, "annotation", None), getattr(node, "returns", None)]))
        body: list[ast.stmt] = own if isinstance(own := getattr(node, "body", None), list) else []
        if isinstance(node, _SHORT_CIRCUITS):
            self.may_be_skipped.update(ast.walk(node))
        elif body and body[0].lineno == getattr(node, "lineno", 0):
            self.may_be_skipped.update(_walk(body))
        for place, each in enumerate(body):
            if _leaves_on_some_systems(each):
                self.never_checked.update(_walk(body[place + 1 :]))
        match node:
            case ast.If(test) if ast.unparse(test).rpartition(".")[2] == "TYPE_CHECKING":
                self.for_types.update(_walk(body))
                self.never_checked.update(_walk(body))
            case ast.If(test) | ast.IfExp(test) if _DEPENDS_ON_SYSTEM.search(ast.unparse(test)):
                self.never_checked.update(ast.walk(node))
            case ast.Try(handlers=handlers):
                caught = " ".join(ast.unparse(each.type) if each.type else "Exception" for each in handlers)
                self._add_caught(caught, body, handlers)
            case ast.With(items):
                self._add_caught(" ".join(map(ast.unparse, items)), body, [])

    def _add_caught(self, caught: str, body: list[ast.stmt], handlers: list[ast.ExceptHandler]) -> None:
        if "NameError" in caught:
            self.expects_no_name.update(_walk(body))
        if _CATCHES_IMPORT.search(caught):
            self.expects_no_import.update(_walk([*body, *handlers]))


def _leaves_on_some_systems(node: ast.stmt) -> bool:
    match node:
        case ast.If(test, [*_, ast.Return() | ast.Raise() | ast.Continue()]) | ast.Assert(test):
            return bool(_DEPENDS_ON_SYSTEM.search(ast.unparse(test)))
    return False


def _walk(roots: Iterable[ast.AST | None]) -> Iterator[ast.AST]:
    return (node for root in roots if root for node in ast.walk(root))
