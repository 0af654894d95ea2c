"""Replaces what no import leads to: an object's attribute, a keyword, the text of an option, an undefined name.

The source seldom shows what class an object has, so each change starts from the uses that a test failed on.
"""

import ast
import builtins
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from proofmend.analysis.modules import Parts
from proofmend.analysis.source import Source
from proofmend.repair.edits import TextEdit, span_of
from proofmend.repair.name_index import last_name
from proofmend.repair.upgrades.codebase import Codebase, Place
from proofmend.repair.upgrades.imported_names import MayChange

_LONGEST_OPTION = 40
_MOST_BASES = 10


@dataclass(frozen=True)
class AttributeChange:
    """The replacement of an attribute, on the objects that are known to be like one that a test failed on."""

    old: str
    new: str
    failed: tuple[tuple[str, ast.Attribute], ...]
    owner: str = ""
    """The name of the objects' class, if the error gives it."""

    def find_places(self, codebase: Codebase, may_change: MayChange) -> Iterator[Place]:
        uses = {
            (file, node): set(_identify(codebase, file, node.value))
            for file, node in codebase.walk(self.old)
            if isinstance(node, ast.Attribute) and node.attr == self.old and isinstance(node.ctx, ast.Load)
        }
        known = {mark for use in self.failed for mark in uses.get(use, ())}
        makers = {mark for marks in uses.values() for mark in marks if isinstance(mark, _MadeBy)}
        if len(named := {maker for maker in makers if maker.name[-1] == self.owner}) == 1:
            known |= named
        # With a method of that name in the project, a base class does not show which one is meant.
        if is_ambiguous := codebase.defines(self.old):
            known = {mark for mark in known if not isinstance(mark, _Inherits)}
        for (file, node), marks in uses.items():
            if (file, node) in self.failed or (marks & known and may_change(file, node)):
                stop = span_of(codebase.source(file), node)[1]
                yield _respell(codebase, file, node.lineno, stop - len(self.old), self.old, self.new)
            elif not is_ambiguous and not codebase.origins.of(file, node.value):
                yield Place(file, node.lineno)


@dataclass(frozen=True)
class _MadeBy:
    """Marks a value that this class or function has made, or that is annotated with it."""

    name: Parts


@dataclass(frozen=True)
class _Inherits:
    """Marks a value whose class is the project's, and derives from this class of a library."""

    name: Parts


def _identify(codebase: Codebase, file: str, node: ast.expr) -> Iterator[Hashable]:
    """Yield marks that another expression shares only if its value is of the same class, or has the same base."""
    scopes, origins = codebase.modules.scopes(file), codebase.origins
    start = next((each for each in ast.walk(node) if isinstance(each, ast.Name)), None)
    if start:
        around = scopes.around(node).outwards() if start.id in ("self", "cls", "super") else ()
        owner, classes = scopes.owner(start.id, start), [s.node for s in around if isinstance(s.node, ast.ClassDef)]
        if len(owner.bound.get(start.id, ())) <= 1:
            yield "same", classes[0] if classes else owner.node, ast.dump(node)
        if classes and ast.unparse(node) in ("self", "cls", "super()"):
            yield from map(_Inherits, _list_library_bases(codebase, file, classes[0]))
    values = [node]
    if isinstance(node, ast.Name):
        values = [_annotation_or_value(codebase, file, binder) or node for binder in scopes.binders(node.id, node)]
    makers = {origins.of(file, each.func if isinstance(each, ast.Call) else each) for each in values}
    if len(makers) == 1 and (maker := makers.pop()):
        yield _MadeBy(maker)
        yield from map(_Inherits, _list_bases_of(codebase, maker))


def _annotation_or_value(codebase: Codebase, file: str, binder: ast.AST) -> ast.expr | None:
    holder = binder if isinstance(binder, ast.arg) else codebase.parents(file)[binder]
    annotation: ast.expr | None = getattr(holder, "annotation", None)
    return annotation or (codebase.origins.assigned_to(file, binder) if isinstance(binder, ast.Name) else None)


