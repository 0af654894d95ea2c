"""Writes a map of the project within a budget: its folders, and outlines of the files that bear most on a task."""

import ast
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from proofmend.analysis.discovery import is_test_code
from proofmend.analysis.imports import imported_words, module_parts
from proofmend.analysis.source import Definition, source_of
from proofmend.core.text import pluralize, truncate_middle
from proofmend.workspace.draft import Read

_MOST_FILES = 5000
_LARGEST_FILE = 2**19
_MOST_NAMES = 8
_DEFINED = re.compile(rb"(?m)^[ \t]*(?:async +)?(?:def|class) +(\w+)|^([A-Z_]{3,}) *[:=]")
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLER = frozenset(re.findall(r"\w+", "the and for that this with from add make when not all are can how what why"))


@dataclass(frozen=True)
class _ScannedFile:
    path: str
    names: frozenset[str]
    stems: frozenset[str]
    imports: frozenset[str]

    @property
    def module(self) -> str:
        return (module_parts(self.path) or ("",))[-1]


def repo_map(paths: Sequence[str], read: Read, task: str, focus: Collection[str], characters: int) -> str:
    """Return the map in at most `characters`. `focus` holds the files that the user has open or has mentioned."""
    layout = truncate_middle(_layout(paths), characters // 4)
    budget, outlines, words = characters - len(layout), [], _stems(task)
    for path in ranked_files(paths, read, task, focus)[:60]:
        if len(outline := _outline(path, read, words)) <= budget:
            outlines.append(outline)
            budget -= len(outline) + 1
    return "\n".join([layout, *outlines])


def ranked_files(paths: Sequence[str], read: Read, task: str, focus: Collection[str]) -> list[str]:
    """Rank the Python files for a task.

    They score by the rare words that they share with it, by nearness to the best, and by how much they are imported.
    """
    words, exact = _stems(task), set(re.findall(r"\w+", task))
    code = sorted((p for p in paths if p.endswith(".py")), key=lambda p: (p not in focus, not words & _stems(p)))
    files = [_scan(path, read) for path in code[:_MOST_FILES]]
    having = Counter(stem for file in files for stem in file.stems & words)
    defining = Counter(name for file in files for name in file.names & exact)
    imported = Counter(word for file in files for word in file.imports)
    rarity = {stem: math.log(1 + len(files) / number) for stem, number in having.items()}

    def own_score(file: _ScannedFile) -> float:
        in_path = sum(rarity[stem] for stem in _stems(file.path) & words)
        in_names = sum(rarity[stem] for stem in file.stems & words) / (1 + math.log(1 + len(file.names)) / 4)
        distinctive = (name for name in file.names & exact if len(_PIECE.findall(name)) > 1 or name.istitle())
        score = in_path + in_names + sum(10 / defining[name] for name in distinctive)
        return score * (0.5 if is_test_code(file.path) else 1) + (100 if file.path in focus else 0)

    scores = {file.path: own_score(file) for file in files}
    best = [file for file in sorted(files, key=lambda file: -scores[file.path])[:3] if scores[file.path]]
    for file in files:
        is_near = any(file.module in other.imports or other.module in file.imports for other in best)
        scores[file.path] += (1.5 if is_near else 0) + math.log(1 + imported[file.module]) / 4
    return sorted((file.path for file in files if file.names), key=lambda path: (-scores[path], path))


def _scan(path: str, read: Read) -> _ScannedFile:
    data = (read(path) or b"")[:_LARGEST_FILE]
    names = frozenset((first or second).decode() for first, second in _DEFINED.findall(data))
    imports = frozenset(map(bytes.decode, imported_words(data)))
    return _ScannedFile(path, names, _stems(" ".join([path, *names])), imports)


def _stems(text: str) -> frozenset[str]:
    words = {piece.lower() for piece in set(_PIECE.findall(text)) if len(piece) > 2} - _FILLER
    return frozenset(word.removesuffix("ing").removesuffix("ed").rstrip("se")[:7] or word for word in words)


def _layout(paths: Sequence[str]) -> str:
    tops = Counter(path.partition("/")[0] for path in paths if "/" in path)
    folders = [f"{name}/ ({pluralize(size, 'file')})" for name, size in tops.most_common()]
    return ", ".join([*folders, *(path for path in paths if "/" not in path)])


def _outline(path: str, read: Read, words: frozenset[str]) -> str:
    definitions = source_of((read(path) or b"")[:_LARGEST_FILE]).definitions

    def interest(found: Definition) -> tuple[int, bool, bool]:
        return -len(_stems(found.node.name) & words), found.node.name.startswith("_"), bool(found.classes)

    chosen = sorted(sorted(definitions, key=interest)[:_MOST_NAMES], key=lambda found: found.lines.start)
    lines = [path, *map(_describe, chosen)]
    if len(definitions) > len(chosen):
        lines.append(f"  (and {len(definitions) - len(chosen)} more)")
    return "\n".join(lines)


def _describe(found: Definition) -> str:
    if isinstance(node := found.node, ast.ClassDef):
        return f"  {node.lineno} class {found.name}"
    arguments = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    names = ", ".join(argument.arg for argument in arguments if argument.arg not in ("self", "cls"))
    return truncate_middle(f"  {node.lineno} {found.name}({names})", 100)
