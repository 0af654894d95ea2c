"""Makes the uses of a name follow its rename. A use is changed only if it is known to mean that name."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence

from proofmend.analysis.modules import Modules, Parts, imported_from
from proofmend.analysis.scopes import name_bound_by
from proofmend.analysis.source import FunctionNode, Source, lines_of
from proofmend.repair.edits import CodeNode, FileEdit, TextEdit, span_of
from proofmend.repair.name_index import last_name
from proofmend.repair.refactoring.detect import Rename
from proofmend.repair.site import names_bound_in

_TAKES_A_DOTTED_NAME = ("patch", "setattr", "delattr", "import_string")


def follow_renames(renames: Sequence[Rename], modules: Modules) -> Iterator[FileEdit]:
    """Yield the edits for the uses that the source alone shows, without running anything."""
    for rename in renames:
        if rename.kind == "global":
            rivals = [r.old for r in renames if r != rename and (r.kind, r.new) == (rename.kind, rename.new)]
            yield from _rename_global(rename, modules, rivals)
        else:
            yield from (_rename_method if rename.kind == "method" else _rename_parameter)(rename, modules)


def edits_at_failure(rename: Rename, source: Source, line: int) -> list[TextEdit]:
    """Return the edits for the use that failed on this line, and for the same expression elsewhere in its function.

    Only a failure shows what class an object has.
    """
    function = source.function_at(line)
    around = function.node if function else source.statement_at(line)
    uses = list(_member_uses(around, rename)) if around else []
    failed = {ast.dump(subject) for subject, whole, _ in uses if line in lines_of(whole)}
    if len(failed) > 1:  # which of them it was is known only if it names the owner
        failed = {subject for subject in failed if repr(rename.owner.rpartition(".")[2]) in subject}
    return [_respelt(source, node, rename) for subject, _, node in uses if ast.dump(subject) in failed]


def _rename_global(rename: Rename, modules: Modules, rivals: Sequence[str]) -> Iterator[FileEdit]:
    uses = _NameUses(modules, rename.file, rename.old, rename.new, rivals)
    for file in modules.mentioning(rename.old):
        source = modules.sources(file)
        for node in uses.in_file(file):
            if isinstance(node, ast.alias) and uses.keeps_its_name(file, node):
                yield file, TextEdit(*span_of(source, node), f"{rename.new} as {rename.old}")
            elif isinstance(node, ast.alias) and node.asname == node.name:  # the explicit form of a re-export
                yield file, TextEdit(*span_of(source, node), f"{rename.new} as {rename.new}")
            else:
                yield file, _respelt(source, node, rename)


def _rename_parameter(rename: Rename, modules: Modules) -> Iterator[FileEdit]:
    if "." in rename.owner:
        return
    uses = _NameUses(modules, rename.file, rename.owner)
    for file in set(modules.mentioning(rename.old)) & set(modules.mentioning(rename.owner)):
        source, callees = modules.sources(file), set(uses.in_file(file))
        calls = _member_uses(source.tree, rename)
        yield from ((file, _respelt(source, keyword, rename)) for callee, _, keyword in calls if callee in callees)


def _rename_method(rename: Rename, modules: Modules) -> Iterator[FileEdit]:
    """Rename a method's uses in its class, and its overrides, which would otherwise silently stop being called."""
    for place, (file, owner) in enumerate(_with_subclasses(rename, modules)):
        source, scopes = modules.sources(file), modules.scopes(file)
        inside = scopes.inside[owner]
        subjects = ("self", "cls", owner.name, "super()") if place > 0 else ("self", "cls", owner.name)
        nodes: list[CodeNode] = [node for node in inside.bound.get(rename.old, ()) if isinstance(node, FunctionNode)]
        names = (node for node in ast.walk(owner) if isinstance(node, ast.Name) and node.id == rename.old)
        nodes += [node for node in names if scopes.owner(node.id, node) is inside]
        for subject, _, node in _member_uses(owner, rename):
            nearest = next((s for s in scopes.around(node).outwards() if isinstance(s.node, ast.ClassDef)), None)
            if nearest is inside and ast.unparse(subject) in subjects:
                nodes.append(node)
        yield from ((file, _respelt(source, node, rename)) for node in nodes)


