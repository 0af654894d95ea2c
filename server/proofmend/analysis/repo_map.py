"""A map of the project within a budget: its folders, and outlines of the files that bear most on a task."""

import ast
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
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
class _File:
    path: str
    names: frozenset[str]
    stems: frozenset[str]
    imports: frozenset[str]

    @property
    def module(self) -> str:
        return (module_parts(self.path) or ("",))[-1]


def repo_map(paths: Sequence[str], read: Read, task: str, focus: Collection[str], characters: int) -> str:
    """`focus` are the files that the user has open or has mentioned."""
    layout = truncate_middle(_layout(paths), characters // 4)
    room, outlines, words = characters - len(layout), [], _stems(task)
    for path in ranked_files(paths, read, task, focus)[:60]:
        if len(outline := _outline(path, read, words)) <= room:
            outlines.append(outline)
            room -= len(outline) + 1
    return "\n".join([layout, *outlines])


def ranked_files(paths: Sequence[str], read: Read, task: str, focus: Collection[str]) -> list[str]:
    """By the rare words that they share with the task, by nearness to the best, and by how much they are imported."""
    words, exact = _stems(task), set(re.findall(r"\w+", task))
    code = sorted((p for p in paths if p.endswith(".py")), key=lambda p: (p not in focus, not words & _stems(p)))
    files = [_scanned(path, read) for path in code[:_MOST_FILES]]
    having = Counter(stem for file in files for stem in file.stems & words)
    defining = Counter(name for file in files for name in file.names & exact)
    imported = Counter(word for file in files for word in file.imports)
    rarity = {stem: math.log(1 + len(files) / number) for stem, number in having.items()}

    def own_score(file: _File) -> float:
        in_path = sum(rarity[stem] for stem in _stems(file.path) & words)
        in_names = sum(rarity[stem] for stem in file.stems & words) / (1 + math.log(1 + len(file.names)) / 4)
        named = sum(
            10 / defining[name] for name in file.names & exact if len(_PIECE.findall(name)) > 1 or name.istitle()
        )
        score = in_path + in_names + named
        return score * (0.5 if is_test_code(file.path) else 1) + 100 * (file.path in focus)

    scores = {file.path: own_score(file) for file in files}
    best = [file for file in sorted(files, key=lambda file: -scores[file.path])[:3] if scores[file.path]]
    for file in files:
        is_near = any(file.module in other.imports or other.module in file.imports for other in best)
        scores[file.path] += 1.5 * is_near + math.log(1 + imported[file.module]) / 4 * bool(file.names)
    return sorted((file.path for file in files if file.names), key=lambda path: (-scores[path], path))


def _scanned(path: str, read: Read) -> _File:
    data = (read(path) or b"")[:_LARGEST_FILE]
    names = frozenset((first or second).decode() for first, second in _DEFINED.findall(data))
    return _File(path, names, _stems(" ".join([path, *names])), frozenset(map(bytes.decode, imported_words(data))))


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
    more = [f"  (and {len(definitions) - len(chosen)} more)"] * (len(definitions) > len(chosen))
    return "\n".join([path, *_lines(chosen), *more])


def _lines(definitions: Sequence[Definition]) -> Iterator[str]:
    for found in definitions:
        node = found.node
        if isinstance(node, ast.ClassDef):
            yield f"  {node.lineno} class {found.name}"
        else:
            names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)]
            yield truncate_middle(
                f"  {node.lineno} {found.name}({', '.join(n for n in names if n not in ('self', 'cls'))})", 100
            )
