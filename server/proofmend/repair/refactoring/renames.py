"""The edits that make the uses of a name follow its rename."""

import ast
import re
from collections.abc import Iterator, Sequence

from proofmend.analysis.source import FunctionNode, Source, lines_of
from proofmend.repair.refactoring.detect import Rename
from proofmend.repair.refactoring.modules import Modules
from proofmend.repair.refactoring.references import References
from proofmend.repair.site import Edit, Node, assigned_names, span_of

Found = Iterator[tuple[str, Edit]]


def following_renames(renames: Sequence[Rename], modules: Modules) -> Found:
    """Those that the source alone shows."""
    for rename in renames:
        if rename.kind == "global":
            rivals = [r.old for r in renames if r != rename and (r.kind, r.new) == (rename.kind, rename.new)]
            yield from _of_a_global(rename, modules, rivals)
        else:
            yield from (_of_a_method if rename.kind == "method" else _of_a_parameter)(rename, modules)


def failing_at(rename: Rename, source: Source, line: int) -> list[Edit]:
    """Only a failure shows what class an object has. The same expression in that function has it too."""
    function = source.function_at(line)
    around = function.node if function else source.statement_at(line)
    uses = list(_member_uses(around, rename)) if around else []
    failed = {ast.dump(subject) for subject, whole, _ in uses if line in lines_of(whole)}
    if len(failed) > 1:  # which of them it was is known only if it names the owner
        failed = {subject for subject in failed if repr(rename.owner.rpartition(".")[2]) in subject}
    return [_respelt(source, node, rename) for subject, _, node in uses if ast.dump(subject) in failed]


def _of_a_global(rename: Rename, modules: Modules, rivals: Sequence[str]) -> Found:
    references = References(modules, rename.file, rename.old, rename.new, rivals)
    for file in modules.mentioning(rename.old):
        source = modules.sources(file)
        for node in references.in_file(file):
            if isinstance(node, ast.alias) and references.keeps_its_name(file, node):
                yield file, Edit(*span_of(source, node), f"{rename.new} as {rename.old}")
            elif isinstance(node, ast.alias) and node.asname == node.name:  # the explicit form of a re-export
                yield file, Edit(*span_of(source, node), f"{rename.new} as {rename.new}")
            else:
                yield file, _respelt(source, node, rename)


def _of_a_parameter(rename: Rename, modules: Modules) -> Found:
    if "." in rename.owner:
        return
    references = References(modules, rename.file, rename.owner)
    for file in set(modules.mentioning(rename.old)) & set(modules.mentioning(rename.owner)):
        source, callees = modules.sources(file), set(references.in_file(file))
        calls = _member_uses(source.tree, rename)
        yield from ((file, _respelt(source, keyword, rename)) for callee, _, keyword in calls if callee in callees)


def _of_a_method(rename: Rename, modules: Modules) -> Found:
    """Its overrides follow too, since they would otherwise silently stop being called."""
    for place, (file, owner) in enumerate(_with_subclasses(rename, modules)):
        source, scopes = modules.sources(file), modules.scopes(file)
        inside = scopes.inside[owner]
        subjects = ("self", "cls", owner.name, *["super()"] * (place > 0))
        nodes: list[Node] = [node for node in inside.bound.get(rename.old, ()) if isinstance(node, FunctionNode)]
        for node in ast.walk(owner):
            if isinstance(node, ast.Name) and node.id == rename.old and scopes.owner(node.id, node) is inside:
                nodes.append(node)
        for subject, _, node in _member_uses(owner, rename):
            nearest = next((s for s in scopes.around(node).outwards() if isinstance(s.node, ast.ClassDef)), None)
            if nearest is inside and ast.unparse(subject) in subjects:
                nodes.append(node)
        yield from ((file, _respelt(source, node, rename)) for node in nodes)


def _with_subclasses(rename: Rename, modules: Modules) -> list[tuple[str, ast.ClassDef]]:
    """But for those that have a member of the new name already, and theirs."""
    defined = modules.sources(rename.file).definitions
    family = [(rename.file, d.node) for d in defined if d.name == rename.owner and isinstance(d.node, ast.ClassDef)]
    for home, parent in family:  # it grows meanwhile
        references = References(modules, home, parent.name)
        for file in modules.mentioning(parent.name):
            named = set(references.in_file(file))
            for node in ast.walk(modules.sources(file).tree):
                if isinstance(node, ast.ClassDef) and (file, node) not in family:
                    bases = (base.value if isinstance(base, ast.Subscript) else base for base in node.bases)
                    if not named.isdisjoint(bases) and not _has_member(node, rename.new):
                        family.append((file, node))
    return family


def _has_member(owner: ast.ClassDef, name: str) -> bool:
    stored = (node for node in ast.walk(owner) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return name in (*assigned_names(owner.body), *(node.attr for node in stored))


def _member_uses(tree: ast.AST, rename: Rename) -> Iterator[tuple[ast.expr, ast.expr, Node]]:
    """What is called or looked into, the whole expression, and the node that holds the old name."""
    for node in ast.walk(tree):
        if rename.kind == "method" and isinstance(node, ast.Attribute) and node.attr == rename.old:
            yield node.value, node, node
        elif rename.kind == "parameter" and isinstance(node, ast.Call):
            yield from ((node.func, node, keyword) for keyword in node.keywords if keyword.arg == rename.old)


def _respelt(source: Source, node: Node, rename: Rename) -> Edit:
    """Before Python 3.12, a node in an f-string may not be where it says, and is then left as it is."""
    start, stop = span_of(source, node)
    places = [found.span() for found in re.compile(rf"\b{rename.old}\b").finditer(source.content, start, stop)]
    if not places:
        return Edit(start, start, "")
    return Edit(*places[-1 if isinstance(node, ast.Attribute | ast.Constant) else 0], rename.new)
