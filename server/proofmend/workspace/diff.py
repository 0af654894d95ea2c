"""Writes a draft as a unified diff that `git apply` accepts, and tells its lines apart for showing it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunks import Hunk, hunks

LineKind = Literal["file", "hunk", "context", "added", "removed", "unrun"]

CONTEXT = 3
_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed"}
NO_NEWLINE = b"\\ No newline at end of file\n"


def diff_lines(data: bytes) -> list[bytes]:
    """Split `data` into lines as a diff does: only LF ends a line, and a CR is part of it."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def unified_diff(draft: Draft) -> str:
    """Return the draft's diff. Bytes that are not UTF-8 become surrogate escapes, so it can be encoded back exactly."""
    # After one file with git's header, git reads a file without it as part of the same patch.
    git_headers = any(change.executable is not None or not (change.base or change.new) for change in draft.values())
    lines = (line for path, change in draft.items() for line in _file_diff(path, change, git_headers))
    return b"".join(lines).decode("utf-8", "surrogateescape")


def classify_lines(diff: str, unrun: Mapping[str, Collection[int]]) -> Iterator[tuple[LineKind, str]]:
    """Yield each line of one of our diffs with its kind. `unrun` has the numbers of some added lines, by file."""
    by_header = {
        f"+++ {_quoted(f'b/{path}').decode(errors='surrogateescape')}": set(own) for path, own in unrun.items()
    }
    marked, number = set[int](), 0
    left = 0  # of a hunk's lines, among which a removed `-- comment` looks like a file's name
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if hunk := re.match(r"@@ -\d+,(\d+) \+(\d+),(\d+) @@", line):
            left, number = int(hunk[1]) + int(hunk[3]), int(hunk[2])
            yield "hunk", line
        elif left <= 0 and not line.startswith("\\"):
            marked = by_header.get(line.removesuffix("\t"), set())
            yield "file", line
        else:
            kind = _KINDS.get(line[:1], "context")
            yield "unrun" if kind == "added" and number in marked else kind, line
            left -= {"+": 1, "-": 1, " ": 2}.get(line[:1], 0)
            number += line.startswith(("+", " "))


def _file_diff(path: str, change: Change, git_header: bool) -> Iterator[bytes]:
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    if git_header:
        yield b"diff --git %s %s\n" % (old_name, new_name)
        yield _mode_lines(change)
    if (change.base or b"") == (change.new or b""):
        return
    tab = b"\t" if " " in path else b""
    yield b"--- %s\n" % (b"/dev/null" if change.base is None else old_name + tab)
    yield b"+++ %s\n" % (b"/dev/null" if change.new is None else new_name + tab)
    old = diff_lines(change.base or b"")
    for group in _groups(hunks(old, diff_lines(change.new or b""))):
        yield from _group_diff(old, group)


def _mode_lines(change: Change) -> bytes:
    mode, other = (b"100755", b"100644") if change.executable else (b"100644", b"100755")
    if change.base is None:
        return b"new file mode %s\n" % mode
    if change.new is None:
        return b"deleted file mode %s\n" % mode
    return b"" if change.executable is None else b"old mode %s\nnew mode %s\n" % (other, mode)


def _quoted(name: str) -> bytes:
    plain = os.fsencode(name)
    escaped = re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], plain)
    return plain if escaped == plain else b'"%s"' % escaped


def _groups(changes: list[Hunk[bytes]]) -> list[list[Hunk[bytes]]]:
    groups: list[list[Hunk[bytes]]] = []
    for hunk in changes:
        if groups and hunk.start - groups[-1][-1].stop <= 2 * CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _group_diff(old: list[bytes], group: list[Hunk[bytes]]) -> Iterator[bytes]:
    first, last = group[0], group[-1]
    above, below = min(CONTEXT, first.start), min(CONTEXT, len(old) - last.stop)
    position = first.start - above
    old_range, new_range = _range(position, last.stop + below), _range(first.new_start - above, last.new_stop + below)
    yield b"@@ -%s +%s @@\n" % (old_range, new_range)
    for hunk in group:
        yield from _marked(b" ", old[position : hunk.start])
        yield from _marked(b"-", old[hunk.start : hunk.stop])
        yield from _marked(b"+", list(hunk.lines))
        position = hunk.stop
    yield from _marked(b" ", old[position : position + below])


def _range(start: int, stop: int) -> bytes:
    return b"%d,%d" % (start + 1 if stop > start else start, stop - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n" + NO_NEWLINE
