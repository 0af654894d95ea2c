"""Replaces a name that is reached through an import, such as `numpy.Inf`, however each file spells it."""

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from proofmend.analysis.modules import Parts
from proofmend.analysis.scopes import Scope, name_bound_by
from proofmend.probe.look_up_names import LibraryName
from proofmend.repair.edits import CodeNode, TextEdit, span_of
from proofmend.repair.import_edits import add_import, remove_import, split_import
from proofmend.repair.upgrades.codebase import Codebase, Place

MayChange = Callable[[str, ast.AST], bool]
"""A function that says whether the use at a node of a file is to be changed."""
BUILTINS = ("builtins",)


@dataclass(frozen=True)
class NewName:
    """What takes the place of an imported name: another name, its negative, or a number."""

    parts: Parts
    module: Parts = ()
    """The start of `parts` that has to be imported."""
    prefix: str = ""
    """A minus sign, or the number if there are no parts."""

    def __str__(self) -> str:
        return self.prefix + ".".join(self.parts).removeprefix("builtins.")


@dataclass(frozen=True)
class NameChange:
    """The replacement of one dotted name, in the whole project."""

    old: Parts
    new: NewName
    was: LibraryName
    now: LibraryName

    def find_places(self, codebase: Codebase, may_change: MayChange) -> Iterator[Place]:
        for file in codebase.modules.mentioning(self.old[-1]):
            yield from _FileChange(self, codebase, file, may_change).find_places()

    def accepts(self, call: ast.Call) -> bool:
        """Return whether the arguments of a call mean the same to the new function, as far as signatures show."""
        if (positional := self.now.positional) is None:
            return True
        given = (self.was.positional or [])[: len(call.args)]
        has_moved = any(name in positional and positional.index(name) != at for at, name in enumerate(given))
        unknown = {each.arg for each in call.keywords if each.arg}.difference(self.now.keywords)
        return not has_moved and (not unknown or "**" in self.now.keywords)


