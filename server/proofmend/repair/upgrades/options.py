"""Works out, from failures with the same message, what is to be replaced and by what."""

import ast
import builtins
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import TypeVar

from proofmend.analysis.modules import Parts
from proofmend.analysis.source import FunctionNode
from proofmend.core.cancel import run_in_thread
from proofmend.diagnosis.name_hints import NameHint, read_name_hint
from proofmend.probe.look_up_names import LibraryName
from proofmend.probe.records import Failure
from proofmend.repair.name_index import last_name
from proofmend.repair.patterns.wrong_names import likeness
from proofmend.repair.upgrades.codebase import Codebase, FailedStatement
from proofmend.repair.upgrades.imported_names import BUILTINS, NameChange, NewName
from proofmend.repair.upgrades.libraries import Libraries
from proofmend.repair.upgrades.local_names import (
    Argument,
    AttributeChange,
    KeywordChange,
    OptionChange,
    VariableChange,
    find_option_texts,
    list_arguments,
)

N = TypeVar("N", bound=ast.AST)
Change = NameChange | AttributeChange | KeywordChange | OptionChange | VariableChange

_NEAR, _NEAR_IF_CONTAINED, _NEAR_IF_STATED = 0.85, 0.7, 0.5
_MOST_GUESSES = 3
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Option:
    """One way to do what an error asks for."""

    change: Change
    guess: float = 0
    """If the new name is only guessed from the spelling, this is how alike the two are."""
    is_own: bool = False
    """The new name is one of the project's own, and no library's."""

    @property
    def new_word(self) -> str:
        return str(self.change.new).rpartition(".")[2]

    def __str__(self) -> str:
        change = self.change
        old = ".".join(change.old) if isinstance(change, NameChange) else change.old
        form = (
            '`"{}"`' if isinstance(change, OptionChange) else "`{}=`" if isinstance(change, KeywordChange) else "`{}`"
        )
        return f"{form.format(old)} with {form.format(change.new)}"