def _list_library_bases(codebase: Codebase, file: str, node: ast.ClassDef, depth: int = 0) -> Iterator[Parts]:
    for base in filter(None, (codebase.origins.of(file, base) for base in node.bases)):
        yield from _list_bases_of(codebase, base, depth + 1) if codebase.origins.is_own(base) else [base]


def _list_bases_of(codebase: Codebase, name: Parts, depth: int = 0) -> Iterator[Parts]:
    """Yield the libraries' classes that this one derives from, if it is a class of the project."""
    if (home := codebase.origins.file_of(name[:-1])) and depth < _MOST_BASES:
        for found in codebase.source(home).definitions:
            if found.name == name[-1] and isinstance(found.node, ast.ClassDef):
                yield from _list_library_bases(codebase, home, found.node, depth)


@dataclass(frozen=True)
class KeywordChange:
    """The replacement of a keyword, in the calls of the functions that a test failed on."""

    old: str
    new: str
    failed: tuple[tuple[str, ast.Call], ...]

    def find_places(self, codebase: Codebase, may_change: MayChange) -> Iterator[Place]:
        callees = _Callees(codebase, self.failed)
        for file, call in codebase.walk(self.old):
            keywords = {each.arg: each for each in call.keywords} if isinstance(call, ast.Call) else {}
            if isinstance(call, ast.Call) and (keyword := keywords.get(self.old)) and callees.includes(file, call):
                if self.new in keywords or not may_change(file, keyword):
                    yield Place(file, keyword.lineno)
                else:
                    start = span_of(codebase.source(file), keyword)[0]
                    yield _respell(codebase, file, keyword.lineno, start, self.old, self.new)


class _Callees:
    """Tells the calls of the same function as one of these. For a library's method, its name has to do."""

    def __init__(self, codebase: Codebase, calls: Sequence[tuple[str, ast.Call]]) -> None:
        self._codebase = codebase
        self._marks = {mark for file, call in calls for mark in self._identify(file, call)}

    def includes(self, file: str, call: ast.Call) -> bool:
        return not self._marks.isdisjoint(self._identify(file, call))

    def _identify(self, file: str, call: ast.Call) -> Iterator[Hashable]:
        yield call
        if origin := self._codebase.origins.of(file, call.func):
            yield origin
        elif isinstance(call.func, ast.Name) and not self._codebase.modules.scopes(file).binders(call.func.id, call):
            yield "unbound", call.func.id
        elif isinstance(call.func, ast.Attribute) and not self._codebase.defines(call.func.attr):
            yield "method", call.func.attr
        elif isinstance(call.func, ast.Attribute):
            yield from ((call.func.attr, mark) for mark in _identify(self._codebase, file, call.func.value))


@dataclass(frozen=True)
class Argument:
    """One argument of a call, by its keyword or its position."""

    file: str
    call: ast.Call
    slot: str | int
    value: ast.expr


def list_arguments(file: str, call: ast.Call) -> list[Argument]:
    named = [Argument(file, call, each.arg, each.value) for each in call.keywords if each.arg]
    return [*(Argument(file, call, position, value) for position, value in enumerate(call.args)), *named]


@dataclass(frozen=True)
class OptionChange:
    """The replacement of a word in a string, such as the `H` of `"2H"`, where it goes to the same parameter."""

    old: str
    new: str
    failed: tuple[Argument, ...]

    def find_places(self, codebase: Codebase, may_change: MayChange) -> Iterator[Place]:
        for failed in dict.fromkeys(self.failed):
            callees, name = _Callees(codebase, [(failed.file, failed.call)]), last_name(failed.call.func)
            origin = codebase.origins.of(failed.file, failed.call.func)
            for file, call in codebase.walk(origin[-1] if origin else name):
                arguments = list_arguments(file, call) if isinstance(call, ast.Call) else []
                for argument in (each for each in arguments if each.slot == failed.slot):
                    texts = list(find_option_texts(codebase, argument, self.old))
                    for text in texts if texts and callees.includes(file, argument.call) else ():
                        is_shared = _has_other_use(codebase, text, argument, self.failed)
                        is_open = may_change(file, argument.call) and not is_shared
                        edits = self._respell(codebase.source(file), text) if is_open or argument in self.failed else ()
                        yield Place(file, text.lineno, edits, is_shared)

    def _respell(self, source: Source, text: ast.expr) -> tuple[TextEdit, ...]:
        return tuple(TextEdit(*span, self.new) for span in _find_word(source, text, self.old))


