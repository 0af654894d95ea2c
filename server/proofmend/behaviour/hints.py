"""Reads the changed code for hints: values that it treats specially, and names that its tests are likely to mention."""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import lines_of
from proofmend.behaviour.changed_code import ChangedFile
from proofmend.behaviour.parts import Part, name_of
from proofmend.probe.behaviour.ordering import split_words
from proofmend.probe.behaviour.records import Hints
from proofmend.workspace.draft import Read
from proofmend.workspace.hunks import common_ends

_MOST_STRINGS, _MOST_NUMBERS = 40, 16
_LONGEST_TOKEN = 16
_WEIGHTS = (16.0, 6.0, 3.0, 1.5)
"""The weight of a changed name, of the functions that call it, of their callers, and so on."""
_MOST_CALLERS = 30
_MOST_MODULES = 60


def find_hints(files: Sequence[ChangedFile]) -> Hints:
    """Return the constants of both versions: first those that only one has, then those near the change."""
    removed, added = ([part for file in files for part in getattr(file, side)] for side in ("removed", "added"))
    old, new = _list_constants(_nodes_of(removed)), _list_constants(_nodes_of(added))
    names = {name_of(node) for node in _nodes_of([*removed, *added])} - {""}
    parts = [part for file in files for part in (*file.new, *file.removed)]
    tables = [part for part in parts if not part.is_function and not names.isdisjoint(part.bound_names)]
    only_one = [value for value in (*old, *new) if (value in old) != (value in new)]
    values = [*only_one, *_list_constants(_find_nearest_nodes(files)), *old, *new, *_list_constants(_nodes_of(tables))]
    strings = dict.fromkeys(token for value in values if isinstance(value, str) for token in _split_text(value))
    numbers = dict.fromkeys(value for value in values if not isinstance(value, str))
    return Hints(list(strings)[:_MOST_STRINGS], list(numbers)[:_MOST_NUMBERS], sorted(names))


def _find_nearest_nodes(files: Sequence[ChangedFile]) -> list[ast.AST]:
    """Return the nodes on the changed lines, and then those of the conditions that lead there."""
    own, guards = list[ast.AST](), list[ast.AST]()
    for file in files:
        for node in _nodes_of(file.added):
            own += [node] if getattr(node, "lineno", 0) in file.lines else []
            if isinstance(node, ast.If) and any(not file.lines.isdisjoint(lines_of(each)) for each in node.body):
                guards += ast.walk(node.test)
    return own + guards


def _nodes_of(parts: Iterable[Part]) -> list[ast.AST]:
    return [node for part in parts for node in part.nodes]


def _list_constants(nodes: Sequence[ast.AST]) -> dict[str | float, None]:
    """Return the strings and numbers, but for the words of error messages."""
    messages = {inner for node in nodes if isinstance(node, ast.Raise) for inner in ast.walk(node)}
    found: dict[str | float, None] = {}
    for node in nodes:
        value = node.value if isinstance(node, ast.Constant) and node not in messages else None
        if isinstance(value, str | bytes):
            found[value.decode("latin-1") if isinstance(value, bytes) else value] = None
        elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.ldexp(1, 70):
            found[value] = None
    return found


def _split_text(text: str) -> Iterator[str]:
    """Yield a short string whole, and the words and marks of one that may be a pattern or a format."""
    if 0 < len(text) <= _LONGEST_TOKEN:
        yield text
    if len(text) > 2 and not text.isidentifier():
        plain = re.sub(r"\\[A-Za-z]|\(\?P?(<\w+>|.)|\w-\w(?=.*\])", " ", text)
        yield from (
            token for token in re.findall(r"%\w|[^\W_]+|[^\s^*+?|()\[\]\\]", plain) if len(token) <= _LONGEST_TOKEN
        )


def weigh_words(files: Sequence[ChangedFile], paths: Sequence[str], read: Read) -> dict[str, float]:
    """Return the names and words that suggest that a test reaches the change, each with its weight."""
    weights: dict[str, float] = {}

    def add(name: str, weight: float) -> None:
        words = split_words(name)
        for word, share in {**dict.fromkeys(words, 1 / (2 * len(words) or 1)), name: 1}.items():
            weights[word] = max(weights.get(word, 0), weight * share)

    for name in (name for file in files for name in module_parts(file.path)[-1:]):
        add(name, _WEIGHTS[2])
    for value in _list_constants(_find_nearest_nodes(files)):
        if isinstance(value, str) and value.isidentifier() and len(value) > 3:
            weights[value] = _WEIGHTS[1]
    folders = {file.path.rpartition("/")[0] for file in files}
    modules = [path for path in paths if path.endswith(".py") and not is_test_code(path)]
    modules.sort(key=lambda path: -max(common_ends(path, folder)[0] for folder in folders))
    texts = [(read(path) or b"").decode("latin-1") for path in modules[:_MOST_MODULES]]
    latest = [part.name.split(".") for file in files for part in (*file.added, *file.removed) if not part.is_import]
    seen: set[str] = set()
    for weight in _WEIGHTS:
        names = set()
        for *classes, name in latest[:_MOST_CALLERS]:
            names.add(classes[-1] if classes and name.endswith("__") else name)
            for owner in classes:
                add(owner, weight / 2)
        for name in names:
            add(name, weight)
        latest = [caller for text in texts for name in sorted(names - seen) for caller in _find_callers(name, text)]
        seen |= names
    return weights


def _find_callers(name: str, text: str) -> Iterator[list[str]]:
    """Yield the class, if any, and the function around each call of the name. Parsing would be too slow."""
    if f"{name}(" not in text:
        return
    outermost, method = "", ""
    for found in re.finditer(rf"(?m)^( {{4}}|\t)?(?:async def|def|class) (\w+)|\b{re.escape(name)}\(", text):
        if not found[2]:
            yield [part for part in (outermost, method) if part] or [name]
        else:
            outermost, method = (outermost, found[2]) if found[1] else (found[2], "")