class OptionFinder:
    """Finds the options for failures that share one hint, the likeliest first."""

    def __init__(self, codebase: Codebase, libraries: Libraries, hint: NameHint, failures: Sequence[Failure]) -> None:
        self._codebase, self._origins, self._libraries = codebase, codebase.origins, libraries
        self._failure = failures[0]
        by_frames = {tuple((frame.file, frame.line) for frame in each.frames): each for each in failures}
        tracebacks = list(map(codebase.list_failed_statements, by_frames.values()))
        # Python's own errors are about the statement that ran last. Only a library blames its caller.
        self._tracebacks = [each[:1] for each in tracebacks] if hint.is_missing and not hint.new else tracebacks
        self._hint = hint if hint.old else replace(hint, old=self._guess_old(hint))
        self.statements = [statement for traceback in self._tracebacks for statement in traceback]

    async def find(self) -> list[Option]:
        if not (old := self._hint.old):
            return []
        if keywords := self._find_failed(ast.Call, lambda call: any(each.arg == old for each in call.keywords)):
            return await self._find_for_keyword(keywords)
        uses = self._find_failed(ast.AST, lambda node: self._is_a_use(node, old))
        for name in dict.fromkeys(name for file, node in uses for name in self._list_meanings(file, node)):
            if options := await self._find_for_import(name):
                return options
        if members := [(file, node) for file, node in uses if isinstance(node, ast.Attribute)]:
            return await run_in_thread(lambda: list(self._find_for_attribute(members)))
        if uses and self._failure.kind == "NameError":
            return await run_in_thread(lambda: list(self._find_for_variable(uses[0][0])))
        return [] if self._hint.is_missing else await run_in_thread(lambda: list(self._find_for_text()))

    def _guess_old(self, hint: NameHint) -> str:
        """Return the called name that is most like the replacement, for an error that names only that."""
        calls = (n for traceback in self._tracebacks[:1] for s in traceback for n in s.nodes if isinstance(n, ast.Call))
        new = hint.new[0].rpartition(".")[2]
        scores = {name: _resemblance(name, new) for name in (last_name(call.func) for call in calls) if name != new}
        return next((name for name in scores if scores[name] == max(scores.values()) >= _NEAR_IF_STATED), "")

    def _find_failed(self, kind: type[N], fits: Callable[[N], bool]) -> list[tuple[str, N]]:
        """Return the fitting nodes of each traceback's innermost statement that has any."""
        found = []
        for traceback in self._tracebacks:
            fitting = ([(s.file, n) for n in s.nodes if isinstance(n, kind) and fits(n)] for s in traceback)
            found += next(filter(None, fitting), [])
        return list(dict.fromkeys(found))

    def _is_a_use(self, node: ast.AST, old: str) -> bool:
        if isinstance(node, ast.alias | ast.ImportFrom):
            return old in (getattr(node, "name", None) or getattr(node, "module", None) or "").split(".")
        if isinstance(node, ast.Name) and node.id != old:  # it may be imported under another name
            holder = next(each for each in self.statements if node in each.nodes)
            return self._origins.of(holder.file, node)[-1:] == (old,)
        return isinstance(node, ast.Name | ast.Attribute) and last_name(node) == old

    def _list_meanings(self, file: str, node: ast.AST) -> list[Parts]:
        """Return the dotted names that a use may stand for, up to the old name."""
        origins, old = self._origins, self._hint.old
        if isinstance(node, ast.Name) and not self._codebase.modules.scopes(file).binders(node.id, node):
            return [(*module, old) for module in origins.list_stars(file) if not origins.is_own(module)]
        name = origins.source_of_import(file, node) if isinstance(node, ast.ImportFrom) else ()
        name = name or origins.as_written(file, node) or origins.of(file, node)
        return [name[: len(name) - name[::-1].index(old)]] if old in name else []

    async def _find_for_import(self, old: Parts) -> list[Option]:
        if self._origins.is_own(old):
            return await run_in_thread(lambda: list(self._find_in_project(old)))
        was = (await self._libraries.look_up([old]))[old]
        if was.state == "found" and self._hint.is_missing:
            return []  # the error is about another object with such an attribute
        # An import hides the advice that the library gives when it is asked for the attribute.
        stated = self._hint.new or read_stated(was)
        for_each = [self._list_readings(old, text) for text in stated or was.moved_to]
        guesses = {} if for_each else self._guess(was.siblings)
        for_each += [[NewName((*old[:-1], name))] for name in guesses]
        found = await self._libraries.look_up(new.parts for readings in for_each for new in readings if new.parts)
        options = []
        for readings in for_each:
            if new := next((each for each in readings if not each.parts or _is_sound(found[each.parts])), None):
                now = found.get(new.parts, LibraryName())
                change = NameChange(old, replace(new, module=tuple(now.module.split("."))), was, now)
                if await self._has_all_members(change):
                    options.append(Option(change, guesses.get(new.parts[-1], 0) if new.parts else 0))
        return options

    def _list_readings(self, old: Parts, text: str) -> list[NewName]:
        """Return what a replacement may mean, since errors leave out the module, or write `np` for `numpy`."""
        if _NUMBER.fullmatch(text):
            return [NewName((), prefix=text)]
        sign, parts = "-" if text.startswith("-") else "", tuple(text.removeprefix("-").split("."))
        readings = [parts] if len(parts) > 1 or len(old) == 1 else []
        readings += [(*old[:length], *parts) for length in range(len(old) - 1, 0, -1)]
        readings += [(*old[:1], *parts[1:]), (*old[:-1], *parts[1:])] if len(parts) > 1 else [(*BUILTINS, *parts)]
        public = [each for each in readings if all(p.isidentifier() and (p in old or p[0] != "_") for p in each)]
        return [NewName(each, prefix=sign) for each in dict.fromkeys(public) if each != old]

    async def _has_all_members(self, change: NameChange) -> bool:
        """Return whether a new module has all that the project takes from the old one."""
        if change.now.module != ".".join(change.new.parts):
            return True
        names = (self._origins.as_written(file, node) for file, node in self._codebase.walk(change.old[-1]))
        members = [(*change.new.parts, name[-1]) for name in names if name[:-1] == change.old and name[-1] != "*"]
        return all(each.state != "missing" for each in (await self._libraries.look_up(members)).values())

    def _find_in_project(self, old: Parts) -> Iterator[Option]:
        def list_names(module: Parts) -> list[str]:
            file = self._origins.file_of(module)
            return list(self._codebase.modules.scopes(file).module.bound) if file else []

        guesses = {} if self._hint.new else self._guess(list_names(old[:-1]))
        for text in self._hint.new or guesses:
            *module, name = text.split(".")
            homes = self._codebase.modules.find_files(tuple(module), is_path=False) if module else []
            is_elsewhere = len(homes) == 1 and homes[0] != self._origins.file_of(old[:-1])
            new = NewName((*module, name), tuple(module)) if is_elsewhere else NewName((*old[:-1], name))
            if is_elsewhere or (name in list_names(old[:-1]) and name != old[-1]):
                yield Option(NameChange(old, new, LibraryName(), LibraryName()), guesses.get(name, 0), is_own=True)

    def _find_for_attribute(self, uses: list[tuple[str, ast.Attribute]]) -> Iterator[Option]:
        hint, present = self._hint, self._failure.attributes
        stated = [text.rpartition(".")[2] for text in hint.new]
        guesses = {} if stated else self._guess(present)
        for new in (name for name in stated or guesses if name.isidentifier() and name != hint.old):
            change = AttributeChange(hint.old, new, tuple(uses), hint.owner.rpartition(".")[2])
            yield Option(change, guesses.get(new, 0), self._codebase.defines(new))

    def _find_for_variable(self, file: str) -> Iterator[Option]:
        own = self._codebase.modules.scopes(file).module.bound
        for new, guess in self._guess([*own, *vars(builtins)]).items():
            yield Option(VariableChange(self._hint.old, new, file), guess, new in own)

    async def _find_for_keyword(self, calls: list[tuple[str, ast.Call]]) -> list[Option]:
        hint, callee = self._hint, self._hint.owner.removesuffix(".__init__").rpartition(".")[2]
        calls = [each for each in calls if last_name(each[1].func) == callee] or calls
        parameters, is_own = await self._list_parameters(*calls[0], callee or last_name(calls[0][1].func))
        stated = [text.rpartition(".")[2] for text in hint.new]
        guesses = {} if stated else self._guess(parameters)
        names = [name for name in stated or guesses if name.isidentifier()]
        return [Option(KeywordChange(hint.old, new, tuple(calls)), guesses.get(new, 0), is_own) for new in names]

    async def _list_parameters(self, file: str, call: ast.Call, callee: str) -> tuple[list[str], bool]:
        """Return the keywords that the called function takes, and whether it is one of the project's."""
        origin = self._origins.of(file, call.func)
        if not origin or self._origins.is_own(origin):
            modules = self._codebase.modules
            definitions = (d for each in modules.mentioning(callee) for d in modules.sources(each).definitions)
            own = [d.node for d in definitions if f".{d.name}".removesuffix(".__init__").endswith(f".{callee}")]
            functions = [node.args for node in own if isinstance(node, FunctionNode)]
            if functions:
                return [each.arg for given in functions for each in (*given.args, *given.kwonlyargs)], True
        if self._hint.new:
            return [], False
        names = [origin] if origin else [*self._list_libraries(), ("", *(self._hint.owner or callee).split("."))]
        return (await self._libraries.look_up(names))[names[-1]].keywords, False

    def _list_libraries(self) -> list[Parts]:
        """Return the libraries that the files of the first traceback import."""
        files = dict.fromkeys(
            frame.file for frame in self._failure.frames if frame.file in self._codebase.modules.files
        )
        names = (
            self._origins.as_written(f, each) for f in files for each in self._codebase.modules.scopes(f).statements
        )
        return [name[:1] for name in names if name and not self._origins.is_own(name)]

    def _find_for_text(self) -> Iterator[Option]:
        """Yield the options for a string. If a statement has several with the word, each is tried, and then all."""
        old = self._hint.old

        def list_fitting(statement: FailedStatement) -> list[Argument]:
            calls = (node for node in statement.nodes if isinstance(node, ast.Call))
            arguments = (each for call in calls for each in list_arguments(statement.file, call))
            return [each for each in arguments if any(find_option_texts(self._codebase, each, old))]

        # A default in an inner function is not used if an outer one passes the option on.
        levels = [list(filter(None, map(list_fitting, traceback))) for traceback in self._tracebacks]
        found = [[argument for level in own for argument in level] for own in levels if own]
        singles = (tuple(own[min(n, len(own) - 1)] for own in found) for n in range(_MOST_GUESSES))
        for arguments in dict.fromkeys([*singles, tuple(each for own in found for each in own)]) if found else ():
            yield from (Option(OptionChange(old, new, arguments)) for new in self._hint.new)

    def _guess(self, known: Iterable[str]) -> dict[str, float]:
        """Return the names that "Did you mean" could suggest, with how alike each is.

        Python adds that only to a printed traceback, and differently in each version, so it is worked out here.
        """
        old = self._hint.old
        scores = {name: _resemblance(old, name) for name in sorted(known) if name[:1] != "_" or old[:1] == "_"}
        near = {name: score for name, score in scores.items() if score >= _least_resemblance(old, name) and name != old}
        near = {name: _resemblance(old, name) or _NEAR_IF_STATED for name in self._hint.suggested} | near
        return dict(sorted(near.items(), key=lambda pair: -pair[1])[:_MOST_GUESSES])


def read_stated(found: LibraryName) -> tuple[str, ...]:
    """Return the replacements that a library names when it is asked for a name."""
    return next((hint.new for hint in map(read_name_hint, found.messages) if hint and hint.new), ())


def _is_sound(found: LibraryName) -> bool:
    return found.state == "found" and not found.messages


def _resemblance(old: str, new: str) -> float:
    if old.lower().replace("_", "") == new.lower().replace("_", ""):
        return 1
    return SequenceMatcher(None, old, new).ratio() if sorted(old) != sorted(new) else likeness(old, new)


def _least_resemblance(old: str, new: str) -> float:
    short, long = sorted((old, new), key=len)
    return _NEAR_IF_CONTAINED if long.startswith(short) or long.endswith(short) else _NEAR