def find_option_texts(codebase: Codebase, argument: Argument, word: str) -> Iterator[ast.expr]:
    """Yield the short strings with this word that make up an argument, also through a variable or a default."""
    file, waiting, seen = argument.file, [argument.value], set[ast.AST]()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        match node:
            case ast.Constant(str()) | ast.JoinedStr() if _find_word(codebase.source(file), node, word):
                yield node
            case ast.Name(name):
                binders = codebase.modules.scopes(file).binders(name, node)
                waiting += filter(None, (codebase.origins.assigned_to(file, binder) for binder in binders))
            case ast.BinOp(first, _, second) | ast.IfExp(_, first, second):
                waiting += [first, second]
            case ast.BoolOp(_, values):
                waiting += values
            case ast.Call(ast.Attribute(template, "format")):
                waiting.append(template)


def _has_other_use(codebase: Codebase, text: ast.expr, argument: Argument, failed: Sequence[Argument]) -> bool:
    """Return whether the string is the value of a variable that is read outside this argument and the failed ones."""
    if text in ast.walk(argument.value):
        return False
    file, scopes = argument.file, codebase.modules.scopes(argument.file)
    inside = [node for node in ast.walk(argument.value) if isinstance(node, ast.Name)]
    known = {node for each in (argument, *failed) for node in ast.walk(each.value)}
    reads = (n for n in ast.walk(codebase.source(file).tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
    variables = {(node.id, scopes.owner(node.id, node)) for node in inside}
    if any(owner is scopes.module and codebase.is_exported(file, name) for name, owner in variables):
        return True
    return any((read.id, scopes.owner(read.id, read)) in variables for read in reads if read not in known)


def _find_word(source: Source, text: ast.expr, word: str) -> list[tuple[int, int]]:
    """Return where a string has the word, with no letter beside it, and outside any `{field}`."""
    start, stop = span_of(source, text)
    written = re.compile(r"""[a-zA-Z]{0,2}["'](\S*)["']""").fullmatch(source.content, start, stop)
    if not written or len(written[1]) > _LONGEST_OPTION:
        return []
    pattern = re.compile(rf"\{{[^}}]*\}}|((?:(?<![A-Za-z_%-])|(?<=%[dis])){re.escape(word)}(?![A-Za-z_]))")
    return [found.span() for found in pattern.finditer(source.content, *written.span(1)) if found[1]]


@dataclass(frozen=True)
class VariableChange:
    """The replacement of a name that nothing defines, wherever the new name is the same thing as in `file`."""

    old: str
    new: str
    file: str

    def find_places(self, codebase: Codebase, may_change: MayChange) -> Iterator[Place]:
        def find_meaning(file: str, place: ast.AST) -> Hashable:
            scopes = codebase.modules.scopes(file)
            if scopes.binders(self.new, place):
                return file, scopes.owner(self.new, place)
            return "builtin" if hasattr(builtins, self.new) else None

        meant = find_meaning(self.file, codebase.source(self.file).tree)
        for file, node in codebase.walk(self.old):
            scopes = codebase.modules.scopes(file)
            if isinstance(node, ast.Name) and node.id == self.old and not scopes.binders(self.old, node):
                is_undefined = file == self.file or "*" not in scopes.module.bound
                if is_undefined and find_meaning(file, node) == meant and may_change(file, node):
                    start = span_of(codebase.source(file), node)[0]
                    yield _respell(codebase, file, node.lineno, start, self.old, self.new)
                elif is_undefined:
                    yield Place(file, node.lineno)


def _respell(codebase: Codebase, file: str, line: int, start: int, old: str, new: str) -> Place:
    """Return the place with the edit of one word. Before Python 3.12, a node in an f-string may be misplaced."""
    is_in_place = codebase.source(file).content.startswith(old, start)
    return Place(file, line, (TextEdit(start, start + len(old), new),) if is_in_place else ())
