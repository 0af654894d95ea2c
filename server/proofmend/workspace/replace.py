"""Finds and replaces a piece of text that was quoted without regard to its line ends."""

import dataclasses
import re

from proofmend.workspace.hunks import apply_hunks, hunks
from proofmend.workspace.text import line_end_at, split_lines, with_line_ends

Span = tuple[int, int]


def find(content: str, quoted: str) -> list[Span]:
    """Return every span, overlapping ones too, where `quoted` stands with line ends of any kind."""
    pattern = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, with_line_ends(quoted).split("\n")))
    return [match.span(1) for match in re.finditer(f"(?=({pattern}))", content)]


def replace(content: str, span: Span, replacement: str) -> str:
    """Return `content` with `span` replaced. Lines that stay keep their ends, and new lines follow their neighbours."""
    start, stop = span
    old = split_lines(content[start:stop])
    changes = hunks([with_line_ends(line) for line in old], split_lines(with_line_ends(replacement)))
    for index, hunk in enumerate(changes):
        end = line_end_at(content, start + sum(map(len, old[: hunk.start])))
        changes[index] = dataclasses.replace(hunk, lines=tuple(with_line_ends(line, end) for line in hunk.lines))
    return content[:start] + "".join(apply_hunks(old, changes)) + content[stop:]