class _FileChange:
    """Writes the edits that one `NameChange` needs in one file."""

    def __init__(self, change: NameChange, codebase: Codebase, file: str, may_change: MayChange) -> None:
        self._change, self._old, self._new = change, change.old, change.new
        self._codebase, self._origins, self._file = codebase, codebase.origins, file
        self._source, self._scopes = codebase.source(file), codebase.modules.scopes(file)
        self._may_change = may_change

    def find_places(self) -> Iterator[Place]:
        old, file, origins = self._old, self._file, self._origins
        if self._source.syntax_error:
            yield Place(file, 1)
        for node in ast.walk(self._source.tree):
            match node:
                case ast.Attribute(_, name, ast.Load()) if name == old[-1] and origins.as_written(file, node) == old:
                    yield self._place(node, self._respell_attribute(node) if self._fits(node) else [])
                case ast.Name(name, ast.Load()) if name == old[-1] and self._is_unbound_use(node):
                    yield self._place(node, self._respell_name(node) if self._fits(node) else [])
                case ast.ImportFrom() if origins.source_of_import(file, node)[: len(old)] == old and not node.level:
                    yield self._place(node, self._rename_module(node) if self._may_change(file, node) else [])
                case ast.alias() if origins.as_written(file, node)[: len(old)] == old:
                    yield from self._follow_alias(node)

    def _place(self, node: CodeNode, edits: list[TextEdit]) -> Place:
        return Place(self._file, node.lineno, tuple(edits))

    def _fits(self, node: ast.expr) -> bool:
        call = self._codebase.parents(self._file)[node]
        is_refused = isinstance(call, ast.Call) and call.func is node and not self._change.accepts(call)
        start, stop = span_of(self._source, node)  # before Python 3.12, a node in an f-string may be misplaced
        is_in_place = re.sub(r"[\s\\]", "", self._source.content[start:stop]) == ast.unparse(node)
        return is_in_place and not is_refused and self._may_change(self._file, node)

    def _is_unbound_use(self, node: ast.Name) -> bool:
        if self._scopes.binders(node.id, node) or self._origins.of(self._file, node) not in ((), self._old):
            return False
        return self._old[:-1] in self._stars

    @cached_property
    def _stars(self) -> list[Parts]:
        return list(self._origins.list_stars(self._file))

    @property
    def _is_in_same_module(self) -> bool:
        return self._new.parts[:-1] == self._old[:-1] and bool(self._new.parts)

    def _respell_attribute(self, node: ast.Attribute) -> list[TextEdit]:
        start, stop = span_of(self._source, node)
        if self._is_in_same_module:
            return self._replace(node, self._source.content[start : stop - len(node.attr)] + self._new.parts[-1])
        return self._respell(node)

    def _respell_name(self, node: ast.Name) -> list[TextEdit]:
        if self._is_in_same_module and not self._scopes.binders(self._new.parts[-1], node):
            return self._replace(node, self._new.parts[-1])
        return self._respell(node)

    def _respell(self, node: ast.expr) -> list[TextEdit]:
        """Return the edits that write the new name at this node, with an import if the file has none that serves."""
        parts, module = self._new.parts, ".".join(self._new.module)
        if not parts or (parts[:1] == BUILTINS and self._is_builtin_at(parts[1], node)):
            return self._replace(node, ".".join(parts[1:]))
        known = [(name, origin) for name, origin in self._list_visible(node) if parts[: len(origin)] == origin]
        name, origin = max(known, key=lambda pair: len(pair[1]), default=(parts[0], ()))
        if not origin and self._scopes.binders(name, node):
            return []
        imported = {alias.name for alias in self._scopes.binders(name, node) if isinstance(alias, ast.alias)}
        is_lacking = not origin or (origin == (name,) and len(self._new.module) > 1 and module not in imported)
        is_renamed = any(tuple(each.split("."))[: len(self._old)] == self._old for each in imported)
        added = [add_import(self._source, f"import {module}")] if is_lacking and not is_renamed else []
        return [*self._replace(node, ".".join((name, *parts[len(origin) or 1 :]))), *added]

    def _is_builtin_at(self, name: str, node: ast.expr) -> bool:
        """A library's `import *` may well bring its own `open` or `all`, but hardly its own `float`."""
        may_be_hidden = bool(self._stars) and not isinstance(getattr(builtins, name, None), type)
        return not (may_be_hidden or self._scopes.binders(name, node))

    def _list_visible(self, node: ast.expr) -> Iterator[tuple[str, Parts]]:
        """Yield the imported names that can be used at this node, and the one that it starts with."""
        start = next(each for each in ast.walk(node) if isinstance(each, ast.Name))
        if origin := self._origins.of(self._file, start):
            yield start.id, origin
        for alias in self._scopes.statements:
            assert isinstance(alias, ast.alias)
            name, is_certain = name_bound_by(alias) or "", alias not in self._codebase.guarded(self._file)
            if is_certain and self._scopes.binders(name, node) == [alias] and alias.lineno < node.lineno:
                is_plain = not alias.asname and isinstance(self._scopes.statements[alias], ast.Import)
                yield name, (name,) if is_plain else self._origins.as_written(self._file, alias)

    def _replace(self, node: ast.expr, text: str) -> list[TextEdit]:
        text, parent = self._new.prefix + text, self._codebase.parents(self._file)[node]
        is_base = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Pow) and parent.left is node
        binds_tighter = is_base or isinstance(parent, ast.Attribute | ast.UnaryOp)
        return [TextEdit(*span_of(self._source, node), f"({text})" if self._new.prefix and binds_tighter else text)]

    def _rename_module(self, node: ast.ImportFrom) -> list[TextEdit]:
        found = re.compile(r"from\s+([\w.]+)").match(self._source.content, span_of(self._source, node)[0])
        rest = self._origins.source_of_import(self._file, node)[len(self._old) :]
        return [TextEdit(*found.span(1), ".".join((*self._new.parts, *rest)))] if found else []

    def _follow_alias(self, alias: ast.alias) -> Iterator[Place]:
        """Yield the places for an import of the old name, and for the uses of what that binds."""
        statement, written = self._scopes.statements[alias], self._origins.as_written(self._file, alias)
        if isinstance(statement, ast.ImportFrom) and written != self._old:
            return  # it is the statement's module that is renamed
        bound = name_bound_by(alias) or ""
        scope, uses = self._scopes.owner(bound, alias), self._list_uses(bound, alias)
        if not (self._may_change(self._file, alias) and all(map(self._is_accepted, uses))):
            yield self._place(alias, [])
        elif isinstance(statement, ast.Import):
            yield from self._follow_import(alias, written, uses)
        elif not self._new.parts or (self._new.prefix and not self._can_rename(alias, scope, uses)):
            yield self._place(alias, [])
        else:
            name, renames = self._new.parts[-1], self._can_rename(alias, scope, uses)
            wanted = ast.alias(name, None if renames or bound == name else bound)
            yield self._place(alias, self._import_instead(statement, alias, wanted))
            for use in uses if renames and (bound != name or self._new.prefix) else ():
                yield self._place(use, self._replace(use, name))

    def _follow_import(self, alias: ast.alias, written: Parts, uses: list[ast.Name]) -> Iterator[Place]:
        module = ".".join((*self._new.parts, *written[len(self._old) :]))
        text = f"{module} as {alias.asname}" if alias.asname else module
        yield self._place(alias, [TextEdit(*span_of(self._source, alias), text)])
        for use in uses if not alias.asname and len(self._old) == 1 else ():
            yield self._place(use, self._replace(use, ".".join(self._new.parts)))

    def _list_uses(self, name: str, place: ast.AST) -> list[ast.Name]:
        scope = self._scopes.owner(name, place)
        names = (node for node in ast.walk(self._source.tree) if isinstance(node, ast.Name) and node.id == name)
        return [node for node in names if self._scopes.owner(name, node) is scope]

    def _is_accepted(self, use: ast.Name) -> bool:
        call = self._codebase.parents(self._file)[use]
        return not (isinstance(call, ast.Call) and call.func is use) or self._change.accepts(call)

    def _can_rename(self, alias: ast.alias, scope: Scope, uses: list[ast.Name]) -> bool:
        """Return whether the file can call the thing by its new name, or must go on binding the one that it has."""
        name = self._new.parts[-1]
        if alias.asname or scope.bound[alias.name] != [alias] or isinstance(scope.node, ast.ClassDef):
            return False
        if scope is self._scopes.module and self._codebase.is_exported(self._file, alias.name):
            return False
        if any(self._source.content[slice(*span_of(self._source, use))] != use.id for use in uses):
            return False
        rivals = [binder for place in (alias, *uses) for binder in self._scopes.binders(name, place) if binder != alias]
        if rivals or name == alias.name or self._new.parts[:-1] == BUILTINS:
            return all(self._origins.as_written(self._file, binder) == self._new.parts for binder in rivals)
        return not any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(scope.node))

    def _import_instead(self, statement: ast.ImportFrom, alias: ast.alias, wanted: ast.alias) -> list[TextEdit]:
        module = self._new.parts[:-1]
        others = [each for each in self._scopes.around(alias).bound.get(wanted.name, ()) if each is not alias]
        is_needed = module != BUILTINS or self._codebase.is_exported(self._file, wanted.name)
        if not wanted.asname and (not is_needed or any(getattr(e, "lineno", 0) <= alias.lineno for e in others)):
            return list(remove_import(self._source, statement, [alias]))
        if self._is_in_same_module:
            return [TextEdit(*span_of(self._source, alias), ast.unparse(wanted))]
        if module != self._new.module:
            return []  # what is in a class cannot be imported
        return list(split_import(self._source, statement, [alias], {".".join(module): [wanted]}, set()))