def _with_subclasses(rename: Rename, modules: Modules) -> list[tuple[str, ast.ClassDef]]:
    """Return the class and its subclasses, leaving out any branch that already has a member of the new name."""
    defined = modules.sources(rename.file).definitions
    family = [(rename.file, d.node) for d in defined if d.name == rename.owner and isinstance(d.node, ast.ClassDef)]
    for home, parent in family:  # it grows meanwhile
        uses = _NameUses(modules, home, parent.name)
        for file in modules.mentioning(parent.name):
            named = set(uses.in_file(file))
            for node in ast.walk(modules.sources(file).tree):
                if isinstance(node, ast.ClassDef) and (file, node) not in family:
                    bases = (base.value if isinstance(base, ast.Subscript) else base for base in node.bases)
                    if not named.isdisjoint(bases) and not _has_member(node, rename.new):
                        family.append((file, node))
    return family


def _has_member(owner: ast.ClassDef, name: str) -> bool:
    stored = (node for node in ast.walk(owner) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return name in (*names_bound_in(owner.body), *(node.attr for node in stored))


def _member_uses(tree: ast.AST, rename: Rename) -> Iterator[tuple[ast.expr, ast.expr, CodeNode]]:
    """Yield, for each use, what is called or looked into, the whole expression, and the node with the old name."""
    for node in ast.walk(tree):
        if rename.kind == "method" and isinstance(node, ast.Attribute) and node.attr == rename.old:
            yield node.value, node, node
        elif rename.kind == "parameter" and isinstance(node, ast.Call):
            yield from ((node.func, node, keyword) for keyword in node.keywords if keyword.arg == rename.old)


def _respelt(source: Source, node: CodeNode, rename: Rename) -> TextEdit:
    """Return the edit that renames a node.

    Before Python 3.12, a node in an f-string may be misplaced, and is then left as it is.
    """
    start, stop = span_of(source, node)
    places = [found.span() for found in re.compile(rf"\b{rename.old}\b").finditer(source.content, start, stop)]
    if not places:
        return TextEdit(start, start, "")
    return TextEdit(*places[-1 if isinstance(node, ast.Attribute | ast.Constant) else 0], rename.new)


class _NameUses:
    """Finds the uses of the module-level `name` that the file `home` defines.

    With `new`, it finds only those that would mean the same if they were renamed to that. `rivals` are other names that
    are to become `new` as well.
    """

    def __init__(self, modules: Modules, home: str, name: str, new: str = "", rivals: Sequence[str] = ()) -> None:
        self._modules, self._home, self._name, self._new = modules, home, name, new
        self._contested = {file for rival in rivals for file in modules.mentioning(rival)}
        self._with_new = modules.mentioning(new) if new else []
        self._holders = {home}
        """These modules have the name as a global: its home, and those that import it from one of them."""
        starred = [file for file in modules.files if "import *" in modules.sources(file).content]
        others = {*modules.mentioning(name), *starred}
        while more := {file for file in others - self._holders if self._holds(file)}:
            self._holders |= more

    def in_file(self, file: str) -> Iterator[CodeNode]:
        scopes, name = self._modules.scopes(file), self._name
        is_free = self._is_free(file)
        for node in ast.walk(self._modules.sources(file).tree):
            match node:
                case ast.alias() if node.name == name and self._is_from_a_holder(file, node):
                    yield node
                case ast.Name() | ast.Global() if name in ([node.id] if isinstance(node, ast.Name) else node.names):
                    if is_free and self._means_it(file, name, node) and not self._is_hidden(file, node):
                        yield node
                case ast.Attribute(value, attr) if attr == name and self._is_a_holder(self._dotted(file, value)):
                    yield node
                case ast.Call(function, [ast.Constant(str(text)) as first, *_]) if text.count(".") == 1:
                    if last_name(function) in _TAKES_A_DOTTED_NAME and self._is_its_path(text):
                        yield first
                case ast.Constant(str(text)) if text.count(".") > 1 and self._is_its_path(text):
                    yield node  # with one dot, it might be the name of a file
                case ast.Assign([ast.Name("__all__")], value) | ast.AugAssign(ast.Name("__all__"), _, value):
                    listed = (each for each in ast.walk(value) if isinstance(each, ast.Constant) and each.value == name)
                    yield from listed if file in self._holders and scopes.around(node) is scopes.module else ()

    def keeps_its_name(self, file: str, alias: ast.alias) -> bool:
        """Return whether this import must go on binding the old name, as either name has another meaning here."""
        return _is_plain(alias) and not (self._is_free(file) and self._means_it(file, self._name, alias))

    def _holds(self, file: str) -> bool:
        return self._means_it(file, self._name, self._modules.sources(file).tree) and self._is_free(file)

    def _means_it(self, file: str, name: str, place: ast.AST) -> bool:
        scopes = self._modules.scopes(file)
        if isinstance(place, ast.Name) and hasattr(builtins, name) and not scopes.binders(name, place):
            return False
        if file == self._home and scopes.owner(name, place) is scopes.module:
            return True
        if binders := scopes.binders(name, place):
            return all(self._is_from_a_holder(file, binder) and _is_plain(binder) for binder in binders)
        # The user may have renamed the import already, and not its uses.
        brought = [*scopes.module.bound.get("*", ()), *(scopes.binders(self._new, place) if self._new else ())]
        return any(self._is_from_a_holder(file, binder) and _is_plain(binder) for binder in brought)

    def _is_free(self, file: str) -> bool:
        """Return whether a file can take the new name: it is unused there, and no use of the old one is in doubt."""
        if not self._new or file == self._home:
            return True
        if file in self._contested or self._modules.has_submodule(file, self._new):
            return False
        scopes, nodes = self._modules.scopes(file), list(ast.walk(self._modules.sources(file).tree))
        stars = (imported_from(n, file) for n in nodes if isinstance(n, ast.ImportFrom) and n.names[0].name == "*")
        if any(self._modules.means(module, self._with_new) and not self._is_a_holder(module) for module in stars):
            return False
        # A class body that binds a name reads the module's until it has done so.
        reads = (n for n in nodes if isinstance(n, ast.Name) and n.id == self._name and isinstance(n.ctx, ast.Load))
        if any(isinstance(scopes.owner(self._name, read).node, ast.ClassDef) for read in reads):
            return False
        others = (node for node in nodes if self._new in (getattr(node, "id", ""), name_bound_by(node)))
        return all(self._means_it(file, self._new, node) for node in others)

    def _is_hidden(self, file: str, place: ast.AST) -> bool:
        """Return whether, in the name's own file, a local variable has the new name at this place."""
        return bool(self._new and file == self._home and not self._means_it(file, self._new, place))

    def _is_from_a_holder(self, file: str, binder: ast.AST) -> bool:
        statement = self._modules.scopes(file).statements.get(binder)
        return isinstance(statement, ast.ImportFrom) and self._is_a_holder(imported_from(statement, file))

    def _is_a_holder(self, module: Parts) -> bool:
        return bool(module) and self._modules.means(module, self._holders)

    def _is_its_path(self, text: str) -> bool:
        *module, last = text.split(".")
        return last == self._name and self._is_a_holder(tuple(module))

    def _dotted(self, file: str, node: ast.expr) -> Parts:
        """Return the dotted name that `a.b.c` stands for if `a` is imported, or else an empty one."""
        if isinstance(node, ast.Attribute):
            return (*above, node.attr) if (above := self._dotted(file, node.value)) else ()
        scopes, meanings = self._modules.scopes(file), set[Parts]()
        for binder in scopes.binders(node.id, node) if isinstance(node, ast.Name) else ():
            if not isinstance(binder, ast.alias):
                return ()
            statement, parts = scopes.statements[binder], tuple(binder.name.split("."))
            above = imported_from(statement, file) if isinstance(statement, ast.ImportFrom) else ()
            meanings.add((*above, *(parts if binder.asname else parts[:1])))
        return meanings.pop() if len(meanings) == 1 else ()


def _is_plain(node: ast.AST) -> bool:
    return isinstance(node, ast.alias) and node.asname in (None, node.name)
