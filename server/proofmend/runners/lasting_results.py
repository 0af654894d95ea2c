"""Finds the functions that one test may call on behalf of all: in a module's first import, or to fill a cache.

The later tests use such a function's result without calling it, so their own records do not show it.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cache

from proofmend.analysis.source import MODULE, FunctionNode, source_of
from proofmend.runners.outlines import CACHING_WORDS, WHOLE_FILE, is_cached
from proofmend.runners.suite_history import Function
from proofmend.workspace.draft import Read

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_CACHING_DECORATOR = re.compile(rf"@.*({'|'.join(CACHING_WORDS)})".encode(), re.IGNORECASE)


def find_lasting_calls(called: Set[Function], read: Read) -> set[Function]:
    """Return those of the `called` functions that an import or a cached function among them leads to.

    It follows calls by name alone, and so may return too many.
    """
    files = {file: read(file) or b"" for file in {file for file, name in called if name != WHOLE_FILE}}

    @cache
    def list_functions(file: str) -> list[FunctionNode]:
        return [node for node in ast.walk(source_of(files[file]).tree) if isinstance(node, FunctionNode)]

    def walk(file: str, name: str) -> Iterator[ast.AST]:
        if name == MODULE:
            return _walk_at_import(source_of(files[file]).tree)
        return (inner for node in list_functions(file) if node.name == name for inner in ast.walk(node))

    caching = (file for file, data in files.items() if _CACHING_DECORATOR.search(data))
    waiting = [(file, node.name) for file in caching for node in list_functions(file) if is_cached(node)]
    waiting += [(file, MODULE) for file in files]
    callees, found = _index_by_name(called, files), set[Function]()
    while waiting:
        if (function := waiting.pop()) in called and function not in found:
            found.add(function)
            waiting += [callee for name in _list_names_called(walk(*function)) for callee in callees.pop(name, ())]
    return found


def _index_by_name(called: Set[Function], files: Mapping[str, bytes]) -> dict[str, list[Function]]:
    """Return the functions that a call of each name may run. A class's name stands for its file's constructors."""
    callees = defaultdict(list)
    for file, name in called:
        callees[name].append((file, name))
    for file, data in files.items():
        for found in re.findall(rb"\bclass (\w+)", data):
            callees[found.decode()] += [(file, constructor) for constructor in _CONSTRUCTORS]
    return callees


def _list_names_called(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the last part of each name that is called, or used as a decorator."""
    for node in nodes:
        for callee in [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ()):
            if isinstance(callee, ast.Name | ast.Attribute):
                yield callee.id if isinstance(callee, ast.Name) else callee.attr


def _walk_at_import(module: ast.Module) -> Iterator[ast.AST]:
    """Yield the nodes outside the bodies of functions."""
    waiting: list[ast.AST] = [module]
    while waiting:
        yield (node := waiting.pop())
        waiting += [*node.decorator_list, node.args] if isinstance(node, FunctionNode) else ast.iter_child_nodes(node)
