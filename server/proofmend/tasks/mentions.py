"""Finding the code that the user points at: their open file and selection, and each @file or @symbol."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import source_of
from proofmend.core.events import Focus
from proofmend.core.text import format_list, truncate_middle
from proofmend.diagnosis.excerpts import numbered
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.paths import PathError

_MENTION = re.compile(r"""(?<![\w@/.])@(?:"([^"\n]+)"|([\w./-]*[\w/]))(?::(\d{1,9})(?:-(\d{1,9}))?)?""")
_FENCED = re.compile(r"(?s)```.*?```")
_MOST_MENTIONS = 30
_MOST_MATCHES = 3
_AROUND_A_LINE = 20
_LOG_ENDINGS = (".log", ".txt", ".out")
_LONGEST_LOG = 2_000_000


@dataclass(frozen=True)
class ResolvedMentions:
    """The code that the user has pointed at, as text for the model."""

    text: str
    files: list[str]
    """The files that the text quotes from."""
    unknown: list[str]
    """The mentions that look like paths, but name no file."""


def resolve_mentions(shadow: Shadow, words: str, focus: Focus | None, characters: int) -> ResolvedMentions:
    places: dict[tuple[str, range | None], str] = {}
    remarks, unknown = [], []
    if focus and focus.path in shadow.paths:
        if focus.first:
            places[focus.path, range(focus.first, (focus.last or focus.first) + 1)] = "The user's selection in "
        else:
            remarks.append(f"The user has {focus.path} open.")
    for quoted, plain, first, last in _MENTION.findall(_FENCED.sub("", words))[:_MOST_MENTIONS]:
        name = quoted or plain
        if files := _find_files(shadow, name):
            places |= {(path, _line_range(first, last)): "" for path in files}
        elif inside := [path for path in shadow.paths if PurePosixPath(path).is_relative_to(name)]:
            remarks.append(f"{name} holds {format_list(inside, 100)}.")
        elif symbols := list(_find_symbols(shadow, name))[:_MOST_MATCHES]:
            places |= dict.fromkeys(symbols, "")
        elif "/" in name or name.endswith(".py"):
            unknown.append(name)
    shown = (_excerpt(shadow, path, lines, title, characters // len(places)) for (path, lines), title in places.items())
    return ResolvedMentions("\n\n".join([*remarks, *shown]), list(dict.fromkeys(path for path, _ in places)), unknown)


def read_mentioned_logs(shadow: Shadow, words: str) -> list[str]:
    """Return the text of each mentioned file that may be a log. Of a long one it is the end, where the report is."""
    names = (quoted or plain for quoted, plain, *_ in _MENTION.findall(_FENCED.sub("", words))[:_MOST_MENTIONS])
    paths = (path for name in names if name.endswith(_LOG_ENDINGS) for path in _find_files(shadow, name))
    return [(shadow.read(path) or b"")[-_LONGEST_LOG:].decode(errors="replace") for path in dict.fromkeys(paths)]


def _find_files(shadow: Shadow, name: str) -> list[str]:
    try:
        if (path := shadow.resolve(name)) in shadow.paths:
            return [path]
        if path.endswith(_LOG_ENDINGS) and not shadow.is_secret(path) and shadow.read(path):  # git often ignores logs
            return [path]
    except PathError:
        return []
    return [path for path in shadow.paths if path.endswith(f"/{name}")][:_MOST_MATCHES]


def _line_range(first: str, last: str) -> range | None:
    if last:
        return range(int(first), int(last) + 1)
    return range(int(first) - _AROUND_A_LINE, int(first) + _AROUND_A_LINE + 1) if first else None


def _find_symbols(shadow: Shadow, name: str) -> Iterator[tuple[str, range]]:
    """Yield the file and lines of each definition whose full name, such as shop.cart.Cart.total, ends in `name`."""
    last = re.escape(name.rpartition(".")[2].encode())
    defines = re.compile(rb"(?m)(?:def|class) +%s\b|^%s *[:=]" % (last, last))
    for path in shadow.paths:
        if path.endswith(".py") and (match := defines.search(data := shadow.read(path) or b"")):
            source, module = source_of(data), ".".join(("", *module_parts(path)))
            for found in source.definitions:
                if f"{module}.{found.name}".endswith(f".{name}"):
                    yield path, found.lines
            is_variable = match[0].endswith((b":", b"=")) and f"{module}.{name.rpartition('.')[2]}".endswith(f".{name}")
            if is_variable and (statement := source.statement_at(data.count(b"\n", 0, match.start()) + 1)):
                yield path, range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _excerpt(shadow: Shadow, path: str, lines: range | None, title: str, characters: int) -> str:
    source = source_of(shadow.read(path))
    whole = range(1, len(source.lines) + 1)
    numbers = whole if lines is None else range(max(1, lines.start), min(lines.stop, whole.stop))
    body = "\n".join(numbered(source, number, longest=2000) for number in numbers)
    return f"# {title}{path}\n{truncate_middle(body, characters) or '(there is no text there)'}"
