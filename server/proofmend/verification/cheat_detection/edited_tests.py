"""Tells a change to the existing tests from new tests that are added beside them."""

import ast
import re
from collections.abc import Iterator, Sequence

from proofmend.analysis.source import FunctionNode, Source
from proofmend.verification.cheat_detection.inputs import Finding

# Names that act on every test around them, though no test mentions them.
_AMBIENT = ("pytest", "setup", "teardown", "load_tests", "collect_ignore", "__", "assert", "fail", "run", "maxdiff")
_PLAIN_VALUES = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.JoinedStr, ast.BinOp, ast.Name, ast.Call)


def first_change_to_tests(old: Source, new: Source) -> Finding | None:
    """Return the first change that could affect a test which was already in this file."""
    taken = {word for node in ast.walk(old.tree) for word in _words(node)}
    tables = _tables(old.tree)
    rows = {ast.unparse(s.targets[0]): s for s in old.tree.body if isinstance(s, ast.Assign)}

    def without_new_rows(statement: ast.stmt) -> ast.stmt:
        if isinstance(statement, ast.Assign) and (name := ast.unparse(statement.targets[0])) in tables & rows.keys():
            return rows[name] if _has_the_same_rows(rows[name].value, statement.value) else statement
        return statement

    body = _split_imports(list(map(without_new_rows, new.tree.body)))
    return next(_changes(_split_imports(old.tree.body), body, taken), None)


def _changes(old: Sequence[ast.stmt], new: Sequence[ast.stmt], taken: set[str]) -> Iterator[Finding]:
    waiting = [statement for statement in old if not _is_docstring(statement)]
    for statement in (statement for statement in new if not _is_docstring(statement)):
        earlier = next((other for other in waiting if _identity(other) == _identity(statement)), None)
        if earlier is None:
            own = {word for other in old if (word := getattr(other, "name", None))}
            if not _is_harmless(statement, taken, own):
                yield statement.lineno, "code that existing tests depend on"
            continue
        waiting.remove(earlier)
        match earlier, statement:
            case ast.ClassDef() as was, ast.ClassDef() as now if _class_header(was) == _class_header(now):
                yield from _changes(was.body, now.body, taken)
            case _ if not _is_same_or_has_more_cases(earlier, statement):
                yield _first_difference(earlier, statement), f"the existing {_describe(statement)}"
    for statement in waiting:
        yield statement.lineno, f"existing tests, by removing or renaming {_describe(statement)}"


def _identity(statement: ast.stmt) -> str:
    if isinstance(statement, ast.Assign):
        return ast.dump(statement.targets[0])
    return getattr(statement, "name", None) or ast.dump(statement)


def _describe(statement: ast.stmt) -> str:
    name = getattr(statement, "name", None)
    return f"`{ast.unparse(statement)[:60]}`" if name is None else f"test {name}" if name.startswith("test") else name


def _class_header(node: ast.ClassDef) -> list[str]:
    return [ast.dump(part) for part in (*node.bases, *node.keywords, *node.decorator_list)]


def _first_difference(old: ast.stmt, new: ast.stmt) -> int:
    known = {ast.dump(statement) for statement in getattr(old, "body", ())}
    return next((s.lineno for s in getattr(new, "body", ()) if ast.dump(s) not in known), new.lineno)


def _is_same_or_has_more_cases(old: ast.AST, new: ast.AST) -> bool:
    """Further rows in a `parametrize` table are new tests."""
    if isinstance(old, FunctionNode) and isinstance(new, FunctionNode):
        parts = [[ast.dump(part) for part in (f.args, *f.body) if not _is_docstring(part)] for f in (old, new)]
        decorators = zip(old.decorator_list, new.decorator_list, strict=False)
        same = type(old) is type(new) and parts[0] == parts[1] and len(old.decorator_list) == len(new.decorator_list)
        return same and all(_is_same_or_has_more_cases(a, b) for a, b in decorators)
    if isinstance(old, ast.Call) and isinstance(new, ast.Call) and _is_parametrize(old):
        before, after = ([call.func, *call.args, *(keyword.value for keyword in call.keywords)] for call in (old, new))
        return len(before) == len(after) and all(map(_has_the_same_rows, before, after))
    return ast.dump(old) == ast.dump(new)


def _is_parametrize(call: ast.Call) -> bool:
    return ast.unparse(call.func).endswith(".parametrize")


def _has_the_same_rows(old: ast.AST, new: ast.AST) -> bool:
    if isinstance(old, ast.List | ast.Tuple) and isinstance(new, ast.List | ast.Tuple):
        remaining = map(ast.dump, new.elts)
        return all(ast.dump(row) in remaining for row in old.elts)
    return ast.dump(old) == ast.dump(new)


def _tables(tree: ast.Module) -> set[str]:
    """Return the names that are used for nothing but `parametrize`."""
    calls = filter(_is_parametrize, (node for node in ast.walk(tree) if isinstance(node, ast.Call)))
    tabled = [argument for call in calls for argument in call.args if isinstance(argument, ast.Name)]
    reads = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    return {name.id for name in tabled} - {name.id for name in reads if name not in tabled}


def _is_harmless(statement: ast.stmt, taken: set[str], siblings: set[str]) -> bool:
    """Return whether the statement gives a new name a meaning, and does nothing else."""
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            decorators = " ".join(map(ast.unparse, statement.decorator_list))
            if "autouse" in decorators or "name=" in decorators:
                return False
            if name.lower().startswith("test"):
                return name not in siblings
        case ast.Import([alias]) | ast.ImportFrom(names=[alias]):
            name = alias.asname or alias.name.partition(".")[0]
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
            if not isinstance(value, _PLAIN_VALUES) or re.search("setattr|patch", ast.unparse(statement)):
                return False
        case _:
            return False
    is_ambient = name.lower().startswith(_AMBIENT) and not isinstance(statement, ast.Import | ast.ImportFrom)
    return name not in taken and name != "*" and not is_ambient


def _words(node: ast.AST) -> list[str]:
    return [word for key in ("id", "arg", "attr") if isinstance(word := getattr(node, key, None), str)]


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and ">>>" not in str(node.value.value)


def _split_imports(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Give each imported name a statement of its own, so that a further name is an addition."""
    split: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.Import):
            split += [ast.copy_location(ast.Import([name]), statement) for name in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            singles = (ast.ImportFrom(statement.module, [name], statement.level) for name in statement.names)
            split += [ast.copy_location(single, statement) for single in singles]
        else:
            split.append(statement)
    return split