def find_unused_imports(before: Codebase, after: Codebase) -> Iterator[Place]:
    """Yield the edits that remove the imports whose last use has been replaced."""
    for file in (file for file, source in after.changed.items() if source is not before.source(file)):
        scopes, source = after.modules.scopes(file), after.source(file)
        used_before, used = _list_dotted(before, file), _list_dotted(after, file)
        for statement in dict.fromkeys(scopes.statements.values()):
            gone = []
            for alias in statement.names:
                name, spelt = name_bound_by(alias) or "", alias.asname or alias.name
                is_spare = name not in used or len(scopes.binders(name, alias)) > 1
                if spelt in used_before and spelt not in used and is_spare and alias not in after.guarded(file):
                    gone += [] if after.is_exported(file, name) else [alias]
            if gone:
                yield Place(file, statement.lineno, tuple(remove_import(source, statement, gone)))


def _list_dotted(codebase: Codebase, file: str) -> set[str]:
    """Return the names and dotted names in a file's code, and in its strings, as in annotations and doctests."""
    found = set()
    for node in ast.walk(codebase.source(file).tree):
        if isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted(node)):
            found.add(ast.unparse(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.update(re.findall(r"\b\w+(?=\.\w)", node.value))
    return found


def _is_dotted(node: ast.expr) -> bool:
    return _is_dotted(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)
