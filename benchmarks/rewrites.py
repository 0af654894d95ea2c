"""Rewrites of a Python file that are meant to keep its behaviour: by two outside tools, and by renaming."""

import ast
import subprocess
import sys
from collections.abc import Callable

_RULES = "UP,SIM,C4,RET,PIE,FURB,PLR,PLW,PERF,RUF,B,RSE,ISC,E7"
_SEES_NAMES = {"locals", "vars", "eval", "exec"}


def _pipe(command: list[str], source: bytes) -> bytes:
    """Both tools exit with 1 when they have found something, so only their output counts."""
    done = subprocess.run(command, input=source, capture_output=True, check=False)
    if source.strip() and not done.stdout:
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr.decode()}")
    return done.stdout


def by_pyupgrade(source: bytes) -> bytes:
    return _pipe([sys.executable, "-m", "pyupgrade", "--py311-plus", "-"], source)


def by_ruff(source: bytes) -> bytes:
    options = ["--isolated", "--no-cache", "--fix-only", "--select", _RULES, "--target-version", "py311"]
    return _pipe([sys.executable, "-m", "ruff", "check", *options, "--stdin-filename", "module.py", "-"], source)


def by_renaming(source: bytes) -> bytes:
    """Rename the local variables of every function. The file also loses its comments and layout."""
    tree = ast.parse(source)
    scopes = [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]
    for function in (node for scope in scopes for node in scope.body if isinstance(node, ast.FunctionDef)):
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        names = [node for node in nodes if isinstance(node, ast.Name)]
        has_scopes = any(isinstance(node, ast.ClassDef | ast.Global | ast.Nonlocal | ast.Match) for node in nodes)
        if has_scopes or any(node.id in _SEES_NAMES for node in names):
            continue
        others = {getattr(n, field, None) for n in ast.walk(function) for field in ("arg", "name", "asname")}
        renamed = _find_own_variables(function) - others
        for node in names:
            if node.id in renamed:
                node.id += "_renamed"
    return ast.unparse(tree).encode() + b"\n"


def _find_own_variables(function: ast.FunctionDef) -> set[str]:
    """Those that the function assigns itself. One that only an inner scope assigns may also name a global."""
    module = compile(ast.Module([function], []), "<source>", "exec")
    code = next(each for each in module.co_consts if getattr(each, "co_name", "") == function.name)
    return {*code.co_varnames, *code.co_cellvars}


REWRITES: dict[str, Callable[[bytes], bytes]] = {"pyupgrade": by_pyupgrade, "ruff": by_ruff, "renaming": by_renaming}
