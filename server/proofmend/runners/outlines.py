"""Sums up a version of a file in digests, so that a later version shows which of its functions have changed."""

import ast
import builtins
import hashlib
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from proofmend.analysis.discovery import is_test_file
from proofmend.analysis.source import FunctionNode, Source, header_of, lines_of, source_of

WHOLE_FILE = ""
"""In a test file, this name stands for every function."""
CACHING_WORDS = ("cache", "memo")


@dataclass(frozen=True)
class Outline:
    """The digests of one version of a file."""

    functions: dict[str, str] = field(default_factory=dict)
    """By name, as a code object has it. Functions of the same name share a digest."""
    imports: dict[str, str] = field(default_factory=dict)
    """By the name that the module's import statement binds."""
    rest: str = ""
    """The digest of all else that runs when the module is imported."""

    def find_changed_functions(self, new: "Outline") -> set[str]:
        return {name for name, digest in self.functions.items() if new.functions.get(name) != digest}

    def differs_outside_functions(self, new: "Outline") -> bool:
        """Return whether the change can affect a test that calls none of the changed functions.

        A new import or a new function of the module cannot, since only changed code can use it.
        """
        old_names, new_names = {*self.functions, *self.imports}, {*new.functions} - {*self.functions}
        is_rebound = not old_names.isdisjoint(new_names | ({*new.imports} - {*self.imports}))
        has_lost = not (self.imports.items() <= new.imports.items() and self.functions.keys() <= new.functions.keys())
        return self.rest != new.rest or is_rebound or has_lost


def make_outline(path: str, data: bytes | None) -> Outline:
    """Return the outline of a file's content. A test file is not parsed, since there can be very many."""
    whole = hashlib.sha256(data or b"").hexdigest()[:12]
    if is_test_file(path):
        return Outline({WHOLE_FILE: whole})
    if data is None or not path.endswith(".py") or (source := source_of(data)).syntax_error:
        return Outline(rest=whole if data is not None else "missing")
    functions: dict[str, str] = {}
    for name, node in _walk_functions(source):
        functions[name] = _digest(functions.get(name, "") + source.text(lines_of(node)))
    imports: dict[str, str] = {}
    rest: list[str] = []
    for statement in source.tree.body:
        if bound := _list_imports(statement):
            imports |= {name: _digest(imports.get(name, "") + origin) for name, origin in bound}
        elif not _is_plain_function(statement):
            rest += _describe(statement, source)
    functions.setdefault("<lambda>", "")  # to add or remove one changes only the code around it
    return Outline(functions, imports, _digest("\n".join(rest)))


def list_functions_run(data: bytes | None, lines: Set[int]) -> list[str]:
    """Return the names of the functions that have one of these lines in their bodies."""
    return [
        name
        for name, node in _walk_functions(source_of(data))
        if not lines.isdisjoint(
            range((node.body[0] if isinstance(node, FunctionNode) else node).lineno, lines_of(node).stop)
        )
    ]


def is_cached(function: FunctionNode) -> bool:
    return any(word in ast.unparse(each).lower() for each in function.decorator_list for word in CACHING_WORDS)


def _walk_functions(source: Source) -> Iterator[tuple[str, FunctionNode | ast.Lambda]]:
    for node in ast.walk(source.tree):
        if isinstance(node, FunctionNode | ast.Lambda):
            yield "<lambda>" if isinstance(node, ast.Lambda) else node.name, node


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _is_ordinary_name(name: str) -> bool:
    """Return whether unchanged code cannot come to use a new global of this name."""
    return not (name == "*" or name.startswith(("__", "pytest_")) or hasattr(builtins, name))


def _list_imports(statement: ast.stmt) -> list[tuple[str, str]]:
    """Return each name that an ordinary import statement binds, with where it comes from."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return []
    module = f"{'.' * statement.level}{statement.module or ''}" if isinstance(statement, ast.ImportFrom) else ""
    bound = [(alias.asname or alias.name, f"{module} {alias.name}") for alias in statement.names]
    return bound if module != "__future__" and all(_is_ordinary_name(name) for name, _ in bound) else []


def _is_plain_function(statement: ast.stmt) -> bool:
    return isinstance(statement, FunctionNode) and not statement.decorator_list and _is_ordinary_name(statement.name)


def _describe(statement: ast.stmt, source: Source) -> Iterator[str]:
    """Yield what a statement does at import, without the bodies of its functions and without docstrings."""
    if isinstance(statement, FunctionNode):
        # Tests get a cached result without calling the function, and a decorator may read the signature.
        lines = lines_of(statement) if is_cached(statement) else header_of(statement)
        yield source.text(lines).strip() if statement.decorator_list else statement.name
    elif isinstance(statement, ast.ClassDef):
        yield source.text(header_of(statement)).strip()
        for inner in statement.body:
            yield from (f" {line}" for line in _describe(inner, source))
    elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
        yield source.text(lines_of(statement)).strip()
