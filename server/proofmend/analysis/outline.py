"""Finds the tests and definitions in a text that is being edited. Only the changed definitions are parsed again."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from proofmend.analysis.discovery import FoundTest, find_tests
from proofmend.analysis.source import Source
from proofmend.workspace.text import split_lines

_CLASS_HEAD = re.compile(r"(?:(?:@.*|[ \t)].*)\n)*?class \w+(?:\(.*\))?:[ \t]*(?:#.*)?\r?\n")
_NOT_INDENTED = re.compile(r"[\n\r\f][^\s#]")
_INDENTATION = re.compile(r"(?m)^[ \t]+(?=[^\s#])")


@dataclass(frozen=True)
class _Parsed:
    """What was found in a text, or in one piece of it. `length` is its number of lines."""

    tests: list[FoundTest]
    definitions: dict[str, int]
    length: int
    error: str | None


class Outline:
    """The tests and definitions of one version of a text. It reuses what was parsed for the `earlier` version.

    It keeps no syntax tree, which is a hundred times the size of its text.
    """

    def __init__(self, text: str, earlier: "Outline | None" = None) -> None:
        self._text = text.removeprefix("\ufeff")
        self._known: Mapping[str, _Parsed] = earlier._known if earlier else {}

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self._text)

    @property
    def parses(self) -> bool:
        return self._whole.error is None

    @property
    def tests(self) -> list[FoundTest]:
        return self._whole.tests

    @property
    def definitions(self) -> Mapping[str, int]:
        """The line of each class and function, by its dotted name."""
        return self._whole.definitions

    @cached_property
    def _whole(self) -> _Parsed:
        """The results of all the pieces, joined and with their line numbers counted from the top of the file."""
        pieces = list(_pieces(self._text))
        self._known = known = {piece: self._known.get(piece) or _parse(piece) for piece, _ in pieces}
        tests: list[FoundTest] = []
        definitions: dict[str, int] = {}
        length = first = 0
        for piece, repeated in pieces:
            parsed, shift = known[piece], length - repeated
            if parsed.error is not None:
                return _parse(self._text) if _is_cut_short(piece, parsed.error) else _Parsed([], {}, 0, parsed.error)
            first = first if repeated else len(tests)
            for test in parsed.tests:
                lines = range(test.lines.start + shift, test.lines.stop + shift)
                if test.line > repeated:
                    tests.append(FoundTest(test.name, test.line + shift, lines, test.is_class))
                else:
                    tests[first] = replace(tests[first], lines=range(tests[first].lines.start, lines.stop))
            definitions.update((name, line + shift) for name, line in parsed.definitions.items() if line > repeated)
            length = shift + parsed.length
        return _Parsed(tests, definitions, length, None)


def _parse(text: str) -> _Parsed:
    source = Source(text)
    definitions = {found.name: found.node.lineno for found in source.definitions}
    error = str(source.syntax_error.msg) if source.syntax_error else None
    return _Parsed(find_tests(source), definitions, len(source.lines), error)


def _is_cut_short(piece: str, error: str) -> bool:
    """Return whether a piece may fail to parse only because it ends in a string, or after a decorator."""
    if "triple-quoted" in error or piece.rstrip().endswith("\\"):
        return True
    indentations = set(re.findall(r"(?m)^([ \t]*)@", piece))
    return any(_parse(f"{piece}{indentation}def _(): ...").error is None for indentation in indentations)


def _pieces(text: str) -> Iterator[tuple[str, int]]:
    """Split the text into pieces that parse alone.

    A method is put under a copy of its class's head. Each piece comes with the number of lines that were so repeated.
    """
    for piece in _cut(text, "", 0):
        head = _CLASS_HEAD.match(piece)
        indentation = head and _INDENTATION.search(piece, head.end())
        if not (head and indentation) or _NOT_INDENTED.search(piece, head.end() - 1):
            yield piece, 0
            continue
        first, *methods = _cut(piece, indentation[0], indentation.start() - 1)
        repeated = len(split_lines(head[0]))
        if len(first) > indentation.start():
            yield first, 0
        else:  # a head alone does not parse
            yield first + methods.pop(0), 0
        yield from ((head[0] + method, repeated) for method in methods)


def _cut(text: str, indentation: str, start: int) -> Iterator[str]:
    """Split the text before each definition at this indentation, or before its decorators."""
    cut, is_decorated = 0, text.startswith(f"{indentation}@") and not start
    for match in re.compile(rf"\n{indentation}(?:(@)\w|(?:async )?def |class )").finditer(text, start):
        if not is_decorated:
            yield text[cut : (cut := match.start() + 1)]
        is_decorated = bool(match[1])
    yield text[cut:]
