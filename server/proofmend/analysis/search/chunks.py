"""Cuts a Python file into the chunks that a search can return: functions, classes, and the code between them."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proofmend.analysis.source import Definition, Source, lines_of

_LOOSE_LINES = 40
_LONGEST_TEXT = 20_000
_LONGEST_LINE = 160
_INSIDE_A_NAME = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Chunk:
    """A function, a class without its methods, or a run of code outside any definition."""

    start: int
    end: int
    name: str
    """The dotted name, which is empty for code outside any definition."""
    headline: str
    text: str


def split_identifiers(code: str) -> str:
    """Split names into words, so that `parseHTTPDate` and `parse_http_date` become three words each."""
    return " ".join(_INSIDE_A_NAME.sub(" ", code).split())


def chunks_of(source: Source) -> Iterator[Chunk]:
    """Yield a file's chunks. No line is in two of them, and a file that does not parse is all loose code."""
    owners: dict[int, Definition | None] = dict.fromkeys(range(1, len(source.lines) + 1))
    for found in source.definitions:
        owners |= dict.fromkeys(found.lines, found)
    for node in source.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for line in lines_of(node):
                owners.pop(line, None)
    for found in source.definitions:
        if not _is_an_overload(found):
            own = [line for line in found.lines if owners.get(line) is found]
            yield Chunk(found.lines.start, found.lines[-1], found.name, _headline(found), _text(source, own))
    loose = [line for line, owner in owners.items() if owner is None and _text(source, [line])]
    while loose:
        near = [line for line in loose[:_LOOSE_LINES] if line < loose[0] + _LOOSE_LINES]
        yield Chunk(near[0], near[-1], "", source.lines[near[0] - 1].strip()[:_LONGEST_LINE], _text(source, near))
        del loose[: len(near)]


def _is_an_overload(found: Definition) -> bool:
    return any(ast.unparse(decorator).endswith("overload") for decorator in found.node.decorator_list)


def _headline(found: Definition) -> str:
    head = f"{'def' if found.is_function else 'class'} {found.name}"
    summary = " ".join((ast.get_docstring(found.node) or "").partition("\n\n")[0].split())
    return f"{head}: {summary[:_LONGEST_LINE]}" if summary else head


def _text(source: Source, lines: Sequence[int]) -> str:
    return split_identifiers("".join(map(source.line, lines))[:_LONGEST_TEXT])
