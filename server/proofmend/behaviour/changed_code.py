"""Works out which code to watch: the functions that have changed, and those that use anything else that has."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import FunctionNode, header_of, source_of
from proofmend.behaviour.parts import Part, find_differing, list_parts, name_of
from proofmend.probe.behaviour.records import WatchedFunction
from proofmend.probe.behaviour.values import is_private
from proofmend.runners.changes import changed_lines
from proofmend.workspace.draft import Draft, Read

_DEFINITIONS = (ast.Assign, ast.AnnAssign, ast.ClassDef, ast.Import, ast.ImportFrom)
_MOST_USING_FILES = 12
_MOST_STEPS = 3
"""A changed name is followed through this many definitions that are made from it."""


@dataclass(frozen=True)
class Point:
    """A changed statement, or all the unchanged lines of a watched function. The probe knows it by its number."""

    file: str
    function: str
    lines: tuple[int, ...]
    is_changed: bool


@dataclass(frozen=True)
class ChangedFile:
    """One Python file in both versions, with the parts that only one of them has."""

    path: str
    old: list[Part]
    new: list[Part]
    removed: list[Part]
    added: list[Part]
    lines: set[int]


class ChangedCode:
    """The code that a change may affect, as the probe is to watch it on each side."""

    def __init__(self, change: Draft, paths: Sequence[str], read: Read) -> None:
        """`read` gives those of the project's `paths` that the change does not touch."""
        self.points: list[Point] = []
        self.names: dict[str, int] = {}
        """The point of each name that has changed and is no function, or that is made from changed code."""
        self.subjects: dict[tuple[str, str], bool] = {}
        """The file and name of everything that ought to be compared, and whether it is new."""
        self.files = [file for path in change if path.endswith(".py") and (file := _read_change(path, change))]
        self._functions: dict[tuple[str, int], WatchedFunction] = {}
        self._called: dict[str, int] = {}
        for file in self.files:
            self._add_changes(file)
        by_path = {file.path: file.new for file in self.files}
        self._follow_names(by_path)
        others = dict(self._read_users((path for path in paths if path not in change), read))
        self._follow_names(others)
        for path, parts in (by_path | others).items():
            self._watch_users(path, parts)
        self.new_functions = list(self._functions.values())
        self.old_functions = [each for each in self.new_functions if each.file not in by_path]
        watched = {(each.file, each.name) for each in self.new_functions}
        self.old_functions += [
            WatchedFunction(file.path, part.name, part.lines.start, [0] * len(part.lines))
            for file in self.files
            for part in file.old
            if part.is_function and ((file.path, part.name) in watched or part in file.removed)
        ]

    @property
    def changed_points(self) -> frozenset[int]:
        return frozenset(number for number, point in enumerate(self.points) if point.is_changed)

    @property
    def ignored_attributes(self) -> list[str]:
        """The attributes that only one side has, and the private ones that changed code sets. They may differ."""
        removed = _find_attributes(part for file in self.files for part in file.removed)
        added = _find_attributes(part for file in self.files for part in file.added)
        mentions = _match_any(removed ^ added).search
        old = _find_attributes(part for file in self.files for part in file.old if mentions(part.text))
        new = _find_attributes(part for file in self.files for part in file.new if mentions(part.text))
        return sorted((removed - added - new) | (added - removed - old) | set(filter(is_private, removed | added)))

    def _add_point(self, file: str, function: str, lines: Iterable[int], is_changed: bool = True) -> int:
        self.points.append(Point(file, function, tuple(sorted(lines)), is_changed))
        return len(self.points) - 1

    def _add_changes(self, file: ChangedFile) -> None:
        old_names, new_names = ({part.name for part in parts} for parts in (file.old, file.new))
        imports = _list_imports(file.old) & _list_imports(file.new)
        known = {name for part in file.old for name in part.bound_names}
        for part in file.added:
            if part.is_function:
                self._watch_changed(file, part)
                self.subjects[file.path, part.name] = part.name not in old_names
        for part in (*file.added, *file.removed):
            is_in_a_new_class = bool(part.classes) and ".".join(part.classes) not in old_names
            if is_in_a_new_class or (part.is_function and part.name in new_names):
                continue
            names = part.bound_names
            if part.is_import:
                names = [name for name, _ in _list_imports([part]) - imports]
            if part in file.added and isinstance(part.node, _DEFINITIONS):
                names = [name for name in names if name in known or part.classes]  # only changed code can use a new one
            # A field, or a method that Python calls by itself, changes every use of its class.
            is_plain_method = part.is_function and not names[0].endswith("__")
            names = [*names, *(() if is_plain_method else part.classes[-1:])]
            if names := [name for name in names if name not in self.names]:
                lines = file.lines.intersection(part.lines) if part in file.added else ()
                self.names |= dict.fromkeys(names, self._add_point(file.path, part.name, lines))
                is_new_field = bool(part.classes) and part.name not in old_names
                if part in file.added and not (part.is_import or is_new_field or part.name == "__all__"):
                    self.subjects[file.path, part.name] = part.name not in old_names

    def _watch_changed(self, file: ChangedFile, part: Part) -> None:
        changed = {n for n in file.lines.intersection(part.lines) if part.source.line(n).partition("#")[0].strip()}
        points: dict[int, int] = {}
        for node in part.nodes[1:]:
            if isinstance(node, ast.stmt | ast.ExceptHandler | ast.pattern):
                own = header_of(node) if isinstance(node, ast.stmt) else range(node.lineno, node.lineno + 1)
                if lines := changed.intersection(own) - points.keys():
                    points |= dict.fromkeys(own, self._add_point(file.path, part.name, lines))
        # A changed signature or decorator bears on every call.
        header = changed.intersection(header_of(part.node))
        rest = self._add_point(file.path, part.name, header or (() if points else changed), bool(header) or not points)
        self._called[part.bound_names[0]] = next(iter(points.values()), rest)
        self._watch(file.path, part, points, rest)

    def _watch(self, path: str, part: Part, points: dict[int, int], rest: int) -> None:
        by_line = [points.get(line, rest) for line in part.lines]
        self._functions[path, part.lines.start] = WatchedFunction(path, part.name, part.lines.start, by_line)

    def _follow_names(self, parts_by_path: dict[str, list[Part]]) -> None:
        """Add the names whose values are made, as a module loads, from changed names or by changed functions."""
        statements = [p for parts in parts_by_path.values() for p in parts if not (p.is_function or p.is_import)]
        for _ in range(_MOST_STEPS):
            pattern = _match_any([*self.names, *self._called])
            for part in statements:
                if pattern.search(part.text) and (point := self._find_used(part.nodes)) is not None:
                    self.names = dict.fromkeys(part.bound_names, point) | self.names

    def _find_used(self, nodes: Iterable[ast.AST]) -> int | None:
        for node in nodes:
            if isinstance(node, ast.Call) and name_of(node.func) in self._called:
                return self._called[name_of(node.func)]
            if isinstance(getattr(node, "ctx", None), ast.Load) and name_of(node) in self.names:
                return self.names[name_of(node)]
        return None

    def _read_users(self, paths: Iterable[str], read: Read) -> Iterator[tuple[str, list[Part]]]:
        """Yield the other modules that mention both a changed name and the module or package that it is in."""
        if not self.names:
            return
        names = _match_any(self.names)
        modules = _match_any({part for file in self.files for part in module_parts(file.path)[-2:]})
        found = 0
        for path in paths:
            if path.endswith(".py") and not is_test_code(path) and found < _MOST_USING_FILES:
                data = read(path) or b""
                if modules.search(text := data.decode("latin-1")) and names.search(text):
                    found += 1
                    yield path, list_parts(source_of(data))

    def _watch_users(self, path: str, parts: Sequence[Part]) -> None:
        """Watch the functions that use a changed name. A line that mentions one counts as a changed line."""
        pattern = _match_any([*self.names, *self._called])
        for part in parts:
            node, owner = part.node, next((self.names[name] for name in part.classes if name in self.names), None)
            if not isinstance(node, FunctionNode) or (owner is None and not pattern.search(part.text)):
                continue
            uses = (each for each in part.nodes if isinstance(each, ast.Name | ast.Attribute))
            points = {each.lineno: self.names[name_of(each)] for each in uses if name_of(each) in self.names}
            points = {line: point for line, point in points.items() if line >= node.body[0].lineno}
            rest = self._find_used_in_header(node)
            rest = owner if rest is None else rest
            if known := self._functions.get((path, part.lines.start)):
                for line, point in points.items():
                    if not self.points[known.points[line - known.first_line]].is_changed:
                        known.points[line - known.first_line] = point
            elif points or rest is not None:
                self._watch(path, part, points, self._add_point(path, part.name, (), False) if rest is None else rest)

    def _find_used_in_header(self, node: FunctionNode) -> int | None:
        """Return the point of changed code that a function's decorators or defaults use."""
        applied = (ast.Call(decorator, [], []) for decorator in node.decorator_list)
        roots = filter(None, (*applied, *node.args.defaults, *node.args.kw_defaults))
        return self._find_used(inner for root in roots for inner in ast.walk(root))


def _read_change(path: str, change: Draft) -> ChangedFile | None:
    old, new = (list_parts(source_of(data)) for data in (change[path].base, change[path].new))
    removed, added = find_differing(old, new)
    return ChangedFile(path, old, new, removed, added, changed_lines(change[path])) if removed or added else None


def _list_imports(parts: Iterable[Part]) -> set[tuple[str, object]]:
    """Return each imported name with what it stands for."""
    return {
        (alias.asname or alias.name.partition(".")[0], (getattr(part.node, "module", ""), alias.name))
        for part in parts
        if isinstance(part.node, ast.Import | ast.ImportFrom)
        for alias in part.node.names
    }


def _find_attributes(parts: Iterable[Part]) -> set[str]:
    """Return the attributes that the code sets, and the fields that its classes declare."""
    found: set[str] = set()
    for part in parts:
        found.update(n.attr for n in part.nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
        found.update(part.bound_names if part.classes and not part.is_function else ())
    return found


def _match_any(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b" if names else "(?!)")
